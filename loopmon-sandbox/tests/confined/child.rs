//! What the test executable does when it is run again in a hidden mode.

use std::fs::File;
use std::io::{IoSlice, Read};
use std::os::fd::AsRawFd;

use loopmon_sandbox::{CHANNEL_FD, Channel, Limits, enter};
use nix::sys::socket::{ControlMessage, MsgFlags, send, sendmsg};

const MEMORY: u64 = 256 << 20;

/// Takes over before the test runner's `main`, and so before it has any thread.
#[used]
#[unsafe(link_section = ".init_array")]
static TAKE_OVER: extern "C" fn() = {
    extern "C" fn take_over() {
        match std::env::args().nth(1).as_deref() {
            Some("__child") => child(),
            Some("__parent") => parent(),
            _ => {}
        }
    }
    take_over
};

/// Starts a child that no longer minds its socket, prints its pid, and waits to be killed.
fn parent() -> ! {
    let child = crate::start();
    child.send(b"sleep", &[], crate::soon()).unwrap();
    println!("{}", child.pid());
    loop {
        std::thread::park();
    }
}

fn child() -> ! {
    let syscalls =
        [libc::SYS_brk, libc::SYS_mmap, libc::SYS_munmap, libc::SYS_read, libc::SYS_sendmsg, libc::SYS_futex];
    let channel = enter(&Limits { memory: MEMORY, cpu_seconds: 1, syscalls: &syscalls }).unwrap();
    channel.send(b"ready").unwrap();
    loop {
        obey(&channel);
    }
}

fn map(flags: i32) {
    // SAFETY: a new mapping, where the kernel finds room, disturbs nothing.
    unsafe { libc::mmap(std::ptr::null_mut(), 2 << 20, libc::PROT_READ, flags | libc::MAP_ANONYMOUS, -1, 0) };
}

fn obey(channel: &Channel) {
    let mut order = channel.receive().unwrap();
    let raw = |bytes: &[u8]| send(CHANNEL_FD, bytes, MsgFlags::empty()).unwrap();
    match &order.bytes[..] {
        b"open" => drop(File::open("/dev/null")),
        b"socket" => drop(std::os::unix::net::UnixDatagram::unbound()),
        // SAFETY: there is one thread. Were a copy made, it would answer too, and the test would fail.
        b"fork" => _ = unsafe { nix::unistd::fork() },
        // Signal 0 to its own process group is harmless even if it gets through.
        b"signal" => _ = nix::sys::signal::kill(nix::unistd::Pid::from_raw(0), None),
        b"outlive" => _ = nix::sys::prctl::set_pdeathsig(None),
        b"huge page" => map(libc::MAP_PRIVATE | libc::MAP_HUGETLB),
        b"shared memory" => map(libc::MAP_SHARED),
        b"allocate" => {
            let is_refused =
                std::hint::black_box(&mut Vec::<u8>::new()).try_reserve(MEMORY as usize).is_err();
            return channel.send(&[is_refused.into()]).unwrap();
        }
        b"spin" => loop {
            std::hint::spin_loop();
        },
        b"sleep" => loop {
            std::thread::park();
        },
        b"read" => {
            let mut byte = [0];
            File::from(order.fds.remove(0)).read_exact(&mut byte).unwrap();
            return channel.send(&byte).unwrap();
        }
        b"boast" => _ = raw(&u32::MAX.to_le_bytes()),
        b"trail off" => {
            raw(&[9, 0, 0, 0, 1]);
            return;
        }
        b"return it" => {
            let rights = [ControlMessage::ScmRights(&[order.fds[0].as_raw_fd()])];
            sendmsg::<()>(CHANNEL_FD, &[IoSlice::new(&[0; 4])], &rights, MsgFlags::empty(), None).unwrap();
        }
        _ => {}
    }
    drop(order.fds);
    channel.send(&order.bytes).unwrap();
}
