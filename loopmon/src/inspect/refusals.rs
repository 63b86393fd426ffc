//! What the host keeps a look from asking, as a seccomp filter or a missing capability does.
//!
//! The look goes on with less evidence, so whoever reads its verdict has to be told.

use std::io;
use std::os::fd::AsRawFd;
use std::sync::{Mutex, MutexGuard, PoisonError};

use rustix::process::{PidfdGetfdFlags, pidfd_getfd};

use super::waits;
use crate::process::{Process, own_pid};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Facility {
    SocketDiagnostics,
    NetworkNamespaces,
    Descriptors,
    Exchanges,
}

#[derive(Debug, thiserror::Error)]
#[error("{}: {cause}; {}", facility.loss(), facility.remedy())]
pub struct Refusal {
    facility: Facility,
    cause: io::Error,
}

/// The first refusal of each facility, and how many of them have been told.
struct Met {
    refusals: Vec<Refusal>,
    told: usize,
}

static MET: Mutex<Met> = Mutex::new(Met { refusals: Vec::new(), told: 0 });

impl Facility {
    pub const ALL: [Self; 4] =
        [Self::SocketDiagnostics, Self::NetworkNamespaces, Self::Descriptors, Self::Exchanges];

    /// Tries it on loopmon itself.
    pub fn try_out(self) -> Result<(), Refusal> {
        match self {
            Self::SocketDiagnostics => waits::try_socket_diagnostics(),
            Self::NetworkNamespaces => waits::try_network_namespaces(),
            Self::Descriptors => {
                let own = Process::open(own_pid()).map_err(|error| self.refused(io::Error::other(error)))?;
                pidfd_getfd(own.pidfd(), own.pidfd().as_raw_fd(), PidfdGetfdFlags::empty())
                    .map(drop)
                    .map_err(|error| self.refused(error))
            }
            Self::Exchanges => super::exchanges::try_counting(),
        }
    }

    pub(super) fn refused(self, cause: impl Into<io::Error>) -> Refusal {
        Refusal { facility: self, cause: cause.into() }
    }

    fn loss(self) -> &'static str {
        match self {
            Self::SocketDiagnostics => "cannot follow waits through Unix sockets",
            Self::NetworkNamespaces => "cannot follow waits through the Unix sockets of a container",
            Self::Descriptors => "cannot learn the state of a process's files and sockets",
            Self::Exchanges => {
                "cannot count what a thread receives, so a server that is never idle may seem stalled"
            }
        }
    }

    fn remedy(self) -> &'static str {
        match self {
            Self::SocketDiagnostics => {
                "that needs AF_NETLINK (RestrictAddressFamilies= in a unit), and the kernel's unix_diag"
            }
            Self::NetworkNamespaces => {
                "that needs CAP_SYS_ADMIN and setns (RestrictNamespaces=net in a unit)"
            }
            Self::Descriptors => "that needs CAP_SYS_PTRACE and pidfd_getfd (SystemCallFilter= in a unit)",
            Self::Exchanges => "that needs eBPF, and a kernel with BTF",
        }
    }
}

impl Refusal {
    /// Keeps it for [`all`] and [`take_untold`].
    pub(super) fn note(self) {
        let refusals = &mut met().refusals;
        if refusals.iter().all(|earlier| earlier.facility != self.facility) {
            refusals.push(self);
        }
    }
}

/// Finds refusals now, and not in the look that an incident depends on.
pub fn try_all() {
    Facility::ALL.into_iter().filter_map(|facility| facility.try_out().err()).for_each(Refusal::note);
}

/// Since this process started.
pub fn all() -> Vec<String> {
    met().refusals.iter().map(Refusal::to_string).collect()
}

pub fn take_untold() -> Vec<String> {
    let Met { refusals, told } = &mut *met();
    refusals[std::mem::replace(told, refusals.len())..].iter().map(Refusal::to_string).collect()
}

fn met() -> MutexGuard<'static, Met> {
    MET.lock().unwrap_or_else(PoisonError::into_inner)
}
