//! Prints what a reader sees of each thread: `dump PID [SAMPLES]`. It is for developing readers, and pauses
//! threads without the product's precautions, so use it only on processes of your own.

#[cfg(target_arch = "x86_64")]
#[path = "../tests/readers/subject.rs"]
mod subject;

#[cfg(not(target_arch = "x86_64"))]
fn main() {
    eprintln!("dump runs only on x86-64");
}

#[cfg(target_arch = "x86_64")]
fn main() {
    use std::time::{Duration, Instant};

    let arguments: Vec<String> = std::env::args().skip(1).collect();
    if arguments.first().is_some_and(|mode| mode == loopmon_symbols::READER_MODE) {
        loopmon_symbols::serve();
    }
    let number =
        |index: usize| arguments.get(index).map(|text| text.parse().expect("usage: dump PID [SAMPLES]"));
    let subject = subject::Subject::open(number(0).expect("usage: dump PID [SAMPLES]"));
    let began = Instant::now();
    let reader = subject.reader().expect("the runtime is not known");
    println!("{}, found in {:?}", reader.describe(), began.elapsed());
    for _ in 0..number(1).unwrap_or(1) {
        for thread in subject.process.threads().unwrap() {
            let began = Instant::now();
            let Some(sample) =
                subject.sample(&*reader, thread).filter(|sample| !sample.calls.list.is_empty())
            else {
                continue;
            };
            let places = subject.places(&*reader, &sample);
            println!(
                "thread {}, whole: {}, read in {:?}",
                thread.tid,
                sample.calls.is_whole,
                began.elapsed()
            );
            for (place, head) in places {
                let (function, file) = (place.function.unwrap_or_default(), place.file.unwrap_or_default());
                println!("  {function} at {file}:{:?}, in the loop at {head:?}", place.line);
            }
            sample
                .variables
                .iter()
                .for_each(|(call, variables)| println!("  {:#x}: {variables:?}", call.frame));
            let regex =
                reader.regex(&sample.calls, &sample.still, &subject.native_names(&sample), &sample.memory);
            regex.iter().for_each(|regex| println!("  {regex:?}"));
        }
        std::thread::sleep(Duration::from_millis(5));
    }
}
