//! Reads: of files at a private position, and of streams that have nothing to give.

use std::collections::BTreeMap;

use libc::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Answer, Arguments, Kernel};
use crate::memory::Memory;
use crate::{CallResult, Descriptor, DescriptorKind, FILE_PIECE, Request, Stop};

/// A loop that has read this much is not reading the same thing again and again.
const MOST_PIECES: usize = 256;
/// The descriptor of a socket that exists only here, for a `connect` that is going to be refused.
const PRETEND_SOCKET: i32 = 1000;

#[derive(Default)]
pub struct Files {
    descriptors: BTreeMap<i32, Descriptor>,
    pieces: FxHashMap<(i32, u64), Vec<u8>>,
    read_from: FxHashSet<(i32, u64)>,
    pretend_socket: Option<i32>,
    has_pretended: bool,
}

impl Files {
    pub(super) fn positions(&self) -> Vec<(i32, u64)> {
        let position = |(&number, descriptor): (&i32, &Descriptor)| match descriptor.kind {
            DescriptorKind::File { position, .. } => Some((number, position)),
            _ => None,
        };
        self.descriptors.iter().filter_map(position).collect()
    }

    /// From how many different places files have been read since [`Self::forget_reads`].
    pub fn places_read(&self) -> usize {
        self.read_from.len()
    }

    pub fn forget_reads(&mut self) {
        self.read_from.clear();
    }
}

#[expect(non_upper_case_globals, reason = "libc's names for the system calls")]
pub(super) fn descriptor_of(call: i64, arguments: Arguments) -> Option<i32> {
    let takes_one = matches!(
        call,
        SYS_read
            | SYS_pread64
            | SYS_readv
            | SYS_recvfrom
            | SYS_recvmsg
            | SYS_write
            | SYS_pwrite64
            | SYS_writev
            | SYS_sendto
            | SYS_sendmsg
            | SYS_sendfile
            | SYS_accept
            | SYS_accept4
            | SYS_connect
            | SYS_flock
            | SYS_fcntl
            | SYS_ioctl
            | SYS_lseek
    );
    Some(arguments[0] as i32).filter(|&descriptor| takes_one && descriptor != PRETEND_SOCKET)
}

impl Kernel {
    pub(super) fn descriptor(&mut self, number: i32) -> &mut Descriptor {
        self.files.descriptors.entry(number).or_insert_with(|| self.link.ask(&Request::Descriptor(number)))
    }

    /// `None` for what only the live thread can tell.
    #[expect(non_upper_case_globals, reason = "libc's names for the system calls")]
    pub(super) fn use_file(
        &mut self,
        call: i64,
        arguments: Arguments,
        memory: &mut Memory,
    ) -> Option<Answer> {
        let number = arguments[0] as i32;
        if call == SYS_socket {
            self.files.has_pretended = true;
            return self
                .files
                .pretend_socket
                .replace(PRETEND_SOCKET)
                .is_none()
                .then_some(Ok(PRETEND_SOCKET.into()));
        }
        // The pause may have come between a real `socket` and its `close`.
        if matches!(call, SYS_close | SYS_setsockopt | SYS_getsockname) && !self.files.has_pretended {
            (self.files.pretend_socket, self.files.has_pretended) = (Some(number), true);
            self.descriptor(number).kind = DescriptorKind::Other;
        }
        if self.files.pretend_socket == Some(number) {
            self.files.pretend_socket.take_if(|_| call == SYS_close);
            return matches!(call, SYS_close | SYS_fcntl | SYS_ioctl | SYS_setsockopt | SYS_getsockname)
                .then_some(Ok(0));
        }
        let [_, buffer, length, fourth, ..] = arguments;
        let flags = match call {
            SYS_recvfrom => fourth as i32,
            SYS_recvmsg => length as i32,
            SYS_read | SYS_pread64 | SYS_readv | SYS_lseek => 0,
            _ => return None,
        };
        let result = match (self.descriptor(number).kind, call) {
            (DescriptorKind::Closed, _) => CallResult::Error(EBADF),
            (DescriptorKind::File { position, size }, SYS_lseek) => {
                let origin = *[0, position, size].get(length as usize)?;
                let position =
                    origin.checked_add_signed(buffer as i64).filter(|&position| position as i64 >= 0)?;
                self.descriptor(number).kind = DescriptorKind::File { position, size };
                return Some(Ok(position as i64));
            }
            (DescriptorKind::File { .. }, SYS_pread64) => {
                return Some(self.read_file(call, number, fourth, buffer, length, memory));
            }
            (DescriptorKind::File { position, size }, SYS_read) => {
                return Some(self.read_file(call, number, position, buffer, length, memory).inspect(
                    |&read| {
                        self.descriptor(number).kind =
                            DescriptorKind::File { position: position + read as u64, size };
                    },
                ));
            }
            (_, SYS_lseek | SYS_pread64) | (DescriptorKind::File { .. } | DescriptorKind::Other, _) => {
                return None;
            }
            // Reading nothing at all succeeds whatever there is to read.
            (_, SYS_read) if length == 0 => CallResult::EndOfStream,
            (DescriptorKind::Ended, _) => CallResult::EndOfStream,
            (DescriptorKind::Empty { blocks: true }, _) if flags & MSG_DONTWAIT == 0 => {
                return Some(Err(Stop::Waits(call as u32)));
            }
            (DescriptorKind::Empty { .. }, _) => CallResult::Error(EAGAIN),
            (DescriptorKind::HasData, _) => return Some(Err(Stop::Calls(call as u32))),
        };
        Some(Ok(self.note(call, Some(number), result, 0)))
    }

    fn read_file(
        &mut self,
        call: i64,
        number: i32,
        start: u64,
        buffer: u64,
        length: u64,
        memory: &mut Memory,
    ) -> Answer {
        let mut done = 0;
        while done < length {
            if self.files.pieces.len() > MOST_PIECES {
                return Err(Stop::Calls(call as u32));
            }
            let within = start.wrapping_add(done) % FILE_PIECE as u64;
            let offset = start.wrapping_add(done) - within;
            let fetch = || self.link.ask_bytes(&Request::ReadFile { descriptor: number, offset });
            let piece = self.files.pieces.entry((number, offset)).or_insert_with(fetch);
            let bytes = piece.get(within as usize..).unwrap_or_default();
            let bytes = &bytes[..bytes.len().min((length - done) as usize)];
            if bytes.is_empty() {
                break;
            }
            memory.write(buffer.wrapping_add(done), bytes)?;
            done += bytes.len() as u64;
        }
        self.files.read_from.insert((number, start));
        let result = if done == 0 { CallResult::EndOfFile } else { CallResult::FileData };
        Ok(self.note(call, Some(number), result, done as i64))
    }
}
