//! A request that a service has read, and has yet to answer.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Worker;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Request {
    /// `None` where the protocol is not read. The route then names a port.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub method: Option<String>,
    pub route: String,
    /// The path and the query as they were sent. Only under `--capture`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target: Option<String>,
    pub elapsed_ms: f64,
    pub bound_ms: f64,
    pub client_gone: bool,
    /// How many of its route have been learned from, and how long the longest took.
    pub calls: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub longest_ms: Option<f64>,
}

/// What a stuck worker is serving. At most one of the two is filled.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Serving {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request: Option<Request>,
    /// Where several fit. Oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub possible_requests: Vec<Request>,
}

impl Serving {
    pub fn of(mut fitting: Vec<Request>) -> Self {
        Self { request: (fitting.len() == 1).then(|| fitting.remove(0)), possible_requests: fitting }
    }

    pub fn all(&self) -> impl Iterator<Item = &Request> {
        self.request.iter().chain(&self.possible_requests)
    }

    pub fn redact(&mut self) {
        self.request.iter_mut().chain(&mut self.possible_requests).for_each(|request| request.target = None);
    }
}

#[derive(Clone, Debug)]
pub struct OpenRequest {
    pub request: Request,
    /// On the monotonic clock.
    pub started: Duration,
    /// `None` once the server has closed its connection, as an event loop does when the client hangs up. Only a worker
    /// that it was handed to can still be at it.
    pub reader: Option<Worker>,
    /// Its reader has gone on to wait for others, so another worker may have it.
    pub may_be_handed_over: bool,
    /// Its route's `auto` bounds in wall time and in CPU time, where they are well known.
    pub usual: Option<Duration>,
    pub usual_cpu: Option<Duration>,
}

/// One route of a watch, for the metrics.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RouteStatus {
    pub route: String,
    pub calls: u64,
    pub bound_ms: f64,
}
