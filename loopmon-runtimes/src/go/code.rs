//! Reads from a Go function's machine code whether it takes a mutex, and which global variables it uses.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::rc::Rc;

use iced_x86::{Decoder, DecoderOptions, FlowControl, Mnemonic};

use crate::Linker;

const LONGEST_FUNCTION: usize = 32 << 10;
/// How many wrappers may stand between a function and the mutex that it takes.
const DEEPEST_WRAPPER: u8 = 2;
const MOST_FUNCTIONS: usize = 2000;
/// The parts of the standard library that goroutines wait in. None of them holds a mutex of the program's.
const LIBRARY: [&str; 16] = [
    "runtime", "sync", "internal", "syscall", "os", "net", "time", "io", "bufio", "context", "crypto",
    "vendor", "testing", "fmt", "reflect", "strings",
];

pub struct Functions<'a> {
    linker: &'a Linker<'a>,
    names: RefCell<HashMap<u64, Option<Rc<Name>>>>,
    bodies: RefCell<HashMap<u64, Option<Rc<Body>>>>,
}

pub struct Name {
    pub text: String,
    entry: u64,
}

#[derive(Default)]
pub struct Body {
    /// Each direct call's return address, and its target.
    calls: Vec<(u64, u64)>,
    /// The return addresses of the others.
    indirect_calls: Vec<u64>,
    /// Where control can go from each jump or return, by the instruction's address. `None` for anywhere.
    jumps: BTreeMap<u64, Option<Vec<u64>>>,
    /// The addresses that its instructions name.
    pub globals: Vec<u64>,
}

impl Body {
    /// Whether control can get from one of `starts` to the call that returns to `now`.
    fn leads_to(&self, mut starts: Vec<u64>, now: u64) -> bool {
        let mut seen = HashSet::new();
        while let Some(start) = starts.pop() {
            match self.jumps.range(start..).next() {
                Some((&end, Some(targets))) if !(start + 1..=end).contains(&now) => {
                    starts.extend(targets.iter().filter(|&&target| seen.insert(target)));
                }
                None if now <= start => {}
                _ => return true,
            }
        }
        false
    }
}

impl Name {
    pub fn is_library(&self) -> bool {
        LIBRARY.contains(&self.text.split(['.', '/']).next().unwrap_or_default())
    }

    fn is_of_sync(&self) -> bool {
        self.text.trim_start_matches("internal/").starts_with("sync.")
    }

    /// A mutex's fast path is inlined, and these are what is left of it.
    pub fn takes_mutex(&self) -> bool {
        let marks = [
            "Mutex).Lock",
            "Mutex).RLock",
            "Mutex).Try",
            ".lockSlow",
            "SemacquireMutex",
            "SemacquireRWMutex",
        ];
        self.is_of_sync() && marks.iter().any(|mark| self.text.contains(mark))
    }

    fn releases_mutex(&self) -> bool {
        self.is_of_sync() && self.text.contains("nlock")
    }
}

impl<'a> Functions<'a> {
    pub fn new(linker: &'a Linker<'a>) -> Self {
        Self { linker, names: RefCell::default(), bodies: RefCell::default() }
    }

    /// Of the function that holds this address, or whose call returns to it.
    pub fn name(&self, address: u64) -> Option<Rc<Name>> {
        self.linker.modules.at(address)?;
        self.learn_names(&[address]);
        self.names.borrow()[&address].clone()
    }

    /// One question to the reader of symbols serves them all.
    fn learn_names(&self, addresses: &[u64]) {
        let (mut names, modules) = (self.names.borrow_mut(), self.linker.modules);
        let new = addresses.iter().filter(|address| !names.contains_key(address));
        let new: Vec<_> = new.filter_map(|&address| Some((address, modules.at(address)?))).collect();
        let Some(&(_, (module, _))) = new.first() else { return };
        let offsets: Vec<_> = new.iter().map(|&(_, (_, offset))| offset).collect();
        let mut locations = self.linker.symbols.locate(module, &offsets).unwrap_or_default().into_iter();
        for (address, (_, offset)) in new {
            let name = locations.next().and_then(|mut location| {
                let entry = address.checked_sub(offset.0.checked_sub(location.function_start?.0)?)?;
                Some(Rc::new(Name { text: location.places.pop()?.function?, entry }))
            });
            names.insert(address, name);
        }
    }

