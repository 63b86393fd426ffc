//! Puts off Ctrl-Z while a thread is paused or a marker armed, or stopping loopmon would hold the target too.
//! A signal mask cannot do that: the signal would go to another of loopmon's threads, and stop them all.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Condvar, Mutex};

use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, raise, sigaction};

const STOP_SIGNALS: [Signal; 3] = [Signal::SIGTSTP, Signal::SIGTTIN, Signal::SIGTTOU];

/// How many deferrals are alive, and the actions that the first one replaced.
static DEFERRALS: Mutex<(usize, Vec<SigAction>)> = Mutex::new((0, Vec::new()));
static NONE_LEFT: Condvar = Condvar::new();
static STOP_WAS_ASKED: AtomicBool = AtomicBool::new(false);

/// A stop that is asked for while one of these lives happens when the last is dropped.
/// They must not nest.
pub struct DeferredStop(());

extern "C" fn remember_stop(_: libc::c_int) {
    STOP_WAS_ASKED.store(true, Ordering::SeqCst);
}

impl DeferredStop {
    pub fn new() -> Self {
        // A stop that is waiting goes first, or deferrals that overlap would put it off for good.
        let (count, replaced) = &mut *DEFERRALS
            .lock()
            .and_then(|all| {
                NONE_LEFT.wait_while(all, |(count, _)| *count > 0 && STOP_WAS_ASKED.load(Ordering::SeqCst))
            })
            .expect("deferring does not panic");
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
        NONE_LEFT.notify_all();
    }
}

fn set_action(signal: Signal, action: &SigAction) -> SigAction {
    // SAFETY: the action is either the handler above, which only stores a flag, or the one that it replaced.
    unsafe { sigaction(signal, action) }.expect("these signals can be caught")
}
