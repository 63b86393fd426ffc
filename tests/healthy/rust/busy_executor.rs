//! A minimal executor polls its tasks round-robin, until a thread has filled each one's slot.
//! Weak point: the wait is behind dynamic calls, a mutex and a queue that rotates.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Mutex;
use std::task::{Context, Poll, Waker};
use std::thread;
use std::time::Duration;

static SLOTS: [Mutex<Option<u32>>; 3] = [const { Mutex::new(None) }; 3];

async fn reply(slot: &Mutex<Option<u32>>) -> u32 {
    poll_fn(|_| slot.lock().unwrap().take().map_or(Poll::Pending, Poll::Ready)).await
}

fn main() {
    thread::spawn(|| {
        for slot in &SLOTS {
            thread::sleep(Duration::from_secs(10));
            *slot.lock().unwrap() = Some(200);
        }
    });
    let mut tasks = VecDeque::<Pin<Box<dyn Future<Output = u32>>>>::new();
    for slot in &SLOTS {
        tasks.push_back(Box::pin(reply(slot)));
    }
    println!("ready");
    while let Some(mut task) = tasks.pop_front() {
        if task.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending() {
            tasks.push_back(task);
        }
    }
}
