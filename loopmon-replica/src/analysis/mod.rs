//! Works out where a thread is going.
//!
//! `recur` looks for a state that comes back exactly. `forward` handles the rest: it records a `window` of
//! the trace, `fit`s each comparison's operands to a period and a step, asks when one will `flip`, and
//! advances the `counters` by hand while a `follow`er checks that nothing else changes. `dependence` finds
//! what the loop's decisions are computed from.

mod counters;
mod dependence;
mod fit;
mod flip;
mod follow;
mod forward;
mod recur;
mod shadow;
mod shape;
mod touches;
mod window;

pub use forward::trace;
pub use recur::recur;
