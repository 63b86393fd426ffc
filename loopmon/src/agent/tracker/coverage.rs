//! Keeps one process's probes in place, as it loads libraries, executes programs and loses threads.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use super::catalogue::{Scan, Surveyed};
use super::{Note, Request, Services, Watch};
use crate::model::{FunctionId, FunctionKey, Tid};
use crate::probe::{Attachment, NoLease, Timed};
use crate::process::{Process, monotonic_now};

/// Each is a descriptor, and a trap that slows the target.
pub const MOST_PROBES: usize = 2000;
/// After an exec, the loader maps the libraries within a few of these.
const FIRST_RESCAN: Duration = Duration::from_millis(5);
const SLOWEST_RESCAN: Duration = Duration::from_secs(1);
/// For a process in which nothing is timed or sought, while its size stays the same.
const UNTIMED_RESCAN: Duration = Duration::from_secs(10);

pub struct Coverage {
    anchor: Tid,
    files: Vec<(Arc<Surveyed>, Vec<Attachment>)>,
    /// Since when each function has had its probes without a break, in each copy of its file.
    timed_since: HashMap<FunctionId, Vec<(Arc<Surveyed>, Duration)>>,
    /// Between two windows.
    resting: HashSet<FunctionId>,
    /// The size of its address space when it was last scanned.
    scanned_size: Option<u64>,
    /// A library that takes another's place may leave the size as it was, but loading it causes page faults.
    scanned_faults: u64,
    scanned_at: Duration,
    scanned_cpu_time: Duration,
    is_scanning: bool,
    next_scan: Duration,
    scan_interval: Duration,
}

impl Coverage {
    pub fn new(anchor: Tid) -> Self {
        Self {
            anchor,
            files: Vec::new(),
            timed_since: HashMap::new(),
            resting: HashSet::new(),
            scanned_size: None,
            scanned_faults: 0,
            scanned_at: Duration::ZERO,
            scanned_cpu_time: Duration::ZERO,
            is_scanning: false,
            next_scan: Duration::ZERO,
            scan_interval: SLOWEST_RESCAN,
        }
    }

    pub fn anchor(&self) -> Tid {
        self.anchor
    }

    pub fn is_go(&self) -> bool {
        self.files
            .first()
            .is_some_and(|(program, _)| program.survey.as_ref().is_ok_and(|survey| survey.is_go))
    }

    pub fn files(&self) -> Vec<Arc<Surveyed>> {
        self.files.iter().map(|(file, _)| file.clone()).collect()
    }

    /// A child has its parent's files, and needs no scan at once.
    pub fn inherit(&mut self, parent: &Self, process: &Process, services: &mut Services, watch: &mut Watch) {
        self.cover(parent.files(), process, services, watch);
        (self.scanned_size, self.scanned_at) = (parent.scanned_size, monotonic_now());
    }

    pub fn cover(
        &mut self,
        files: Vec<Arc<Surveyed>>,
        process: &Process,
        services: &mut Services,
        watch: &mut Watch,
    ) {
        for file in files {
            if !self.files.iter().any(|(known, _)| Arc::ptr_eq(known, &file)) {
                let attachments = self.attach_awake(&file, process, services, watch);
                self.files.push((file, attachments));
            }
        }
    }

    /// If not, a record of a call that began then may be of one whose return went unseen.
    pub fn has_timed(&self, function: FunctionId, from: Duration) -> bool {
        let mut copies = self.timed_since.get(&function).into_iter().flatten();
        copies.any(|(file, since)| *since <= from && !file.module.is_broken())
    }

    pub fn is_resting(&self, function: FunctionId) -> bool {
        self.resting.contains(&function)
    }

    pub fn rest(
        &mut self,
        functions: &[FunctionId],
        process: &Process,
        services: &mut Services,
        watch: &mut Watch,
    ) {
        self.resting.extend(functions);
        self.timed_since.retain(|function, _| !functions.contains(function));
        self.attach_again(|function| functions.contains(&function), process, services, watch);
    }

    pub fn wake_all(&mut self, process: &Process, services: &mut Services, watch: &mut Watch) {
        let rested = std::mem::take(&mut self.resting);
        self.attach_again(|function| rested.contains(&function), process, services, watch);
    }

