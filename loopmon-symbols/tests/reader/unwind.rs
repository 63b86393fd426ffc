use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::os::unix::fs::FileExt;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use loopmon_symbols::{CodeMapping, FileOffset, MAX_FRAMES, StackFrame, StackSample, Symbols};

use crate::harness::{Program, disassemble, module};

/// A program asleep in `read`.
struct Sleeper {
    child: Child,
    /// What each function printed as its canonical frame address.
    cfas: HashMap<String, u64>,
}

impl Drop for Sleeper {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn hex(text: &str) -> u64 {
    u64::from_str_radix(text.trim_start_matches("0x"), 16).unwrap()
}

impl Sleeper {
    fn start(program: &Program, way: &str) -> Self {
        let mut child = Command::new(&program.path)
            .arg(way)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let lines = BufReader::new(child.stdout.as_mut().unwrap()).lines().map(Result::unwrap);
        let cfas = lines
            .map_while(|line| line.split_once(' ').map(|(name, cfa)| (name.into(), cfa.parse().unwrap())));
        Self { cfas: cfas.collect(), child }
    }

    fn sample(&self) -> StackSample {
        let (pid, deadline) = (self.child.id(), Instant::now() + Duration::from_secs(30));
        let call = loop {
            let threads = fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten();
            let mut calls =
                threads.filter_map(|thread| fs::read_to_string(thread.path().join("syscall")).ok());
            if let Some(call) = calls.find(|call| call.starts_with("0 0x0 ")) {
                break call;
            }
            assert!(Instant::now() < deadline, "it never slept");
            std::thread::yield_now();
        };
        let [.., sp, pc] = call.split_whitespace().map(hex).collect::<Vec<_>>()[..] else { panic!("{call}") };
        let mut stack = vec![0; 1 << 16];
        let length = File::open(format!("/proc/{pid}/mem")).unwrap().read_at(&mut stack, sp).unwrap();
        stack.truncate(length);
        StackSample { pc, sp, registers: None, stack }
    }

    fn mappings(&self) -> Vec<CodeMapping> {
        let maps = fs::read_to_string(format!("/proc/{}/maps", self.child.id())).unwrap();
        (maps.lines())
            .filter_map(|line| {
                let [range, "r-xp", offset, _, _, path] = line.split_whitespace().collect::<Vec<_>>()[..]
                else {
                    return None;
                };
                let (start, end) = range.split_once('-').filter(|_| path.starts_with('/'))?;
                let module = Arc::new(module(path.as_ref()));
                Some(CodeMapping { addresses: hex(start)..hex(end), offset: FileOffset(hex(offset)), module })
            })
            .collect()
    }

