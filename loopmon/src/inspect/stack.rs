//! Copies a thread's stack, unwinds it and names its frames.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use loopmon_symbols::{Detail, Location, Module, Place, StackFrame, StackSample, Symbols};

use super::pause::{PauseError, pause};
use crate::model::Frame;
use crate::process::{Maps, Memory, Modules, Thread, is_gone};

const USUAL_COPY: u64 = 64 << 10;
/// Copied in well under a millisecond.
const LARGEST_COPY: u64 = 512 << 10;
/// For a thread that keeps changing between running and sleeping, or that another tracer has for a moment.
const RETRY_FOR: Duration = Duration::from_millis(200);
const MOST_NAMED_FRAMES: usize = 64;
const C_LIBRARY: [&str; 3] = ["libc.so", "libm.so", "ld-linux"];

#[derive(Debug, thiserror::Error)]
pub enum StackError {
    #[error("it has exited")]
    Gone,
    #[error(transparent)]
    Pause(PauseError),
    #[error("it never held still for long enough to be read; try again")]
    Restless,
    #[error("time ran out; give it a longer --timeout")]
    OutOfTime,
}

impl From<PauseError> for StackError {
    fn from(error: PauseError) -> Self {
        if matches!(error, PauseError::Gone) { Self::Gone } else { Self::Pause(error) }
    }
}

impl From<io::Error> for StackError {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            _ if is_gone(&error) => Self::Gone,
            io::ErrorKind::PermissionDenied => Self::Pause(PauseError::NotPermitted),
            _ => Self::Pause(PauseError::Other(error)),
        }
    }
}

pub struct Stack {
    pub sample: StackSample,
    /// Innermost first, and never empty.
    pub frames: Vec<StackFrame>,
    pub paused: Duration,
    /// The system call that the thread was returning from, and its result.
    pub finished_call: Option<(i64, i64)>,
}

impl Stack {
    /// The copy reaches up to the address `through`, within limits. A sleeper is not paused.
    pub fn of_thread(
        thread: Thread,
        modules: &Modules,
        symbols: &Symbols,
        through: u64,
    ) -> Result<Self, StackError> {
        Ok(Self::along_with(thread, modules, symbols, through, |_| ())?.0)
    }

    /// `None` if it runs, since that would take a pause.
    pub fn of_sleeper(thread: Thread, modules: &Modules, symbols: &Symbols) -> Option<Self> {
        let call = thread.system_call().ok()??;
        let sample = copy(&thread.memory().ok()?, &modules.maps, call.pc, call.sp, None, 0);
        Some(Self::unwind(sample, Duration::ZERO, modules, symbols))
    }

    /// Also runs `read` while the thread holds still.
    pub(super) fn along_with<T: Send>(
        thread: Thread,
        modules: &Modules,
        symbols: &Symbols,
        through: u64,
        read: impl Fn(&StackSample) -> T + Sync,
    ) -> Result<(Self, T), StackError> {
        let memory = thread.memory()?;
        let copy = |pc, sp, registers| {
            let sample = copy(&memory, &modules.maps, pc, sp, registers, through);
            let also = read(&sample);
            (sample, also)
        };
        let deadline = Instant::now() + RETRY_FOR;
        loop {
            let attempt = match thread.system_call()? {
                Some(call) => {
                    let before = thread.run_times()?;
                    let sample = copy(call.pc, call.sp, None);
                    let slept_on = thread.system_call()? == Some(call) && thread.run_times()? == before;
                    if slept_on { Ok(((sample, None), Duration::ZERO)) } else { Err(PauseError::NotRunning) }
                }
                None => pause(thread, |_, at| {
                    (copy(at.pc(), at.sp(), Some(at.by_dwarf_number())), at.finished_call())
                }),
            };
            let is_late = Instant::now() > deadline;
            match attempt {
                // The page where the kernel steps a probed instruction has no unwind tables.
                Ok((((sample, _), _), _))
                    if modules.maps.at(sample.pc).is_some_and(|at| at.is_named("[uprobes]")) => {}
                Ok((((sample, also), finished_call), paused)) => {
                    return Ok((
                        Self { finished_call, ..Self::unwind(sample, paused, modules, symbols) },
                        also,
                    ));
                }
                Err(PauseError::NotRunning) => {}
                Err(PauseError::Traced(_)) if !is_late => std::thread::sleep(Duration::from_millis(5)),
                Err(error) => return Err(error.into()),
            }
            if is_late {
                return Err(StackError::Restless);
            }
        }
    }

    pub fn unwind(sample: StackSample, paused: Duration, modules: &Modules, symbols: &Symbols) -> Self {
        let code: Vec<_> = modules.code.iter().cloned().chain(modules.maps.vdso()).collect();
        let mut frames = symbols.unwind(&code, &sample).unwrap_or_default();
        if frames.is_empty() {
            frames.push(StackFrame {
                pc: sample.pc,
                sp: sample.sp,
                cfa: None,
                frame_pointer: None,
                guessed: false,
            });
        }
        Self { sample, frames, paused, finished_call: None }
    }

    /// An address within each frame's current instruction. A return address can lie past its function.
    pub fn instructions(&self) -> impl Iterator<Item = u64> {
        self.frames.iter().enumerate().map(|(depth, frame)| frame.pc.saturating_sub((depth > 0).into()))
    }

    pub fn word(&self, address: u64) -> Option<u64> {
        let bytes = self.sample.stack.get(address.checked_sub(self.sample.sp)? as usize..)?;
        Some(u64::from_ne_bytes(*bytes.first_chunk()?))
    }

