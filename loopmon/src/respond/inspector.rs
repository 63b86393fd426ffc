//! Ends Node's running script through its inspector, which SIGUSR1 has just opened.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};

use anyhow::{Context, Result, anyhow, bail};
use serde_json::{Value, json};
use tungstenite::protocol::WebSocketConfig;
use tungstenite::{Message, WebSocket};

use super::exchange::{ANSWER_TIME, Exchange, wait_for};
use crate::inspect::in_network;
use crate::process::Process;

/// It runs on top of the stuck script, and gives the reason why that cannot be ended safely, or nothing.
const PREPARE: &str = include_str!("inspector.js");
/// Closing the inspector from within a call to it is safe. Doing so while a client hangs up can crash Node.
const CLOSE: &str = "process[Symbol.for('loopmon')]?.(WAS_ENDED), process._debugEnd()";
/// SIGUSR1 also leaves the event loop a note to open the inspector. A whole turn uses that up while it is open.
const TURN: &str = "new Promise((turned) => setImmediate(() => setImmediate(turned)))";
const LONGEST_MESSAGE: usize = 64 << 10;
const MOST_MESSAGES: usize = 16;
const LONGEST_WATCH: std::time::Duration = std::time::Duration::from_secs(600);

/// The inspector's port closes when it is dropped.
pub struct Inspector {
    socket: WebSocket<Exchange<TcpStream>>,
    last_id: u64,
    was_ended: bool,
}

impl Inspector {
    /// `known` are the listeners that the process had before the signal.
    pub fn connect(process: &Process, known: Vec<(u64, SocketAddr)>) -> Result<Self> {
        let newcomer =
            move |process: &Process| process.listeners().ok()?.into_iter().find(|it| !known.contains(it));
        if let Some((_, address)) = wait_for(ANSWER_TIME, || newcomer(process)) {
            return Self::at(process, address);
        }
        // Node opens the port only when its script resumes, which a long native call can put off.
        let late =
            Process::open(process.pid()).ok().filter(|_| !process.has_exited()).context("it has exited")?;
        std::thread::Builder::new().name("inspector".into()).spawn(move || {
            let found = wait_for(LONGEST_WATCH, || {
                if late.has_exited() { Some(None) } else { newcomer(&late).map(Some) }
            });
            drop(found.flatten().map(|(_, address)| Self::at(&late, address)));
        })?;
        bail!(
            "Node opened no inspector: one is open already, its port is taken, or the program handles SIGUSR1"
        )
    }

    fn at(process: &Process, address: SocketAddr) -> Result<Self> {
        let namespace = process.live_thread()?.network_namespace()?;
        let open = || {
            let stream = in_network(&namespace.file, || TcpStream::connect_timeout(&address, ANSWER_TIME));
            let stream = stream.map_err(|refusal| anyhow!("{refusal}"))??;
            stream.set_nodelay(true).and_then(|()| stream.set_nonblocking(true))?;
            anyhow::Ok(Exchange::new(stream))
        };
        let session = session_of(open()?).context("Node's inspector names no session")?;
        let limits = WebSocketConfig::default()
            .max_message_size(Some(LONGEST_MESSAGE))
            .max_frame_size(Some(LONGEST_MESSAGE));
        let greeted = tungstenite::client::client_with_config(
            format!("ws://localhost/{session}"),
            open()?,
            Some(limits),
        );
        let (socket, _) = greeted.map_err(|error| anyhow!("Node's inspector refuses loopmon: {error}"))?;
        Ok(Self { socket, last_id: 0, was_ended: false })
    }

    /// Returns the objection, if there is one.
    pub fn prepare(&mut self) -> Result<Option<String>> {
        self.evaluate(PREPARE)?;
        let answer = self.answer().context("Node's inspector does not answer")?;
        let objection = answer.pointer("/result/result/value").and_then(Value::as_str);
        let objection = objection.context("this Node does not show what it is running")?;
        Ok((!objection.is_empty()).then(|| objection.chars().take(200).collect()))
    }

    pub fn terminate(&mut self) -> Result<()> {
        self.send("Runtime.terminateExecution", json!({}))
    }

    /// Node answers once the script has ended.
    pub fn finish(&mut self) {
        self.socket.get_mut().start_afresh();
        self.was_ended = self.answer().is_some();
        let turn = json!({"expression": TURN, "awaitPromise": true});
        if self.was_ended && self.send("Runtime.evaluate", turn).is_ok() {
            self.answer();
        }
    }

    fn evaluate(&mut self, script: &str) -> Result<()> {
        self.send(
            "Runtime.evaluate",
            json!({"expression": script, "includeCommandLineAPI": true, "returnByValue": true}),
        )
    }

    fn send(&mut self, method: &str, params: Value) -> Result<()> {
        self.last_id += 1;
        Ok(self.socket.send(Message::text(
            json!({"id": self.last_id, "method": method, "params": params}).to_string(),
        ))?)
    }

    fn answer(&mut self) -> Option<Value> {
        let messages = std::iter::from_fn(|| self.socket.read().ok()).take(MOST_MESSAGES);
        let mut answers =
            messages.filter_map(|message| serde_json::from_slice::<Value>(&message.into_data()).ok());
        answers.find(|answer| answer["id"] == self.last_id)
    }
}

impl Drop for Inspector {
    fn drop(&mut self) {
        // An error means that this script was ended along with the stuck one. Otherwise Node hangs up first.
        for _ in 0..MOST_MESSAGES {
            self.socket.get_mut().start_afresh();
            let is_sent = self.evaluate(&CLOSE.replace("WAS_ENDED", &self.was_ended.to_string())).is_ok();
            if !is_sent || self.answer().is_none_or(|answer| answer.get("error").is_none()) {
                break;
            }
        }
        let _ = self.socket.get_mut().take(LONGEST_MESSAGE as u64).read_to_end(&mut Vec::new());
    }
}

fn session_of(mut stream: Exchange<TcpStream>) -> Option<String> {
    stream.write_all(b"GET /json/list HTTP/1.1\r\nHost: localhost\r\n\r\n").ok()?;
    // It keeps the connection open, so the list's own end must show where the answer ends.
    let mut bytes = std::io::BufReader::new(stream.take(LONGEST_MESSAGE as u64));
    std::io::BufRead::skip_until(&mut bytes, b'[').ok()?;
    let first: Value = serde_json::Deserializer::from_reader(bytes).into_iter().next()?.ok()?;
    let id = first["id"].as_str()?;
    id.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-').then(|| id.into())
}
