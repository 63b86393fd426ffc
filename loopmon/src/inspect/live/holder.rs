//! Names the call that holds a thread: among a runtime's calls, or else among the machine's frames.

use std::collections::{BTreeSet, HashMap};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::ops::RangeInclusive;
use std::rc::Rc;

use loopmon_runtimes::code::Code;
use loopmon_runtimes::{Call, Kind, Variable};

use super::{Sample, Subject};
use crate::inspect::name_addresses;
use crate::model::{Frame, HoldingCall, Layer};
use crate::verdict::live::holder::{Aligned, Step};
use crate::verdict::live::jobs::{self, Locals};

/// Naming the frames of a deep recursion would take long, and tell nothing.
const MOST_ADDRESSES: usize = 1024;
const UNKNOWN_POSITION: u64 = u64::MAX;

pub struct Found {
    pub call: HoldingCall,
    /// The address of each frame from the outermost to the holder's.
    pub frames: Vec<u64>,
    pub paths: usize,
    /// The word in which an interpreter keeps the position of each of those calls, and what it holds while the
    /// loop lasts. Empty unless every call has such a word.
    pub cursors: Vec<(u64, RangeInclusive<u64>)>,
}

fn digest(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}

/// A callee can change what a collection or a text holds, so only numbers and identities count.
pub fn locals(variables: &[Variable]) -> Locals {
    let value = |Variable { value, .. }: &Variable| match value.kind {
        Kind::Number(number) => number.as_f64().to_bits(),
        Kind::Object => value.address,
        _ => 0,
    };
    Locals {
        names: digest(variables.iter().map(|variable| &variable.name).collect::<Vec<_>>()),
        values: digest(variables.iter().map(value).collect::<Vec<_>>()),
    }
}

fn found(aligned: &Aligned, depth: usize, call: HoldingCall) -> Found {
    Found {
        call: HoldingCall {
            callers: aligned.callers_digest(depth),
            recurses: aligned.recurses(depth),
            ..call
        },
        frames: aligned.samples[0].2[..=depth].iter().map(|step| step.frame).collect(),
        paths: aligned.paths(depth),
        cursors: Vec::new(),
    }
}

/// `moving` is the frame of the outermost call whose own variables were seen to move.
pub fn managed(samples: &[Sample], moving: Option<u64>) -> Option<Found> {
    let steps = |sample: &Sample| -> Vec<Step> {
        let steps = sample.calls.iter().map(|(call, code)| Step {
            function: digest((&code.function, &code.file, code.first_line)),
            position: call.position.unwrap_or(UNKNOWN_POSITION),
            frame: call.frame,
        });
        steps.collect()
    };
    let all: Vec<_> = samples.iter().map(steps).collect();
    let aligned = Aligned::of(&all.iter().map(Vec::as_slice).collect::<Vec<_>>())?;
    let (index, start, first) = aligned.samples[0];
    let code = |depth: usize| &samples[index].calls[start + depth].1;
    let seen = |depth: usize| -> BTreeSet<u64> {
        aligned.positions(depth).into_iter().filter(|&position| position != UNKNOWN_POSITION).collect()
    };
    let loop_at = |depth: usize| {
        let seen = seen(depth);
        code(depth).loop_around(*seen.first()?..=*seen.last()?)
    };

    let deepest = aligned.holder();
    let is_still =
        seen(deepest).len() <= 1 && aligned.samples.iter().all(|(.., steps)| steps.len() == deepest + 1);
    let is_made_anew = !is_still && loop_at(deepest).is_none() && !aligned.recurses(deepest);
    // A call without lines is native, and drives a block or a callback as a loop would.
    let drives = |depth: usize| {
        loop_at(depth).is_some() || code(depth + 1).lines.is_empty() && !code(depth).lines.is_empty()
    };
    let depth = match (0..deepest).find(|&depth| Some(first[depth].frame) == moving && drives(depth)) {
        Some(depth) => depth,
        None if is_made_anew && aligned.revisits(deepest)
            || code(deepest).lines.is_empty()
                && code(deepest).file.is_empty()
                && deepest > 0
                && !code(deepest - 1).lines.is_empty() =>
        {
            (0..deepest).rfind(|&depth| drives(depth)).unwrap_or(deepest)
        }
        None => deepest,
    };
    let (source_loop, positions) = (loop_at(depth), seen(depth));
    let is_still = is_still && (depth == deepest || code(deepest).lines.is_empty());
    let cursor = |at: usize| {
        let call = samples[index].calls[start + at].0;
        let allowed = if at == depth {
            source_loop.as_ref()?.positions.clone()
        } else {
            call.position?..=call.position?
        };
        Some((call.cursor?, allowed))
            .filter(|(_, allowed)| seen(at).iter().all(|seen| allowed.contains(seen)))
    };
    let cursors = (0..=depth).map(cursor).collect::<Option<_>>().unwrap_or_default();
    // The outermost call is left out, since in some languages its locals are the globals.
    let is_renewed = |at: usize| {
        let locals =
            |sample: &Sample| sample.locals.iter().find(|(of, _)| *of == first[at].frame).map(|&(_, it)| it);
        let readings: Vec<_> =
            aligned.samples.iter().filter_map(|&(index, ..)| locals(&samples[index])).collect();
        let is_driving = if at == deepest { loop_at(at).is_some() } else { drives(at) };
        seen(at).len() == 1 && !is_driving && jobs::was_made_anew(&readings)
    };
    let call = HoldingCall {
        has_jobs: (1..=depth).any(is_renewed) || hands_out_jobs(samples, &aligned, depth),
        moves_on: source_loop.is_none()
            && positions.len() > 1
            && !aligned.revisits(depth)
            && !aligned.recurses(depth),
        is_managed: true,
        is_in_loop: source_loop.is_some(),
        is_still,
        // Without a loop to name, a line would differ from look to look, unless it never moves.
        place: source_loop.map_or_else(
            || code(depth).frame_at(positions.first().copied().filter(|_| positions.len() == 1)),
            |found| found.head,
        ),
        ..HoldingCall::default()
    };
    Some(Found { cursors, ..found(&aligned, depth, call) })
}

