//! Sends requests to the user's URLs, and nowhere else: through no proxy, and along no redirect.

use std::io::Read;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use loopmon_inputs::Request;
use ureq::tls::TlsConfig;

use super::Url;

/// Of an answer. No more is read.
const LONGEST_BODY: u64 = 32 << 20;

#[derive(Clone)]
pub struct Client {
    agent: ureq::Agent,
    pub headers: Vec<(String, String)>,
}

pub struct Response {
    pub status: u16,
    body: Vec<u8>,
}

impl Client {
    pub fn new(headers: Vec<(String, String)>, timeout: Duration) -> Self {
        #[allow(deprecated, reason = "the other provider is a large C library, which is slow to build")]
        let tls = TlsConfig::builder()
            .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()));
        let config = ureq::Agent::config_builder()
            .tls_config(tls.build())
            .proxy(None)
            .max_redirects(0)
            .http_status_as_error(false)
            // A kept connection could lead to a worker that has since been ended.
            .max_idle_connections(0)
            .timeout_global(Some(timeout));
        Self { agent: config.build().into(), headers }
    }

    pub fn send(&self, request: &Request) -> Result<Response> {
        let mut head = http::Request::builder().method(request.method.as_str()).uri(&request.url);
        let is_overridden = |name: &str| self.headers.iter().any(|(own, _)| own.eq_ignore_ascii_case(name));
        for (name, value) in
            request.headers.iter().filter(|(name, _)| !is_overridden(name)).chain(&self.headers)
        {
            head = head.header(name, value);
        }
        let needs_length = ["POST", "PUT", "PATCH"].contains(&request.method.as_str());
        let response = match request.body.as_deref().or(needs_length.then_some("")) {
            Some(body) => self.agent.run(head.body(body)?)?,
            None => self.agent.run(head.body(())?)?,
        };
        let (status, mut body) = (response.status().as_u16(), Vec::new());
        response.into_body().into_reader().take(LONGEST_BODY).read_to_end(&mut body)?;
        Ok(Response { status, body })
    }

    pub fn fetch(&self, url: &Url) -> Result<Vec<u8>> {
        let response = self.send(&Request {
            method: "GET".into(),
            url: url.to_string(),
            headers: Vec::new(),
            body: None,
        })?;
        ensure!(response.status == 200, "it answered {}", response.status);
        Ok(response.body)
    }
}

impl Response {
    /// SOAP refuses with a 500 whose fault blames the client.
    pub fn is_refusal(&self) -> bool {
        let text = String::from_utf8_lossy(&self.body);
        let mut codes = ["faultcode", "Value"]
            .into_iter()
            .filter_map(|tag| text.split_once(tag)?.1.split_once('>')?.1.split('<').next());
        let blames_client =
            text.contains("Fault") && codes.any(|code| code.contains("Client") || code.contains("Sender"));
        (400..500).contains(&self.status) || self.status == 500 && blames_client
    }
}
