//! The open requests of one process.
//!
//! A request runs from the last of its bytes that the server has read to the first byte of its answer. So a slow
//! upload, a slow download, an event stream and a WebSocket are never a long request.

use std::collections::VecDeque;
use std::time::Duration;

use foldhash::{HashMap, HashSet};

use crate::head::{self, Head, Parsed};
use crate::http;
use crate::http2::{self, Frames};

const MOST_CONNECTIONS: usize = 65_536;
const MOST_OPEN_A_CONNECTION: usize = 256;
const LONGEST_HEAD: usize = 16 << 10;
/// Each read of a head parses it anew.
const MOST_READS_A_HEAD: u16 = 512;
/// For the unfinished heads of all connections together.
const MOST_HEAD_BYTES: usize = 4 << 20;

/// One read or write, or one buffer of a vectored one, on a connection that the server accepted.
#[derive(Clone, Copy, Debug)]
pub struct Transfer<'a> {
    /// The socket's inode.
    pub connection: u64,
    pub descriptor: i32,
    /// The server's own, and 0 for a Unix socket.
    pub port: u16,
    pub is_write: bool,
    pub moment: Moment,
    pub length: u64,
    /// As many of the first as were copied.
    pub bytes: &'a [u8],
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Moment {
    pub at: Duration,
    pub thread: u32,
    /// The thread, or in Go the goroutine.
    pub worker: u64,
    /// What the thread has used since it started.
    pub cpu: Duration,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Subject {
    Path {
        method: &'static str,
        target: String,
    },
    /// Of HTTP/2.
    Stream(u32),
    /// A question in a protocol that is not read, such as TLS.
    Turn,
}

#[derive(Clone, Debug)]
pub struct Request {
    /// No other request of its server has it.
    pub id: u64,
    pub connection: u64,
    pub descriptor: i32,
    pub port: u16,
    pub subject: Subject,
    /// When and by whom it was last read.
    pub read: Moment,
}

#[derive(Debug)]
pub struct Answered {
    pub request: Request,
    pub at: Duration,
    /// Known if one thread read it and answered it, and read no other meanwhile.
    pub cpu: Option<Duration>,
    pub status: Option<u16>,
}

#[derive(Default)]
pub struct Server {
    /// Only those that are in the middle of something.
    connections: HashMap<u64, Connection>,
    ledger: Ledger,
}

#[derive(Default)]
struct Ledger {
    last_id: u64,
    /// By worker, the request that it read last, while that is open.
    latest: HashMap<u64, u64>,
    /// On these, other bytes belong to a body, a WebSocket or a connection whose start was missed.
    understood_ports: HashSet<u16>,
    head_bytes: usize,
}

#[derive(Default)]
struct Connection {
    descriptor: i32,
    /// Oldest first.
    open: VecDeque<Request>,
    /// More than one has been open, so a write may belong to an earlier answer.
    is_pipelined: bool,
    reading: Reading,
}

#[derive(Default)]
enum Reading {
    #[default]
    Between,
    Head {
        bytes: Vec<u8>,
        reads: u16,
    },
    /// This many more bytes belong to the last request.
    Body(u64),
    /// All do, until it is answered.
    Rest,
    Streams(Box<Streams>),
}

struct Streams {
    incoming: Frames,
    outgoing: Frames,
    last: u32,
}

impl Server {
    pub fn take(&mut self, transfer: Transfer, mut on_answer: impl FnMut(Answered)) {
        let has_room = !transfer.is_write && self.connections.len() < MOST_CONNECTIONS;
        let connection = match self.connections.get_mut(&transfer.connection) {
            Some(connection) => connection,
            None if has_room => self.connections.entry(transfer.connection).or_default(),
            None => return,
        };
        connection.descriptor = transfer.descriptor;
        match transfer.is_write {
            true => connection.write(transfer, &mut self.ledger, &mut on_answer),
            false => connection.read(transfer, &mut self.ledger),
        }
        if connection.open.is_empty() && matches!(connection.reading, Reading::Between | Reading::Rest) {
            self.connections.remove(&transfer.connection);
        }
    }

    /// Without those that wait their turn in a pipeline.
    pub fn open(&self) -> impl Iterator<Item = &Request> {
        self.connections.values().flat_map(|connection| {
            let is_multiplexed = matches!(connection.reading, Reading::Streams(_));
            connection.open.iter().take(if is_multiplexed { usize::MAX } else { 1 })
        })
    }

    pub fn find(&self, connection: u64, id: u64) -> Option<&Request> {
        self.connections.get(&connection)?.open.iter().find(|request| request.id == id)
    }

    /// Whether its worker has read no other since.
    pub fn is_latest(&self, request: &Request) -> bool {
        self.ledger.latest.get(&request.read.worker) == Some(&request.id)
    }

    /// Closing makes no transfer, so the caller says which connections are left, by inode and descriptor.
    pub fn keep(&mut self, mut is_open: impl FnMut(u64, i32) -> bool) {
        for (_, mut closed) in self.connections.extract_if(|&inode, known| !is_open(inode, known.descriptor))
        {
            closed.take_head(&mut self.ledger);
            closed.forget(&mut self.ledger);
        }
    }

    /// After transfers were lost, any open request may have had its answer.
    pub fn forget_all(&mut self) {
        self.keep(|_, _| false);
    }
}

impl Ledger {
    fn open(&mut self, subject: Subject, transfer: &Transfer) -> Request {
        let &Transfer { connection, descriptor, port, moment, .. } = transfer;
        if subject != Subject::Turn {
            self.understood_ports.insert(port);
        }
        self.last_id += 1;
        Request { id: self.last_id, connection, descriptor, port, subject, read: moment }
    }

    fn note_read(&mut self, request: &mut Request, moment: Moment) {
        self.release(request);
        request.read = moment;
        self.latest.insert(moment.worker, request.id);
    }

    /// Returns whether it was its worker's latest.
    fn release(&mut self, request: &Request) -> bool {
        let is_latest = self.latest.get(&request.read.worker) == Some(&request.id);
        is_latest && self.latest.remove(&request.read.worker).is_some()
    }

    fn answer(&mut self, request: Request, now: Moment, status: Option<u16>) -> Answered {
        let is_one_threads = self.release(&request) && request.read.worker == now.thread.into();
        Answered {
            at: now.at,
            cpu: now.cpu.checked_sub(request.read.cpu).filter(|_| is_one_threads),
            status,
            request,
        }
    }
}

impl Connection {
    fn read(&mut self, mut transfer: Transfer, ledger: &mut Ledger) {
        while transfer.length > 0 {
            let used = match &mut self.reading {
                Reading::Streams(_) => return self.read_frames(transfer, ledger),
                Reading::Between if transfer.bytes.starts_with(http2::PREFACE) => {
                    let streams =
                        Streams { incoming: Frames::of_client(), outgoing: Frames::default(), last: 0 };
                    self.reading = Reading::Streams(Box::new(streams));
                    continue;
                }
                Reading::Between | Reading::Head { .. } => self.read_head(transfer, ledger),
                Reading::Body(left) if *left > transfer.length => {
                    *left -= transfer.length;
                    transfer.length
                }
                &mut Reading::Body(left) => {
                    self.reading = Reading::Between;
                    left
                }
                Reading::Rest => transfer.length,
            };
            if let [only] = self.open.make_contiguous() {
                ledger.note_read(only, transfer.moment);
            }
            transfer.length -= used;
            transfer.bytes = transfer.bytes.get(used as usize..).unwrap_or_default();
        }
    }

    /// Returns how many of the bytes belong to the request.
    fn read_head(&mut self, transfer: Transfer, ledger: &mut Ledger) -> u64 {
        let (mut joined, reads) = self.take_head(ledger);
        let earlier = joined.len() as u64;
        if earlier > 0 {
            joined.extend(transfer.bytes);
        }
        let bytes = if earlier > 0 { &joined } else { transfer.bytes };
        let may_go_on = transfer.bytes.len() as u64 == transfer.length
            && bytes.len() < LONGEST_HEAD
            && reads < MOST_READS_A_HEAD
            && ledger.head_bytes < MOST_HEAD_BYTES;
        let (subject, length) = match head::parse(bytes) {
            Parsed::Partial(_) if may_go_on => {
                ledger.head_bytes += bytes.len();
                self.reading = Reading::Head { bytes: bytes.to_vec(), reads: reads + 1 };
                return transfer.length;
            }
            Parsed::Whole(Head { method, target, length })
            | Parsed::Partial(Some(Head { method, target, length })) => {
                (Some(Subject::Path { method, target }), length)
            }
            Parsed::Partial(None) | Parsed::Foreign => {
                let is_turn = self.open.is_empty() && !ledger.understood_ports.contains(&transfer.port);
                (is_turn.then_some(Subject::Turn), None)
            }
        };
        if let Some(subject) = subject.filter(|_| self.open.len() < MOST_OPEN_A_CONNECTION) {
            self.is_pipelined |= !self.open.is_empty();
            self.open.push_back(ledger.open(subject, &transfer));
        }
        let Some(left) = length.map(|length| length.saturating_sub(earlier).max(1)) else {
            self.reading = Reading::Rest;
            return transfer.length;
        };
        if left > transfer.length {
            self.reading = Reading::Body(left - transfer.length);
        }
        left.min(transfer.length)
    }

    fn take_head(&mut self, ledger: &mut Ledger) -> (Vec<u8>, u16) {
        let Reading::Head { bytes, reads } = &mut self.reading else { return Default::default() };
        let head = (std::mem::take(bytes), *reads);
        ledger.head_bytes -= head.0.len();
        self.reading = Reading::Between;
        head
    }

    fn read_frames(&mut self, transfer: Transfer, ledger: &mut Ledger) {
        let Self { reading: Reading::Streams(streams), open, .. } = self else { return };
        let Streams { incoming, last, .. } = &mut **streams;
        let is_whole = incoming.walk(transfer.bytes, transfer.length, |kind, stream| {
            // A client numbers its streams with odd numbers, in rising order.
            if kind == http2::HEADERS
                && stream > *last
                && stream % 2 == 1
                && open.len() < MOST_OPEN_A_CONNECTION
            {
                *last = stream;
                open.push_back(ledger.open(Subject::Stream(stream), &transfer));
            }
            match (kind, position_of(stream, open)) {
                (http2::HEADERS | http2::DATA, Some(at)) => ledger.note_read(&mut open[at], transfer.moment),
                (http2::RESET, Some(at)) => _ = open.remove(at).map(|request| ledger.release(&request)),
                _ => {}
            }
        });
        if !is_whole {
            self.forget(ledger);
        }
    }

    fn write(&mut self, transfer: Transfer, ledger: &mut Ledger, on_answer: &mut impl FnMut(Answered)) {
        let Transfer { bytes, length, moment, .. } = transfer;
        let is_whole = if let Reading::Streams(streams) = &mut self.reading {
            streams.outgoing.walk(bytes, length, |kind, stream| {
                let at = position_of(stream, &self.open)
                    .filter(|_| [http2::HEADERS, http2::RESET].contains(&kind));
                let answered =
                    at.and_then(|at| self.open.remove(at)).map(|it| ledger.answer(it, moment, None));
                answered.filter(|_| kind == http2::HEADERS).into_iter().for_each(&mut *on_answer);
            })
        } else if self.is_pipelined {
            for status in http::statuses(bytes).filter(|&status| !http::is_interim(status)) {
                self.answer_oldest(moment, Some(status), ledger, on_answer);
            }
            bytes.len() as u64 == length
        } else {
            let status = head::status(bytes);
            if self.open.is_empty() {
                // What was taken for the start of a head was a whole message of some other protocol.
                self.take_head(ledger);
            } else if !status.is_some_and(http::is_interim) {
                self.answer_oldest(moment, status, ledger, on_answer);
            }
            true
        };
        if !is_whole {
            self.forget(ledger);
        }
    }

    fn answer_oldest(
        &mut self,
        now: Moment,
        status: Option<u16>,
        ledger: &mut Ledger,
        on_answer: &mut impl FnMut(Answered),
    ) {
        self.open.pop_front().into_iter().for_each(|request| on_answer(ledger.answer(request, now, status)));
        // The time that the next has spent in the queue is not its own.
        self.open.front_mut().into_iter().for_each(|next| ledger.note_read(next, now));
    }

    fn forget(&mut self, ledger: &mut Ledger) {
        self.open.drain(..).for_each(|request| _ = ledger.release(&request));
    }
}

fn position_of(stream: u32, open: &VecDeque<Request>) -> Option<usize> {
    open.iter().position(|request| request.subject == Subject::Stream(stream))
}
