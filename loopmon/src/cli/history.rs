//! Reads the store. One who may not, but is among the agent's readers, gets the same from the agent.

use std::time::SystemTime;

use anyhow::Result;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Globals, print};
use crate::daemon::socket::{History, Request, Unreachable};
use crate::model::{CallStatistics, FunctionKey, Incident};
use crate::store::{Reader, StoreError};

/// Oldest first. One that cannot be decoded is left out with a warning.
pub fn incidents(since: SystemTime, globals: &Globals) -> Result<Box<dyn Iterator<Item = Result<Incident>>>> {
    let warn =
        |id| print::warning(&format!("incident {id} is left out: it is damaged, or from a newer loopmon"));
    match Reader::new(globals.state_dir()).incidents(since) {
        Ok(stored) => Ok(Box::new(stored.filter_map(move |stored| match stored {
            Ok(stored) => stored.decode().inspect_err(|_| warn(stored.id)).ok().map(Ok),
            Err(error) => Some(Err(error.into())),
        }))),
        Err(error) => {
            let history: History = ask_instead(error, &Request::Incidents { since }, globals)?;
            history.undecodable.into_iter().for_each(warn);
            Ok(Box::new(history.incidents.into_iter().map(Ok)))
        }
    }
}

/// With its evidence.
pub fn incident(id: u64, globals: &Globals) -> Result<Option<(Incident, Option<Value>)>> {
    match Reader::new(globals.state_dir()).incident(id) {
        Ok(Some((incident, evidence))) => {
            Ok(Some((incident, evidence.as_deref().map(serde_json::from_str).transpose()?)))
        }
        Ok(None) => Ok(None),
        Err(error) => ask_instead(error, &Request::Incident(id), globals),
    }
}

/// By function and module, and then the most recently used build first.
pub fn statistics(globals: &Globals) -> Result<Vec<(FunctionKey, CallStatistics)>> {
    let read = Reader::new(globals.state_dir()).statistics().and_then(Iterator::collect);
    read.or_else(|error| ask_instead(error, &Request::Statistics, globals))
}

fn ask_instead<T: DeserializeOwned>(error: StoreError, request: &Request, globals: &Globals) -> Result<T> {
    if !matches!(error, StoreError::Unreadable { .. }) {
        return Err(error.into());
    }
    globals
        .ask_agent(request)
        .map_err(|failure| if failure.is::<Unreachable>() { error.into() } else { failure })
}
