//! Reads the `_Py_DebugOffsets` with which `_PyRuntime` starts, from 3.13 on.
//!
//! That table has a section for each structure, and grows in its middle with every version. So each section is
//! found by its shape, and a version in which one has another shape is not read at all.

use super::layout::{CodeLayout, FrameLayout, Layout, NEXT_THREAD, THREADS_INTERPRETER};

pub(super) const WORDS: usize = 256;
const COOKIE: u64 = u64::from_ne_bytes(*b"xdebugpy");
/// No frame, code object or thread state has a larger fixed part.
const LARGEST: u64 = 4 << 10;

pub(super) fn layout(table: &[u64]) -> Option<Layout> {
    let &[COOKIE, version, is_free_threaded, _, _, first_interpreter, _, _, next_interpreter, first_thread] =
        table.first_chunk()?
    else {
        return None;
    };
    let known = Layout::of(super::minor_of(version).filter(|&minor| minor >= 13)?)?;

    let thread = from(table, |[size, previous, next, interpreter]| {
        size <= LARGEST && [previous, next, interpreter] == [0, NEXT_THREAD, THREADS_INTERPRETER]
    })?;
    let ids = from(thread.get(5..)?, |[pthread, tid, data_stack, status]| {
        status < pthread && tid.wrapping_sub(pthread) == 8 && tid < data_stack && data_stack < LARGEST
    })?;
    let frame = from(ids, |[size, caller, code, cursor, slots, owner]| {
        let is_field = |at: &u64| at.is_multiple_of(8) && *at < owner;
        size <= LARGEST
            && size.wrapping_sub(slots) == 8
            && owner < slots
            && [caller, code, cursor].iter().all(is_field)
    })?;
    let code =
        from(frame.get(6..)?, |[size, file, name, _, lines, first_line, _, names, _, instructions]| {
            size <= LARGEST
                && size.wrapping_sub(instructions) == 8
                && name.wrapping_sub(file) == 8
                && [name, lines, first_line, names].iter().all(|at| (16..instructions).contains(at))
        })?;
    let object = from(code.get(10..)?, |[size, class]| [16, 32].contains(&size) && class == size - 8)?;
    let header = object[0];
    // The reader takes the layout of a string from the size of the header.
    from(object, |[_, state, length, size]| [length, state, size] == [header, header + 16, header + 24])?;

    let has_copies = is_free_threaded != 0 && known.minor >= 14;
    let shift = header - known.header;
    Some(Layout {
        header,
        first_interpreter,
        next_interpreter,
        first_thread,
        current_frame: thread[4],
        thread_id: ids[0],
        frame: FrameLayout {
            caller: frame[1],
            code: frame[2],
            cursor: frame[3],
            slots: frame[4],
            owner: Some(frame[5]),
            copy: has_copies.then_some(frame[7]),
            ..known.frame
        },
        code: CodeLayout {
            file: code[1],
            name: code[2],
            line_table: code[4],
            first_line: code[5],
            slot_names: [Some(code[7]), None, None],
            instructions: code[9],
            copies: has_copies.then_some(code[10]),
            flags: known.code.flags + shift,
            stack_size: known.code.stack_size + shift,
            other_names: known.code.other_names + shift,
            handlers: known.code.handlers.map(|at| at + shift),
        },
        ..known
    })
}

/// The rest of the table, from the first words that fit.
fn from<const N: usize>(table: &[u64], fits: impl Fn([u64; N]) -> bool) -> Option<&[u64]> {
    table.array_windows().position(|&words| fits(words)).map(|at| &table[at..])
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    // What 3.13, the free-threaded 3.14 and 3.15 publish on x86-64, as far as the section on strings.
    const V13: &[u64] = &[
        COOKIE, 51187952, 0, 283408, 608, 632, 194984, 7272, 7264, 7344, 7400, 7656, 7640, 7648, 16, 7752, 0,
        7768, 7760, 312, 0, 8, 16, 72, 152, 160, 232, 32, 80, 8, 0, 56, 72, 70, 208, 112, 120, 128, 136, 68,
        52, 96, 104, 200, 16, 8, 416, 24, 88, 168, 32, 24, 16, 40, 24, 16, 48, 32, 40, 24, 16, 32, 16, 24,
        40, 16, 32, 64, 32, 16, 40,
    ];
    const V14T: &[u64] = &[
        COOKIE, 51251184, 1, 362368, 784, 808, 246720, 7280, 7272, 7344, 7360, 7408, 7712, 7696, 7704, 16,
        7808, 0, 7832, 7824, 8024, 17628, 832, 0, 8, 16, 72, 152, 160, 232, 32, 88, 8, 0, 56, 80, 78, 64, 72,
        240, 128, 136, 144, 152, 84, 68, 112, 120, 232, 224, 32, 24, 432, 40, 104, 184, 56, 48, 32, 56, 40,
        32, 216, 40, 56, 48, 64, 48, 56, 40, 32, 48, 32, 40, 56, 32, 48, 80, 48, 32, 56, 288, 192, 176, 40,
        88,
    ];
    const V15: &[u64] = &[
        COOKIE, 51315184, 0, 346568, 912, 936, 226240, 7272, 7264, 7336, 7352, 7400, 7592, 7576, 7584, 16,
        7736, 0, 7752, 7744, 7944, 0, 888, 0, 8, 16, 72, 80, 88, 96, 176, 184, 256, 32, 36, 40, 136, 288, 0,
        88, 8, 0, 56, 80, 74, 64, 0, 216, 112, 120, 128, 136, 68, 52, 96, 104, 208, 0, 16, 8, 424, 24, 88,
        168, 32, 288, 944, 888, 40, 32, 16, 40, 24, 16, 200, 24, 40, 32, 48, 32, 40, 24, 16, 32, 16, 24, 40,
        16, 32, 64, 32, 16, 40, 56, 176, 112, 120, 1120, 104,
    ];

    #[test]
    fn each_version_gives_the_offsets_of_its_headers() {
        let offsets = |table| {
            let Layout { header, thread_id, frame, code, .. } = layout(table).unwrap();
            ([header, thread_id, frame.slots, code.instructions, code.flags], frame.copy)
        };
        assert_eq!(offsets(V13), ([16, 152, 72, 200, 48], None));
        assert_eq!(offsets(V14T), ([32, 152, 80, 232, 64], Some(72)));
        assert_eq!(offsets(V15), ([16, 176, 80, 208, 48], None));
    }

    #[test]
    fn a_later_version_may_add_fields_but_not_reorder_them() {
        let mut table = V15.to_vec();
        table[1] = 0x0310_00f0;
        let frame = table.windows(3).position(|words| words == [88, 8, 0]).unwrap();
        table.splice(frame..frame, [200, 208]);
        table.insert(12, 7000);
        assert_eq!(layout(&table), Some(Layout { minor: 16, ..layout(V15).unwrap() }));
        table.swap(frame + 6, frame + 7);
        assert_eq!(layout(&table), None);
    }

    proptest! {
        #[test]
        fn no_garbage_gives_a_frame_without_bounds(at in 0..V14T.len(), garbage: u64) {
            let mut table = V14T.to_vec();
            table[at] = garbage;
            prop_assert!(layout(&table).is_none_or(|found| found.frame.slots < LARGEST));
        }
    }
}
