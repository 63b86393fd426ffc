//! Functions as bare words. `tests/reader/aarch64.rs` has real compilers' output.

use std::ops::Range;

use proptest::prelude::*;

use super::decode::Instruction;
use super::program::WIDTH;
use super::*;
use crate::control::Probes;
use crate::file::lsda::CallSite;

const NOP: u32 = 0xd503_201f;
const RET: u32 = 0xd65f_03c0;
const RETAA: u32 = 0xd65f_0bff;
const RETAB: u32 = 0xd65f_0fff;
const BR_X16: u32 = 0xd61f_0200;
const BTI_C: u32 = 0xd503_245f;
const PACIASP: u32 = 0xd503_233f;
const AUTIASP: u32 = 0xd503_23bf;
/// `stp x29, x30, [sp, -32]!` and `ldp x29, x30, [sp], 32`.
const PUSH: u32 = 0xa9be_7bfd;
const POP: u32 = 0xa8c2_7bfd;
/// `add x0, x0, 1`.
const ADD: u32 = 0x9100_0400;
/// `mrs x1, tpidr_el0` and `ldxr x1, [x0]`.
const MRS_X1: u32 = 0xd53b_d041;
const LDXR: u32 = 0xc85f_7c01;
const PLT_STUB: [u32; 4] = [0x9000_0010, 0xf940_0611, 0x9100_2210, 0xd61f_0220];

/// Distances are in instructions.
fn b(distance: i32) -> u32 {
    0x1400_0000 | distance.cast_unsigned() & 0x3ff_ffff
}

fn bl(distance: i32) -> u32 {
    b(distance) | 1 << 31
}

fn cbz(distance: i32) -> u32 {
    0xb400_0000 | (distance.cast_unsigned() & 0x7_ffff) << 5
}

fn ldr_literal(distance: u32) -> u32 {
    0x1800_0002 | distance << 5
}

fn adr(distance: u32) -> u32 {
    0x1000_0002 | distance << 5
}

/// Functions laid end to end from address 0, with no tables. An empty loop is one that never returns.
struct Functions<'a>(&'a [&'a [u32]]);

impl Program for Functions<'_> {
    fn word(&self, address: u64) -> Option<u32> {
        self.0.iter().copied().flatten().nth((address / WIDTH) as usize).copied()
    }

    fn piece(&self, address: u64) -> Option<Range<u64>> {
        let mut pieces = self.0.iter().scan(0, |end, words| {
            let start = std::mem::replace(end, *end + words.len() as u64 * WIDTH);
            Some(start..*end)
        });
        pieces.find(|piece| piece.contains(&address))
    }

    fn is_cold(&self, _: u64) -> bool {
        false
    }

    fn depth(&self, _: u64) -> Option<i64> {
        None
    }

    fn call_sites(&self, _: u64) -> Vec<CallSite> {
        Vec::new()
    }

    fn is_go(&self, _: u64) -> bool {
        false
    }

    fn recovery(&self, _: u64) -> Option<u64> {
        None
    }

    fn never_returns(&self, function: u64) -> bool {
        self.word(function) == Some(b(0))
    }

    fn grows_stack(&self, _: u64) -> bool {
        false
    }
}

fn place_first(program: &Functions) -> Result<Probes, String> {
    place(program, &walk(program, 0)?)
}

/// The first function's entry and exits, counted in instructions.
fn probes(functions: &[&[u32]]) -> Result<(u64, Vec<u64>), String> {
    let probes = place_first(&Functions(functions))?;
    Ok((probes.entry / WIDTH, probes.exits.iter().map(|exit| exit / WIDTH).collect()))
}

#[track_caller]
fn assert_refused(functions: &[&[u32]], reason: &str) {
    let refusal = probes(functions).unwrap_err();
    assert!(refusal.contains(reason), "{refusal}");
}

#[test]
fn every_reached_return_is_an_exit_and_a_word_that_only_looks_like_one_is_not() {
    assert_eq!(probes(&[&[cbz(4), PUSH, POP, RET, ldr_literal(2), RET, RET]]), Ok((0, vec![3, 5])));
}

#[test]
fn the_entry_is_the_first_instruction_that_the_kernel_handles_well() {
    assert_eq!(probes(&[&[BTI_C, PACIASP, PUSH, POP, AUTIASP, RET]]), Ok((2, vec![5])));
    let skipped = place_first(&Functions(&[&[MRS_X1, ldr_literal(3), ADD, RET, 7]])).unwrap();
    assert_eq!((skipped.entry, skipped.overwritten), (8, vec![Register(1), Register(2)]));
    assert_refused(&[&[LDXR, RET]], "first instruction");
    assert_refused(&[&[BTI_C, ADD, cbz(-1), RET]], "starts with a loop");
}

