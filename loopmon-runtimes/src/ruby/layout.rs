//! CRuby's structures on a 64-bit processor, as its internal headers declare them. Offsets that vary within a
//! version, or with the C library, are learned from the process instead.

/// What differs between versions.
pub struct Layout {
    pub version: (i32, i32),
    /// In `rb_thread_t`, the running fiber's `rb_execution_context_t`.
    pub context: u64,
    /// From an `rb_thread_t`, the pointers that lead to its `pthread_t`.
    pub to_pthread: &'static [u64],
    pub frame_bytes: u64,
    /// In `rb_iseq_constant_body`.
    pub line_info: usize,
    pub catch_table: usize,
    pub local_count: usize,
    /// `tLAST_OP_ID`. An identifier up to it is its own serial number.
    pub last_operator: u64,
    pub nil: u64,
    pub is_singleton: u64,
    pub superclass: u64,
    pub shape: Shape,
}

/// `rb_shape_t`, from 3.2.
pub struct Shape {
    pub bytes: u64,
    pub parent: usize,
    pub field_count: usize,
    pub kind: usize,
}

impl Layout {
    /// By `ruby_api_version`.
    pub fn of(version: (i32, i32)) -> Option<Self> {
        let mut layout = Self {
            version,
            context: 40,
            to_pthread: &[80],
            frame_bytes: 64,
            line_info: 120,
            catch_table: 160,
            local_count: 240,
            last_operator: 169,
            nil: 8,
            is_singleton: 1 << 12,
            superclass: 16,
            shape: Shape { bytes: 32, parent: 28, field_count: 16, kind: 24 },
        };
        if version >= (3, 2) {
            (layout.context, layout.to_pthread, layout.nil) = (48, &[40, 8], 4);
            (layout.line_info, layout.catch_table, layout.local_count) = (112, 152, 232);
        }
        if version >= (3, 3) {
            (layout.to_pthread, layout.frame_bytes, layout.shape.bytes) = (&[40, 16], 56, 40);
        }
        if version >= (3, 4) {
            (layout.last_operator, layout.is_singleton) = (170, 1 << 13);
        }
        if version >= (4, 0) {
            (layout.catch_table, layout.local_count, layout.last_operator, layout.superclass) =
                (160, 240, 171, 32);
            layout.shape = Shape { bytes: 40, parent: 24, field_count: 28, kind: 32 };
        }
        matches!(version, (3, 1..=4) | (4, 0)).then_some(layout)
    }
}

/// `rb_control_frame_t`.
pub mod frame {
    pub const PC: u64 = 0;
    pub const SP: u64 = 8;
    pub const ISEQ: u64 = 16;
    pub const SELF: u64 = 24;
    /// Its environment: flags, which follow its locals, its method entry and the outer environment.
    pub const EP: u64 = 32;

    pub const MAGIC_MASK: u64 = 0x7fff_0001;
    pub const METHOD: u64 = 0x1111_0001;
    pub const BLOCK: u64 = 0x2222_0001;
    pub const CLASS: u64 = 0x3333_0001;
    pub const TOP: u64 = 0x4444_0001;
    pub const CFUNC: u64 = 0x5555_0001;
    pub const IFUNC: u64 = 0x6666_0001;
    pub const EVAL: u64 = 0x7777_0001;
    pub const RESCUE: u64 = 0x7888_0001;
    pub const DUMMY: u64 = 0x7999_0001;
}

/// `ruby_value_type`, in the low bits of an object's flags.
pub mod types {
    pub const OBJECT: u8 = 1;
    pub const CLASS: u8 = 2;
    pub const MODULE: u8 = 3;
    pub const FLOAT: u8 = 4;
    pub const STRING: u8 = 5;
    pub const REGEXP: u8 = 6;
    pub const ARRAY: u8 = 7;
    pub const HASH: u8 = 8;
    pub const STRUCT: u8 = 9;
    pub const BIGNUM: u8 = 10;
    pub const DATA: u8 = 12;
    pub const SYMBOL: u8 = 20;
    pub const IMEMO: u8 = 26;
    pub const ICLASS: u8 = 28;
}

/// The kinds of `IMEMO`.
pub mod imemo {
    pub const METHOD_ENTRY: u64 = 6;
    pub const ISEQ: u64 = 7;
}
