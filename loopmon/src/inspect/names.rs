//! Names the place of the loop that a replica found.

use loopmon_symbols::Symbols;

use super::stack::name_addresses;
use crate::model::{Finding, Frame, Names};
use crate::process::Modules;

/// The report is hostile, and every address in it costs a look-up.
const MOST_ADDRESSES: usize = 48;

pub fn name_finding(finding: &Finding, modules: &Modules, symbols: &Symbols) -> Names {
    match finding {
        Finding::Cycle(shape) | Finding::Steady(shape) => {
            let tests = shape.tests.iter().filter(|test| test.is_outermost).map(|test| test.at);
            let decisions: Vec<u64> = std::iter::once(shape.head).chain(tests).take(MOST_ADDRESSES).collect();
            Names {
                place: holder(
                    &decisions,
                    &shape.body[..shape.body.len().min(MOST_ADDRESSES)],
                    modules,
                    symbols,
                ),
                ..Names::default()
            }
        }
        Finding::Closing(closing) => Names {
            place: closing
                .test
                .is_outermost
                .then(|| holder(&[closing.test.at], &[], modules, symbols))
                .flatten(),
            ..Names::default()
        },
        _ => Names::default(),
    }
}

/// The innermost function that all of a loop's code is inlined into, at the first line that decides.
fn holder(decisions: &[u64], body: &[u64], modules: &Modules, symbols: &Symbols) -> Option<Frame> {
    let mut chains = name_addresses(&[decisions, body].concat(), modules, symbols);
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
    let lines = chains[..decisions.len()]
        .iter()
        .filter(|chain| same(0, chain) && same(depth, chain))
        .map(|chain| &chain[depth]);
    let line = lines
        .filter(|frame| frame.file == head[depth].file)
        .filter_map(|frame| frame.line.filter(|&line| line > 0))
        .min();
    Some(Frame { line, ..head[depth].clone() })
}
