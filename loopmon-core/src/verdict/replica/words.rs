//! Says what a replica found in plain words, and turns its comparisons into variables.

use loopmon_replica::{
    CallResult, Closing, Motion, NumberKind, Operand, Outside, ServedCall, Stop, Test, Walk,
};
use nix::errno::Errno;
use syscalls::Sysno;

use crate::model::{Number, NumberType, Pattern, ReplicaEvidence, Shape, Surroundings, TestNames, Variable};

const MOST_VARIABLES: usize = 3;
/// By DWARF number.
const REGISTERS: [&str; 8] = ["rax", "rdx", "rcx", "rbx", "rsi", "rdi", "rbp", "rsp"];
const FIRST_VECTOR: u8 = 17;

/// A loop's tests that are the program's own, as variables, the most telling first.
pub struct Described<'a> {
    shape: &'a Shape,
    variables: Vec<Variable>,
}

impl<'a> Described<'a> {
    pub fn new(shape: &'a Shape, evidence: &ReplicaEvidence) -> Self {
        let is_programs = |test: &Test| match test.number {
            // An interpreter's own limits are written into its code, and the program's are not.
            NumberKind::Integer { .. } if evidence.surroundings.is_interpreted => {
                test.motion == Motion::Moving && !test.bound.is_immediate
            }
            NumberKind::Pointer => {
                test.is_outermost && !evidence.surroundings.is_interpreted && test.motion != Motion::Moving
            }
            _ => {
                test.is_outermost
                    || test.motion == Motion::Moving
                    || evidence.surroundings.is_interpreted
                    || is_stuck_float(test)
            }
        };
        let tests = shape.tests.iter().enumerate().filter(|(_, test)| is_programs(test));
        let mut variables: Vec<Variable> = Vec::new();
        for variable in tests.map(|(index, test)| variable(test, evidence.names.tests.get(index))) {
            if variables.iter().all(|known| known.name != variable.name) {
                variables.push(variable);
            }
        }
        Self { shape, variables }
    }

    pub fn runs_away(&self) -> bool {
        self.runaway().is_some()
    }

    fn runaway(&self) -> Option<&Variable> {
        self.variables.iter().find(|variable| {
            matches!(variable.pattern, Pattern::Rising | Pattern::Falling | Pattern::Nan | Pattern::Absorbed)
        })
    }

    pub fn variables(&self) -> Vec<Variable> {
        self.variables.iter().take(MOST_VARIABLES).cloned().collect()
    }

    pub fn repetition(&self, is_exact: bool, grows: bool) -> String {
        let every = match self.shape.iterations {
            1 => "every iteration".into(),
            count => format!("every {count} iterations"),
        };
        let repeats = match (is_exact, self.shape.walk) {
            (true, Walk::Ring) => format!("it follows pointers round a ring, and its state repeats {every}"),
            (true, _) => format!("its state repeats {every}"),
            (false, _) if self.shape.recurses => {
                "it recurses ever deeper, and nothing that it tests gets nearer to an end".into()
            }
            (false, _) if grows => {
                "it takes ever more memory, and nothing that it tests gets nearer to an exit".into()
            }
            (false, _) => format!("its decisions repeat {every}, and what changes meanwhile decides nothing"),
        };
        let Some(variable) = self.runaway() else { return repeats };
        let subject = subject(variable);
        match variable.pattern {
            Pattern::Nan => format!("{subject} is NaN, so {repeats}"),
            Pattern::Absorbed => format!("{subject} is too large for a step to change it, so {repeats}"),
            _ if grows || self.shape.recurses => repeats,
            Pattern::Rising => format!("{subject} keeps rising, and would meet no exit within a year"),
            _ => format!("{subject} keeps falling, and would meet no exit within a year"),
        }
    }
}

fn is_stuck_float(test: &Test) -> bool {
    test.values
        .iter()
        .any(|&bits| matches!(number(test, bits, false), Number::Float(value) if value.is_nan()))
}

fn number(test: &Test, bits: u64, is_unsigned: bool) -> Number {
    let number_type = match test.number {
        NumberKind::Integer { bytes } if is_unsigned => NumberType::Unsigned { bytes },
        NumberKind::Integer { bytes } => NumberType::Signed { bytes },
        NumberKind::Float { bytes } => NumberType::Float { bytes },
        NumberKind::Pointer => NumberType::Pointer,
    };
    Number::from_bits(bits, number_type)
}

