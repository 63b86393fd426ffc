//! Finds a few struct offsets in the kernel's BTF. aya parses it, but does not expose members.
//! The format is in the kernel's `Documentation/bpf/btf.rst`.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::MetadataExt;

use anyhow::{Context, Result};
use loopmon_common::{KernelLayout, SocketLayout};
use memmap2::{MmapMut, MmapOptions};

const STRUCT: u32 = 4;
const UNION: u32 = 5;
const FUNCTION: u32 = 12;

const UNKNOWN_FORMAT: &str = "the kernel's BTF is in a format that this loopmon does not know";

/// What the task iterators read.
pub struct TaskLayout {
    /// The type id that a program attaches to in order to visit threads.
    pub iterator: u32,
    pub seccomp_filter: u32,
    /// Where a seccomp filter notes the calls that it always allows.
    pub filter_allowed_calls: u32,
    #[cfg(target_arch = "x86_64")]
    pub thread_pointer: u32,
}

const PATH: &str = "/sys/kernel/btf/vmlinux";

/// Reading its megabytes, a page at each call, takes far longer than finding the offsets. Since Linux 6.16 it can be
/// mapped.
fn with_kernel_btf<T>(find: impl FnOnce(&Btf) -> Result<T>) -> Result<T> {
    let unread = || format!("cannot read {PATH}; loopmon needs a kernel built with CONFIG_DEBUG_INFO_BTF");
    let mut file = File::open(PATH).with_context(unread)?;
    // SAFETY: the kernel never changes it.
    let bytes = unsafe { MmapOptions::new().map_copy_read_only(&file) }.or_else(|_| {
        // A mapping goes back to the kernel, and an allocator would keep the memory.
        let mut copy = MmapMut::map_anon(file.metadata()?.len() as usize)?;
        file.read_exact(&mut copy)?;
        copy.make_read_only()
    });
    find(&Btf::parse(&bytes.with_context(unread)?).context(UNKNOWN_FORMAT)?)
}

pub fn task_layout() -> Result<TaskLayout> {
    with_kernel_btf(find_task_layout)
}

pub fn kernel_layout() -> Result<(KernelLayout, SocketLayout)> {
    with_kernel_btf(find_kernel_layout)
}

fn find_task_layout(btf: &Btf) -> Result<TaskLayout> {
    Ok(TaskLayout {
        iterator: btf.function_id("bpf_iter_task").context("the kernel has no task iterator")?,
        seccomp_filter: btf.offset("task_struct", "seccomp")? + btf.offset("seccomp", "filter")?,
        filter_allowed_calls: btf.offset("seccomp_filter", "cache")?
            + btf.offset("action_cache", "allow_native")?,
        #[cfg(target_arch = "x86_64")]
        thread_pointer: btf.offset("task_struct", "thread")? + btf.offset("thread_struct", "fsbase")?,
    })
}

fn find_kernel_layout(btf: &Btf) -> Result<(KernelLayout, SocketLayout)> {
    let offset = |name, member| btf.offset(name, member);
    let sockets = SocketLayout {
        task_cpu_time: offset("task_struct", "se")? + offset("sched_entity", "sum_exec_runtime")?,
        task_files: offset("task_struct", "files")?,
        files_table: offset("files_struct", "fdt")?,
        table_files: offset("fdtable", "fd")?,
        file_inode: offset("file", "f_inode")?,
        file_socket: offset("file", "private_data")?,
        inode_mode: offset("inode", "i_mode")?,
        socket_sock: offset("socket", "sk")?,
        socket_inode_number: offset("socket_alloc", "vfs_inode")? + offset("inode", "i_ino")?,
        sock_socket: offset("sock", "sk_socket")?,
        sock_type: offset("sock", "sk_type")?,
        sock_port: offset("sock_common", "skc_num")?,
        sock_family: offset("sock_common", "skc_family")?,
        sock_backlog: offset("sock", "sk_max_ack_backlog")?,
        unix_address: offset("unix_sock", "addr").unwrap_or(0),
    };
    let tasks = KernelLayout {
        task_thread_pid: offset("task_struct", "thread_pid")?,
        task_group_leader: offset("task_struct", "group_leader")?,
        task_exit_code: offset("task_struct", "exit_code")?,
        pid_level: offset("pid", "level")?,
        pid_numbers: offset("pid", "numbers")?,
        upid_size: btf.find_struct("upid")?.size,
        upid_number: offset("upid", "nr")?,
        upid_namespace: offset("upid", "ns")?,
        namespace_inode: offset("pid_namespace", "ns")? + offset("ns_common", "inum")?,
        agent_namespace: std::fs::metadata("/proc/self/ns/pid")?.ino() as u32,
    };
    Ok((tasks, sockets))
}

