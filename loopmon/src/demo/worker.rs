//! Answers one HTTP request.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::time::Duration;

use super::modules::{self, MODULES};
use super::openapi::{SLOWEST_SECONDS, description};

const LONGEST_HEAD: usize = 8192;
/// A client that sends nothing must not keep a worker.
const CLIENT_TIMEOUT: Duration = Duration::from_secs(5);

const OK: &str = "200 OK";
const BAD_REQUEST: &str = "400 Bad Request";
const NOT_FOUND: &str = "404 Not Found";
pub const UNAVAILABLE: &str = "503 Service Unavailable";

/// A status, and why.
type Refusal = (&'static str, String);

pub fn serve(stream: &TcpStream) -> io::Result<()> {
    stream.set_read_timeout(Some(CLIENT_TIMEOUT))?;
    match read_head(stream).and_then(|head| answer(&head)) {
        Ok(result) => reply(stream, OK, &result),
        Err((status, why)) => reply(stream, status, &why),
    }
}

/// Sends the one response of a connection. A second one fails, because the first ends the stream.
pub fn reply(mut stream: &TcpStream, status: &str, text: &str) -> io::Result<()> {
    let length = text.len() + 1;
    let headers = format!("Content-Type: text/plain\r\nContent-Length: {length}\r\nConnection: close");
    stream.write_all(format!("HTTP/1.1 {status}\r\n{headers}\r\n\r\n{text}\n").as_bytes())?;
    stream.shutdown(Shutdown::Write)?;
    // Closing with input unread resets the connection, and the client may lose the response.
    stream.set_nonblocking(true)?;
    let _ = io::copy(&mut stream.take(1 << 20), &mut io::sink());
    Ok(())
}

fn read_head(mut stream: &TcpStream) -> Result<String, Refusal> {
    let (mut head, mut length) = ([0; LONGEST_HEAD], 0);
    while !head[..length].windows(4).any(|bytes| bytes == b"\r\n\r\n") {
        match stream.read(&mut head[length..]) {
            Ok(count) if count > 0 => length += count,
            // A read with a timeout is not restarted after a tracer's pause.
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            _ => return Err((BAD_REQUEST, "the request is incomplete or too long".into())),
        }
    }
    Ok(String::from_utf8_lossy(&head[..length]).into_owned())
}

fn answer(head: &str) -> Result<String, Refusal> {
    let words: Vec<_> = head.lines().next().unwrap_or_default().split(' ').collect();
    let ["GET", target, "HTTP/1.0" | "HTTP/1.1"] = words[..] else {
        return Err((BAD_REQUEST, "only GET over HTTP/1 is served".into()));
    };
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    let number = |name: &str, default: Option<f64>| {
        let text = query.split('&').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='));
        // Of the characters in a number, clients escape only `+`.
        let value = text.map_or(default, |text| text.replace("%2B", "+").replace("%2b", "+").parse().ok());
        value.ok_or_else(|| (BAD_REQUEST, format!("`{name}` must be a number")))
    };
    let not_found = || (NOT_FOUND, "the endpoints are /calc1 to /calc9, /slow and /openapi.json".to_owned());
    match path.strip_prefix('/').ok_or_else(not_found)? {
        "openapi.json" => Ok(description().to_string()),
        "slow" => match number("seconds", None)? {
            seconds @ 0.0..=SLOWEST_SECONDS => Ok(modules::slow(seconds).to_string()),
            _ => Err((BAD_REQUEST, format!("`seconds` must be from 0 to {SLOWEST_SECONDS}"))),
        },
        name if MODULES.iter().any(|module| module.name == name) => {
            let result = modules::calculate(name, number("x", None)?, number("y", Some(0.0))?, || ());
            Ok(result.ok_or_else(not_found)?.to_string())
        }
        _ => Err(not_found()),
    }
}