fn variable(test: &Test, names: Option<&TestNames>) -> Variable {
    let is_unsigned = names.is_some_and(|names| names.is_unsigned);
    let values: Vec<Number> = test.values.iter().map(|&bits| number(test, bits, is_unsigned)).collect();
    let step = match values[..] {
        [.., Number::Integer(a), Number::Integer(b)] if test.motion == Motion::Moving => {
            Some(Number::Integer(b - a))
        }
        [.., Number::Float(a), Number::Float(b)] if test.motion == Motion::Moving => {
            format!("{:.5e}", b - a).parse().ok().map(Number::Float)
        }
        _ => None,
    };
    let whole_from =
        if test.number == (NumberKind::Float { bytes: 4 }) { 2_f64.powi(24) } else { 2_f64.powi(53) };
    let pattern = match (test.motion, step, values.first()) {
        (Motion::Moving, Some(Number::Integer(..0)), _) => Pattern::Falling,
        (Motion::Moving, Some(Number::Float(step)), _) if step < 0.0 => Pattern::Falling,
        (Motion::Moving, ..) => Pattern::Rising,
        _ if is_stuck_float(test) => Pattern::Nan,
        (Motion::Cycle { .. }, ..) => Pattern::Cycle,
        (_, _, Some(Number::Float(value)))
            if value.abs() >= whole_from && test.is_outermost && value.is_finite() =>
        {
            Pattern::Absorbed
        }
        _ => Pattern::Constant,
    };
    let bound = number(test, test.bound_value, is_unsigned);
    let bound = names
        .and_then(|names| names.bound.as_ref())
        .map_or(bound.to_string(), |name| format!("{name} = {bound}"));
    Variable {
        name: names.and_then(|names| names.variable.clone()).unwrap_or_else(|| location(&test.variable)),
        measure: None,
        pattern,
        period: if let Motion::Cycle { period } = test.motion { usize::try_from(period).ok() } else { None },
        values,
        step,
        condition: None,
        compared_with: Some(bound),
    }
}

/// Written as a debugger would take it.
fn location(operand: &Operand) -> String {
    match (operand.address, operand.register) {
        (Some(address), _) => format!("*{address:#x}"),
        (_, Some(vector @ FIRST_VECTOR..)) => format!("$xmm{}", vector - FIRST_VECTOR),
        (_, Some(number)) => {
            REGISTERS.get(usize::from(number)).map_or(format!("$r{number}"), |name| format!("${name}"))
        }
        _ => "$value".into(),
    }
}

fn subject(variable: &Variable) -> String {
    if variable.name.starts_with(['$', '*']) {
        "a number that it tests".into()
    } else {
        format!("`{}`", variable.name)
    }
}

/// The variable, and how a sentence names it.
pub fn closing(closing: &Closing, names: Option<&TestNames>) -> (Variable, String) {
    let variable = Variable { pattern: Pattern::Closing, ..variable(&closing.test, names) };
    let subject = subject(&variable);
    (variable, subject)
}

pub fn inputs(shape: &Shape, evidence: &ReplicaEvidence) -> String {
    match (shape.inputs.first(), evidence.names.inputs.first()) {
        _ if evidence.surroundings.is_interpreted => "what it reads".into(),
        (Some(input), Some(Some(name))) => format!("`{name}` at {:#x}", input.address),
        (Some(input), _) => format!("what it reads, as at {:#x}", input.address),
        (None, _) => "what it reads".into(),
    }
}

pub fn thread_write(what: &str) -> String {
    format!("another thread writes {what}")
}

pub fn handler_write(signals: &[String], what: &str) -> String {
    format!("the handler of {} writes {what}", some_of(signals))
}

pub fn kernel_write(what: &str) -> String {
    format!("the kernel writes {what}, as asynchronous I/O completes")
}

pub fn foreign_write(address: u64) -> String {
    format!("another process or the kernel writes the shared memory or mapped file at {address:#x}")
}

pub fn some_of(names: &[String]) -> String {
    match names {
        [one] => one.clone(),
        [rest @ .., last] if rest.len() < 4 => format!("{} or {last}", rest.join(", ")),
        _ => "a signal".into(),
    }
}

fn call_name(call: u32) -> String {
    Sysno::new(call as usize).map_or(format!("system call {call}"), |call| call.name().into())
}

