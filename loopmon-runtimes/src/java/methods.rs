//! A method's name, lines and loops.

use std::ops::Range;

use super::classes::Classes;
use super::structs::Structs;
use super::{bytecode, stream};
use crate::Memory;
use crate::code::Code;

pub struct Methods {
    release: u32,
    /// In a `Method`.
    constant_part: u64,
    /// In a `ConstMethod`, which the bytecode follows, and then the table of lines.
    pool: u64,
    flags: u64,
    code_size: u64,
    name: u64,
    size: u64,
    has_lines: u16,
    /// In a `ConstantPool`.
    holder: u64,
    source: Source,
}

/// Where the index of the source file's name is.
#[derive(Clone, Copy)]
enum Source {
    InPool(u64),
    InClass(u64),
}

impl Methods {
    pub fn new(structs: &Structs, release: u32) -> Option<Self> {
        let field = |name| structs.field(&[name]);
        let has_lines =
            ["ConstMethodFlags::_misc_has_linenumber_table", "ConstMethod::_has_linenumber_table"];
        Some(Self {
            release,
            constant_part: field("Method::_constMethod")?,
            pool: field("ConstMethod::_constants")?,
            flags: structs.field(&["ConstMethod::_flags._flags", "ConstMethod::_flags"])?,
            code_size: field("ConstMethod::_code_size")?,
            name: field("ConstMethod::_name_index")?,
            size: structs.size(&["ConstMethod"])?,
            has_lines: structs.constant(&has_lines)?.try_into().ok()?,
            holder: field("ConstantPool::_pool_holder")?,
            source: (field("ConstantPool::_source_file_name_index").map(Source::InPool))
                .or(field("InstanceKlass::_source_file_name_index").map(Source::InClass))?,
        })
    }

    /// Where its bytecode lies. A native method has none.
    pub fn bytecode(&self, method: u64, memory: &Memory) -> Option<Range<u64>> {
        let part = memory.word(method, self.constant_part)?;
        let length: u16 = memory.get(part, self.code_size)?;
        let start = part.checked_add(self.size)?;
        Some(start..start.checked_add(length.into())?)
    }

    /// Without its class.
    pub fn name(&self, method: u64, classes: &Classes, memory: &Memory) -> Option<String> {
        let part = memory.word(method, self.constant_part)?;
        classes.text(memory.word(part, self.pool)?, memory.get(part, self.name)?, memory)
    }

    /// Its positions are indices into its bytecode.
    pub fn code(&self, method: u64, classes: &Classes, memory: &Memory) -> Option<Code> {
        let (part, range) = (memory.word(method, self.constant_part)?, self.bytecode(method, memory)?);
        let pool = memory.word(part, self.pool)?;
        let class = memory.word(pool, self.holder)?;
        let source = match self.source {
            Source::InPool(offset) => memory.get(pool, offset)?,
            Source::InClass(offset) => memory.get(class, offset)?,
        };
        let instructions = memory.bytes(range.start, (range.end - range.start) as usize)?;
        let lines = (memory.get::<u16>(part, self.flags)? & self.has_lines != 0)
            .then(|| bytecode::lines(stream::at(range.end, self.release, memory), instructions.len()));
        let lines = lines.flatten().unwrap_or_default();
        Some(Code {
            function: function_name(&classes.name(class, memory)?, &self.name(method, classes, memory)?),
            file: classes.text(pool, source, memory).unwrap_or_default(),
            first_line: lines.iter().filter_map(|&(_, line)| line).min(),
            scale: 1,
            back_jumps: bytecode::back_jumps(&instructions, &lines).unwrap_or_default(),
            lines,
            ..Code::default()
        })
    }
}

/// A generated class has a number or an address in its name, which differs from run to run.
fn function_name(class: &str, method: &str) -> String {
    const LAMBDA: &str = "$$Lambda";
    let end = class.find(LAMBDA).map(|at| at + LAMBDA.len()).or_else(|| class.find("+0x"));
    format!("{}.{method}", class[..end.unwrap_or(class.len())].replace('/', "."))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_the_same_in_every_run() {
        for (class, expected) in [
            ("java/util/HashMap$Node", "java.util.HashMap$Node.run"),
            ("a/B$$Lambda$14+0x0000000800c03000", "a.B$$Lambda.run"),
            ("java/lang/invoke/LambdaForm$MH+0x00007f10", "java.lang.invoke.LambdaForm$MH.run"),
        ] {
            assert_eq!(function_name(class, "run"), expected);
        }
    }
}
