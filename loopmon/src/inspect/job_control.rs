//! Puts off Ctrl-Z while any thread is paused, or stopping loopmon would hold the target too.
//! A signal mask cannot do that: the signal would go to another of loopmon's threads, and stop them all.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, raise, sigaction};

const STOP_SIGNALS: [Signal; 3] = [Signal::SIGTSTP, Signal::SIGTTIN, Signal::SIGTTOU];

/// How many deferrals are alive, and the actions that the first one replaced.
static DEFERRALS: Mutex<(usize, Vec<SigAction>)> = Mutex::new((0, Vec::new()));
static STOP_WAS_ASKED: AtomicBool = AtomicBool::new(false);

/// A stop that is asked for while one of these lives happens when the last is dropped.
pub struct DeferredStop(());

extern "C" fn remember_stop(_: libc::c_int) {
    STOP_WAS_ASKED.store(true, Ordering::SeqCst);
}

impl DeferredStop {
    pub fn new() -> Self {
        let (count, replaced) = &mut *DEFERRALS.lock().expect("deferring does not panic");
        if *count == 0 {
            let action =
                SigAction::new(SigHandler::Handler(remember_stop), SaFlags::SA_RESTART, SigSet::empty());
            *replaced = STOP_SIGNALS.iter().map(|&signal| set_action(signal, &action)).collect();
        }
        *count += 1;
        Self(())
    }
}

impl Drop for DeferredStop {
    fn drop(&mut self) {
        let (count, replaced) = &mut *DEFERRALS.lock().expect("deferring does not panic");
        *count -= 1;
        if *count > 0 {
            return;
        }
        for (&signal, action) in STOP_SIGNALS.iter().zip(replaced.iter()) {
            set_action(signal, action);
        }
        if STOP_WAS_ASKED.swap(false, Ordering::SeqCst) {
            // Sent to this thread, so that the stop comes before the lock lets another pause begin.
            let _ = raise(Signal::SIGTSTP);
        }
    }
}

fn set_action(signal: Signal, action: &SigAction) -> SigAction {
    // SAFETY: the action is either the handler above, which only stores a flag, or the one that it replaced.
    unsafe { sigaction(signal, action) }.expect("these signals can be caught")
}
