//! A URL that the user gave.

use std::fmt;
use std::net::{TcpStream, ToSocketAddrs};
use std::str::FromStr;
use std::time::Duration;

use http::Uri;

/// Its path and query may hold `{column}`.
#[derive(Clone, Debug)]
pub struct Url {
    text: String,
    host: String,
    port: u16,
}

impl FromStr for Url {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let form = "expected http://HOST[:PORT][/PATH] or https://…, with any password in --header";
        let (scheme, rest) = text.split_once("://").ok_or(form)?;
        let usual_port =
            [("http", 80), ("https", 443)].into_iter().find(|&(known, _)| known == scheme).ok_or(form)?.1;
        let authority =
            rest.split(['/', '?']).next().filter(|part| !part.contains(['@', '{'])).ok_or(form)?;
        let origin: Uri = format!("{scheme}://{authority}/").parse().map_err(|_| form)?;
        let host = origin.host().ok_or(form)?;
        if origin.port_u16().is_none() && host != authority || text.contains(['#', ' ']) {
            return Err(form.into());
        }
        Ok(Self {
            text: text.into(),
            host: host.trim_matches(['[', ']']).into(),
            port: origin.port_u16().unwrap_or(usual_port),
        })
    }
}

impl Url {
    pub fn as_str(&self) -> &str {
        &self.text
    }

    pub fn is_listening(&self) -> bool {
        let mut addresses = (self.host.as_str(), self.port).to_socket_addrs().into_iter().flatten();
        addresses.any(|address| TcpStream::connect_timeout(&address, Duration::from_secs(3)).is_ok())
    }
}

impl fmt::Display for Url {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.text.fmt(f)
    }
}
