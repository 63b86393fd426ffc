//! A client of the real servers that the tests start on loopback.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::path::Path;
use std::time::Duration;

use crate::{DEADLINE, fastcgi};

/// A request that has been sent.
pub struct Get(TcpStream);

impl Get {
    #[track_caller]
    pub fn send(port: u16, path: &str) -> Self {
        Self::try_send(port, path, None).unwrap()
    }

    /// By FastCGI, if it names a script.
    pub fn try_send(port: u16, path: &str, script: Option<&Path>) -> io::Result<Self> {
        let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
        stream.set_read_timeout(Some(DEADLINE))?;
        let http = || format!("GET {path} HTTP/1.0\r\n\r\n").into_bytes();
        stream.write_all(&script.map_or_else(http, |script| fastcgi::request(path, script)))?;
        Ok(Self(stream))
    }

    /// Whether its answer has begun, or its connection been cut, within this time.
    pub fn ends_within(&self, time: Duration) -> bool {
        self.0.set_read_timeout(Some(time)).unwrap();
        let is_open = self.0.peek(&mut [0]).is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock);
        self.0.set_read_timeout(Some(DEADLINE)).unwrap();
        !is_open
    }

    pub fn client_address(&self) -> String {
        self.0.local_addr().unwrap().to_string()
    }

    /// Waits for the status and the body. None if the connection was cut first.
    #[track_caller]
    pub fn answer(mut self) -> Option<(u16, String)> {
        let mut answer = Vec::new();
        if let Err(error) = self.0.read_to_end(&mut answer) {
            assert_eq!(error.kind(), io::ErrorKind::ConnectionReset, "the server never answered");
        }
        let answer = fastcgi::as_http(&answer).unwrap_or_else(|| String::from_utf8_lossy(&answer).into());
        let (head, body) = answer.split_once("\r\n\r\n")?;
        Some((head.split(' ').nth(1)?.parse().ok()?, body.into()))
    }

    #[track_caller]
    pub fn status(self) -> Option<u16> {
        self.answer().map(|(status, _)| status)
    }
}
