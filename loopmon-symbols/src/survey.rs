//! Finds everything in one file that can be probed.

use std::collections::BTreeMap;
use std::ops::Range;

use object::{Object, ObjectSymbol};

use crate::file::symbols::{Kind, Symbol};
use crate::file::{Binary, parameters};
use crate::flow::Flow;
use crate::patterns::Pattern;
use crate::{FileOffset, Function, Operand, Refusal, Scope, Survey, markers, names};

const MAX_ARGUMENTS: usize = 6;

const CODE_LOADERS: [&str; 17] = [
    "dlopen",
    "dlmopen",
    "execl",
    "execle",
    "execlp",
    "execv",
    "execve",
    "execveat",
    "execvp",
    "execvpe",
    "fexecve",
    "popen",
    "posix_spawn",
    "posix_spawnp",
    "system",
    "syscall.Exec",
    "syscall.forkExec",
];

pub(crate) fn survey(binary: &Binary, patterns: &[String]) -> Survey {
    let markers = markers::read(&binary.elf.object);
    let mut survey = Survey {
        build: binary.elf.build(),
        is_go: binary.elf.is_go(),
        is_stripped: is_stripped(binary, !patterns.is_empty()),
        may_load_code: may_load_code(binary),
        scopes: markers.scopes,
        variables: markers.variables,
        ..Survey::default()
    };
    for scope in &mut survey.scopes {
        scope.code = scope_code(binary, scope).unwrap_or_default();
    }
    for variable in &mut survey.variables {
        let flow = binary.elf.address_of(variable.offset).and_then(|address| Flow::around(binary, address));
        variable.function_code =
            binary.elf.offset_ranges(flow.map(|flow| flow.pieces().to_vec()).unwrap_or_default());
    }

    let mut chosen: BTreeMap<u64, &Symbol> = BTreeMap::new();
    for (index, pattern) in patterns.iter().enumerate() {
        let pattern = Pattern::new(pattern);
        let symbols = pattern.select(binary);
        if !symbols.is_empty() || survey.scopes.iter().any(|scope| pattern.matches_scope(&scope.name)) {
            survey.matched_patterns.push(index);
        }
        for symbol in symbols {
            chosen.entry(symbol.address).or_insert(symbol);
        }
    }
    for symbol in chosen.into_values() {
        match describe(binary, symbol) {
            Ok(function) => survey.functions.push(function),
            Err(reason) => survey.refused.push(Refusal { function: symbol.display_name(), reason }),
        }
    }
    survey
}

fn is_stripped(binary: &Binary, seek_debug_file: bool) -> bool {
    let has_symbols =
        if seek_debug_file { binary.symbol_file().is_some() } else { binary.elf.has_section(".symtab") };
    !has_symbols && binary.go().is_none()
}

fn may_load_code(binary: &Binary) -> bool {
    let object = &binary.elf.object;
    let is_loader = |name: Option<&str>| name.is_some_and(|name| CODE_LOADERS.contains(&name));
    // A static program imports nothing, but the linker keeps only the functions that it uses.
    let is_static = object.dynamic_symbols().nth(1).is_none();
    object.dynamic_symbols().any(|symbol| symbol.is_undefined() && is_loader(symbol.name().ok()))
        || match binary.go() {
            Some(go) => go.functions().any(|function| is_loader(function.name())),
            None => is_static && object.symbols().any(|symbol| is_loader(symbol.name().ok())),
        }
}

fn describe(binary: &Binary, symbol: &Symbol) -> Result<Function, String> {
    let elf = &binary.elf;
    if elf.is_go() && binary.go().is_none() {
        return Err("its Go function table cannot be read: Go 1.18 or later is needed".into());
    }
    if binary.go_function(symbol.address).is_some_and(|go| go.is_assembly()) {
        return Err("it is Go assembly, where no register reliably names the goroutine".into());
    }
    let flow = Flow::of(binary, symbol.address)?;
    let probes = flow.probes(binary)?;
    let offset = |address| elf.offset_of(address).ok_or("its code is not in the file");
    let mut arguments = arguments(binary, symbol, &flow);
    arguments.retain(|argument| !probes.overwritten.contains(&argument.register));
    arguments.truncate(MAX_ARGUMENTS);
    Ok(Function {
        name: symbol.display_name(),
        is_go: symbol.kind == Kind::Go,
        entry: offset(probes.entry)?,
        entry_depth: probes.entry_depth,
        exits: probes.exits.into_iter().map(offset).collect::<Result<_, _>>()?,
        code: elf.offset_ranges(probes.code),
        arguments,
    })
}

fn arguments(binary: &Binary, symbol: &Symbol, flow: &Flow) -> Vec<Operand> {
    let registers = flow.argument_registers(symbol.kind == Kind::Go);
    let is_clone = names::without_clone_suffixes(symbol.name) != symbol.name;
    let function = binary.debug_info().and_then(|info| info.function(symbol.address));
    function
        .map(|function| {
            parameters::in_registers(&function, symbol.address, binary.elf.machine(), registers, is_clone)
        })
        .filter(|named| !named.is_empty())
        .unwrap_or_else(|| flow.arguments_read(registers))
}

fn scope_code(binary: &Binary, scope: &Scope) -> Option<Vec<Range<FileOffset>>> {
    let ends: Vec<u64> = scope.ends.iter().filter_map(|end| binary.elf.address_of(end.offset)).collect();
    let mut code = Vec::new();
    for begin in &scope.begins {
        let begin = binary.elf.address_of(begin.offset)?;
        code.extend(Flow::around(binary, begin)?.reachable(begin, &ends)?);
    }
    Some(binary.elf.offset_ranges(code))
}
