//! Works out which goroutines can be holding a mutex, of which Go keeps no record.
//!
//! A holder is in a function that takes a mutex, and that can get at this one in order to release it.

use std::collections::HashSet;

use super::code::{Body, Functions};
use super::heap::Heap;
use crate::Memory;

/// How many pointers may lie between a function and the object that has the mutex.
const DEEPEST: usize = 3;
const MOST_OBJECTS: usize = 4096;
const MOST_OBJECT_BYTES: u64 = 1024;
/// A global variable's size is not known, so it is taken to be this.
const GLOBAL_BYTES: u64 = 256;

pub struct Holders<'a> {
    pub functions: &'a Functions<'a>,
    pub heap: &'a Heap,
    pub memory: &'a Memory,
    /// The goroutines' records, through which everything is near.
    pub records: &'a HashSet<u64>,
}

/// One call of a parked goroutine.
pub struct Call<'a> {
    /// Where it will go on.
    pub pc: u64,
    pub words: &'a [u64],
}

/// The objects and the global addresses that are near some calls.
#[derive(Default)]
pub struct Reach {
    objects: HashSet<u64>,
    globals: HashSet<u64>,
    is_unbounded: bool,
}

impl Holders<'_> {
    /// What a goroutine with this stack may be holding. Any word that could be a return address counts as one.
    pub fn possible(&self, pc: u64, stack: &[u64]) -> Reach {
        let names = stack.iter().chain([&pc]).filter_map(|&word| Some((word, self.functions.name(word)?)));
        let own = names.filter(|(_, name)| !name.is_library());
        let bodies = own.map(|(now, name)| Some((now, self.functions.body(&name)?)));
        let Some(mut bodies) = bodies.collect::<Option<Vec<_>>>() else {
            return Reach { is_unbounded: true, ..Reach::default() };
        };
        bodies.retain(|(now, body)| self.functions.may_lock_before(body, *now));
        let stack = if bodies.is_empty() { &[] } else { stack };
        self.reach(stack.iter().chain(bodies.iter().flat_map(|(_, body)| &body.globals)).copied().collect())
    }

    /// What a closure can release, whoever comes to call it. Its words are its function, and then what it has captured.
    pub fn releasable(&self, closure: &[u64]) -> Reach {
        self.reach(if self.functions.only_releases(closure[0]) { closure[1..].into() } else { Vec::new() })
    }

    /// What these calls have most likely taken before they came to wait.
    pub fn likely(&self, calls: &[Call]) -> Reach {
        let roots = |call: &Call| {
            let name = self.functions.name(call.pc).filter(|name| !name.is_library())?;
            let is_locker = |body: &std::rc::Rc<Body>| self.functions.locks_before(body, call.pc);
            Some([call.words, &self.functions.body(&name).filter(is_locker)?.globals].concat())
        };
        Reach { is_unbounded: false, ..self.reach(calls.iter().filter_map(roots).flatten().collect()) }
    }

    fn reach(&self, mut level: Vec<u64>) -> Reach {
        let mut reach = Reach::default();
        for depth in 1..=DEEPEST {
            for address in std::mem::take(&mut level) {
                let words = match self.heap.object_at(address) {
                    Some(object) if self.records.contains(&object.start) => continue,
                    Some(object) if reach.objects.insert(object.start) && depth < DEEPEST => {
                        object.words(MOST_OBJECT_BYTES, self.memory)
                    }
                    None if self.heap.is_global(address)
                        && reach.globals.insert(address)
                        && depth < DEEPEST =>
                    {
                        // Two words take in an interface's value, and the neighbours are other variables.
                        self.memory.get::<[u64; 2]>(address & !7, 0).map(Vec::from)
                    }
                    _ => continue,
                };
                reach.is_unbounded |= words.is_none() || reach.objects.len() > MOST_OBJECTS;
                level.extend(words.filter(|_| !reach.is_unbounded).unwrap_or_default());
            }
        }
        reach
    }
}

impl Reach {
    /// `semaphore` is the word within a mutex on which its waiters are parked.
    pub fn has(&self, semaphore: u64, heap: &Heap) -> bool {
        let is_near = |global: &u64| semaphore.wrapping_add(16).wrapping_sub(*global) < GLOBAL_BYTES;
        self.is_unbounded
            || heap.object_at(semaphore).map_or_else(
                || self.globals.iter().any(is_near),
                |object| self.objects.contains(&object.start),
            )
    }
}
