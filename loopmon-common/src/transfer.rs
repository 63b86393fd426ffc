//! What the probes record of a server's reads and writes.

use bytemuck::{Pod, Zeroable};

pub const TRANSFERS_BYTES: u32 = 4 << 20;

/// The offsets that lead from a task to its sockets, and what is read of one.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct SocketLayout {
    pub task_cpu_time: u32,
    pub task_files: u32,
    pub files_table: u32,
    pub table_files: u32,
    pub file_inode: u32,
    pub file_socket: u32,
    pub inode_mode: u32,
    pub socket_sock: u32,
    /// A socket's inode lies just after it.
    pub socket_inode_number: u32,
    pub sock_socket: u32,
    pub sock_type: u32,
    pub sock_port: u32,
    pub sock_family: u32,
    pub sock_backlog: u32,
    /// 0 where Unix sockets are a module.
    pub unix_address: u32,
}

/// One buffer of one system call. The first `copied` of its bytes follow the record.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct TransferRecord {
    pub at: u64,
    /// The thread's CPU time, as of the scheduler's last tick.
    pub cpu: u64,
    /// The socket's inode.
    pub connection: u64,
    /// Whatever was in the register where Go keeps its goroutine.
    pub goroutine: u64,
    pub pid: u32,
    pub tid: u32,
    pub descriptor: i32,
    pub length: u32,
    pub copied: u32,
    /// 0 for a Unix socket.
    pub port: u16,
    pub is_write: u16,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Pod, Zeroable)]
pub struct WorkerKey {
    pub pid: u64,
    /// The goroutine, or else the thread. Go keeps its heap far above every thread id.
    pub worker: u64,
}

/// What one worker has got done on sockets.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Exchanges {
    pub count: u64,
    /// The inode of the accepted connection that it last wrote to, or 0.
    pub last_client: u64,
}
