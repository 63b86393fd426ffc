//! How a runtime's stuck call can be ended from outside. Nothing here writes to a target.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cancellation {
    /// By the [`Patch`]es that [`Reader::patches`](crate::Reader::patches) gives.
    Patches,
    /// By an agent that the JVM loads. `thread` is the address of its record of the thread.
    JavaAgent { thread: u64 },
    /// Through Node's inspector.
    Inspector,
    /// By SIGINT, on which a database ends its statement.
    Interrupt,
}

/// Bytes to write while the thread is held. The target is whole after each, and only the last has any effect.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Patch {
    pub address: u64,
    pub bytes: Vec<u8>,
}

impl Patch {
    pub(crate) fn new(address: u64, value: impl bytemuck::NoUninit) -> Self {
        Self { address, bytes: bytemuck::bytes_of(&value).into() }
    }
}

pub(crate) const UNSURE: &str = "its memory is not laid out as loopmon expects of its version";
