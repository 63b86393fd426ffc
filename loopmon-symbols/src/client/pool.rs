//! Gives each request a reader. One serves them all in turn, unless a file holds it up.

use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError, Weak};
use std::time::{Duration, Instant};
use std::{io, thread};

use super::connection::Connection;
use super::module::{Inode, Module};

/// Each reader parses its files anew, in memory of its own.
const MOST_READERS: usize = 3;
/// A request that has taken this long no longer keeps those about other files waiting.
const LONG_REQUEST: Duration = Duration::from_millis(250);

#[derive(Debug, Default)]
pub(super) struct Pool {
    state: Mutex<State>,
    turn_ended: Condvar,
}

#[derive(Debug, Default)]
struct State {
    idle: Vec<Connection>,
    under_way: Vec<Work>,
    last_id: u64,
    /// A thread is there to end the readers that go unused.
    has_reaper: bool,
}

/// A request that has a reader.
#[derive(Debug)]
struct Work {
    id: u64,
    began: Instant,
    /// The file that its reader last asked for.
    file: Option<Inode>,
}

/// The use of one reader, until this is dropped.
pub(super) struct Turn<'a> {
    pool: &'a Pool,
    id: u64,
    /// `None` if one has to be started. What is left here goes back to the pool.
    pub reader: Option<Connection>,
}

impl Pool {
    pub fn wait_for_turn(&self, modules: &[&Module]) -> Turn<'_> {
        let mut state = self.lock();
        if !state.under_way.is_empty() {
            // A stalled file system must not hold the lock.
            drop(state);
            let files: Vec<_> = modules.iter().filter_map(|module| module.inode()).collect();
            state = self.lock();
            while !may_begin(&state.under_way, state.idle.len(), &files, Instant::now()) {
                let woken = self.turn_ended.wait_timeout(state, LONG_REQUEST / 5);
                state = woken.unwrap_or_else(PoisonError::into_inner).0;
            }
        }
        let id = state.last_id + 1;
        state.last_id = id;
        state.under_way.push(Work { id, began: Instant::now(), file: None });
        // Of equals it is the one last used, so that a spare reader goes unused and ends.
        let best = (0..state.idle.len()).max_by_key(|&index| state.idle[index].count_read(modules));
        Turn { pool: self, id, reader: best.map(|index| state.idle.remove(index)) }
    }

    pub fn idle_reader_pid(&self) -> Option<u32> {
        self.lock().idle.last().map(Connection::pid)
    }

    /// From now until there is no reader, each ends once it has gone unused for `limit`.
    pub fn end_unused_after(self: &Arc<Self>, limit: Duration) -> io::Result<()> {
        let (mut state, pool) = (self.lock(), Arc::downgrade(self));
        if !state.has_reaper {
            thread::Builder::new().name("symbols-idle".into()).spawn(move || reap(&pool, limit))?;
            state.has_reaper = true;
        }
        Ok(())
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Turn<'_> {
    pub fn note_file(&self, module: &Module) {
        let file = module.inode();
        self.pool
            .lock()
            .under_way
            .iter_mut()
            .filter(|work| work.id == self.id)
            .for_each(|work| work.file = file);
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let mut state = self.pool.lock();
        state.under_way.retain(|work| work.id != self.id);
        state.idle.extend(self.reader.take());
        self.pool.turn_ended.notify_all();
    }
}

/// Requests about a file that is being read wait for its reader, or one large file would take them all.
fn may_begin(under_way: &[Work], idle: usize, files: &[Inode], now: Instant) -> bool {
    let shares_a_file = under_way.iter().any(|work| work.file.is_some_and(|file| files.contains(&file)));
    let are_all_long = under_way.iter().all(|work| now - work.began >= LONG_REQUEST);
    !shares_a_file && (idle > 0 || are_all_long && under_way.len() < MOST_READERS)
}

fn reap(pool: &Weak<Pool>, limit: Duration) {
    while let Some(pool) = pool.upgrade() {
        let mut state = pool.lock();
        let unused: Vec<_> = state.idle.extract_if(.., |reader| reader.unused_for() >= limit).collect();
        let longest = state.idle.iter().map(Connection::unused_for).max().unwrap_or_default();
        let has_readers = !state.idle.is_empty() || !state.under_way.is_empty();
        state.has_reaper = has_readers;
        // Ending a reader waits for its exit, which must not hold the lock.
        drop(state);
        drop((unused, pool));
        if !has_readers {
            return;
        }
        thread::sleep(limit.saturating_sub(longest));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_long_request_about_another_file_makes_way_for_one_more_reader() {
        let (began, [large, other, small]) = (Instant::now(), [(1, 1), (1, 2), (1, 3)]);
        let work = |file| Work { id: 0, began, file: Some(file) };
        let (soon, late) = (began + LONG_REQUEST / 2, began + LONG_REQUEST);
        assert!(may_begin(&[], 0, &[large], began));
        assert!(!may_begin(&[work(large)], 0, &[small], soon));
        assert!(may_begin(&[work(large)], 1, &[small], soon));
        assert!(may_begin(&[work(large), work(other)], 0, &[small], late));
        assert!(!may_begin(&[work(large)], 1, &[small, large], late));
        assert!(!may_begin(&[work(large), work(other), work((1, 4))], 0, &[small], late));
    }
}
