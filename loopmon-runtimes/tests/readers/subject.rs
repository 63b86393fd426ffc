//! Samples a process that a test or a developer started.

use std::sync::Arc;

use loopmon_core::model::{Frame, Pid};
use loopmon_process::{Modules, Process, Thread, ThreadState};
use loopmon_runtimes::{Call, Held, Linker, Memory, Pages, Reader, Sample};
use loopmon_symbols::{StackFrame, StackSample, Symbols};
use nix::sys::ptrace;
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};

pub struct Subject {
    pub process: Process,
    modules: Modules,
    symbols: Symbols,
    pub pages: Arc<dyn Pages>,
}

impl Subject {
    /// It knows the files that are mapped now.
    pub fn open(pid: i32) -> Self {
        let process = Process::open(Pid(pid)).unwrap();
        let thread = process.live_thread().unwrap();
        let (modules, pages) = (Modules::of(thread).unwrap(), Arc::new(thread.memory().unwrap()));
        Self { process, modules, symbols: Symbols::default(), pages }
    }

    pub fn linker(&self) -> Linker<'_> {
        Linker::new(self.process.live_thread().unwrap(), &self.modules, &self.symbols).unwrap()
    }

    pub fn reader(&self) -> Option<Box<dyn Reader>> {
        loopmon_runtimes::find(&self.linker(), &self.pages)
    }

    /// With the variables of every call. `None` if the thread runs none of the program's code.
    pub fn sample(&self, reader: &dyn Reader, thread: Thread) -> Option<Sample> {
        let tid = thread.inner_tid().ok()?;
        let state = reader.thread_state(tid, &Memory::new(self.pages.clone()))?;
        let (native, held) = self.while_still(thread, |native| {
            Held::take(reader, (tid, state), native, self.pages.clone(), Some(&<[Call]>::to_vec))
        })?;
        Some(held.finish(reader, self.unwind(&native)))
    }

    pub fn unwind(&self, native: &StackSample) -> Vec<StackFrame> {
        let code: Vec<_> = self.modules.code.iter().cloned().chain(self.modules.maps.vdso()).collect();
        self.symbols.unwind(&code, native).unwrap_or_default()
    }

    /// As in the product, a sleeping thread is not stopped, and its registers are not known.
    pub fn while_still<T>(
        &self,
        thread: Thread,
        read: impl FnOnce(&StackSample) -> T,
    ) -> Option<(StackSample, T)> {
        let memory = thread.memory().ok()?;
        let copy = |pc, sp, registers| {
            let top =
                self.modules.maps.0.iter().map(|at| at.addresses.end).find(|&end| end > sp).unwrap_or(sp);
            let stack = memory.read_resident(sp, (top - sp).min(64 << 10) as usize);
            let native = StackSample { pc, sp, registers, stack };
            let result = read(&native);
            (native, result)
        };
        if thread.state().ok()? == ThreadState::Sleeping {
            return thread.system_call().ok()?.map(|call| copy(call.pc, call.sp, None));
        }
        let tracee = nix::unistd::Pid::from_raw(thread.tid.0);
        ptrace::seize(tracee, ptrace::Options::empty()).ok()?;
        ptrace::interrupt(tracee).ok()?;
        let pending = match waitpid(tracee, Some(WaitPidFlag::__WALL)).ok()? {
            WaitStatus::Stopped(_, signal) => Some(signal),
            _ => None,
        };
        let result = ptrace::getregs(tracee).ok().map(|r| {
            let low = [r.rax, r.rdx, r.rcx, r.rbx, r.rsi, r.rdi, r.rbp, r.rsp];
            copy(r.rip, r.rsp, Some([low, [r.r8, r.r9, r.r10, r.r11, r.r12, r.r13, r.r14, r.r15]].concat()))
        });
        ptrace::detach(tracee, pending).ok()?;
        result
    }

    /// Each call's place, and the first line of the loop that it stands in. A call without a name is left out.
    pub fn places(&self, reader: &dyn Reader, sample: &Sample) -> Vec<(Frame, Option<u32>)> {
        let linker = self.linker();
        let place = |call: &Call| {
            let code = reader.code(call.code, &sample.memory, &linker)?;
            let head = call.position.and_then(|at| code.loop_around(at..=at)?.head.line);
            Some((code.frame_at(call.position), head))
        };
        sample.calls.list.iter().filter_map(place).collect()
    }

    /// The names of the innermost native frames.
    pub fn native_names(&self, sample: &Sample) -> Vec<Frame> {
        let name = |(depth, frame): (usize, &StackFrame)| {
            let pc = frame.pc.saturating_sub((depth > 0).into());
            let place = self.modules.at(pc).and_then(|(module, offset)| {
                self.symbols.locate(module, &[offset]).ok()?.pop()?.places.pop()
            });
            let module = self.modules.maps.at(pc).and_then(|mapping| mapping.module_name());
            Frame { function: place.and_then(|place| place.function), module, ..Frame::default() }
        };
        sample.still.frames.iter().take(16).enumerate().map(name).collect()
    }
}
