//! Reads the store. One who may not, but is among the agent's readers, gets the same from the agent.

use std::time::SystemTime;

use anyhow::Result;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::Globals;
use crate::daemon::socket::Request;
use crate::model::{CallStatistics, FunctionKey, Incident};
use crate::store::{History, Reader, StoreError};

pub fn incidents(since: SystemTime, globals: &Globals) -> Result<History> {
    or_ask(Reader::new(globals.state_dir()).incidents(since), &Request::Incidents { since }, globals)
}

/// With its evidence.
pub fn incident(id: u64, globals: &Globals) -> Result<Option<(Incident, Option<Value>)>> {
    or_ask(Reader::new(globals.state_dir()).incident(id), &Request::Incident(id), globals)
}

pub fn statistics(globals: &Globals) -> Result<Vec<(FunctionKey, CallStatistics)>> {
    or_ask(Reader::new(globals.state_dir()).statistics(), &Request::Statistics, globals)
}

fn or_ask<T: DeserializeOwned>(
    read: Result<T, StoreError>,
    request: &Request,
    globals: &Globals,
) -> Result<T> {
    match read {
        Err(error @ StoreError::Unreadable { .. }) => globals.ask_agent(request).map_err(|_| error.into()),
        read => Ok(read?),
    }
}
