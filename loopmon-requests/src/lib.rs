//! Follows a server's requests through the bytes that it reads and writes, and names their routes.
//!
//! Clients choose those bytes, so every buffer and table is bounded. Where the bytes leave doubt, a request is
//! forgotten, and never invented.
#![forbid(unsafe_code)]

mod fastcgi;
mod head;
mod http;
mod http2;
mod routes;
mod server;
#[cfg(test)]
mod tests;
mod uwsgi;

pub use routes::Routes;
pub use server::{Answered, Moment, Request, Server, Subject, Transfer};
