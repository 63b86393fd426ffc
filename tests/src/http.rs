//! A client of the real servers that the tests start on loopback.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpStream};

use crate::DEADLINE;

/// A request that has been sent.
pub struct Get(TcpStream);

impl Get {
    #[track_caller]
    pub fn send(port: u16, path: &str) -> Self {
        let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).unwrap();
        stream.set_read_timeout(Some(DEADLINE)).unwrap();
        stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).unwrap();
        Self(stream)
    }

    pub fn client_address(&self) -> String {
        self.0.local_addr().unwrap().to_string()
    }

    /// Waits for the status and the body. None if the connection was cut first.
    #[track_caller]
    pub fn answer(mut self) -> Option<(u16, String)> {
        let mut answer = String::new();
        if let Err(error) = self.0.read_to_string(&mut answer) {
            assert_eq!(error.kind(), std::io::ErrorKind::ConnectionReset, "the server never answered");
        }
        let (head, body) = answer.split_once("\r\n\r\n")?;
        Some((head.split(' ').nth(1)?.parse().ok()?, body.into()))
    }

    #[track_caller]
    pub fn status(self) -> Option<u16> {
        self.answer().map(|(status, _)| status)
    }
}
