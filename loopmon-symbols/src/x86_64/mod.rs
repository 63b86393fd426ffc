//! What is particular to x86-64: following a function's control flow, and what that tells.

mod arguments;
mod calls;
mod decode;
mod flow;
mod jump_table;
mod probes;
mod values;
mod walk;

pub(crate) use self::arguments::{GO_ARGUMENTS, SYSTEM_V_ARGUMENTS, arguments_read};
pub(crate) use self::calls::{call_before, plt_slot};
pub(crate) use self::decode::decode;
pub(crate) use self::flow::Flow;
pub(crate) use self::probes::place;
pub(crate) use self::walk::walk;
