//! Reads the kernel's records of the current task and its sockets.

use aya_ebpf::Global;
use aya_ebpf::helpers::bpf_get_current_task;
use loopmon_common::SocketLayout;

use crate::ids::field;
use crate::system_call::SystemCall;

const UNIX: u16 = 1;
const STREAM: u16 = 1;

#[unsafe(no_mangle)]
// SAFETY: the layout is all integers. The agent fills it in before loading.
static SOCKETS: Global<SocketLayout> = Global::new(unsafe { core::mem::zeroed() });

/// The address of a `struct sock`.
#[derive(Clone, Copy)]
pub struct Socket(pub u64);

impl Socket {
    /// `None` unless the call's first argument is the descriptor of a socket.
    #[inline(always)]
    pub fn of(call: &SystemCall) -> Option<Self> {
        const KIND: u16 = 0o170_000;
        const SOCKET: u16 = 0o140_000;
        let layout = SOCKETS.load();
        let files: u64 =
            field(field(field(task(), layout.task_files)?, layout.files_table)?, layout.table_files)?;
        let file = field(files + 8 * u64::from(call.arguments[0] as u32), 0)?;
        (field::<u16>(field(file, layout.file_inode)?, layout.inode_mode)? & KIND == SOCKET).then_some(())?;
        field(field(file, layout.file_socket)?, layout.socket_sock).map(Self)
    }

    /// The port on which a connection was accepted. Such a socket inherits its listener's backlog or, if it is a Unix
    /// socket, its listener's address, and one that was made to connect has neither.
    #[inline(always)]
    pub fn accepted_on(self) -> Option<u16> {
        let (Self(sock), layout) = (self, SOCKETS.load());
        if field::<u16>(sock, layout.sock_family)? == UNIX {
            let is_stream = layout.unix_address != 0 && field::<u16>(sock, layout.sock_type)? == STREAM;
            (is_stream && field::<u64>(sock, layout.unix_address)? != 0).then_some(0)
        } else {
            (field::<u32>(sock, layout.sock_backlog)? != 0).then(|| field(sock, layout.sock_port))?
        }
    }

    #[inline(always)]
    pub fn inode(self) -> Option<u64> {
        let layout = SOCKETS.load();
        field(field(self.0, layout.sock_socket)?, layout.socket_inode_number)
    }
}

/// Of the current task, as of the scheduler's last tick.
#[inline(always)]
pub fn cpu_time() -> Option<u64> {
    field(task(), SOCKETS.load().task_cpu_time)
}

#[inline(always)]
fn task() -> u64 {
    // SAFETY: the helper takes no arguments.
    unsafe { bpf_get_current_task() }
}
