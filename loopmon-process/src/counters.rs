//! The kernel's running totals for a whole process.

use std::io;
use std::time::Duration;

use procfs::FromRead;
use procfs::process::Io;

use super::Process;
use loopmon_core::model::Counters;

impl Process {
    /// Each reading walks all its threads, so the CPU time is one that the caller has.
    pub fn counters(&self, cpu_time: Duration) -> io::Result<Counters> {
        let stat = self.stat()?;
        // A kernel may be built without these.
        let io = self.read("io").ok().and_then(|text| Io::from_read(&text[..]).ok());
        Ok(Counters {
            cpu_time,
            reads_and_writes: io.map_or(0, |io| io.syscr + io.syscw),
            page_faults: stat.minflt + stat.majflt,
            resident: stat.rss * procfs::page_size(),
        })
    }
}
