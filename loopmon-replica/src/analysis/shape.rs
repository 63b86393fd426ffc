//! Describes a loop from a window of its trace: where it is, what it tests, and what it depends on.

use std::cmp::Reverse;

use super::fit::{Column, Trend};
use super::flip::float;
use super::follow::{Follower, Track, fit_site};
use super::touches::{READ, WORD, WRITTEN};
use super::window::{Stream, Window};
use crate::machine::site::{Comparison, Form, Kind};
use crate::machine::{Machine, RSP};
use crate::{Backing, Motion, NumberKind, Operand, Shape, Start, Test, Walk};

const MOST_TESTS: usize = 12;
const MOST_BODY: usize = 32;
const CYCLE_VALUES: usize = 8;
const MOVING_VALUES: u64 = 4;
/// How far into an object the field that is read may lie.
const OBJECT_BYTES: u64 = 512;

pub fn of_cycle(machine: &mut Machine, start: &Start, window: &Window, rounds: u64) -> Shape {
    let tracks: Vec<_> = (0..window.streams.len()).map(|site| fit_site(machine, window, site, 3)).collect();
    let mut shape = describe(machine, start, window, &tracks);
    shape.is_whole = rounds > 0;
    if !start.knowledge.interprets {
        // The values that are compared can repeat sooner than the state does.
        shape.iterations = (head_passes(machine, window, &shape) / rounds.max(1)).max(1);
    }
    shape
}

pub fn of_steady(machine: &mut Machine, start: &Start, window: &Window, follower: &Follower) -> Shape {
    Shape { is_whole: true, ..describe(machine, start, window, &follower.tracks) }
}

fn head_passes(machine: &Machine, window: &Window, shape: &Shape) -> u64 {
    let at_head = machine.sites().iter().zip(&window.streams).filter(|(site, _)| site.pc == shape.head);
    at_head.map(|(_, stream)| stream.count).max().unwrap_or(0)
}

fn is_outermost(window: &Window, stream: &Stream) -> bool {
    stream.count > 0 && window.outermost_return.is_none_or(|(stack, _)| stream.highest_stack >= stack)
}

fn describe(machine: &mut Machine, start: &Start, window: &Window, tracks: &[Option<Track>]) -> Shape {
    let (pc, sp) = (machine.pc, machine.registers()[RSP]);
    let sites = || machine.sites().iter().zip(&window.streams).filter(|(_, stream)| stream.count > 0);
    let is_comparison = |kind: &Kind| matches!(kind, Kind::Comparison(_));
    // The lowest address, so that every look names the same place.
    let head = sites()
        .filter(|(_, stream)| is_outermost(window, stream))
        .min_by_key(|(site, _)| (!is_comparison(&site.kind), site.pc));
    let (head, stack_pointer) = match (head, window.outermost_return) {
        (Some((site, stream)), _) => (site.pc, stream.highest_stack),
        (None, Some((stack, target))) => (target - 1, stack),
        (None, None) => (pc, sp),
    };
    let mut body: Vec<u64> =
        sites().filter(|(_, stream)| is_outermost(window, stream)).map(|(site, _)| site.pc).collect();
    body.sort_unstable();
    let body = body.iter().step_by(body.len().div_ceil(MOST_BODY).max(1)).copied().collect();
    let periods = window
        .streams
        .iter()
        .zip(tracks)
        .filter_map(|(stream, track)| Some(stream.count / track.as_ref()?.columns.len() as u64));
    let periods = periods.min().unwrap_or(1).max(1);
    let mut shape = Shape {
        head,
        stack_pointer,
        body,
        comparisons: sites()
            .filter(|(site, _)| is_comparison(&site.kind))
            .map(|(_, stream)| stream.count)
            .sum::<u64>()
            / periods,
        tests: tests(machine, window, tracks),
        has_spin_hint: sites().any(|(site, _)| matches!(site.kind, Kind::SpinHint)),
        fills_memory: window.fresh_writes > 0,
        ..Shape::default()
    };
    let passes = if start.knowledge.interprets { dispatch_rounds(window) } else { None };
    let passes = passes.unwrap_or_else(|| head_passes(machine, window, &shape) as f64);
    shape.iterations = ((passes / periods as f64).round() as u64).max(1);
    note_memory(&mut shape, machine, start, window);
    shape.walk = walk(machine, window);
    shape.expects_ring = shape.walk == Walk::Ring && !seeks_end(machine, window);
    shape
}

