//! Reads real runtimes, and the same memory with seeded garbage in it.
#![cfg(target_arch = "x86_64")]

mod fuzz;
mod harness;
mod subject;
mod values;

mod dotnet;
mod go;
mod java;
mod node;
mod php;
mod postgres;
mod python;
mod ruby;

/// The reader of symbols is this executable run again, and must take over before the test runner's `main`.
#[used]
#[unsafe(link_section = ".init_array")]
static SERVE_IF_READER: extern "C" fn() = {
    extern "C" fn serve_if_reader() {
        if std::env::args().nth(1).as_deref() == Some(loopmon_symbols::READER_MODE) {
            loopmon_symbols::serve();
        }
    }
    serve_if_reader
};