struct Btf<'a> {
    /// In id order.
    structs: Vec<Struct<'a>>,
    /// The id and the name of each.
    functions: Vec<(u32, u32)>,
    strings: &'a [u8],
}

struct Struct<'a> {
    id: u32,
    name: u32,
    size: u32,
    /// Three words each: name, type, and offset in bits.
    members: &'a [u8],
}

fn word(bytes: &[u8], index: usize) -> Option<u32> {
    Some(u32::from_ne_bytes(*bytes.get(4 * index..)?.first_chunk()?))
}

impl<'a> Btf<'a> {
    fn parse(bytes: &'a [u8]) -> Option<Self> {
        let body = bytes.get(word(bytes, 1)? as usize..)?;
        let section =
            |index| body.get(word(bytes, index)? as usize..)?.get(..word(bytes, index + 1)? as usize);
        let (mut types, strings) = (section(2)?, section(4)?);
        let (mut structs, mut functions) = (Vec::new(), Vec::new());
        for id in 1.. {
            let Some(info) = word(types, 1) else { break };
            let (kind, count) = (info >> 24 & 0x1f, info as usize & 0xffff);
            let extra_words = match kind {
                2 | 7..=12 | 16 | 18 => 0,
                1 | 14 | 17 => 1,
                3 => 3,
                6 | 13 => 2 * count,
                STRUCT | UNION | 15 | 19 => 3 * count,
                _ => return None,
            };
            let (record, rest) = types.split_at_checked(4 * (3 + extra_words))?;
            if matches!(kind, STRUCT | UNION) {
                structs.push(Struct {
                    id,
                    name: word(record, 0)?,
                    size: word(record, 2)?,
                    members: &record[12..],
                });
            } else if kind == FUNCTION {
                functions.push((id, word(record, 0)?));
            }
            types = rest;
        }
        Some(Self { structs, functions, strings })
    }

    fn is_named(&self, offset: u32, name: &str) -> bool {
        let rest = self.strings.get(offset as usize..).and_then(|text| text.strip_prefix(name.as_bytes()));
        rest.is_some_and(|rest| rest.first() == Some(&0))
    }

    fn function_id(&self, name: &str) -> Option<u32> {
        self.functions.iter().find(|&&(_, found)| self.is_named(found, name)).map(|&(id, _)| id)
    }

    fn find_struct(&self, name: &str) -> Result<&Struct<'a>> {
        let found = self.structs.iter().find(|found| self.is_named(found.name, name));
        found.with_context(|| format!("the kernel's BTF has no struct {name}"))
    }

    fn offset(&self, name: &str, member: &str) -> Result<u32> {
        self.member_offset(self.find_struct(name)?, member)
            .with_context(|| format!("the kernel's {name} has no {member}"))
    }

    /// In bytes, through anonymous structs and unions.
    fn member_offset(&self, parent: &Struct, name: &str) -> Option<u32> {
        parent.members.chunks_exact(12).find_map(|member| {
            let offset = (word(member, 2)? & 0xff_ffff) / 8;
            if word(member, 0)? != 0 {
                return self.is_named(word(member, 0)?, name).then_some(offset);
            }
            let inner = self.structs.binary_search_by_key(&word(member, 1)?, |found| found.id).ok()?;
            Some(offset + self.member_offset(&self.structs[inner], name)?)
        })
    }
}
