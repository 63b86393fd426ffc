//! A portable PDB, which has the files and lines of a .NET assembly's methods.

use std::io::Read;
use std::ops::Deref;

use flate2::bufread::DeflateDecoder;

use crate::{FileOffset, MethodSource};

/// It bounds what a few compressed bytes can cost.
const LARGEST_EMBEDDED: u32 = 64 << 20;
const LONGEST_PATH: usize = 4096;
const MOST_POINTS: usize = 1 << 16;
const DOCUMENTS: u32 = 0x30;
const METHODS: u32 = 0x31;

pub(crate) struct Pdb(Box<dyn Deref<Target = [u8]>>);

impl Pdb {
    /// `embedded` is the offset and length of a compressed PDB within an assembly.
    pub fn new(file: memmap2::Mmap, embedded: Option<(FileOffset, u32)>) -> Option<Self> {
        let Some((offset, length)) = embedded else { return Some(Self(Box::new(file))) };
        let mut bytes = Bytes(file.get(offset.0 as usize..)?.get(..length as usize)?.strip_prefix(b"MPDB")?);
        let (length, mut inflated) =
            (bytes.number(4).filter(|&length| length <= LARGEST_EMBEDDED)?, Vec::new());
        DeflateDecoder::new(bytes.0).take(length.into()).read_to_end(&mut inflated).ok()?;
        Some(Self(Box::new(inflated)))
    }

    /// A PDB of another build has other lines, and another `id`.
    pub fn method(&self, id: [u8; 16], row: u32) -> Option<MethodSource> {
        self.stream(b"#Pdb").filter(|stream| stream.starts_with(&id))?;
        let tables = Tables::new(self.stream(b"#~")?, self.stream(b"#Blob")?)?;
        let (document, points) = tables.method(row)?;
        let points = sequence_points(points, document)?;
        // The few methods that span files, as a partial class's constructor can, get the lines of the first.
        let first = points.first()?.document;
        let line = |point: &Point| (point.offset, (point.document == first).then_some(point.line));
        Some(MethodSource { file: tables.document_name(first)?, lines: points.iter().map(line).collect() })
    }

    fn stream(&self, name: &[u8]) -> Option<&[u8]> {
        let mut root = Bytes(self.0.strip_prefix(b"BSJB")?.get(8..)?);
        let version_length = root.number(4)?;
        root.take(version_length as usize + 2)?;
        for _ in 0..root.number(2)? {
            let (offset, length) = (root.number(4)?, root.number(4)?);
            let found = root.0.split(|&byte| byte == 0).next()?;
            if found == name {
                return self.0.get(offset as usize..)?.get(..length as usize);
            }
            root.take((found.len() + 1).next_multiple_of(4))?;
        }
        None
    }
}

/// The first two of a PDB's tables.
struct Tables<'a> {
    documents: &'a [u8],
    methods: &'a [u8],
    blobs: &'a [u8],
    /// The widths of indices.
    blob: usize,
    guid: usize,
    document: usize,
}

impl<'a> Tables<'a> {
    fn new(stream: &'a [u8], blobs: &'a [u8]) -> Option<Self> {
        let width = |is_wide| if is_wide { 4 } else { 2 };
        let (wide_heaps, present) = (*stream.get(6)?, u64::from_le_bytes(*stream.get(8..)?.first_chunk()?));
        if present.trailing_zeros() != DOCUMENTS || present >> METHODS & 1 == 0 {
            return None;
        }
        let mut bytes = Bytes(stream.get(24..)?);
        let (document_count, method_count) = (bytes.number(4)? as usize, bytes.number(4)? as usize);
        bytes.take(4 * (present.count_ones() as usize - 2))?;
        let (blob, guid) = (width(wide_heaps & 4 != 0), width(wide_heaps & 2 != 0));
        let document = width(document_count > 0xffff);
        let documents = bytes.take(document_count * 2 * (blob + guid))?;
        Some(Self {
            documents,
            methods: bytes.take(method_count * (document + blob))?,
            blobs,
            blob,
            guid,
            document,
        })
    }

    /// Its document, or 0 if it has several, and its sequence points.
    fn method(&self, row: u32) -> Option<(u32, Bytes<'a>)> {
        let mut row =
            Bytes(self.methods.chunks(self.document + self.blob).nth(row.checked_sub(1)? as usize)?);
        Some((row.number(self.document)?, self.blob(row.number(self.blob)?)?))
    }

