//! The built probes. Each of their programs and maps goes into the kernel when it is first needed.
//!
//! aya's own loader makes every map at once, parses all of the kernel's BTF, which these probes do not need, and
//! cannot load a program for multi-uprobe links. So this one is put together from aya's parts.

use std::collections::hash_map::{Entry, HashMap};
use std::ffi::CStr;
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use aya::maps::{Map, MapData};
use aya_obj::EbpfSectionKind;
use aya_obj::generated::bpf_attach_type::BPF_TRACE_UPROBE_MULTI;
use aya_obj::generated::bpf_prog_type::{BPF_PROG_TYPE_KPROBE, BPF_PROG_TYPE_RAW_TRACEPOINT};
use aya_obj::generated::{BPF_DW, BPF_LD, BPF_PSEUDO_MAP_FD, BPF_PSEUDO_MAP_VALUE, bpf_cmd, bpf_insn};

use super::syscall::{bpf, call, load_program};
use super::{ProbeLog, btf};

#[cfg(target_arch = "x86_64")]
static BYTES: &[u8] = aya::include_bytes_aligned!(concat!(env!("CARGO_MANIFEST_DIR"), "/ebpf/x86_64.o"));
#[cfg(target_arch = "aarch64")]
static BYTES: &[u8] = aya::include_bytes_aligned!(concat!(env!("CARGO_MANIFEST_DIR"), "/ebpf/aarch64.o"));

const REFUSED: &str = "the kernel refused loopmon's probes; they need Linux 6.1 or later, and root on the \
                       host or in a privileged container";

/// The kernel wants to know at load how a program will be attached.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Kind {
    Tracepoint,
    Uprobe,
    MultiUprobe,
}

pub struct Object {
    /// Its code refers to each map by its index in `definitions`.
    parsed: aya_obj::Object,
    definitions: Vec<(String, aya_obj::Map)>,
    maps: Mutex<HashMap<usize, MapData>>,
    programs: Mutex<HashMap<(&'static str, Kind), Arc<Program>>>,
}

pub struct Program(OwnedFd);

/// A program on a raw tracepoint, until this is dropped.
pub struct Tracepoint {
    pub program: Arc<Program>,
    _link: OwnedFd,
}

/// Programs by name, each with its tracepoint.
pub type Tracepoints = [(&'static str, &'static CStr)];

impl Object {
    pub fn new() -> Result<Self> {
        let (tasks, sockets) = btf::kernel_layout()?;
        let mut parsed = aya_obj::Object::parse(BYTES)?;
        let log_level = [if ProbeLog::is_wanted() { aya_log::Level::Debug as u8 } else { 0 }];
        let globals = [
            ("LAYOUT", bytemuck::bytes_of(&tasks)),
            ("SOCKETS", bytemuck::bytes_of(&sockets)),
            (aya_log::LEVEL, &log_level),
        ];
        parsed.patch_map_data(globals.into_iter().map(|(name, value)| (name, (value, true))).collect())?;
        let definitions: Vec<_> = parsed.maps.drain().collect();
        let sections = parsed.functions.keys().map(|&(section, _)| section).collect();
        let indexed = definitions.iter().zip(0..).map(|((name, map), index)| (name.as_str(), index, map));
        parsed.relocate_maps(indexed, &sections)?;
        parsed.relocate_calls(&sections)?;
        Ok(Self { parsed, definitions, maps: Mutex::default(), programs: Mutex::default() })
    }

    /// Each call gives another handle on the same map.
    pub fn map<T: TryFrom<Map, Error = aya::maps::MapError>>(&self, name: &str) -> Result<T> {
        let index = self.definitions.iter().position(|(own, _)| own == name);
        let descriptor = self.map_at(index.with_context(|| format!("the probes have no map {name}"))?)?;
        Ok(Map::from_map_data(MapData::from_fd(descriptor)?)?.try_into()?)
    }

    pub fn program(&self, name: &'static str, kind: Kind) -> Result<Arc<Program>> {
        let mut programs = self.programs.lock().expect("nothing panics under this lock");
        Ok(match programs.entry((name, kind)) {
            Entry::Occupied(loaded) => loaded.get().clone(),
            Entry::Vacant(free) => free.insert(Arc::new(self.load(name, kind)?)).clone(),
        })
    }

    /// In order, and all or none.
    pub fn attach(&self, tracepoints: &Tracepoints) -> Result<Vec<Tracepoint>> {
        let attach = |&(name, tracepoint): &(_, &CStr)| {
            let program = self.program(name, Kind::Tracepoint)?;
            let link = bpf(bpf_cmd::BPF_RAW_TRACEPOINT_OPEN, |attributes| {
                attributes.raw_tracepoint.name = tracepoint.as_ptr() as u64;
                attributes.raw_tracepoint.prog_fd = program.descriptor();
            });
            let link = link.with_context(|| format!("cannot attach to {}", tracepoint.to_string_lossy()))?;
            Ok(Tracepoint { program, _link: link })
        };
        tracepoints.iter().map(attach).collect()
    }