    pub fn named(&self, modules: &Modules, symbols: &Symbols) -> Vec<Frame> {
        name_addresses(&self.named_instructions(), modules, symbols).into_iter().flatten().collect()
    }

    /// Gives the innermost of `named` its line, even in the C library, if it is this stack's.
    pub fn name_innermost(&self, named: &mut Vec<Frame>, modules: &Modules, symbols: &Symbols) {
        let chain = name_in(Detail::Source, &[self.sample.pc], modules, symbols).remove(0);
        let is_same = |first: &Frame| (&first.module, &first.offset) == (&chain[0].module, &chain[0].offset);
        if named.first().is_some_and(|first| first.line.is_none() && is_same(first)) {
            named.splice(..1, chain);
        }
    }

    /// One for each frame, without its line or the functions that are inlined in it.
    pub fn named_by_symbol(&self, modules: &Modules, symbols: &Symbols) -> Vec<Frame> {
        name_in(Detail::Symbol, &self.named_instructions(), modules, symbols)
            .iter_mut()
            .filter_map(Vec::pop)
            .collect()
    }

    fn named_instructions(&self) -> Vec<u64> {
        self.instructions().take(MOST_NAMED_FRAMES).collect()
    }
}

pub(super) fn copy(
    memory: &Memory,
    maps: &Maps,
    pc: u64,
    sp: u64,
    registers: Option<Vec<u64>>,
    through: u64,
) -> StackSample {
    // A stack that has grown since the mappings were read ends where the next mapping does.
    let top = maps.0.iter().map(|mapping| mapping.addresses.end).find(|&end| end > sp).unwrap_or(sp);
    let wanted = through.saturating_sub(sp).saturating_add(USUAL_COPY).min(LARGEST_COPY);
    StackSample { pc, sp, registers, stack: memory.read_resident(sp, wanted.min(top - sp) as usize) }
}

/// For each address, its inlined frames and then the frame that holds them: one at least.
pub fn name_addresses(addresses: &[u64], modules: &Modules, symbols: &Symbols) -> Vec<Vec<Frame>> {
    // Nearly every stack passes through the C library. Its lines take 30 MB to read, and say nothing of the program.
    let is_c_library = |file: &Module| {
        let name = file.path.file_name().unwrap_or_default().to_string_lossy();
        C_LIBRARY.iter().any(|start| name.starts_with(start))
    };
    name_each(
        |file| if is_c_library(file) { Detail::Symbol } else { Detail::Source },
        addresses,
        modules,
        symbols,
    )
}

/// The same, in one detail for every file.
pub fn name_in(detail: Detail, addresses: &[u64], modules: &Modules, symbols: &Symbols) -> Vec<Vec<Frame>> {
    name_each(|_| detail, addresses, modules, symbols)
}

fn name_each(
    detail: impl Fn(&Module) -> Detail,
    addresses: &[u64],
    modules: &Modules,
    symbols: &Symbols,
) -> Vec<Vec<Frame>> {
    let mut locations = vec![Location::default(); addresses.len()];
    for file in modules.files() {
        let in_file = |(index, &address): (usize, &u64)| {
            modules
                .at(address)
                .filter(|(module, _)| Arc::ptr_eq(module, file))
                .map(|(_, offset)| (index, offset))
        };
        let (indices, offsets): (Vec<_>, Vec<_>) = addresses.iter().enumerate().filter_map(in_file).unzip();
        if !offsets.is_empty() {
            for (index, location) in
                indices.into_iter().zip(symbols.locate_in(detail(file), file, &offsets).unwrap_or_default())
            {
                locations[index] = location;
            }
        }
    }
    let frames = |(&address, location)| frames_at(address, location, &modules.maps);
    let mut chains: Vec<Vec<Frame>> = addresses.iter().zip(locations).map(frames).collect();
    for (index, Place { function, file, line }) in generated_places(addresses, modules, symbols) {
        // Where such code lies differs in every process, and with every compilation.
        chains[index] = vec![Frame { function, file, line, ..Frame::default() }];
    }
    chains
}

/// What the perf map says of the addresses that are in no file, each with its index.
fn generated_places(addresses: &[u64], modules: &Modules, symbols: &Symbols) -> Vec<(usize, Place)> {
    let (indices, generated): (Vec<usize>, Vec<u64>) =
        addresses.iter().copied().enumerate().filter(|&(_, address)| modules.at(address).is_none()).unzip();
    let Some(map) = modules.perf_map.as_ref().filter(|_| !generated.is_empty()) else { return Vec::new() };
    let places = symbols.locate_generated(map, &generated).unwrap_or_default();
    indices.into_iter().zip(places).filter_map(|(index, place)| Some((index, place?))).collect()
}

fn frames_at(address: u64, location: Location, maps: &Maps) -> Vec<Frame> {
    let mapping = maps.at(address).filter(|mapping| mapping.module_name().is_some());
    let bare = Frame {
        module: mapping.and_then(|mapping| mapping.module_name()),
        offset: Some(format!("{:#x}", mapping.map_or(address, |mapping| mapping.file_offset(address).0))),
        ..Frame::default()
    };
    if location.places.is_empty() {
        return vec![bare];
    }
    let places = location.places.into_iter();
    places
        .map(|place| Frame { function: place.function, file: place.file, line: place.line, ..bare.clone() })
        .collect()
}