/// How often the outermost function went through the same series of indirect branches. In an interpreter
/// those are the bytecodes, so this counts the iterations of the program's own loop.
fn dispatch_rounds(window: &Window) -> Option<f64> {
    let outermost = window.outermost_return.map_or(0, |(stack, _)| stack);
    let targets: Vec<u64> =
        window.branches.iter().filter(|(stack, _)| *stack >= outermost).map(|(_, target)| *target).collect();
    // Knuth, Morris and Pratt's table gives the shortest period.
    let mut borders = vec![0; targets.len()];
    for index in 1..targets.len() {
        let mut border = borders[index - 1];
        while border > 0 && targets[index] != targets[border] {
            border = borders[border - 1];
        }
        borders[index] = border + usize::from(targets[index] == targets[border]);
    }
    let period = targets.len() - borders.last()?;
    Some(targets.len() as f64 / period as f64 * window.branch_count as f64 / window.branches.len() as f64)
}

fn tests(machine: &Machine, window: &Window, tracks: &[Option<Track>]) -> Vec<Test> {
    let mut tests = Vec::new();
    for (site, stream) in window.streams.iter().enumerate().filter(|(_, stream)| stream.count > 0) {
        if !matches!(machine.sites()[site].kind, Kind::Comparison(comparison) if comparison.form != Form::Bits)
        {
            continue;
        }
        let still = |&(a, b): &(u64, u64)| [a, b].map(|latest| Trend { latest, step: 0, is_wild: false });
        let columns = match &tracks[site] {
            Some(track) if !track.columns.iter().flatten().any(|trend| trend.is_wild) => {
                track.columns.clone()
            }
            _ => {
                let period = stream.values.iter().skip(1).position(|value| *value == stream.values[0]);
                stream.values[..period.map_or(stream.values.len(), |index| index + 1)]
                    .iter()
                    .map(still)
                    .collect()
            }
        };
        let moving = columns.iter().position(|column| column.iter().any(Trend::moves));
        tests.push(test(machine, window, site, moving.map_or(&columns, |index| &columns[index..=index])));
    }
    tests.sort_by_key(|test| {
        let is_float = matches!(test.number, NumberKind::Float { .. });
        let is_moving = test.motion == Motion::Moving && test.number != NumberKind::Pointer;
        let is_stuck_float = matches!(test.number, NumberKind::Float { bytes } if test.values.iter().any(|&bits| !float(bits, bytes).is_finite()));
        (Reverse((is_moving || is_stuck_float, test.is_outermost, is_float, test.motion != Motion::Constant)), test.at)
    });
    tests.truncate(MOST_TESTS);
    tests
}

/// `columns` are a whole cycle, or one that moves.
pub fn test(machine: &Machine, window: &Window, site: usize, columns: &[Column]) -> Test {
    let Kind::Comparison(comparison) = machine.sites()[site].kind else {
        unreachable!("only comparisons are tests")
    };
    let first = columns[0];
    let changes = |side: usize| {
        first[side].moves() || columns.iter().any(|column| column[side].latest != first[side].latest)
    };
    let is_odd_float = |side: usize| {
        comparison.form == Form::Float && !float(first[side].latest, comparison.bytes).is_finite()
    };
    let side = usize::from(!changes(0) && (changes(1) || is_odd_float(1) && !is_odd_float(0)));
    let trend = first[side];
    let (motion, values): (_, Vec<u64>) = if trend.moves() {
        let earlier =
            |periods: u64| trend.latest.wrapping_sub(trend.step.wrapping_mul(periods)) & comparison.mask();
        (Motion::Moving, (0..MOVING_VALUES).rev().map(earlier).collect())
    } else if changes(side) {
        let values = columns.iter().take(CYCLE_VALUES).map(|column| column[side].latest);
        (Motion::Cycle { period: columns.len() as u64 }, values.collect())
    } else {
        (Motion::Constant, vec![trend.latest])
    };
    let bytes = comparison.bytes;
    let number = match comparison.form {
        Form::Float => NumberKind::Float { bytes },
        _ if bytes == 8 && values.iter().all(|&value| machine.memory.is_pointer(value)) => {
            NumberKind::Pointer
        }
        _ => NumberKind::Integer { bytes },
    };
    Test {
        at: machine.sites()[site].pc,
        is_outermost: is_outermost(window, &window.streams[site]),
        number,
        variable: operand(window, &comparison, side),
        bound: operand(window, &comparison, 1 - side),
        motion,
        values,
        bound_value: first[1 - side].latest,
    }
}

