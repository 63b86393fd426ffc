//! Names the place of the loop that a replica found.

use loopmon_symbols::{Detail, Symbols};

use super::stack::name_in;
use crate::model::{Finding, Frame};
use crate::process::Modules;

/// The report is hostile, and every address in it costs a look-up.
const MOST_ADDRESSES: usize = 48;

pub fn loop_place(finding: &Finding, detail: Detail, modules: &Modules, symbols: &Symbols) -> Option<Frame> {
    let (decisions, body) = match finding {
        Finding::Cycle(shape) | Finding::Steady(shape) => {
            let tests = shape.tests.iter().filter(|test| test.is_outermost).map(|test| test.at);
            let decisions = std::iter::once(shape.head).chain(tests).take(MOST_ADDRESSES).collect();
            (decisions, &shape.body[..shape.body.len().min(MOST_ADDRESSES)])
        }
        Finding::Closing(closing) if closing.test.is_outermost => (vec![closing.test.at], &[][..]),
        _ => return None,
    };
    holder(name_in(detail, &[&decisions, body].concat(), modules, symbols), decisions.len())
}

/// The innermost function that all of a loop's code is inlined into, at the first line that decides. The chains of the
/// instructions that decide come first.
fn holder(mut chains: Vec<Vec<Frame>>, decisions: usize) -> Option<Frame> {
    chains.iter_mut().for_each(|chain| chain.reverse());
    let head = chains.first()?;
    // Code that was reached by a tail call shares the frame, but not the function.
    let same = |depth: usize, chain: &[Frame]| {
        chain.get(depth).is_some_and(|frame| frame.function == head[depth].function)
    };
    let own = || chains.iter().filter(|chain| same(0, chain));
    let shared = (0..head.len()).take_while(|&depth| own().all(|chain| same(depth, chain)));
    // An iterator's `fold` may be where a loop is, but not where its author would look.
    let depth = shared.filter(|&depth| !head[depth].is_standard_library()).last().unwrap_or(0);
    let lines = chains[..decisions]
        .iter()
        .filter(|chain| same(0, chain) && same(depth, chain))
        .map(|chain| &chain[depth]);
    let line = lines
        .filter(|frame| frame.file == head[depth].file)
        .filter_map(|frame| frame.line.filter(|&line| line > 0))
        .min();
    Some(Frame { line, ..head[depth].clone() })
}
