//! The reader process: its confinement, and its loop over requests.

mod cache;

use std::io;
use std::rc::Rc;

use loopmon_sandbox::Limits;
use nix::sys::resource::{Resource, getrlimit, setrlimit};

use self::cache::Cache;
use crate::agent::{Agent, exit};
use crate::protocol::{Greeting, Request, Wanted, encode};
use crate::{StackSample, locate, patterns, perf_map, survey, unwind, variables};

/// Mapped files count toward the sandbox's limit, so the heap has a tighter one of its own.
const HEAP_LIMIT: u64 = 1 << 30;

const LIMITS: Limits<'static> = Limits {
    memory: 8 << 30,
    // A backstop: the agent's deadlines end a reader sooner.
    cpu_seconds: 300,
    syscalls: &[
        libc::SYS_brk,
        libc::SYS_mmap,
        libc::SYS_mremap,
        libc::SYS_munmap,
        libc::SYS_madvise,
        libc::SYS_getrandom,
    ],
};

/// Confines this process, and answers the agent until it hangs up.
pub fn serve() -> ! {
    // Printing a panic is a forbidden call, whose SIGSYS would hide the cause.
    std::panic::set_hook(Box::new(|_| exit(101)));
    match limit_heap().and_then(|()| loopmon_sandbox::enter(&LIMITS)) {
        Ok(channel) => {
            let agent = Rc::new(Agent::new(channel));
            agent.send(&Greeting::Ok(()));
            let mut cache = Cache::new(Rc::clone(&agent));
            loop {
                answer(&agent, &mut cache);
            }
        }
        Err(error) => {
            eprintln!("loopmon: {error}");
            let greeting = encode(&Greeting::Err(error.to_string()));
            let _ = loopmon_sandbox::send_last_words(&greeting);
            exit(1)
        }
    }
}

fn limit_heap() -> io::Result<()> {
    let limit = HEAP_LIMIT.min(getrlimit(Resource::RLIMIT_DATA)?.1);
    Ok(setrlimit(Resource::RLIMIT_DATA, limit, limit)?)
}

fn answer(agent: &Agent, cache: &mut Cache) {
    match agent.request() {
        Request::Survey { patterns: globs } => {
            agent.answer(cache.get(0).map(|file| survey::survey(&file, &globs)))
        }
        Request::NamesNear { pattern } => {
            agent.answer(cache.get(0).map(|file| patterns::near(&file, &pattern)))
        }
        Request::Locate { offsets, detail } => agent.answer(
            cache
                .get(0)
                .map(|file| offsets.iter().map(|&at| locate::locate(&file, at, detail)).collect::<Vec<_>>()),
        ),
        Request::LocateGenerated { addresses } => {
            let map = agent.borrow(0, Wanted::Module).ok_or_else(|| "it is not a regular file".to_owned());
            agent.answer(map.and_then(|(id, file)| perf_map::places(&file, id.size, &addresses)));
        }
        Request::MethodSource { method } => agent.answer(
            cache.pdb(method.embedded).map(|pdb| pdb.and_then(|pdb| pdb.method(method.id, method.row))),
        ),
        Request::NameVariable { storage } => {
            agent.answer(cache.get(0).map(|file| variables::name(&file, storage)));
        }
        Request::SymbolOffsets { names } => {
            agent.answer(cache.get(0).map(|file| locate::symbol_offsets(&file, &names)));
        }
        Request::Unwind { mappings, pc, sp, registers } => {
            let sample = StackSample { pc, sp, registers, stack: agent.attachment() };
            agent.answer(Ok(unwind::unwind(&mappings, &sample, &mut |module| cache.get(module).ok())));
        }
    }
}
