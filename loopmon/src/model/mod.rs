//! The plain data that passes between stages.

mod event;
mod ids;
mod incident;
mod judgement;
mod marked;
mod number;
mod policy;
pub mod rfc3339;
mod statistics;

pub use event::*;
pub use ids::*;
pub use incident::*;
pub use judgement::*;
pub use marked::*;
pub use number::*;
pub use policy::*;
pub use statistics::*;

/// The `schema` of every JSON object that loopmon prints.
pub const SCHEMA: u32 = 1;
