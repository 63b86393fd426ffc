//! From the runtime's record of a method to its definition in an assembly.

use super::image::Image;
use super::layout::Layout;
use super::metadata::{LONGEST_NAME, Metadata};
use crate::Memory;

const CLASSIFICATION: u16 = 7;
const DYNAMIC: u16 = 7;
/// The runtime writes such methods itself, as to pass arguments to native code, and its own traces omit them.
const STUB: &str = "IL_STUB_";
const ROW_BITS: u64 = 24;
const IS_MAPPED: u32 = 1;
const LONGEST_IL: u32 = 1 << 20;

pub(super) enum Method<'a> {
    /// It was made at run time, as a compiled regular expression's are.
    Dynamic {
        name: String,
    },
    Defined(Box<Definition<'a>>),
}

pub(super) struct Definition<'a> {
    pub image: Image<'a>,
    metadata: Metadata<'a>,
    /// In the table of methods.
    pub row: u32,
    /// In the table of types.
    owner: u32,
}

impl<'a> Method<'a> {
    pub fn at(method: u64, layout: &Layout, memory: &'a Memory) -> Option<Self> {
        if let Some(name) = dynamic_name(method, layout, memory) {
            return Some(Self::Dynamic { name });
        }
        // Methods come in chunks, which hold their type and the upper bits of their rows.
        let index = u64::from(memory.get::<u8>(method, layout.method_index)?);
        let chunk = method.checked_sub(layout.chunk_size + index * layout.method_alignment)?;
        let low_bits = layout.method_token_bits.min(ROW_BITS);
        let low = u32::from(memory.get::<u16>(method, layout.method_token)?) % (1 << low_bits);
        let high = u64::from(memory.get::<u16>(chunk, layout.chunk_token)?) << low_bits;
        let row = (high % (1 << ROW_BITS)) as u32 | low;

        let (module, owner) = module_and_row(memory.pointer(chunk, layout.chunk_type)?, layout, memory)?;
        let path = [layout.module_assembly, layout.assembly_image, layout.image_layout];
        let loaded = path.into_iter().try_fold(module, |at, offset| memory.pointer(at, offset))?;
        let is_mapped = memory.get::<u32>(loaded, layout.layout_flags)? & IS_MAPPED != 0;
        let image = Image::at(memory.pointer(loaded, layout.layout_base)?, is_mapped, memory)?;
        let metadata = Metadata::at(image.metadata()?, memory)?;
        // The runtime and the assembly must agree, or something was misread.
        let is_owned = metadata.methods_of(owner)?.contains(&row);
        is_owned.then(|| Self::Defined(Box::new(Definition { image, metadata, row, owner })))
    }

    pub fn is_stub(method: u64, layout: &Layout, memory: &Memory) -> bool {
        dynamic_name(method, layout, memory).is_some_and(|name| name.starts_with(STUB))
    }
}

fn dynamic_name(method: u64, layout: &Layout, memory: &Memory) -> Option<String> {
    memory.get::<u16>(method, layout.method_flags).filter(|flags| flags & CLASSIFICATION == DYNAMIC)?;
    memory.c_string(memory.pointer(method, layout.method_name)?, LONGEST_NAME)
}

/// The `Module` that defines a `MethodTable`'s type, and the type's row there.
fn module_and_row(table: u64, layout: &Layout, memory: &Memory) -> Option<(u64, u32)> {
    const HAS_OTHER_MODULE: u32 = 0x10;
    const SPARE_SLOTS: u64 = 48;
    let flags: u32 = memory.get(table, layout.type_flags)?;
    if layout.version > 8 {
        return Some((memory.pointer(table, layout.type_module)?, flags >> 8));
    }
    // .NET 8 gives `List<Order>` the module of `Order`. The defining one is then in the last of the optional
    // slots that the lower flags announce, of which all but two follow the pointers to groups of virtual methods.
    let groups = u64::from(memory.get::<u16>(table, layout.type_flags + 4)?).div_ceil(8);
    let slot = match u64::from((flags & (HAS_OTHER_MODULE - 1)).count_ones()) {
        _ if flags & HAS_OTHER_MODULE == 0 => layout.type_module,
        earlier @ ..2 => SPARE_SLOTS + 8 * earlier,
        earlier => SPARE_SLOTS + 8 * (earlier + groups),
    };
    Some((memory.pointer(table, slot)?, flags >> 16))
}

impl Definition<'_> {
    pub fn name(&self) -> Option<String> {
        Some(qualified(self.metadata.type_path(self.owner)?, self.metadata.method_name(self.row)?))
    }

    pub fn il(&self) -> Option<Vec<u8>> {
        const TINY: u8 = 2;
        let (memory, header) = (self.image.memory, self.image.address(self.metadata.method_body(self.row)?)?);
        let (skipped, length) = match memory.get::<[u8; 2]>(header, 0)? {
            [first, _] if first & 3 == TINY => (1, u32::from(first >> 2)),
            [_, second] => (4 * u64::from(second >> 4), memory.get(header, 4)?),
        };
        (length <= LONGEST_IL).then(|| memory.bytes(header + skipped, length as usize))?
    }
}

/// The compiler turns an `async` method or an iterator `Run` into `MoveNext` of a nested type `<Run>d__3`.
fn qualified(mut path: Vec<String>, method: String) -> String {
    let written = path.last().and_then(|name| name.strip_prefix('<')?.rsplit_once(">d"));
    match written.filter(|(_, rest)| method == "MoveNext" && (rest.is_empty() || rest.starts_with("__"))) {
        Some((written, _)) => {
            let written = written.to_owned();
            path.pop();
            path.push(written);
        }
        None => path.push(method),
    }
    path.join(".")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_state_machine_has_the_name_of_the_method_that_was_written() {
        let name = |nested: &str, method: &str| qualified(vec!["Shop".into(), nested.into()], method.into());
        assert_eq!(name("<Run>d__3`1", "MoveNext"), "Shop.Run");
        assert_eq!(name("<<Main>b__0_0>d", "MoveNext"), "Shop.<Main>b__0_0");
        assert_eq!(name("<Run>d__3", "Dispose"), "Shop.<Run>d__3.Dispose");
        assert_eq!(name("Enumerator", "MoveNext"), "Shop.Enumerator.MoveNext");
    }
}