fn hands_out_jobs(samples: &[Sample], aligned: &Aligned, depth: usize) -> bool {
    // A call without lines is native.
    let layer = |(_, code): &(Call, Rc<Code>)| match code.lines.is_empty() {
        true => Layer::Standard,
        false => code.frame_at(None).layer(),
    };
    let within = |&(index, start, _): &(usize, usize, _)| {
        samples[index].calls[start + depth + 1..].iter().map(layer).max()
    };
    let (index, start, _) = aligned.samples[0];
    let calls: Vec<_> = samples[index].calls[start..=start + depth].iter().map(layer).collect();
    jobs::hands_out_jobs(&calls, &aligned.samples.iter().map(within).collect::<Vec<_>>())
}

pub fn native(samples: &[Sample], subject: &Subject) -> Option<Found> {
    let addresses: BTreeSet<u64> = samples.iter().flat_map(|sample| sample.native.instructions()).collect();
    let addresses: Vec<u64> = addresses.into_iter().collect();
    // A runtime's own frames need no names, which can take long to find.
    let is_named = subject.calls.is_none() && addresses.len() <= MOST_ADDRESSES;
    let named =
        if is_named { name_addresses(&addresses, subject.modules, subject.symbols) } else { Vec::new() };
    let names: HashMap<u64, Vec<Frame>> = addresses.into_iter().zip(named).collect();
    let unnamed = [Frame::default()];
    let calls = |sample: &Sample| -> Vec<(Step, &Frame)> {
        let mut calls = Vec::new();
        for (frame, address) in sample.native.frames.iter().zip(sample.native.instructions()) {
            for (level, place) in names.get(&address).map_or(&unnamed[..], Vec::as_slice).iter().enumerate() {
                // An inlined call stands at a line of its caller, whichever instruction it has reached.
                let position = if level == 0 { address } else { place.line.map_or(0, u64::from) };
                let function =
                    digest((&place.function, &place.module, place.function.is_none().then_some(frame.sp)));
                calls.push((Step { function, position, frame: frame.sp }, place));
            }
        }
        calls.reverse();
        calls
    };
    let all: Vec<_> = samples.iter().map(calls).collect();
    let steps: Vec<Vec<Step>> =
        all.iter().map(|calls| calls.iter().map(|(step, _)| *step).collect()).collect();
    let aligned = Aligned::of(&steps.iter().map(Vec::as_slice).collect::<Vec<_>>())?;
    let places = |depth: usize| aligned.samples.iter().map(move |&(index, start, _)| (index, start + depth));
    let places = |depth| places(depth).map(|(index, at)| all[index][at].1);
    let deepest = aligned.holder();
    let is_programs =
        |&depth: &usize| places(depth).all(|place| !place.is_standard_library() && !place.is_system());
    let depth = (0..=deepest).rfind(is_programs).unwrap_or(deepest);
    let place = places(depth).min_by_key(|place| (place.line.unwrap_or(u32::MAX), &place.offset))?.clone();
    Some(found(&aligned, depth, HoldingCall { place, ..HoldingCall::default() }))
}