#[test]
fn a_return_that_authenticates_is_seen_and_refused() {
    for authenticating in [RETAA, RETAB] {
        assert_refused(&[&[PACIASP, PUSH, POP, authenticating]], "retaa");
    }
}

#[test]
fn a_tail_call_is_followed_where_it_can_be_and_is_the_exit_elsewhere() {
    assert_eq!(probes(&[&[PUSH, POP, b(1)], &[ADD, RET]]), Ok((0, vec![4])));
    assert_eq!(probes(&[&[ADD, b(1)], &[PACIASP, RETAA]]), Ok((0, vec![1])));
    assert_eq!(probes(&[&[ADD, b(1)], &PLT_STUB]), Ok((0, vec![1])));
    assert_eq!(probes(&[&[PUSH, POP, BR_X16]]), Ok((0, vec![2])));
    assert_refused(&[&[cbz(2), RET], &PLT_STUB], "may or may not");
}

#[test]
fn an_epilogue_that_was_moved_out_of_line_belongs_to_the_function() {
    assert_eq!(probes(&[&[PUSH, b(2)], &[RET], &[POP, RET]]), Ok((0, vec![4])));
}

#[test]
fn nothing_is_probed_after_a_call_that_does_not_return() {
    assert_eq!(probes(&[&[cbz(2), RET, bl(2), RET], &[b(0)]]), Ok((0, vec![1])));
    // Here the callee seems to return, but the word after the call is loaded, or is a table.
    assert_refused(&[&[ADD, ldr_literal(2), bl(2), RET], &[RET]], "or data");
    assert_refused(&[&[ADD, adr(2), bl(2), RET], &[RET]], "or data");
}

#[test]
fn a_switch_is_accepted_only_if_its_cases_leave_by_a_return_that_was_reached() {
    assert_eq!(probes(&[&[PUSH, cbz(4), BR_X16, ADD, b(1), POP, RET]]), Ok((0, vec![6])));
    assert_refused(&[&[PUSH, cbz(4), BR_X16, POP, RET, POP, RET]], "jump table");
    assert_refused(&[&[PUSH, cbz(4), BR_X16, POP, b(3), POP, RET], &[RET]], "jump table");
    // Without a frame, the jump cannot be told from a tail call.
    assert_refused(&[&[cbz(3), BR_X16, ADD, RET]], "jump table");
}

#[test]
fn odd_ways_out_are_refused() {
    const RETAASPPC: u32 = 0x5500_001f;
    assert_refused(&[&[PUSH, RET]], "another stack pointer");
    assert_refused(&[&[ADD, NOP], &[RET]], "past the end");
    assert_refused(&[&[ADD, bl(1), RET]], "its own middle");
    assert_refused(&[&[ADD, RETAASPPC]], "not an instruction");
}

#[test]
fn changes_of_the_stack_pointer() {
    for (word, change, text) in [
        (0xd100_83ff, Some(-32), "sub sp, sp, 32"),
        (0x9140_07ff, Some(4096), "add sp, sp, 1, lsl 12"),
        (0xf81f_0ffe, Some(-16), "str x30, [sp, -16]!"),
        (0xf841_07fe, Some(16), "ldr x30, [sp], 16"),
        (0x6dbf_27e8, Some(-16), "stp d8, d9, [sp, -16]!"),
        (0xadbf_07e0, Some(-32), "stp q0, q1, [sp, -32]!"),
        (0xa901_7bfd, Some(0), "stp x29, x30, [sp, 16]"),
        (0x9100_03fd, Some(0), "mov x29, sp"),
        (0xf100_041f, Some(0), "cmp x0, 1"),
        (0x9100_03bf, None, "mov sp, x29"),
        (0xcb2c_63ff, None, "sub sp, sp, x12"),
        (0x927a_e53f, None, "and sp, x9, -64"),
        (0x043f_57ff, None, "addvl sp, sp, -1"),
    ] {
        assert_eq!(Instruction { address: 0, word }.stack_change(), change, "{text}");
    }
}

proptest! {
    #[test]
    fn whatever_the_words_a_probe_is_on_one_that_can_hold_it(
        words in prop::collection::vec(
            prop_oneof![
                any::<u32>(),
                prop::sample::select(&[NOP, RET, RETAA, BR_X16, PACIASP, PUSH, POP, ADD, LDXR][..]),
                (-8..8).prop_flat_map(|to| prop::sample::select(vec![b(to), bl(to), cbz(to)])),
                (0..8_u32).prop_map(ldr_literal),
            ],
            2..24,
        )
    ) {
        let (first, second) = words.split_at(words.len() / 2);
        let program = Functions(&[first, second]);
        if let Ok(probes) = place_first(&program) {
            for address in probes.exits.into_iter().chain([probes.entry]) {
                let step = program.instruction(address).unwrap();
                prop_assert!(step.can_hold_probe() && step.literal().is_none());
            }
        }
    }
}