fn operand(window: &Window, comparison: &Comparison, side: usize) -> Operand {
    let source = comparison.sources[side];
    let load = source.load.and_then(|site| window.streams.get(site as usize)).filter(|load| !load.varies());
    Operand { address: load.and_then(|load| Some(load.values.first()?.0)), ..source.operand }
}

fn note_memory(shape: &mut Shape, machine: &Machine, start: &Start, window: &Window) {
    let stack_end = machine.memory.area(shape.stack_pointer).map(|area| area.end);
    for (address, how) in window.touches.words() {
        let Some(area) = machine.memory.area(address) else { continue };
        let is_kernels =
            start.kernel_written.iter().any(|range| range.start < address + WORD && address < range.end);
        if how & READ != 0 {
            shape.reads_writable_memory |= area.protection & libc::PROT_WRITE != 0;
            if is_kernels || matches!(area.backing, Backing::Shared | Backing::File) {
                shape.reads_foreign.get_or_insert(address);
            }
        }
        if how & WRITTEN != 0 {
            shape.writes_shared |= area.backing == Backing::Shared;
            shape.rewrites_code |= area.protection & libc::PROT_EXEC != 0;
            shape.writes_memory |= Some(area.end) != stack_end;
        }
    }
}

/// Whether some test for null sees one link after another, and never a null one.
fn seeks_end(machine: &Machine, window: &Window) -> bool {
    machine.sites().iter().zip(&window.streams).any(|(site, stream)| {
        let Kind::Comparison(comparison) = site.kind else { return false };
        let is_link = |&(link, end): &(u64, u64)| end == 0 && machine.is_reference(link, comparison.bytes);
        stream.varies() && stream.values.iter().all(is_link)
    })
}

fn walk(machine: &mut Machine, window: &Window) -> Walk {
    let reads = machine.sites().iter().zip(&window.streams).filter(|(site, stream)| {
        matches!(site.kind, Kind::Access(access) if access.reads)
            && is_outermost(window, stream)
            && stream.varies()
    });
    let is_writable =
        |address| machine.memory.area(address).is_some_and(|area| area.protection & libc::PROT_WRITE != 0);
    let reads: Vec<Vec<u64>> = reads
        .map(|(_, stream)| stream.values.iter().map(|value| value.0).filter(|&at| is_writable(at)).collect())
        .collect();
    let mut pointers = Vec::new();
    for &address in reads.iter().flatten() {
        let word = machine.memory.read::<u64>(address).unwrap_or(0);
        // Whole, or compressed as the JVM's are.
        pointers.extend([word & !7, word & 0xffff_ffff, (word & 0xffff_ffff) << 3]);
    }
    // The pointers to the first addresses were read before the window.
    let mut later = reads.iter().flat_map(|addresses| &addresses[addresses.len() / 2..]).peekable();
    if later.peek().is_none() {
        return Walk::Still;
    }
    let is_pointed_to =
        |address: &u64| pointers.iter().any(|pointer| address.wrapping_sub(*pointer) < OBJECT_BYTES);
    if later.all(is_pointed_to) { Walk::Ring } else { Walk::Scan }
}
