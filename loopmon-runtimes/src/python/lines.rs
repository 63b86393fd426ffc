//! CPython's three forms of line table. Each gives the offsets at which the line changes.

type Lines = Vec<(u64, Option<u32>)>;

pub(super) fn decode(minor: u8, table: &[u8], first_line: u32) -> Lines {
    match minor {
        ..=9 => from_steps(table, first_line),
        10 => from_stretches(table, first_line),
        _ => from_locations(table, first_line),
    }
}

/// Pairs of a step in offset and the step in line that applies from there on.
fn from_steps(table: &[u8], first_line: u32) -> Lines {
    let (mut offset, mut line) = (0, first_line);
    let steps = table.as_chunks().0.iter().map(|&[bytes, lines]| {
        offset += u64::from(bytes);
        line = line.wrapping_add_signed(lines.cast_signed().into());
        (offset, Some(line))
    });
    std::iter::once((0, Some(first_line))).chain(steps).collect()
}

/// Pairs of a stretch's length and its step in line.
fn from_stretches(table: &[u8], first_line: u32) -> Lines {
    const NO_LINE: i8 = i8::MIN;
    let stretch = |&[bytes, step]: &[u8; 2]| {
        (u64::from(bytes), Some(step.cast_signed()).filter(|&step| step != NO_LINE).map(i32::from))
    };
    accumulate(table.as_chunks().0.iter().map(stretch), first_line)
}

/// Entries of several forms. Only an entry's first byte has its top bit set.
fn from_locations(table: &[u8], first_line: u32) -> Lines {
    let stretch = |entry: &[u8]| {
        let step = match entry[0] >> 3 & 15 {
            15 => None,
            13 | 14 => Some(signed_varint(&entry[1..])),
            form @ 10..=12 => Some(i32::from(form) - 10),
            _ => Some(0),
        };
        (2 * (u64::from(entry[0] & 7) + 1), step)
    };
    accumulate(table.chunk_by(|_, next| next & 0x80 == 0).map(stretch), first_line)
}

/// How many bytes of instructions such a table describes. In any other form it would hardly be all of them.
pub(super) fn covered_by_locations(table: &[u8]) -> u64 {
    table.iter().filter(|&byte| byte & 0x80 != 0).map(|first| 2 * (u64::from(first & 7) + 1)).sum()
}

fn accumulate(stretches: impl Iterator<Item = (u64, Option<i32>)>, mut line: u32) -> Lines {
    let mut end = 0;
    let place = |(bytes, step): (u64, Option<i32>)| {
        end += bytes;
        line = line.wrapping_add_signed(step.unwrap_or(0));
        (end - bytes, step.map(|_| line))
    };
    stretches.map(place).collect()
}

/// Six bits to a byte, lowest first, with the sign in the lowest bit of all.
fn signed_varint(bytes: &[u8]) -> i32 {
    const CONTINUES: u8 = 0x40;
    let length = bytes.iter().take(5).position(|byte| byte & CONTINUES == 0).map_or(0, |last| last + 1);
    let value = bytes[..length].iter().rfold(0, |value, byte| value << 6 | i32::from(byte & !CONTINUES));
    if value & 1 == 0 { value >> 1 } else { -(value >> 1) }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn each_form_can_step_backward() {
        assert_eq!(decode(9, &[4, 2, 6, 0xff], 10), [(0, Some(10)), (4, Some(12)), (10, Some(11))]);
        assert_eq!(decode(10, &[4, 2, 2, 0x80, 6, 0xff], 10), [(0, Some(12)), (4, None), (6, Some(11))]);
        let locations = [0xe9, 0x48, 0x03, 0xf8, 0xe8, 0x03];
        assert_eq!(decode(11, &locations, 10), [(0, Some(110)), (4, None), (6, Some(109))]);
    }

    proptest! {
        #[test]
        fn any_table_gives_ordered_offsets(minor in 8..14_u8, table: Vec<u8>, first_line: u32) {
            prop_assert!(decode(minor, &table, first_line).is_sorted_by_key(|&(offset, _)| offset));
        }
    }
}
