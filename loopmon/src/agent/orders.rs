//! An operator's order to act on an incident. It stands in for the patience, and for nothing else: a
//! fresh look must still find the loop, and the guards still apply.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::suspect::Suspect;
use super::{Agent, Remote};
use crate::model::{Action, Frame, Hooks, Incident};
use crate::process::monotonic_now;
use crate::respond::is_same_code;

pub struct Order {
    pub action: Action,
    pub given: Duration,
    reply: mpsc::Sender<Result<Incident>>,
}

impl Order {
    /// Time for two looks and a hook. Later, the operator no longer expects it.
    pub const LIFETIME: Duration = Duration::from_secs(30 + Hooks::LONGEST_DEADLINE.as_secs());
}

impl Remote {
    /// Returns the incident once its signal has been sent. `shown` is the loop that the operator was asked about.
    pub fn act(&self, id: u64, action: Action, shown: Option<Frame>) -> Result<Incident> {
        ensure!(action.sends_signal(), "`{action}` does nothing; choose terminate, kill, stop or a signal");
        let (reply, outcome) = mpsc::channel();
        self.call(move |agent| agent.order(id, shown, Order { action, given: monotonic_now(), reply }))??;
        let failure = match outcome.recv_timeout(Order::LIFETIME) {
            Ok(Ok(incident)) => return Ok(incident),
            Ok(Err(refusal)) => refusal,
            Err(RecvTimeoutError::Disconnected) => anyhow!("it is over, or no longer watched"),
            Err(RecvTimeoutError::Timeout) => anyhow!("no fresh look could be had in time"),
        };
        Err(failure.context(format!("nothing was done about incident {id}")))
    }
}

impl Agent {
    fn order(&mut self, id: u64, shown: Option<Frame>, order: Order) -> Result<()> {
        let mut suspects = self.members.values_mut().flat_map(|member| member.suspects.values_mut());
        let suspect = suspects
            .find(|suspect| suspect.case.as_ref().is_some_and(|case| case.incident.id == id))
            .with_context(|| format!("incident {id} is not open; `loopmon status` lists those that are"))?;
        if suspect.order.as_ref().is_some_and(|earlier| order.given < earlier.given + Order::LIFETIME) {
            bail!("an order about incident {id} is already under way");
        }
        let has_moved =
            shown.zip(suspect.place.as_ref()).is_some_and(|(shown, now)| !is_same_code(&shown, now));
        ensure!(!has_moved, "incident {id} has moved to other code since the question; nothing was done");
        suspect.order = Some(order);
        suspect.look_now();
        Ok(())
    }
}

impl Suspect {
    /// The action of an order that the last look was made for.
    pub(super) fn ripe_order(&self) -> Option<Action> {
        let is_ripe =
            |order: &&Order| order.given <= self.judged_at && monotonic_now() < order.given + Order::LIFETIME;
        self.order.as_ref().filter(is_ripe).map(|order| order.action)
    }

    /// Tells the operator, who is waiting, why nothing was done or else how the incident stands.
    pub(super) fn answer_order(&mut self, refusal: Option<&str>) {
        if let (Some(_), Some(case)) = (self.ripe_order(), &self.case)
            && let Some(order) = self.order.take()
        {
            let _ = order
                .reply
                .send(refusal.map_or_else(|| Ok(case.incident.clone()), |why| Err(anyhow!("{why}"))));
        }
    }
}
