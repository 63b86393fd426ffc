//! HotSpot's compressed streams of numbers, which it calls UNSIGNED5.

use crate::Memory;

/// From this release on, no number has a zero byte.
const FIRST_WITHOUT_ZEROS: u32 = 20;
/// A smaller byte is a number's last.
const FIRST_HIGH_BYTE: u8 = 192;

pub struct Stream<I> {
    bytes: I,
    excluded: u8,
}

pub fn at(address: u64, release: u32, memory: &Memory) -> Stream<impl Iterator<Item = u8>> {
    Stream::new((0..).map_while(move |offset| memory.get(address, offset)), release)
}

impl<I: Iterator<Item = u8>> Stream<I> {
    pub fn new(bytes: I, release: u32) -> Self {
        Self { bytes, excluded: (release >= FIRST_WITHOUT_ZEROS).into() }
    }

    pub fn byte(&mut self) -> Option<u8> {
        self.bytes.next()
    }

    pub fn unsigned(&mut self) -> Option<u32> {
        let mut sum = 0_u32;
        for index in 0..5 {
            let byte = self.byte()?;
            sum = sum.wrapping_add(u32::from(byte.checked_sub(self.excluded)?) << (6 * index));
            if byte < FIRST_HIGH_BYTE {
                break;
            }
        }
        Some(sum)
    }

    pub fn signed(&mut self) -> Option<i32> {
        self.unsigned().map(|number| (number >> 1).cast_signed() ^ -(number & 1).cast_signed())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_read_with_and_without_zero_bytes() {
        let read = |bytes: &[u8], release| Stream::new(bytes.iter().copied(), release).unsigned();
        assert_eq!([read(&[0], 17), read(&[191], 17), read(&[200, 2], 17)], [0, 191, 328].map(Some));
        assert_eq!([read(&[1], 21), read(&[191], 21), read(&[200, 2], 21)], [0, 190, 263].map(Some));
        assert_eq!([read(&[0], 21), read(&[200], 17)], [None; 2]);
        assert_eq!(Stream::new([5].into_iter(), 8).signed(), Some(-3));
    }
}
