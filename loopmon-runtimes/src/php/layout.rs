//! The Zend Engine's structures on a 64-bit processor, as its headers declare them.

/// What differs between versions.
pub struct Layout {
    pub minor: u8,
    /// In `zend_executor_globals`.
    pub current_frame: u64,
    pub array_iterators: u64,
    /// In `zend_op_array`.
    pub local_count: usize,
    pub op_count: usize,
    pub ops: usize,
    /// It is `vars`. The fields from there to `line_start` keep their order.
    pub local_names: usize,
    /// In `zend_class_entry`.
    pub property_table: u64,
    /// In `zend_resource`.
    pub resource_data: u64,
}

impl Layout {
    /// By `ZEND_MODULE_API_NO`, which changes with any of these.
    pub fn of(api: u32) -> Option<Self> {
        let (minor, [local_count, op_count, ops, local_names]) = match api {
            20200930 => (0, [60, 68, 72, 104]),
            20210902 => (1, [60, 68, 72, 104]),
            20220829 => (2, [76, 80, 88, 112]),
            20230831 => (3, [72, 76, 80, 104]),
            20240924 => (4, [92, 96, 104, 128]),
            20250925 => (5, [92, 96, 104, 128]),
            _ => return None,
        };
        let (current_frame, array_iterators) = match minor {
            0..=2 => (488, 1016),
            3 => (488, 1032),
            4 => (488, 1088),
            _ => (512, 1112),
        };
        let (property_table, resource_data) = if minor == 0 { (232, 16) } else { (248, 24) };
        Some(Self {
            minor,
            current_frame,
            array_iterators,
            local_count,
            op_count,
            ops,
            local_names,
            property_table,
            resource_data,
        })
    }

    /// In `zend_executor_globals`: `vm_interrupt`, which `timed_out` follows, and `hard_timeout`.
    pub fn timeout_fields(&self) -> (u64, u64) {
        let (flags, seconds) = match self.minor {
            0..=2 => (58, 64),
            3 => (46, 56),
            _ => (62, 72),
        };
        (self.current_frame + flags, self.current_frame + seconds)
    }

    pub fn live_range_count(&self) -> usize {
        self.local_names + 16
    }

    pub fn live_ranges(&self) -> usize {
        self.local_names + 24
    }

    pub fn file(&self) -> usize {
        self.local_names + 40
    }

    pub fn first_line(&self) -> usize {
        self.local_names + 48
    }
}

/// `zend_execute_data`. Its locals and temporaries follow it.
pub mod frame {
    pub const OP: u64 = 0;
    pub const FUNCTION: u64 = 24;
    pub const THIS: u64 = 32;
    pub const ARGUMENT_COUNT: u64 = 44;
    pub const CALLER: u64 = 48;
    pub const SLOTS: u64 = 80;
}

pub mod zval {
    pub const BYTES: u64 = 16;
    pub const NULL: u8 = 1;
    pub const FALSE: u8 = 2;
    pub const TRUE: u8 = 3;
    pub const LONG: u8 = 4;
    pub const DOUBLE: u8 = 5;
    pub const STRING: u8 = 6;
    pub const ARRAY: u8 = 7;
    pub const OBJECT: u8 = 8;
    pub const RESOURCE: u8 = 9;
    pub const REFERENCE: u8 = 10;
}

/// `zend_array`, and its `Bucket`.
pub mod array {
    pub const FLAGS: u64 = 8;
    pub const IS_PACKED: u32 = 4;
    pub const BUCKETS: u64 = 16;
    /// Holes included.
    pub const USED: u64 = 24;
    pub const COUNT: u64 = 28;
    pub const BUCKET_BYTES: u64 = 32;
    pub const KEY: u64 = 24;
}

pub mod string {
    pub const LENGTH: u64 = 16;
    pub const DATA: u64 = 24;
}

pub mod object {
    pub const CLASS: u64 = 16;
    pub const HANDLERS: u64 = 24;
    pub const DYNAMIC_PROPERTIES: u64 = 32;
    pub const SLOTS: u64 = 40;
}

pub mod class {
    pub const NAME: u64 = 8;
    pub const PARENT: u64 = 16;
    pub const SLOT_COUNT: u64 = 32;
}

pub mod generator {
    pub const FRAME: u64 = 56;
    /// The generator that it yields from.
    pub const DELEGATE: u64 = 152;
}
