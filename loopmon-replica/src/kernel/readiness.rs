//! `poll`, `select` and `epoll_wait`, answered from how the descriptors stand now.

use libc::*;

use super::{Arguments, Kernel};
use crate::memory::Memory;
use crate::{CallResult, Descriptor, DescriptorKind, Request, Stop};

/// A loop that waits on more is a server at work.
const MOST_DESCRIPTORS: u64 = 1024;
/// `struct epoll_event` is packed on x86-64.
const EPOLL_EVENT_BYTES: u64 = 12;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Timeout {
    Zero,
    Limited,
    Never,
}

impl Kernel {
    /// `None` for what only the live thread can tell.
    #[expect(non_upper_case_globals, reason = "libc's names for the system calls")]
    pub(super) fn await_readiness(
        &mut self,
        call: i64,
        arguments: Arguments,
        memory: &mut Memory,
    ) -> Result<Option<i64>, Stop> {
        let [first, second, third, fourth, fifth, _] = arguments;
        let (timeout, watched) = match call {
            SYS_poll => (in_milliseconds(third), second as u32 as u64),
            SYS_ppoll => (in_struct(third, memory)?, second as u32 as u64),
            SYS_select | SYS_pselect6 => (in_struct(fifth, memory)?, first as u32 as u64),
            _ => (in_milliseconds(fourth), 1),
        };
        let ready = match call {
            _ if watched > MOST_DESCRIPTORS => None,
            SYS_poll | SYS_ppoll => self.poll(first, watched, memory)?,
            SYS_select | SYS_pselect6 => self.select(watched, [second, third, fourth], memory)?,
            _ => self.epoll(first as i32, second, third as u32, memory)?,
        };
        let Some(ready) = ready else { return Ok(None) };
        if ready.is_empty() && timeout == Timeout::Never {
            return Err(Stop::Waits(call as u32));
        }
        self.outside.naps |= ready.is_empty() && timeout == Timeout::Limited;
        // With no descriptors, it is only a way to sleep.
        if watched > 0 {
            let result = if ready.is_empty() { CallResult::NothingReady } else { CallResult::Ready };
            self.note(call, ready.first().copied(), result, 0);
        }
        Ok(Some(ready.len() as i64))
    }

    /// Each of these returns a descriptor for every event that it reports.
    fn poll(&mut self, array: u64, count: u64, memory: &mut Memory) -> Result<Option<Vec<i32>>, Stop> {
        let mut ready = Vec::new();
        for entry in (0..count).map(|index| array.wrapping_add(index * size_of::<pollfd>() as u64)) {
            let (number, wanted) = (memory.read::<i32>(entry)?, memory.read::<i16>(entry + 4)?);
            let Some(events) = (if number < 0 { Some(0) } else { self.descriptor(number).ready }) else {
                return Ok(None);
            };
            let events = events & (wanted | POLLERR | POLLHUP | POLLNVAL);
            memory.write(entry + 6, &events.to_ne_bytes())?;
            ready.extend((events != 0).then_some(number));
        }
        Ok(Some(ready))
    }

    fn select(&mut self, count: u64, sets: [u64; 3], memory: &mut Memory) -> Result<Option<Vec<i32>>, Stop> {
        let mut ready = Vec::new();
        let events = [POLLIN | POLLHUP | POLLERR, POLLOUT | POLLERR, POLLPRI];
        for (set, events) in sets.into_iter().zip(events).filter(|&(set, _)| set != 0) {
            for number in 0..count as i32 {
                let (address, bit) = (set.wrapping_add(number as u64 / 8), 1 << (number % 8));
                let byte: u8 = memory.read(address)?;
                match (byte & bit != 0).then(|| *self.descriptor(number)) {
                    None => {}
                    Some(
                        Descriptor { kind: DescriptorKind::Closed, .. } | Descriptor { ready: None, .. },
                    ) => return Ok(None),
                    Some(Descriptor { ready: Some(now), .. }) if now & events != 0 => ready.push(number),
                    Some(_) => memory.write(address, &[byte & !bit])?,
                }
            }
        }
        Ok(Some(ready))
    }

    fn epoll(
        &mut self,
        epoll: i32,
        array: u64,
        room: u32,
        memory: &mut Memory,
    ) -> Result<Option<Vec<i32>>, Stop> {
        let ask = || self.link.ask(&Request::ReadyEvents { epoll });
        let Some(events) = self.ready_events.entry(epoll).or_insert_with(ask) else { return Ok(None) };
        let events = &events[..events.len().min(room as usize)];
        for (index, event) in (0..).zip(events) {
            let entry = array.wrapping_add(index * EPOLL_EVENT_BYTES);
            memory.write(entry, &[&event.events.to_ne_bytes()[..], &event.data.to_ne_bytes()].concat())?;
        }
        Ok(Some(events.iter().map(|event| event.descriptor).collect()))
    }
}

fn in_milliseconds(argument: u64) -> Timeout {
    match argument as i32 {
        0 => Timeout::Zero,
        1.. => Timeout::Limited,
        _ => Timeout::Never,
    }
}

fn in_struct(address: u64, memory: &mut Memory) -> Result<Timeout, Stop> {
    Ok(match address {
        0 => Timeout::Never,
        _ if memory.read::<[u64; 2]>(address)? == [0, 0] => Timeout::Zero,
        _ => Timeout::Limited,
    })
}
