use std::time::Duration;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::*;

/// One connection, on which each transfer takes a second.
#[derive(Default)]
struct Talk {
    server: Server,
    now: u64,
    answered: Vec<(String, u64)>,
}

impl Talk {
    fn transfer(&mut self, is_write: bool, bytes: &[u8], unseen: u64) -> &mut Self {
        self.now += 1;
        let at = Duration::from_secs(self.now);
        let (moment, length) = (Moment { at, thread: 7, worker: 7, cpu: at }, bytes.len() as u64 + unseen);
        let transfer = Transfer { connection: 1, descriptor: 3, port: 80, is_write, moment, length, bytes };
        self.server.take(transfer, |answer| {
            self.answered.push((route(&answer.request), (answer.at - answer.request.read.at).as_secs()));
        });
        self
    }

    fn read(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        self.transfer(false, bytes.as_ref(), 0)
    }

    fn write(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        self.transfer(true, bytes.as_ref(), 0)
    }

    #[track_caller]
    fn expect(&mut self, answered: &[(&str, u64)], open: &[&str]) -> &mut Self {
        let found = std::mem::take(&mut self.answered);
        assert_eq!(found.iter().map(|(name, time)| (&**name, *time)).collect::<Vec<_>>(), answered);
        assert_eq!(self.server.open().map(route).collect::<Vec<_>>(), open);
        self
    }
}

fn route(request: &Request) -> String {
    let mut name = String::new();
    Routes::<()>::default().name(request, &mut name);
    name
}

fn route_in(routes: &Routes<()>, target: &str) -> String {
    let (subject, mut name) = (Subject::Path { method: "GET", target: target.into() }, String::new());
    routes.name(
        &Request { id: 0, connection: 0, descriptor: 0, port: 0, subject, read: Moment::default() },
        &mut name,
    );
    name
}

const OK: &str = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n";
const GET: &str = "GET /items/7?key=secret HTTP/1.1\r\nHost: a\r\n\r\n";
const ITEMS: &str = "GET /items/{}";

fn fastcgi() -> Vec<u8> {
    let variables = b"\x0e\x03REQUEST_METHODGET\x0b\x80\0\0\x08REQUEST_URI/items/7";
    let record = |kind: u8, body: &[u8]| [&[1, kind, 0, 1, 0, body.len() as u8, 1, 0], body, &[0]].concat();
    [
        record(1, &[0; 8]),
        record(4, &variables[..9]),
        record(4, &variables[9..]),
        record(4, &[]),
        record(5, &[]),
    ]
    .concat()
}

fn uwsgi() -> Vec<u8> {
    b"\0\x2c\0\0\x0e\0REQUEST_METHOD\x03\0GET\x0b\0REQUEST_URI\x08\0/items/7".to_vec()
}

fn frame(kind: u8, stream: u8, length: u8) -> Vec<u8> {
    [&[0, 0, length, kind, 0, 0, 0, 0, stream][..], &vec![1; length.into()]].concat()
}

#[test]
fn a_request_runs_from_its_last_byte_to_its_answers_first() {
    let mut talk = Talk::default();
    talk.read("POST /up HTTP/1.1\r\ncontent-LENGTH: 46\r\n\r\n").write("HTTP/1.1 100 Continue\r\n\r\n");
    talk.read("ab")
        .read(GET)
        .expect(&[], &["POST /up"])
        .write(OK)
        .write("ok")
        .expect(&[("POST /up", 1)], &[]);
    talk.read("PUT / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n").read(GET).write(OK);
    talk.expect(&[("PUT /", 1)], &[]).read(GET).expect(&[], &[ITEMS]);
}

#[test]
fn a_pipeline_is_answered_in_order_and_its_queue_is_not_timed() {
    let mut talk = Talk::default();
    talk.read([GET, "GET /b HTTP/1.1\r\n\r\nGET /c HTTP/1.1\r\n\r\n", GET].concat()).expect(&[], &[ITEMS]);
    talk.write(OK).write("ok").expect(&[(ITEMS, 1)], &["GET /b"]);
    talk.write([OK, "ok", OK].concat()).expect(&[("GET /b", 2), ("GET /c", 0)], &[ITEMS]);
    talk.transfer(true, b"ok", 500).expect(&[], &[]);
}

#[test]
fn a_websocket_and_an_event_stream_are_no_open_requests() {
    let mut talk = Talk::default();
    talk.read(GET)
        .write("HTTP/1.1 101 Switching Protocols\r\n\r\n")
        .read(b"\x81\x82mask")
        .expect(&[(ITEMS, 1)], &[]);
    talk.read(GET).write(OK).write("data: 1\n\n").expect(&[(ITEMS, 1)], &[]);
}