    /// A file's probes are one link. The old one goes in the background, by when the new is in place.
    fn attach_again(
        &mut self,
        has_changed: impl Fn(FunctionId) -> bool,
        process: &Process,
        services: &mut Services,
        watch: &mut Watch,
    ) {
        for index in 0..self.files.len() {
            let file = self.files[index].0.clone();
            if file.timed(services, watch).iter().any(|timed| has_changed(timed.function)) {
                let _old = std::mem::take(&mut self.files[index].1);
                self.files[index].1 = self.attach_awake(&file, process, services, watch);
            }
        }
    }

    fn attach_awake(
        &mut self,
        file: &Arc<Surveyed>,
        process: &Process,
        services: &mut Services,
        watch: &mut Watch,
    ) -> Vec<Attachment> {
        let awake: Vec<&Timed> =
            file.timed(services, watch).iter().filter(|timed| !self.is_resting(timed.function)).collect();
        let attached =
            self.files.iter().flat_map(|(_, attachments)| attachments).map(Attachment::probe_count);
        if attached.chain(awake.iter().map(|timed| timed.probe_count())).sum::<usize>() > MOST_PROBES {
            let name = file.name();
            watch
                .warn(services, format!("{name} goes untimed: a process takes {MOST_PROBES} probes at most"));
            return Vec::new();
        }
        if !awake.is_empty() {
            services.calibrate();
        }
        self.attach(file, &awake, process, services, watch)
    }

    fn attach(
        &mut self,
        file: &Arc<Surveyed>,
        timed: &[&Timed],
        process: &Process,
        services: &mut Services,
        watch: &mut Watch,
    ) -> Vec<Attachment> {
        let (anchor, began) = (process.thread(self.anchor), monotonic_now());
        let attached = (!timed.is_empty()).then(|| services.probes.uprobes.time(anchor, &file.module, timed));
        match (attached.transpose(), timed) {
            (Ok(attachment), _) => {
                for timed in timed {
                    let copies = self.timed_since.entry(timed.function).or_default();
                    if !copies.iter().any(|(known, _)| Arc::ptr_eq(known, file)) {
                        copies.push((file.clone(), began));
                    }
                }
                attachment.into_iter().collect()
            }
            _ if !anchor.is_live() || file.module.is_broken() => Vec::new(),
            (Err(error), [one]) => {
                self.timed_since.remove(&one.function);
                let function = &services.timings.key(one.function).function;
                watch.warn(services, format!("cannot time `{function}` in {}: {error:#}", file.name()));
                Vec::new()
            }
            // One refused instruction must not cost the other functions their probes.
            (Err(_), _) => {
                timed.chunks(1).flat_map(|one| self.attach(file, one, process, services, watch)).collect()
            }
        }
    }

    /// Attaches everything again through another thread.
    pub fn move_anchor(
        &mut self,
        anchor: Tid,
        process: &Process,
        services: &mut Services,
        watch: &mut Watch,
    ) {
        let files = self.files();
        (self.anchor, self.files, self.scanned_size) = (anchor, Vec::new(), None);
        self.cover(files, process, services, watch);
    }

    /// Probes outlive an exec, so a program that runs itself again is timed from its first call.
    pub fn expect_new_files(&mut self) {
        (self.scanned_size, self.next_scan, self.scan_interval) = (None, Duration::ZERO, FIRST_RESCAN);
    }

    /// Its files are known, so the next scan can wait.
    pub fn settle(&mut self) {
        self.scan_interval = SLOWEST_RESCAN;
    }

    /// While scans are still quicker than the samples that otherwise prompt them.
    pub fn next_early_scan(&self) -> Option<Duration> {
        (!self.is_scanning && self.scan_interval < SLOWEST_RESCAN).then_some(self.next_scan)
    }

    /// A process that has not run has loaded nothing.
    pub fn rescan(&mut self, cpu_time: Duration, process: &Arc<Process>, services: &Services, watch: &Watch) {
        if self.is_scan_due() && (cpu_time != self.scanned_cpu_time || self.has_met_writer()) {
            let is_put_off = self.scan_or_put_off(process, services, watch);
            if !is_put_off {
                self.scanned_cpu_time = cpu_time;
            }
        }
    }

