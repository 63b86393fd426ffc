//! The start of a request, in any protocol that names a path.

use crate::{fastcgi, http, uwsgi};

const METHODS: [&str; 9] = ["GET", "POST", "PUT", "DELETE", "HEAD", "PATCH", "OPTIONS", "CONNECT", "TRACE"];
/// For the methods of WebDAV and the like, which a client can make up without end.
const OTHER_METHOD: &str = "OTHER";
const LONGEST_TARGET: usize = 1024;

pub enum Parsed {
    /// More bytes are needed. It has the head, if that is known already.
    Partial(Option<Head>),
    Whole(Head),
    Foreign,
}

pub struct Head {
    pub method: &'static str,
    pub target: String,
    /// Of the whole request, with its body. Without one, it lasts until it is answered.
    pub length: Option<u64>,
}

impl Head {
    pub fn new(method: &[u8], target: &[u8]) -> Self {
        Self {
            method: METHODS.into_iter().find(|known| known.as_bytes() == method).unwrap_or(OTHER_METHOD),
            target: String::from_utf8_lossy(&target[..target.len().min(LONGEST_TARGET)]).into_owned(),
            length: None,
        }
    }

    /// From the variables of CGI, which FastCGI and uwsgi both carry.
    pub fn of_variables<'a>(variables: impl Iterator<Item = (&'a [u8], &'a [u8])>) -> Option<Self> {
        let (mut method, mut target, mut script) = (None, None, None);
        for (name, value) in variables {
            match name {
                b"REQUEST_METHOD" => method = Some(value),
                b"REQUEST_URI" => target = Some(value),
                b"PATH_INFO" | b"SCRIPT_NAME" if !value.is_empty() => script = Some(value),
                _ => {}
            }
        }
        Some(Self::new(method?, target.or(script).unwrap_or(b"/")))
    }
}

pub fn parse(bytes: &[u8]) -> Parsed {
    match bytes.first() {
        Some(0) => uwsgi::parse(bytes),
        Some(1) => fastcgi::parse(bytes),
        Some(b'A'..=b'Z' | b'\r' | b'\n') => http::parse(bytes),
        _ => Parsed::Foreign,
    }
}

/// Of the answer that begins with these bytes, where it has one.
pub fn status(bytes: &[u8]) -> Option<u16> {
    let digits = match bytes {
        [b'H', b'T', b'T', b'P', b'/', b'1', b'.', _, b' ', rest @ ..] => rest,
        [1, fastcgi::OUTPUT, _, _, _, _, _, _, rest @ ..] => rest.strip_prefix(b"Status: ")?,
        _ => return None,
    };
    str::from_utf8(digits.get(..3)?).ok()?.parse().ok()
}