    /// Before Linux 6.3 sockets have no tracepoints of their own, so `fallback` looks at every system call's end.
    pub fn attach_to_sockets(&self, own: &Tracepoints, fallback: &'static str) -> Result<Vec<Tracepoint>> {
        self.attach(own).or_else(|error| {
            tracing::debug!("sockets are seen at the end of every system call: {error:#}");
            self.attach(&[(fallback, c"sys_exit")])
        })
    }

    fn load(&self, name: &str, kind: Kind) -> Result<Program> {
        let key = self.parsed.programs.get(name).map(aya_obj::Program::function_key);
        let function = key.and_then(|key| self.parsed.functions.get(&key));
        let mut code =
            function.with_context(|| format!("the probes have no program {name}"))?.instructions.clone();
        let mut maps = HashMap::new();
        for instruction in code.iter_mut().filter(|instruction| refers_to_map(instruction)) {
            let index = instruction.imm as usize;
            instruction.imm = maps.entry(index).or_insert(self.map_at(index)?).as_raw_fd();
        }
        let program = load_program(&code, &self.parsed.license, |load| {
            (load.prog_type, load.expected_attach_type) = match kind {
                Kind::Tracepoint => (BPF_PROG_TYPE_RAW_TRACEPOINT as u32, 0),
                Kind::Uprobe => (BPF_PROG_TYPE_KPROBE as u32, 0),
                Kind::MultiUprobe => (BPF_PROG_TYPE_KPROBE as u32, BPF_TRACE_UPROBE_MULTI as u32),
            };
            // The last byte stays 0.
            let room = load.prog_name.len() - 1;
            load.prog_name[..room].iter_mut().zip(name.bytes()).for_each(|(to, byte)| *to = byte as _);
        });
        program.map(Program).context(REFUSED)
    }

    fn map_at(&self, index: usize) -> Result<OwnedFd> {
        let mut maps = self.maps.lock().expect("nothing panics under this lock");
        let map = match maps.entry(index) {
            Entry::Occupied(made) => made.into_mut(),
            Entry::Vacant(free) => {
                let (name, definition) = &self.definitions[index];
                free.insert(create(name, definition).context(REFUSED)?)
            }
        };
        Ok(map.fd().as_fd().try_clone_to_owned()?)
    }
}

impl Program {
    pub fn descriptor(&self) -> u32 {
        self.0.as_raw_fd().cast_unsigned()
    }

    pub fn id(&self) -> Result<u32> {
        Ok(self.fact("prog_id")? as u32)
    }

    /// The kernel skips a program whose last run on that CPU was preempted and has yet to end.
    pub fn skipped_runs(&self) -> u64 {
        self.fact("recursion_misses").unwrap_or(0)
    }

    fn fact(&self, name: &str) -> Result<u64> {
        let facts = std::fs::read_to_string(format!("/proc/self/fdinfo/{}", self.descriptor()))?;
        let value = facts.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
        Ok(value.with_context(|| format!("the kernel does not give a program's {name}"))?.trim().parse()?)
    }
}

fn refers_to_map(instruction: &bpf_insn) -> bool {
    u32::from(instruction.code) == BPF_LD | BPF_DW
        && matches!(instruction.src_reg().into(), BPF_PSEUDO_MAP_FD | BPF_PSEUDO_MAP_VALUE)
}

fn create(name: &str, definition: &aya_obj::Map) -> Result<MapData> {
    let map = MapData::create(definition.clone(), name, None)?;
    let (descriptor, key) = (map.fd().as_fd().as_raw_fd().cast_unsigned(), 0_u32);
    let command = |command, key: u64, value: u64| -> io::Result<i32> {
        call(command, |attributes| {
            // SAFETY: every member of the union is integers, and it starts zeroed.
            let element = unsafe { &mut attributes.__bindgen_anon_2 };
            (element.map_fd, element.key, element.__bindgen_anon_1.value) = (descriptor, key, value);
        })
    };
    if !definition.data().is_empty() {
        command(bpf_cmd::BPF_MAP_UPDATE_ELEM, &raw const key as u64, definition.data().as_ptr() as u64)?;
    }
    // The verifier then takes the globals for constants.
    if definition.section_kind() == EbpfSectionKind::Rodata {
        command(bpf_cmd::BPF_MAP_FREEZE, 0, 0)?;
    }
    Ok(map)
}
