//! How other threads reach the event loop.

use std::sync::{Arc, mpsc};

use anyhow::{Context, Result};
use loopmon_symbols::Symbols;

use super::Agent;
use super::mailbox::{Message, Sender};

#[derive(Clone)]
pub struct Remote {
    pub(super) sender: Sender,
    pub(super) symbols: Arc<Symbols>,
}

impl Remote {
    pub fn stop(&self) {
        self.sender.send(Message::Stop);
    }

    /// Runs `task` on the event loop, which stands still meanwhile, and waits for its result.
    pub fn call<T: Send + 'static>(&self, task: impl FnOnce(&mut Agent) -> T + Send + 'static) -> Result<T> {
        let (reply, result) = mpsc::channel();
        self.sender.send(Message::Call(Box::new(move |agent| drop(reply.send(task(agent))))));
        result.recv().ok().context("the agent is stopping")
    }

    pub fn warn(&self, warning: String) {
        self.sender.send(Message::Call(Box::new(|agent| agent.core.outbox.warning(warning))));
    }
}