    /// It is stored as a separator, and the parts that it joins.
    fn document_name(&self, row: u32) -> Option<String> {
        let row = self.documents.chunks(2 * (self.blob + self.guid)).nth(row.checked_sub(1)? as usize)?;
        let mut name = self.blob(Bytes(row).number(self.blob)?)?;
        let (separator, mut path) = (name.take(1)?, Vec::new());
        while let Some(part) = name.unsigned() {
            path.extend(self.blob(part)?.0.iter().take(LONGEST_PATH));
            path.extend(separator.iter().filter(|&&byte| byte != 0 && !name.0.is_empty()));
            if path.len() > LONGEST_PATH {
                return None;
            }
        }
        Some(String::from_utf8_lossy(&path).into_owned())
    }

    fn blob(&self, index: u32) -> Option<Bytes<'a>> {
        let mut bytes = Bytes(self.blobs.get(index as usize..)?);
        let length = bytes.unsigned()?;
        bytes.take(length as usize).map(Bytes)
    }
}

#[derive(Debug, PartialEq)]
struct Point {
    offset: u32,
    document: u32,
    line: u32,
}

/// Hidden points are left out, so that what the compiler adds belongs to the statement before it.
fn sequence_points(mut bytes: Bytes<'_>, document: u32) -> Option<Vec<Point>> {
    let _signature_of_locals = bytes.unsigned()?;
    let mut document = if document == 0 { bytes.unsigned()? } else { document };
    let (mut points, mut last_offset) = (Vec::<Point>::new(), None::<u32>);
    while let Some(distance) = bytes.unsigned().filter(|_| points.len() < MOST_POINTS) {
        if distance == 0 && last_offset.is_some() {
            document = bytes.unsigned()?;
            continue;
        }
        let offset = *last_offset.insert(last_offset.unwrap_or(0).checked_add(distance)?);
        let (lines_spanned, columns_spanned) = (bytes.unsigned()?, bytes.unsigned()?);
        if (lines_spanned, columns_spanned) == (0, 0) {
            continue;
        }
        let line = match points.last() {
            Some(last) => last.line.checked_add_signed(bytes.signed()?)?,
            None => bytes.unsigned()?,
        };
        let _column = bytes.unsigned()?;
        points.push(Point { offset, document, line });
    }
    Some(points)
}

struct Bytes<'a>(&'a [u8]);

impl<'a> Bytes<'a> {
    fn take(&mut self, length: usize) -> Option<&'a [u8]> {
        self.0.split_off(..length)
    }

    fn number(&mut self, width: usize) -> Option<u32> {
        Some(self.take(width)?.iter().rev().fold(0, |number, &byte| number << 8 | u32::from(byte)))
    }

    /// A compressed number (ECMA-335, II.23.2), and how many bits it has.
    fn compressed(&mut self) -> Option<(u32, u32)> {
        let (length, bits) = *[(1, 7), (2, 14), (4, 29)].get(self.0.first()?.leading_ones() as usize)?;
        let number = self.take(length)?.iter().fold(0, |number, &byte| number << 8 | u32::from(byte));
        Some((number % (1 << bits), bits))
    }

    fn unsigned(&mut self) -> Option<u32> {
        Some(self.compressed()?.0)
    }

    /// Its sign was rotated into the lowest bit.
    fn signed(&mut self) -> Option<i32> {
        let (number, bits) = self.compressed()?;
        Some((number >> 1) as i32 - ((number & 1) << (bits - 1)) as i32)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn signed_numbers_are_those_of_the_standard() {
        let examples = [&[0x06][..], &[0x7b], &[0x80, 0x80], &[0x80, 0x01], &[0xc0, 0, 0, 0x01]];
        assert_eq!(examples.map(|bytes| Bytes(bytes).signed().unwrap()), [3, -3, 64, -8192, -268_435_456]);
    }

    #[test]
    fn points_pass_over_hidden_ones_and_follow_a_change_of_document() {
        let bytes = [&[0, 1][..], &[0, 0, 5, 20, 9], &[2, 0, 0], &[0, 2], &[4, 0, 5, 0x7b, 0]].concat();
        let points = [Point { offset: 0, document: 1, line: 20 }, Point { offset: 6, document: 2, line: 17 }];
        assert_eq!(sequence_points(Bytes(&bytes), 0).unwrap(), points);
    }
}