/// A call that, when it works, shows that the thread gets something done.
pub fn is_output_or_input(call: u32) -> bool {
    use Sysno::*;
    matches!(
        Sysno::new(call as usize),
        Some(
            write
                | writev
                | pwrite64
                | pwritev
                | sendto
                | sendmsg
                | sendmmsg
                | sendfile
                | splice
                | read
                | readv
                | pread64
                | recvfrom
                | recvmsg
                | recvmmsg
                | accept
                | accept4
                | clone
                | clone3
                | execve
        )
    )
}

fn object(call: &ServedCall, surroundings: &Surroundings) -> Option<String> {
    let Some(number) = call.descriptor.filter(|_| call.subject.is_none()) else {
        return call.subject.clone();
    };
    let facts = surroundings.descriptors.iter().find(|facts| facts.number == number);
    Some(
        facts.map_or(format!("descriptor {number}"), |facts| format!("descriptor {number} ({})", facts.name)),
    )
}

/// Which calls it makes, on what, and what they give.
pub fn calls(outside: &Outside, surroundings: &Surroundings) -> Option<String> {
    let describe = |call: &ServedCall| {
        let (name, object) = (call_name(call.call), object(call, surroundings));
        let on = object.as_ref().map(|object| format!(" on {object}")).unwrap_or_default();
        match call.result {
            CallResult::EndOfStream | CallResult::EndOfFile => {
                format!("{name}{on} keeps returning 0, end of file")
            }
            CallResult::FileData => format!("{name}{on} keeps returning the same bytes"),
            CallResult::Error(error) => format!("{name}{on} keeps failing with {:?}", Errno::from_raw(error)),
            CallResult::Ready => {
                format!("{name} always finds {} ready", object.as_deref().unwrap_or("a descriptor"))
            }
            CallResult::NothingReady => format!("{name} keeps finding nothing ready"),
        }
    };
    let calls = outside.calls.iter().take(3).map(describe).reduce(|all, call| format!("{all}; {call}"))?;
    Some(if outside.naps { calls + ", between naps" } else { calls })
}

/// What would make a call give something else.
pub fn change(call: &ServedCall, surroundings: &Surroundings) -> String {
    let object = object(call, surroundings).unwrap_or_else(|| "the descriptor".into());
    match call.result {
        CallResult::EndOfStream | CallResult::EndOfFile => format!("more is written to {object}"),
        CallResult::FileData => format!("{object} changes"),
        CallResult::Ready | CallResult::NothingReady => "a descriptor that it polls becomes ready".into(),
        CallResult::Error(libc::EAGAIN) if call.descriptor.is_some() => {
            format!("{object} becomes ready, and no longer gives EAGAIN")
        }
        CallResult::Error(libc::ENOENT) if call.subject.is_some() => format!("the file {object} appears"),
        CallResult::Error(libc::ECONNREFUSED) if call.subject.is_some() => {
            format!("a server comes up at {object}")
        }
        CallResult::Error(libc::ENOENT) => {
            format!("the file that {} looks for appears", call_name(call.call))
        }
        CallResult::Error(libc::ECONNREFUSED) => "the server that it connects to comes up".into(),
        CallResult::Error(error) => {
            format!("{} stops failing with {:?}", call_name(call.call), Errno::from_raw(error))
        }
    }
}

pub fn waiting(outside: &Outside, is_idle: bool) -> String {
    if !outside.naps && !is_idle {
        return "it repeats the same work until something outside it changes".into();
    }
    let how = if outside.naps { "it naps, and finds" } else { "it spins, and finds" };
    format!("{how} the same values in memory each time")
}

pub fn stop(stop: Stop, outside: &Outside) -> String {
    match stop {
        Stop::Exits | Stop::Calls(_) | Stop::Waits(_)
            if outside.reads_clock && !matches!(stop, Stop::Waits(_)) =>
        {
            "it reads the clock, so its copy could not show a loop".into()
        }
        Stop::Exits => "it is on its way to finishing".into(),
        Stop::Calls(call) => format!("no loop was found in its copy, up to a call of {}", call_name(call)),
        Stop::Waits(call) => format!("no loop was found in its copy, up to a wait in {}", call_name(call)),
        Stop::Instruction { .. } => "it runs an instruction whose result cannot be foreseen".into(),
        Stop::OutOfMemory => "it works through more memory than a replica may hold".into(),
        Stop::Faults { .. } | Stop::OutOfTime => {
            "no sign of a loop was found as far as it could be followed".into()
        }
    }
}