    fn frames(&self) -> Vec<(String, StackFrame)> {
        let (symbols, mappings) = (Symbols::default(), self.mappings());
        let name = |pc: u64| {
            let mapping = mappings.iter().find(|mapping| mapping.addresses.contains(&pc))?;
            let offset = FileOffset(pc - 1 - mapping.addresses.start + mapping.offset.0);
            symbols.locate(&mapping.module, &[offset]).unwrap().pop()?.places.pop()?.function
        };
        let frames = symbols.unwind(&mappings, &self.sample()).unwrap();
        frames.into_iter().map(|frame| (name(frame.pc).unwrap_or_default(), frame)).collect()
    }
}

#[test]
fn a_sleeping_threads_frames_are_exact() {
    let debug_frame = ["-O2", "-g", "-fno-asynchronous-unwind-tables"];
    let no_tables = ["-O2", "-fno-asynchronous-unwind-tables"];
    let frame_pointers = ["-O2", "-fno-omit-frame-pointer"];
    for flags in [&["-O0"][..], &["-O2"], &["-O2", "-static"], &frame_pointers, &debug_frame, &no_tables] {
        let program = Program::build("sleeper.c", flags);
        for way in ["plain", "signal"] {
            let sleeper = Sleeper::start(&program, way);
            let frames = sleeper.frames();
            assert!(sleeper.cfas.len() >= 2);
            for (name, &cfa) in &sleeper.cfas {
                let found = frames.iter().find(|(found, _)| found == name).map(|(_, frame)| frame.cfa);
                assert_eq!(found, Some(Some(cfa)), "{name} {flags:?} {way}: {frames:#x?}");
            }
            let (last, frame) = frames.last().unwrap();
            assert_eq!((last.as_str(), frame.guessed), ("_start", false), "{flags:?} {way}: {frames:#x?}");
        }
    }
}

#[test]
fn past_alloca_a_saved_rbp_is_exact_and_a_scan_is_marked() {
    for (level, guessed) in [("-O0", false), ("-O2", true)] {
        let program = Program::build("sleeper.c", &[level]);
        let sleeper = Sleeper::start(&program, "alloca");
        let frames: HashMap<_, _> = sleeper.frames().into_iter().collect();
        assert_eq!(frames["with_alloca"].cfa, (!guessed).then(|| sleeper.cfas["with_alloca"]));
        assert_eq!((frames["outer"].cfa, frames["outer"].guessed), (Some(sleeper.cfas["outer"]), guessed));
    }
}

#[test]
fn a_stripped_go_program_unwinds_to_the_top_of_its_goroutine() {
    let program = Program::build("service.go", &["-ldflags=-s -w"]);
    let frames = Sleeper::start(&program, "").frames();
    assert!(frames.iter().all(|(_, frame)| !frame.guessed));
    let names: Vec<_> =
        frames.iter().map(|(name, _)| name.as_str()).skip_while(|&name| name != "main.wait").collect();
    assert_eq!(
        names[1..],
        ["main.handle", "main.handle", "main.handle", "main.main", "runtime.main", "runtime.goexit"]
    );
}

#[test]
fn every_instruction_of_a_plt_stub_unwinds_with_or_without_a_table() {
    const BASE: u64 = 0x1000_0000;
    for flag in ["-Wl,--ld-generated-unwind-info", "-Wl,--no-ld-generated-unwind-info"] {
        let program = Program::build("shapes.c", &["-fcf-protection=none", "-Wl,-z,lazy", flag]);
        let mapping =
            CodeMapping { addresses: BASE..2 * BASE, offset: FileOffset(0), module: program.module().into() };
        let stub =
            disassemble(&program.path).into_iter().skip_while(|(_, text)| !text.contains("<puts@GLIBC"));
        for ((offset, text), depth) in stub.zip([0, 0, 8]) {
            let sample = StackSample { pc: BASE + offset.0, sp: 0x8000, registers: None, stack: vec![0; 32] };
            let frames = Symbols::default().unwind(std::slice::from_ref(&mapping), &sample).unwrap();
            assert_eq!(frames[0].cfa, Some(0x8008 + depth), "{flag}: {text}");
        }
    }
}

#[test]
fn generated_code_is_crossed_by_frame_pointers_up_to_the_limit() {
    let sp = 0x7000_0000;
    let chain = (1..=2 * MAX_FRAMES as u64).flat_map(|number| [sp + number * 16, 0x5000 + number]);
    let stack = chain.flat_map(u64::to_le_bytes).collect();
    let sample = StackSample { pc: 0x5000, sp, registers: Some(vec![sp; 16]), stack };
    let frames = Symbols::default().unwind(&[], &sample).unwrap();
    assert_eq!(frames.len(), MAX_FRAMES);
    assert_eq!(frames[0], StackFrame { pc: 0x5000, sp, cfa: None, frame_pointer: Some(sp), guessed: false });
    let (cfa, frame_pointer) = (Some(sp + 32), Some(sp + 16));
    assert_eq!(frames[1], StackFrame { pc: 0x5001, sp: sp + 16, cfa, frame_pointer, guessed: true });
}
