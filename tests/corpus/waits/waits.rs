//! Deadlocks and healthy waits in Rust. The argument names the function to run.

use std::collections::HashMap;
use std::io::{self, Write};
use std::net::TcpListener;
use std::process::{Command, Stdio};
use std::sync::{Arc, Barrier, Condvar, Mutex, Once, RwLock, mpsc};
use std::thread::{self, sleep};
use std::time::Duration;

const MOMENT: Duration = Duration::from_millis(100);
const LONG: Duration = Duration::from_secs(100);

fn start_logger() -> mpsc::Sender<String> {
    let (sender, lines) = mpsc::channel();
    thread::spawn(move || lines.iter().for_each(|line| eprintln!("{line}")));
    sender
}

fn start_pool(size: usize) -> (mpsc::Sender<u32>, Vec<thread::JoinHandle<()>>) {
    let (sender, jobs) = mpsc::channel();
    let jobs = Arc::new(Mutex::new(jobs));
    let start = |jobs: Arc<Mutex<mpsc::Receiver<u32>>>| {
        thread::spawn(move || {
            loop {
                let Ok(job) = jobs.lock().unwrap().recv() else { break };
                eprintln!("did {job}");
            }
        })
    };
    (sender, (0..size).map(|_| start(jobs.clone())).collect())
}

// Deadlocks.

fn read_twice() {
    let _log = start_logger();
    let workspaces = RwLock::new(vec![1]);
    thread::scope(|scope| {
        let outer = workspaces.read().unwrap();
        scope.spawn(|| workspaces.write().unwrap().push(2));
        sleep(MOMENT);
        println!("{}", outer.len() + workspaces.read().unwrap().len());
    });
}

fn status_with_pipe() {
    Command::new("seq").arg("100000").stdout(Stdio::piped()).status().unwrap();
}

fn guard_lives_in_match() {
    let _log = start_logger();
    let cache = Mutex::new(HashMap::<u32, u32>::new());
    match cache.lock().unwrap().get(&7) {
        Some(value) => println!("{value}"),
        None => drop(cache.lock().unwrap().insert(7, 49)),
    }
}

fn once_within_once() {
    static SET_UP: Once = Once::new();
    fn log(line: &str) {
        SET_UP.call_once(|| log("logging is set up"));
        eprintln!("{line}");
    }
    log("started");
}

fn input_before_output() {
    let mut child = Command::new("cat").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(&vec![b'x'; 1 << 20]).unwrap();
    child.wait_with_output().unwrap();
}

fn swapped_beside_listener() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    thread::spawn(move || listener.incoming().for_each(drop));
    let (users, rooms) = (Mutex::new(0), Mutex::new(0));
    let update = |first: &Mutex<u32>, second: &Mutex<u32>| {
        let mut first = first.lock().unwrap();
        sleep(MOMENT);
        *first += *second.lock().unwrap();
    };
    thread::scope(|scope| {
        scope.spawn(|| update(&users, &rooms));
        scope.spawn(|| update(&rooms, &users));
    });
}

fn sender_kept() {
    let (jobs, workers) = start_pool(3);
    (0..10).for_each(|job| jobs.send(job).unwrap());
    workers.into_iter().for_each(|worker| worker.join().unwrap());
}

fn notify_dropped() {
    let (is_loaded, loaded) = (Mutex::new(false), Condvar::new());
    thread::scope(|scope| {
        scope.spawn(|| {
            sleep(MOMENT);
            *is_loaded.lock().unwrap() = true;
        });
        drop(loaded.wait_while(is_loaded.lock().unwrap(), |is_loaded| !*is_loaded));
    });
}

fn join_before_drain() {
    let (sender, results) = mpsc::sync_channel(4);
    let producer = thread::spawn(move || (0..100).for_each(|row| sender.send(row).unwrap()));
    producer.join().unwrap();
    println!("{}", results.iter().sum::<u32>());
}

fn output_locked() {
    let mut output = io::stdout().lock();
    thread::spawn(|| println!("progress")).join().unwrap();
    writeln!(output, "result").unwrap();
}

fn panic_before_barrier() {
    let barrier = Barrier::new(3);
    thread::scope(|scope| {
        for input in ["1", "2", "x"] {
            scope.spawn(|| {
                input.parse::<u32>().unwrap();
                barrier.wait();
            });
        }
    });
}

// Healthy waits.

fn pool_behind_listener() {
    let (jobs, _workers) = start_pool(4);
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.incoming().for_each(|_| jobs.send(1).unwrap());
}

fn receive_with_limit() {
    let (_jobs, _workers) = start_pool(2);
    let (_sender, replies) = mpsc::channel::<u32>();
    replies.recv_timeout(LONG).unwrap_err();
}

fn lock_over_child() {
    let repository = RwLock::new(());
    thread::scope(|scope| {
        let _writing = repository.write().unwrap();
        for _ in 0..3 {
            scope.spawn(|| drop(repository.read()));
        }
        Command::new("sleep").arg("100").output().unwrap();
    });
}

fn parked_until_input() {
    let main = thread::current();
    thread::spawn(move || {
        io::stdin().lines().next();
        main.unpark();
    });
    thread::park();
}

fn slow_consumer() {
    let (sender, rows) = mpsc::sync_channel(1);
    let consumer = thread::spawn(move || rows.iter().for_each(|_: u32| sleep(LONG / 10)));
    (0..10).for_each(|row| sender.send(row).unwrap());
    drop(sender);
    consumer.join().unwrap();
}

fn ping_pong() {
    let (turn, changed) = (Mutex::new(0_u32), Condvar::new());
    let play = |side| {
        for _ in 0..50_000_000 {
            *changed.wait_while(turn.lock().unwrap(), |turn| *turn % 2 != side).unwrap() += 1;
            changed.notify_one();
        }
    };
    thread::scope(|scope| {
        scope.spawn(|| play(0));
        scope.spawn(|| play(1));
    });
}

macro_rules! run {
    ($($case:ident)*) => {
        match std::env::args().nth(1).unwrap().as_str() {
            $(stringify!($case) => $case(),)*
            other => panic!("no case is named {other}"),
        }
    };
}

fn main() {
    println!("ready");
    run! {
        read_twice status_with_pipe guard_lives_in_match once_within_once input_before_output
        swapped_beside_listener sender_kept notify_dropped join_before_drain output_locked panic_before_barrier
        pool_behind_listener receive_with_limit lock_over_child parked_until_input slow_consumer ping_pong
    }
}