    fn has_met_writer(&self) -> bool {
        self.files.iter().any(|(file, _)| file.has_met_writer())
    }

    fn is_scan_due(&self) -> bool {
        !self.is_scanning && monotonic_now() >= self.next_scan
    }

    pub fn scan_if_changed(&mut self, process: &Arc<Process>, services: &Services, watch: &Watch) {
        if self.is_scan_due() {
            self.scan_or_put_off(process, services, watch);
        }
    }

    /// Returns whether a scan is still owed.
    fn scan_or_put_off(&mut self, process: &Arc<Process>, services: &Services, watch: &Watch) -> bool {
        let now = monotonic_now();
        self.next_scan = now + self.scan_interval;
        self.scan_interval = SLOWEST_RESCAN.min(2 * self.scan_interval);
        let Ok((size, faults)) = process.size_and_faults() else { return false };
        if Some(size) == self.scanned_size && !self.has_met_writer() {
            if faults == self.scanned_faults {
                return false;
            }
            let is_untimed = self.timed_since.is_empty() && watch.catalogue.patterns.is_empty();
            if is_untimed && now < self.scanned_at + UNTIMED_RESCAN {
                return true;
            }
        }
        let (process, catalogue, known) = (process.clone(), watch.catalogue.clone(), self.files());
        let job =
            move || Request::Note(process.clone(), Note::Scanned(catalogue.scan_again(&process, known).ok()));
        self.is_scanning = services.mailbox.spawn("scan", job).is_ok();
        if self.is_scanning {
            (self.scanned_size, self.scanned_faults, self.scanned_at) = (Some(size), faults, now);
        }
        !self.is_scanning
    }

    pub fn scanned(&mut self, scan: Scan, process: &Process, services: &mut Services, watch: &mut Watch) {
        self.is_scanning = false;
        let Some(files) = scan else { return };
        // Soon after an exec, a file that is missing may only be about to be mapped.
        let is_settled = self.scan_interval == SLOWEST_RESCAN;
        let stays = |known: &Arc<Surveyed>| {
            files.iter().any(|file| Arc::ptr_eq(file, known)) || !is_settled && !known.has_met_writer()
        };
        self.files.retain(|(known, _)| stays(known));
        self.timed_since.retain(|_, copies| {
            copies.retain(|(known, _)| stays(known));
            !copies.is_empty()
        });
        let program = files.first().cloned();
        self.cover(files, process, services, watch);
        // The program stays first, even if it was surveyed again.
        self.files
            .sort_by_key(|(file, _)| !program.as_ref().is_some_and(|program| Arc::ptr_eq(file, program)));
    }
}

impl Surveyed {
    /// The first use registers the file's functions, with what earlier watches learned of them.
    pub(super) fn timed(&self, services: &mut Services, watch: &mut Watch) -> &[Timed] {
        self.timed.get_or_init(|| {
            let Ok(survey) = &self.survey else { return Vec::new() };
            for refusal in &survey.refused {
                watch.warn(
                    services,
                    format!("cannot time `{}` in {}: {}", refusal.function, self.name(), refusal.reason),
                );
            }
            if let Some(refusal) = self.module.refusal() {
                if refusal != NoLease::NotNeeded {
                    watch.warn(services, format!("cannot probe {}: {refusal}", self.name()));
                }
                return Vec::new();
            }
            let Services { timings, store, probes, .. } = services;
            let mut register = |function: &str| {
                let key = FunctionKey {
                    function: function.into(),
                    module: self.name(),
                    build: survey.build.clone(),
                };
                let stored = store.statistics(&key);
                timings.register(key, stored)
            };
            let mut timed = Vec::new();
            for scope in &survey.scopes {
                timed.push(probes.calls.add_scope(register(&scope.name), scope));
            }
            // A function with a scope of its own name would have each call counted twice.
            let is_marked = |name: &str| survey.scopes.iter().any(|scope| scope.name == name);
            for function in survey.functions.iter().filter(|function| !is_marked(&function.name)) {
                timed.push(probes.calls.add_function(register(&function.name), function));
            }
            timed
        })
    }
}
