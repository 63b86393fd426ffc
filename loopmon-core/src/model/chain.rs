//! Who waits on whom.

use std::net::SocketAddr;

use serde::{Deserialize, Serialize};

use super::{Frame, Judgement, Pid, Tid, Verdict};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Chain {
    /// "gateway waits on orders, which waits on pricing, which loops in `calc1`"
    pub summary: String,
    /// The waiter first. In a cycle, the last is an earlier one again.
    #[serde(deserialize_with = "at_least_one")]
    pub links: Vec<Link>,
    #[serde(flatten)]
    pub end: ChainEnd,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Link {
    pub pid: Pid,
    pub tid: Tid,
    pub command: String,
    /// How the link before waits on this one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub through: Option<String>,
    /// The link before waits on several things, or several processes hold the other end.
    #[serde(rename = "ambiguous", default, skip_serializing_if = "std::ops::Not::not")]
    pub is_guess: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "end", rename_all = "snake_case")]
pub enum ChainEnd {
    /// On something that cannot be followed.
    Waiting,
    /// No socket of this host has the address.
    Elsewhere {
        address: SocketAddr,
    },
    Cycle,
    /// It has not been judged.
    Running,
    Judged {
        verdict: Verdict,
        #[serde(rename = "loop", skip_serializing_if = "Option::is_none")]
        place: Option<Frame>,
    },
}

/// Values of `through`.
impl Link {
    pub const EXIT: &str = "the exit of a child";
    pub const PIPE: &str = "a pipe";
    pub const THREAD_END: &str = "the end of a thread";
    /// An address follows.
    pub const TCP: &str = "TCP to";
    pub const UNIX_SOCKET: &str = "a Unix socket";
}

impl Chain {
    pub fn new(links: Vec<Link>, end: ChainEnd) -> Self {
        let mut summary = links[0].command.clone();
        for (index, pair) in links.windows(2).enumerate() {
            let (subject, verb) = (
                if index == 0 { "" } else { ", which" },
                if pair[1].is_guess { "may be waiting" } else { "waits" },
            );
            let thread = if pair[0].pid == pair[1].pid {
                format!("its thread {}", pair[1].tid)
            } else {
                pair[1].command.clone()
            };
            summary += &format!("{subject} {verb} on {thread}");
        }
        let which = if links.len() > 1 { ", which" } else { "" };
        summary += &match &end {
            ChainEnd::Waiting => format!("{which} is waiting too"),
            ChainEnd::Elsewhere { address } => {
                format!("{which} waits on {address}, on another host or behind address translation")
            }
            ChainEnd::Cycle => ": a cycle of waits, as from mutual invocation".into(),
            ChainEnd::Running => format!("{which} is running"),
            ChainEnd::Judged { verdict, place } => {
                let function = place.as_ref().and_then(|place| place.function.as_ref());
                let state = if verdict.is_loop() { "loops".into() } else { format!("is {verdict}") };
                format!("{which} {state}{}", function.map(|name| format!(" in `{name}`")).unwrap_or_default())
            }
        };
        Self { summary, links, end }
    }

    /// With the verdict on its last thread.
    pub fn judged(self, judgement: &Judgement) -> Self {
        Self::new(self.links, ChainEnd::Judged { verdict: judgement.verdict, place: judgement.place.clone() })
    }

    pub fn last(&self) -> &Link {
        self.links.last().expect("it has its waiter")
    }

    /// A child's exit is no sign of trouble, as a server's is.
    pub fn ends_at_busy_server(&self) -> bool {
        self.end == ChainEnd::Running
            && self
                .last()
                .through
                .as_ref()
                .is_some_and(|way| way.starts_with(Link::TCP) || way == Link::UNIX_SOCKET)
    }

    pub fn is_guess(&self) -> bool {
        self.links.iter().any(|link| link.is_guess)
    }

    /// Higher for one that better explains a wait.
    pub fn rank(&self) -> (u8, bool, std::cmp::Reverse<usize>) {
        let kind = match self.end {
            ChainEnd::Waiting => 0,
            ChainEnd::Elsewhere { .. } => 1,
            ChainEnd::Cycle => 2,
            ChainEnd::Running | ChainEnd::Judged { .. } => 3,
        };
        (kind, !self.is_guess(), std::cmp::Reverse(self.links.len()))
    }
}

fn at_least_one<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Vec<Link>, D::Error> {
    Some(Vec::deserialize(deserializer)?)
        .filter(|links| !links.is_empty())
        .ok_or(serde::de::Error::custom("a chain has no links"))
}
