//! What the readers of PHP and Ruby share.

pub mod jit;
pub mod statics;
pub mod text;

use std::collections::HashSet;

use crate::{Kind, Memory, Value, Variable};

/// Of one call's locals, and of one object's fields.
pub const MOST_LOCALS: u64 = 128;
pub const MOST_FIELDS: u64 = 48;
pub const LONGEST_NAME: u64 = 1024;

/// Whether this `pthread_t` is of the thread that the kernel knows as `tid`.
pub fn is_thread(pthread: u64, tid: i32, memory: &Memory) -> bool {
    // In glibc, in musl, and in musl before 1.2.1.
    let offsets: &[u64] = if cfg!(target_arch = "x86_64") { &[0x2d0, 0x30, 0x38] } else { &[0xd0, 0x20] };
    offsets.iter().any(|&offset| memory.get(pthread, offset) == Some(tid))
}

/// A string of `length` bytes at `data`.
pub fn string(data: u64, length: u64, memory: &Memory) -> Kind {
    let bytes =
        memory.bytes(data, length.min(4 * Value::MOST_CHARACTERS as u64) as usize).unwrap_or_default();
    Kind::Text {
        length,
        start: String::from_utf8_lossy(&bytes).chars().take(Value::MOST_CHARACTERS).collect(),
    }
}

/// Fills in objects' fields level by level, so that a pause's budget goes to the nearest first.
pub fn add_fields(variables: &mut [Variable], fields_of: impl Fn(u64) -> Option<Vec<Variable>>) {
    const DEPTH: usize = 3;
    const MOST_OBJECTS: usize = 32;
    let mut seen = HashSet::new();
    let mut level: Vec<&mut Variable> = variables.iter_mut().collect();
    for _ in 0..DEPTH {
        for Variable { value, .. } in &mut level {
            let is_object = value.kind == Kind::Object && value.address != 0;
            if is_object && seen.len() < MOST_OBJECTS && seen.insert(value.address) {
                value.fields = fields_of(value.address).unwrap_or_default();
            }
        }
        level = level.into_iter().flat_map(|variable| &mut variable.value.fields).collect();
    }
}

/// The name of the variable, or of a variable's own field, that holds an object. It is empty if none does.
pub fn name_of(address: u64, variables: &[Variable]) -> String {
    let fields = variables.iter().flat_map(|variable| &variable.value.fields);
    let holder = variables.iter().chain(fields).find(|variable| variable.value.address == address);
    holder.filter(|_| address != 0).map(|variable| variable.name.clone()).unwrap_or_default()
}