#[test]
fn a_head_that_is_longer_than_its_copy_still_has_a_route() {
    Talk::default().transfer(false, &GET.as_bytes()[..40], 9000).write(OK).expect(&[(ITEMS, 1)], &[]);
}

#[test]
fn other_protocols_are_timed_by_turns() {
    for question in [&b"\x16\x03\x01\x02"[..], b"*1\r\n$4\r\nPING\r\n", b"\0\0\0\x08\x04\xd2", b"Q\0\0\0\x09"]
    {
        let mut talk = Talk::default();
        talk.write("hello").read(question).read("more").expect(&[], &["port 80"]);
        talk.write("answer").write("more").expect(&[("port 80", 1)], &[]);
    }
}

#[test]
fn streams_are_timed_apart_and_forgotten_when_a_frame_may_have_been_missed() {
    const STREAM: &str = "HTTP/2 on port 80";
    let mut talk = Talk::default();
    talk.read([http2::PREFACE, &frame(4, 0, 6), &frame(1, 1, 20), &frame(1, 3, 20)[..4]].concat());
    talk.read([&frame(1, 3, 20)[4..], &frame(1, 5, 3), &frame(3, 5, 4)].concat())
        .expect(&[], &[STREAM, STREAM]);
    talk.transfer(true, &[frame(1, 3, 5), frame(0, 3, 200)].concat()[..30], 193)
        .expect(&[(STREAM, 1)], &[STREAM]);
    talk.transfer(true, &frame(0, 3, 1), 9).expect(&[], &[]);
    talk.read(frame(1, 7, 1)).write(frame(1, 7, 1)).expect(&[(STREAM, 1)], &[]);
}

#[test]
fn a_closed_connection_and_lost_transfers_leave_no_request() {
    let mut talk = Talk::default();
    talk.read(GET).server.keep(|inode, descriptor| (inode, descriptor) != (1, 3));
    talk.expect(&[], &[]).read(GET).server.forget_all();
    talk.write(OK).expect(&[], &[]);
}

#[test]
fn a_route_keeps_only_the_services_own_words() {
    for (target, expected) in [
        ("/", "/"),
        ("/api/v2/users/17/?token=a", "/api/v2/users/{}/"),
        ("http://example.org/oauth2/index.php;id=1", "/oauth2/index.php"),
        ("/a/550e8400-e29b-41d4/order-7/bob@example.org/%1b[2J", "/a/{}/{}/{}/{}"),
        ("/reset/QmFzZVRvaZWnAbCd/getUserProfile", "/reset/{}/getUserProfile"),
    ] {
        assert_eq!(route_in(&Routes::default(), target), format!("GET {expected}"));
    }
}

#[test]
fn names_without_end_make_few_routes() {
    let word =
        |number: u32| number.to_string().bytes().map(|digit| char::from(digit + 49)).collect::<String>();
    let mut routes = Routes::default();
    for number in 0..100 {
        routes.add(&route_in(&routes, &format!("/users/{}/posts", word(number))), ());
    }
    assert_eq!(
        (routes.all().count(), route_in(&routes, "/users/zoe/posts")),
        (25, "GET /users/{}/posts".into())
    );
    for number in 0..5000 {
        routes.add(&route_in(&routes, &format!("/{}/{}", word(number % 100), word(number / 100))), ());
    }
    assert_eq!(routes.all().count(), 501);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn a_request_is_the_same_however_its_reads_are_split(protocol in 0..3_usize, sizes in vec(1..30_usize, 120)) {
        let request = [GET.into(), fastcgi(), uwsgi()].into_iter().nth(protocol).unwrap();
        let mut talk = Talk::default();
        for _ in 0..2 {
            let mut rest = &request[..];
            for &size in &sizes {
                let piece = rest.split_off(..size.min(rest.len())).unwrap();
                if !piece.is_empty() {
                    talk.read(piece);
                }
            }
            talk.expect(&[], &[ITEMS]).write(OK).expect(&[(ITEMS, 1)], &[]);
        }
    }

    #[test]
    fn no_bytes_break_it_or_make_an_odd_route(
        steps in vec((any::<bool>(), 0..6_usize, 0..90_usize, vec(any::<u8>(), 0..20), 0..2_u64), 0..30),
    ) {
        let starts = [GET.into(), OK.into(), fastcgi(), uwsgi(), http2::PREFACE.into(), frame(1, 1, 2)];
        let mut talk = Talk::default();
        for (is_write, start, length, noise, unseen) in steps {
            let start: &Vec<u8> = &starts[start];
            talk.transfer(is_write, &[&start[..length.min(start.len())], &noise].concat(), unseen);
        }
        for name in talk.server.open().map(route).chain(talk.answered.iter().map(|(name, _)| name.clone())) {
            let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b" /{}-_.".contains(&byte));
            prop_assert!(is_plain, "{}", name);
        }
    }
}
