//! HTTP/1.0 and 1.1.

use std::mem::MaybeUninit;

use httparse::{Error, Status};

use crate::head::{self, Head, Parsed};

const MOST_HEADERS: usize = 128;

pub fn parse(bytes: &[u8]) -> Parsed {
    let (mut request, mut headers) = (httparse::Request::new(&mut []), [MaybeUninit::uninit(); MOST_HEADERS]);
    let outcome = request.parse_with_uninit_headers(bytes, &mut headers);
    let line = request.version.and(request.method).zip(request.path);
    let head = line.map(|(method, target)| Head::new(method.as_bytes(), target.as_bytes()));
    match (outcome, head) {
        (Ok(Status::Partial), head) => Parsed::Partial(head),
        (Ok(Status::Complete(length)), Some(head)) => {
            let length = body_length(request.headers).and_then(|body| body.checked_add(length as u64));
            Parsed::Whole(Head { length, ..head })
        }
        // A server may be more lenient than this parser.
        (Err(Error::HeaderName | Error::HeaderValue | Error::TooManyHeaders), Some(head)) => {
            Parsed::Whole(head)
        }
        _ => Parsed::Foreign,
    }
}

fn body_length(headers: &[httparse::Header]) -> Option<u64> {
    let value = |name: &str| headers.iter().find(|header| header.name.eq_ignore_ascii_case(name));
    match (value("transfer-encoding"), value("content-length")) {
        (Some(_), _) => None,
        (None, Some(length)) => str::from_utf8(length.value).ok()?.trim().parse().ok(),
        (None, None) => Some(0),
    }
}

/// The status of each answer that begins in these bytes. A body that quotes an answer only ends a request early.
pub fn statuses(bytes: &[u8]) -> impl Iterator<Item = u16> {
    memchr::memmem::find_iter(bytes, b"HTTP/1.").filter_map(|at| head::status(&bytes[at..]))
}

/// Such as `100 Continue`, which another answer follows.
pub fn is_interim(status: u16) -> bool {
    const SWITCHING_PROTOCOLS: u16 = 101;
    status < 200 && status != SWITCHING_PROTOCOLS
}
