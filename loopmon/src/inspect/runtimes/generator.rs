//! A runtime whose machine code is not the program's, and how to get names where its version is not known.

use super::Linker;
use crate::model::{Frame, Pid};

#[derive(Clone, Copy)]
pub(super) struct Generator {
    pub is_loaded: fn(&Linker) -> bool,
    /// Whether a name in its map is from the program's source. A map also names the runtime's own stubs.
    pub is_programs: fn(&str, &Frame) -> bool,
    /// How to get the program's own names.
    pub hint: fn(Pid) -> String,
}

impl Generator {
    pub fn names(self, frame: &Frame) -> bool {
        frame.module.is_none()
            && frame.function.as_ref().is_some_and(|function| (self.is_programs)(function, frame))
    }
}
