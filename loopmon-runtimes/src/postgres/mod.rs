//! Reads the statement that a PostgreSQL backend is running. Its calls are native, so it has no others.

use crate::code::Code;
use crate::{Calls, Cancellation, Linker, Memory, Reader, Still};

const LONGEST_STATEMENT: usize = 1024;

struct Postgres {
    module: String,
    /// The address of `debug_query_string`, which is null between statements.
    statement: u64,
}

/// The server exports its variables for its extensions, so a stripped build will do.
pub fn find(linker: &Linker, _: &Memory) -> Option<Box<dyn Reader>> {
    linker.libraries(&["postgres", "postmaster"]).into_iter().find_map(|module| {
        let [Some(main), Some(statement)] =
            linker.addresses(module, &["PostgresMain", "debug_query_string"])[..]
        else {
            return None;
        };
        let module = linker.modules.maps.at(main)?.module_name()?;
        Some(Box::new(Postgres { module, statement }) as _)
    })
}

impl Reader for Postgres {
    fn describe(&self) -> String {
        "PostgreSQL".into()
    }

    fn module(&self) -> &str {
        &self.module
    }

    fn thread_state(&self, _: i32, _: &Memory) -> Option<u64> {
        None
    }

    fn hold(&self, _: u64, _: &Still, _: &Memory) {}

    fn calls(&self, _: u64, _: &Still, _: &Memory) -> Calls {
        Calls::default()
    }

    fn code(&self, _: u64, _: &Memory, _: &Linker) -> Option<Code> {
        None
    }

    /// The postmaster, which SIGINT would shut down, never has a statement.
    fn cancellation(&self, _: i32, memory: &Memory) -> Result<Cancellation, String> {
        let statement = memory.pointer(self.statement, 0);
        statement.map(|_| Cancellation::Interrupt).ok_or("it is running no statement".into())
    }

    fn statement(&self, memory: &Memory) -> Option<String> {
        let text = memory.c_string(memory.pointer(self.statement, 0)?, LONGEST_STATEMENT)?;
        let more = if text.len() >= LONGEST_STATEMENT { "..." } else { "" };
        Some(text.trim()).filter(|text| !text.is_empty()).map(|text| format!("{text}{more}"))
    }
}
