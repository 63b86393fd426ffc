//! Detaches uprobes off the caller's thread.

use std::sync::{Condvar, Mutex, MutexGuard};

/// A detach waits 40 to 80 ms for the kernel's grace periods, and those of multi-uprobe links overlap.
const MOST_DETACHERS: usize = 64;

static QUEUE: Mutex<Queue> = Mutex::new(Queue { links: Vec::new(), threads: 0 });
static IDLE: Condvar = Condvar::new();

/// A link of either kind, which detaches when dropped.
pub type Link = Box<dyn Send>;

/// The links of one attachment. Its owner can detach them, and so can the file's lease.
#[derive(Default)]
pub struct Links(Mutex<Vec<Link>>);

struct Queue {
    /// The latest goes first, so that a file's writer does not wait behind the probes of exited workers.
    links: Vec<Link>,
    threads: usize,
}

impl Links {
    /// Returns how many there are now.
    pub fn push(&self, link: Link) -> usize {
        let mut links = self.0.lock().expect("nothing panics under this lock");
        links.push(link);
        links.len()
    }

    pub fn detach_now(&self) {
        drop(self.take());
    }

    pub fn detach_in_background(&self) {
        let (mut links, mut queue) = (self.take(), queue());
        for _ in 0..links.len().min(MOST_DETACHERS - queue.threads) {
            if std::thread::Builder::new().name("detach".into()).spawn(work).is_ok() {
                queue.threads += 1;
            }
        }
        // With no thread to do it, they are detached here: a writer may be waiting.
        if queue.threads > 0 {
            queue.links.append(&mut links);
        }
    }

    fn take(&self) -> Vec<Link> {
        std::mem::take(&mut self.0.lock().expect("nothing panics under this lock"))
    }
}

pub fn wait_until_idle() {
    drop(IDLE.wait_while(queue(), |queue| queue.threads > 0));
}

fn queue() -> MutexGuard<'static, Queue> {
    QUEUE.lock().expect("detaching does not panic")
}

fn work() {
    loop {
        let mut queue = queue();
        let Some(link) = queue.links.pop() else {
            queue.threads -= 1;
            IDLE.notify_all();
            return;
        };
        drop(queue);
        drop(link);
    }
}
