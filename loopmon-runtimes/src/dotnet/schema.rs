//! The columns of the metadata tables (ECMA-335, II.22), as far as the table of nested types. A table can be
//! found only by adding up the sizes of those before it.

use Column::*;

pub(super) const TYPES: usize = 0x02;
pub(super) const METHODS: usize = 0x06;
pub(super) const NESTED_TYPES: usize = 0x29;

#[derive(Clone, Copy)]
pub(super) enum Column {
    Bytes(u64),
    /// An index into the heap that has this bit in the header's `HeapSizes`.
    Heap(u8),
    /// A row of one of these tables, after so many bits that say which.
    Row(u32, &'static [usize]),
}

impl Column {
    pub fn width(self, wide_heaps: u8, rows: &[u32; 64]) -> u64 {
        let is_wide = match self {
            Bytes(width) => return width,
            Heap(bit) => wide_heaps & bit != 0,
            Row(tag_bits, tables) => tables.iter().any(|&table| rows[table] >= 1 << (16 - tag_bits)),
        };
        if is_wide { 4 } else { 2 }
    }
}

const STRING: Column = Heap(1);
const GUID: Column = Heap(2);
const BLOB: Column = Heap(4);

const TYPE: Column = Row(0, &[TYPES]);
const FIELD: Column = Row(0, &[0x04]);
const METHOD: Column = Row(0, &[METHODS]);
const PARAMETER: Column = Row(0, &[0x08]);
const EVENT: Column = Row(0, &[0x14]);
const PROPERTY: Column = Row(0, &[0x17]);
const ASSEMBLY_REF: Column = Row(0, &[0x23]);
const ANY_TYPE: Column = Row(2, &[TYPES, 0x01, 0x1b]);
const ANY_METHOD: Column = Row(1, &[METHODS, 0x0a]);
const IMPLEMENTATION: Column = Row(2, &[0x26, 0x23, 0x27]);
#[rustfmt::skip]
const HAS_ATTRIBUTE: Column = Row(5, &[
    0x00, 0x01, 0x02, 0x04, 0x06, 0x08, 0x09, 0x0a, 0x0e, 0x11, 0x14, 0x17, 0x1a, 0x1b, 0x20, 0x23, 0x26, 0x27,
    0x28, 0x2a, 0x2b, 0x2c,
]);

#[rustfmt::skip]
pub(super) const TABLES: [&[Column]; NESTED_TYPES + 1] = [
    /* Module */ &[Bytes(2), STRING, GUID, GUID, GUID],
    /* TypeRef */ &[Row(2, &[0x00, 0x1a, 0x23, 0x01]), STRING, STRING],
    /* TypeDef */ &[Bytes(4), STRING, STRING, ANY_TYPE, FIELD, METHOD],
    /* FieldPtr */ &[FIELD],
    /* Field */ &[Bytes(2), STRING, BLOB],
    /* MethodPtr */ &[METHOD],
    /* MethodDef */ &[Bytes(4), Bytes(4), STRING, BLOB, PARAMETER],
    /* ParamPtr */ &[PARAMETER],
    /* Param */ &[Bytes(4), STRING],
    /* InterfaceImpl */ &[TYPE, ANY_TYPE],
    /* MemberRef */ &[Row(3, &[TYPES, 0x01, 0x1a, METHODS, 0x1b]), STRING, BLOB],
    /* Constant */ &[Bytes(2), Row(2, &[0x04, 0x08, 0x17]), BLOB],
    /* CustomAttribute */ &[HAS_ATTRIBUTE, Row(3, &[METHODS, 0x0a]), BLOB],
    /* FieldMarshal */ &[Row(1, &[0x04, 0x08]), BLOB],
    /* DeclSecurity */ &[Bytes(2), Row(2, &[TYPES, METHODS, 0x20]), BLOB],
    /* ClassLayout */ &[Bytes(6), TYPE],
    /* FieldLayout */ &[Bytes(4), FIELD],
    /* StandAloneSig */ &[BLOB],
    /* EventMap */ &[TYPE, EVENT],
    /* EventPtr */ &[EVENT],
    /* Event */ &[Bytes(2), STRING, ANY_TYPE],
    /* PropertyMap */ &[TYPE, PROPERTY],
    /* PropertyPtr */ &[PROPERTY],
    /* Property */ &[Bytes(2), STRING, BLOB],
    /* MethodSemantics */ &[Bytes(2), METHOD, Row(1, &[0x14, 0x17])],
    /* MethodImpl */ &[TYPE, ANY_METHOD, ANY_METHOD],
    /* ModuleRef */ &[STRING],
    /* TypeSpec */ &[BLOB],
    /* ImplMap */ &[Bytes(2), Row(1, &[0x04, METHODS]), STRING, Row(0, &[0x1a])],
    /* FieldRVA */ &[Bytes(4), FIELD],
    /* EncLog */ &[Bytes(8)],
    /* EncMap */ &[Bytes(4)],
    /* Assembly */ &[Bytes(16), BLOB, STRING, STRING],
    /* AssemblyProcessor */ &[Bytes(4)],
    /* AssemblyOS */ &[Bytes(12)],
    /* AssemblyRef */ &[Bytes(12), BLOB, STRING, STRING, BLOB],
    /* AssemblyRefProcessor */ &[Bytes(4), ASSEMBLY_REF],
    /* AssemblyRefOS */ &[Bytes(12), ASSEMBLY_REF],
    /* File */ &[Bytes(4), STRING, BLOB],
    /* ExportedType */ &[Bytes(8), STRING, STRING, IMPLEMENTATION],
    /* ManifestResource */ &[Bytes(8), STRING, IMPLEMENTATION],
    /* NestedClass */ &[TYPE, TYPE],
];