    /// `None` if it cannot be read.
    pub fn body(&self, function: &Name) -> Option<Rc<Body>> {
        let mut bodies = self.bodies.borrow_mut();
        let has_room = cfg!(target_arch = "x86_64") && bodies.len() < MOST_FUNCTIONS;
        let decode = || has_room.then(|| self.decode(function.entry).map(Rc::new))?;
        bodies.entry(function.entry).or_insert_with(decode).clone()
    }

    /// A function ends with padding, or with the jump back to its entry after its stack has grown.
    fn decode(&self, entry: u64) -> Option<Body> {
        let words = self.linker.words(entry, LONGEST_FUNCTION);
        let mut body = Body::default();
        for instruction in Decoder::with_ip(64, bytemuck::cast_slice(&words), entry, DecoderOptions::NONE) {
            let target = instruction.near_branch_target();
            let jump = |body: &mut Body, targets| drop(body.jumps.insert(instruction.ip(), targets));
            match instruction.flow_control() {
                FlowControl::Call => body.calls.push((instruction.next_ip(), target)),
                FlowControl::IndirectCall => body.indirect_calls.push(instruction.next_ip()),
                flow if instruction.mnemonic() == Mnemonic::Int3
                    || flow == FlowControl::UnconditionalBranch && target == entry =>
                {
                    self.learn_names(&body.calls.iter().map(|&(_, target)| target).collect::<Vec<_>>());
                    return Some(body);
                }
                FlowControl::UnconditionalBranch => jump(&mut body, Some(vec![target])),
                FlowControl::ConditionalBranch => jump(&mut body, Some(vec![target, instruction.next_ip()])),
                FlowControl::IndirectBranch => jump(&mut body, None),
                FlowControl::Return => jump(&mut body, Some(Vec::new())),
                _ => {}
            }
            body.globals
                .extend(instruction.is_ip_rel_memory_operand().then(|| instruction.ip_rel_memory_address()));
        }
        None
    }

    /// Whether it takes a mutex on some way to the call that returns to `now`.
    pub fn locks_before(&self, body: &Body, now: u64) -> bool {
        let locks = body.calls.iter().filter(|call| self.acquires(call.1, DEEPEST_WRAPPER) == Some(true));
        body.leads_to(locks.map(|call| call.0).filter(|&back| back != now).collect(), now)
    }

    /// The same, where a call through an interface could be one of `Lock`.
    pub fn may_lock_before(&self, body: &Body, now: u64) -> bool {
        let locks = body.calls.iter().filter(|call| self.acquires(call.1, DEEPEST_WRAPPER) != Some(false));
        let starts: Vec<u64> = locks.map(|call| call.0).chain(body.indirect_calls.iter().copied()).collect();
        // A goroutine that was preempted may stand just after an inlined fast path, short of the call.
        !starts.is_empty() && !body.calls.iter().any(|call| call.0 == now)
            || starts.contains(&now)
            || body.leads_to(starts, now)
    }

    /// Whether this is a function that releases a mutex which some other has taken.
    pub fn only_releases(&self, entry: u64) -> bool {
        let Some(name) = self.name(entry) else { return false };
        let body = || self.body(&name).filter(|_| !name.is_library());
        let callees = || {
            body().map_or(Vec::new(), |body| body.calls.iter().filter_map(|call| self.name(call.1)).collect())
        };
        name.releases_mutex()
            || callees().iter().any(|callee| callee.releases_mutex())
                && !callees().iter().any(|callee| callee.takes_mutex())
    }

    pub fn is_code(&self, address: u64) -> bool {
        self.linker.modules.at(address).is_some()
    }

    /// Whether a call of it returns with a mutex held. `None` if that cannot be told.
    fn acquires(&self, entry: u64, depth: u8) -> Option<bool> {
        let name = self.name(entry)?;
        if name.is_library() || depth == 0 {
            return Some(name.takes_mutex());
        }
        let body = self.body(&name)?;
        let targets = || body.calls.iter().map(|&(_, target)| target);
        if targets().all(|target| self.acquires(target, depth - 1) == Some(false)) {
            return Some(false);
        }
        let releases = targets().any(|target| self.name(target).is_some_and(|name| name.releases_mutex()));
        // It may release it in a deferred call, or only when it fails.
        (!releases && body.indirect_calls.is_empty()).then_some(true)
    }
}
