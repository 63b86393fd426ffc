//! .NET.

use std::fs;
use std::process::Command;

use loopmon_core::model::Frame;
use loopmon_tests::{Fixture, wait_until};

use crate::fuzz;
use crate::harness::{Running, Sighting, line_with};

const PROGRAM: &str = "runtimes/dotnet/Program.cs";
const PLACES: &str = "runtimes/dotnet/Places.cs";

type Place = (Frame, Option<u32>);

fn command(source: &str, mode: &str) -> Command {
    let fixture = Fixture::new(source);
    // One program has its PDB beside it, and the other within it.
    let fixture = if source == PLACES { fixture.flag("-debug:embedded") } else { fixture };
    let mut command = Command::new(fixture.build());
    command.arg(mode);
    command
}

fn names(seen: &Sighting) -> Vec<&str> {
    seen.places.iter().map(|(frame, _)| frame.function.as_deref().unwrap()).collect()
}

/// Waits until a thread is in `function`, at a place that passes the test.
fn find_where(running: &Running, function: &str, passes: impl Fn(&Place) -> bool) -> Sighting {
    let mut found = None;
    wait_until(&format!("`{function}` is at its place"), || {
        let seen = found.insert(running.find_in(function));
        passes(&seen.places[seen.depth_of(function).unwrap()])
    });
    found.unwrap()
}

/// That is at the line which has its name in a comment.
fn parked_in(running: &Running, function: &str) -> Sighting {
    let line = line_with(PLACES, &format!("// {function}"));
    find_where(running, &format!("Places.{function}"), |(frame, _)| frame.line == line)
}

#[test]
fn a_loop_is_named_by_its_first_line_in_every_tier() {
    // Unoptimised, replaced on the stack, and optimised from the start.
    for (setting, value) in
        [("TC_OnStackReplacement", "0"), ("TC_OnStackReplacement", "1"), ("TieredCompilation", "0")]
    {
        let running = Running::start(
            command(PROGRAM, "endless")
                .env("DOTNET_TC_QuickJitForLoops", "1")
                .env(format!("DOTNET_{setting}"), value),
        );
        let head = line_with(PROGRAM, "loop: endless");
        let seen = find_where(&running, "spin", |place| place.1 == head);
        assert_eq!(
            names(&seen)[seen.depth_of("spin").unwrap()..],
            ["Shop.Program.spin", "Shop.Program.serve", "Shop.Program.Main"]
        );
        let (serve, _) = &seen.places[seen.depth_of("serve").unwrap()];
        assert!(serve.file.as_ref().unwrap().ends_with(PROGRAM), "{serve:?}");
        assert_eq!(serve.line, line_with(PROGRAM, "spin(mode.Length)"));
        assert!(seen.sample.calls.is_whole);
    }
}

#[test]
fn sleepers_are_read_through_every_kind_of_frame() {
    let running = Running::start(&mut command(PLACES, "sleep"));
    for function in [
        "InNativeCode",
        "AtALock",
        "InAHandler",
        "AfterALoop",
        "WithAStackBuffer",
        "InAGenericType",
        "InAStaticConstructor",
    ] {
        let seen = parked_in(&running, function);
        let (caller, _) = &seen.places[seen.depth_of(function).unwrap() + 1];
        assert_eq!(caller.function.as_deref(), Some("Shop.Places.Run"), "{:?}", names(&seen));
        assert_eq!(caller.line, line_with(PLACES, "// Run"));
        assert!(seen.sample.calls.is_whole, "{:?}", names(&seen));
    }
    assert!(parked_in(&running, "AfterAnAwait").sample.calls.is_whole);

    // The framework's code is compiled ahead of time, unless it is made for a structure of the program's.
    for (function, caller) in [
        ("Shop.Places.Settings..cctor", "Shop.Places.InAStaticConstructor"),
        ("System.Reflection.MethodBaseInvoker.InvokeWithNoArgs", "Shop.Places.ByReflection"),
        ("System.Collections.Generic.List`1.ForEach", "Shop.Places.InAGenericType"),
        ("System.Threading.Tasks.Task.Wait", "Shop.Places.Run"),
    ] {
        let seen = running.find_in(function);
        assert!(
            names(&seen).contains(&function) && seen.depth_of(caller) > seen.depth_of(function),
            "{:?}",
            names(&seen)
        );
    }
}

#[test]
fn a_running_thread_is_read_wherever_it_is_stopped() {
    const SAMPLES: usize = 200;
    let running = Running::start(&mut command(PLACES, "churn"));
    let (subject, reader) = (&running.subject, &*running.reader);
    let first = running.find_in("Places.Churn");
    let outer = |calls: &[loopmon_runtimes::Call], count: usize| -> Vec<_> {
        calls.iter().rev().take(count).map(|call| (call.code, call.frame)).collect()
    };
    let count = first.places.len() - first.depth_of("Places.Churn").unwrap();
    let samples = std::iter::repeat_with(|| {
        std::thread::sleep(std::time::Duration::from_millis(1));
        subject.sample(reader, subject.process.thread(first.tid))
    });
    let whole: Vec<_> =
        samples.take(SAMPLES).flatten().map(|sample| sample.calls).filter(|calls| calls.is_whole).collect();
    assert!(whole.len() > SAMPLES * 3 / 4, "only {} were whole", whole.len());
    for calls in whole {
        assert_eq!(outer(&calls.list, count), outer(&first.sample.calls.list, count));
    }
}

#[test]
fn a_pdb_that_is_damaged_or_another_builds_gives_no_wrong_line() {
    let (built, folder) = (Fixture::new(PROGRAM).build(), tempfile::tempdir().unwrap());
    let [assembly, _, pdb] = ["dll", "runtimeconfig.json", "pdb"].map(|extension| {
        let copy = folder.path().join("Program").with_extension(extension);
        fs::copy(built.with_extension(extension), &copy).unwrap();
        copy
    });
    let running = Running::start(
        Command::new("dotnet").arg(assembly).arg("sleep").env("DOTNET_EnableDiagnostics", "0"),
    );
    let sample = running.find_in("Program.nap").sample;
    let original = fs::read(&pdb).unwrap();
    let line_given = |bytes: &[u8]| {
        fs::remove_file(&pdb).unwrap();
        fs::write(&pdb, bytes).unwrap();
        let (main, _) = running.subject.places(&*running.reader, &sample).pop().unwrap();
        assert_eq!(main.function.as_deref(), Some("Shop.Program.Main"));
        main.line
    };
    let line = line_with(PROGRAM, "serve(arguments[0])");
    assert_eq!(line_given(&original), line);

    // The identifier is the first thing in the first stream, whose offset stands before its length and name.
    let name = original.windows(4).position(|bytes| bytes == b"#Pdb").unwrap();
    let mut other = original.clone();
    other[usize::from(original[name - 8])] ^= 1;
    assert_eq!(line_given(&other), None);

    let reader = running.subject.linker().symbols.reader_pid();
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..100 {
        let mut spoiled = original.clone();
        (0..8).for_each(|_| spoiled[random.usize(..original.len().min(700))] = random.u8(..));
        line_given(&spoiled);
    }
    assert_eq!(line_given(&original[..40]), None);
    assert_eq!(running.subject.linker().symbols.reader_pid(), reader, "garbage ended the reader");
}

#[test]
fn garbage_does_no_harm() {
    fuzz::survives_garbage(&Running::start(&mut command(PLACES, "sleep")), "Places.Settings..cctor");
}
