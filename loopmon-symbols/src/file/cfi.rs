//! Call frame information, from `.eh_frame` or `.debug_frame`.

use std::ops::Range;

use gimli::{
    BaseAddresses, CallFrameInstruction, CfaRule, CieOrFde, DebugFrame, EhFrame, EhFrameHdr, Expression,
    FrameDescriptionEntry, ParsedEhFrameHdr, Pointer, UnwindContext, UnwindExpression, UnwindSection,
    UnwindTableRow, Vendor,
};
use object::read::elf::ProgramHeader;

use super::elf::{Elf, Slice, slice};
use crate::machine::Machine;

pub(crate) type Row = UnwindTableRow<usize>;

pub(crate) struct FrameTable {
    section: Section,
    bases: BaseAddresses,
    index: Index,
}

enum Section {
    Eh(EhFrame<Slice>),
    Debug(DebugFrame<Slice>),
}

/// gimli gives the two sections different types with the same methods.
macro_rules! with_section {
    ($table:expr, |$section:ident| $body:expr) => {
        match &$table.section {
            Section::Eh($section) => $body,
            Section::Debug($section) => $body,
        }
    };
}

enum Index {
    /// The linker's own, which costs nothing to load.
    Header(ParsedEhFrameHdr<Slice>),
    /// The first address and the offset of each entry, sorted.
    Built(Vec<(u64, usize)>),
}

/// The description of one contiguous piece of code.
pub(crate) struct Fde<'a> {
    table: &'a FrameTable,
    entry: FrameDescriptionEntry<Slice>,
}

impl FrameTable {
    pub fn eh_frame(elf: &Elf) -> Option<Self> {
        let table = Self::through_header(elf).or_else(|| {
            let (address, bytes) = elf.section(".eh_frame")?;
            let (section, bases) =
                (EhFrame::from(slice(bytes)), BaseAddresses::default().set_eh_frame(address));
            Some(Self { index: build_index(&section, &bases), section: Section::Eh(section), bases })
        });
        Some(table?.in_dialect_of(elf))
    }

    pub fn debug_frame(elf: &Elf) -> Option<Self> {
        let (section, bases) =
            (DebugFrame::from(slice(elf.section(".debug_frame")?.1)), BaseAddresses::default());
        Some(
            Self { index: build_index(&section, &bases), section: Section::Debug(section), bases }
                .in_dialect_of(elf),
        )
    }

    /// aarch64 has an instruction of its own, for where the return address is signed.
    fn in_dialect_of(mut self, elf: &Elf) -> Self {
        match &mut self.section {
            _ if elf.machine() != Some(Machine::Aarch64) => {}
            Section::Eh(section) => section.set_vendor(Vendor::AArch64),
            Section::Debug(section) => section.set_vendor(Vendor::AArch64),
        }
        self
    }

    fn through_header(elf: &Elf) -> Option<Self> {
        let object::File::Elf64(file) = &elf.object else { return None };
        let mut segments = file.elf_program_headers().iter();
        let segment =
            segments.find(|segment| segment.p_type(file.endian()) == object::elf::PT_GNU_EH_FRAME)?;
        let header_address = segment.p_vaddr(file.endian());
        let bases = BaseAddresses::default().set_eh_frame_hdr(header_address);
        let header = EhFrameHdr::from(slice(elf.data_from(header_address)?)).parse(&bases, 8).ok()?;
        header.table()?;
        let address = header.eh_frame_ptr().direct().ok()?;
        let section = Section::Eh(EhFrame::from(slice(elf.data_from(address)?)));
        Some(Self { section, bases: bases.set_eh_frame(address), index: Index::Header(header) })
    }

    pub fn find(&self, address: u64) -> Option<Fde<'_>> {
        let offset = match &self.index {
            Index::Header(header) => {
                let pointer = header.table()?.lookup(address, &self.bases).ok()?.direct().ok()?;
                pointer.checked_sub(header.eh_frame_ptr().pointer())? as usize
            }
            Index::Built(starts) => {
                starts[starts.partition_point(|&(start, _)| start <= address).checked_sub(1)?].1
            }
        };
        let entry = with_section!(self, |section| {
            section.fde_from_offset(&self.bases, offset.into(), UnwindSection::cie_from_offset).ok()?
        });
        entry.contains(address).then_some(Fde { table: self, entry })
    }
}

fn build_index<S: UnwindSection<Slice>>(section: &S, bases: &BaseAddresses) -> Index {
    let mut starts = Vec::new();
    let mut entries = section.entries(bases);
    while let Ok(Some(entry)) = entries.next() {
        if let CieOrFde::Fde(partial) = entry
            && let Ok(fde) = partial.parse(S::cie_from_offset)
            && fde.len() > 0
        {
            starts.push((fde.initial_address(), fde.offset()));
        }
    }
    starts.sort_unstable();
    Index::Built(starts)
}

impl Fde<'_> {
    pub fn range(&self) -> Range<u64> {
        self.entry.initial_address()..self.entry.end_address()
    }

    pub fn is_signal_frame(&self) -> bool {
        self.entry.is_signal_trampoline()
    }

    /// The address of its table of exception handlers.
    pub fn lsda(&self) -> Option<u64> {
        match self.entry.lsda()? {
            Pointer::Direct(address) => Some(address),
            Pointer::Indirect(_) => None,
        }
    }

    pub fn row(&self, address: u64) -> Option<Row> {
        let (mut context, bases) = (UnwindContext::new(), &self.table.bases);
        with_section!(self.table, |section| {
            self.entry.unwind_info_for_address(section, bases, &mut context, address).ok().cloned()
        })
    }

    /// The canonical frame address as a register and an offset, where it is that simple.
    pub fn cfa(&self, address: u64) -> Option<(gimli::Register, i64)> {
        match *self.row(address)?.cfa() {
            CfaRule::RegisterAndOffset { register, offset } => Some((register, offset)),
            CfaRule::Expression(_) => None,
        }
    }

    /// Assembly code often has an entry that says nothing, whatever the code does to the stack.
    pub fn says_nothing(&self) -> bool {
        with_section!(self.table, |section| {
            let mut instructions = self.entry.instructions(section, &self.table.bases);
            std::iter::from_fn(|| instructions.next().ok()?).all(|step| step == CallFrameInstruction::Nop)
        })
    }

    pub fn expression(&self, expression: &UnwindExpression<usize>) -> Option<gimli::Evaluation<Slice>> {
        let expression: Expression<Slice> =
            with_section!(self.table, |section| expression.get(section).ok()?);
        Some(expression.evaluation(self.entry.cie().encoding()))
    }
}
