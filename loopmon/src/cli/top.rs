//! `loopmon top`: the status, drawn again and again.

use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::Result;
use clap::Args;
use crossterm::event::{self, Event, KeyCode, KeyModifiers};
use crossterm::terminal::{
    self, Clear, ClearType, DisableLineWrap, EnableLineWrap, EnterAlternateScreen, LeaveAlternateScreen,
};
use crossterm::{cursor, execute, queue};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use super::{Globals, print, status};
use crate::daemon::socket::Request;
use crate::model::{Status, settings};

const SHORTEST_INTERVAL: Duration = Duration::from_millis(100);
/// For a terminal that does not say.
const USUAL_ROWS: u16 = 24;

#[derive(Args)]
#[command(after_help = "Keys: up and down scroll, q quits. Without a terminal, it prints the status once.")]
pub struct Arguments {
    /// Between two drawings
    #[arg(long, value_name = "DURATION", default_value = "1s", value_parser = settings::duration)]
    interval: Duration,
}

pub fn run(arguments: &Arguments, globals: &Globals) -> Result<ExitCode> {
    if globals.json || !io::stdout().is_terminal() {
        return status::run(globals);
    }
    let mut status: Result<Status> = Ok(globals.ask_agent(&Request::Status)?);
    let is_ended = Arc::new(AtomicBool::new(false));
    for signal in [SIGHUP, SIGINT, SIGTERM] {
        signal_hook::flag::register(signal, is_ended.clone())?;
    }
    let mut screen = Screen::take()?;
    while !is_ended.load(Ordering::Relaxed) {
        screen.draw(&status)?;
        if !event::poll(arguments.interval.max(SHORTEST_INTERVAL))? {
            status = globals.ask_agent(&Request::Status);
        } else if let Event::Key(key) = event::read()? {
            match key.code {
                KeyCode::Char('q') | KeyCode::Esc => break,
                KeyCode::Char('c') if key.modifiers == KeyModifiers::CONTROL => break,
                KeyCode::Down | KeyCode::Char('j') => screen.scrolled += 1,
                KeyCode::Up | KeyCode::Char('k') => screen.scrolled = screen.scrolled.saturating_sub(1),
                _ => {}
            }
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// The terminal is put back when this is dropped.
struct Screen {
    scrolled: usize,
}

impl Screen {
    fn take() -> io::Result<Self> {
        terminal::enable_raw_mode()?;
        let screen = Self { scrolled: 0 };
        execute!(io::stdout(), EnterAlternateScreen, DisableLineWrap, cursor::Hide)?;
        Ok(screen)
    }

    fn draw(&mut self, status: &Result<Status>) -> io::Result<()> {
        let mut text = anstream::AutoStream::new(Vec::new(), anstream::AutoStream::choice(&io::stdout()));
        match status {
            Ok(status) => print::status(&mut text, status)?,
            // The agent may only be restarting.
            Err(error) => writeln!(text, "{}", print::Escaped(&format!("{error:#}")))?,
        }
        let text = String::from_utf8_lossy(&text.into_inner()).into_owned();
        let rows = usize::from(
            terminal::size().ok().map(|(_, rows)| rows).filter(|&rows| rows > 1).unwrap_or(USUAL_ROWS),
        ) - 1;
        self.scrolled = self.scrolled.min(text.lines().count().saturating_sub(rows));
        let mut frame = Vec::new();
        queue!(frame, cursor::MoveTo(0, 0))?;
        for line in text.lines().skip(self.scrolled).chain(std::iter::repeat("")).take(rows) {
            write!(frame, "{}{line}\r\n", Clear(ClearType::CurrentLine))?;
        }
        write!(frame, "{}q quits, ↑ and ↓ scroll", Clear(ClearType::CurrentLine))?;
        io::stdout().write_all(&frame).and_then(|()| io::stdout().flush())
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        let _ = execute!(io::stdout(), cursor::Show, EnableLineWrap, LeaveAlternateScreen);
        let _ = terminal::disable_raw_mode();
    }
}
