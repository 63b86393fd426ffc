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
