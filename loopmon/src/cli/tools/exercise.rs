//! The flags of `exercise`.

use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use clap::{ArgGroup, Args};
use http::{HeaderName, HeaderValue};

pub use super::url::Url;
use crate::cli::target::TargetArguments;
use crate::model::{ActOn, BoundRule, settings};

#[derive(Args)]
#[command(
    group(ArgGroup::new("target")),
    group(ArgGroup::new("source").required(true).multiple(true)),
    group(ArgGroup::new("destination").required(true).multiple(true).args(["url", "command"])),
    mut_arg("host", |host| host.hide(true).conflicts_with("source")),
    after_help = "A process that hangs is killed. Generated inputs include writes and deletions: use a test instance."
)]
pub struct Arguments {
    /// Where to send requests. Several are ranked. For rows it may hold {column}
    #[arg(long)]
    pub url: Vec<Url>,
    /// Rows, as CSV or JSON Lines, whose times set the bounds
    #[arg(long, group = "source", value_name = "FILE")]
    pub train: Option<PathBuf>,
    /// Rows to verify
    #[arg(long, group = "source", value_name = "FILE")]
    pub inputs: Option<PathBuf>,
    /// An OpenAPI 3, Swagger 2 or WSDL 1.1 description to generate inputs from
    #[arg(long, group = "source", requires = "url", value_name = "FILE|URL")]
    pub spec: Option<String>,
    /// Only operations such as these: 'GET /orders*'
    #[arg(long, requires = "spec", value_name = "GLOB")]
    pub operation: Vec<String>,
    /// For rows. POST, PUT and PATCH send them as JSON, and the others in the query
    #[arg(long, default_value = "GET", ignore_case = true, value_parser = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"])]
    pub method: String,
    /// Added to every request
    #[arg(short = 'H', long, value_name = "NAME: VALUE", value_parser = header)]
    pub header: Vec<(String, String)>,
    /// What a cell such as 1,5 is
    #[arg(long, value_name = "decimal|text", value_parser = commas)]
    pub commas: Option<Commas>,
    /// The most inputs for each operation that vary two parameters together
    #[arg(long, default_value_t = 500, value_name = "N")]
    pub pairs: usize,
    /// Random inputs for each operation
    #[arg(long, default_value_t = 10, value_name = "N")]
    pub random: u16,
    #[arg(long, default_value_t = 1)]
    pub seed: u64,
    /// After this many of a parameter's values have hung, skip its others
    #[arg(long, default_value = "2", value_name = "N")]
    pub max_hangs: NonZeroUsize,
    /// How long an input may go unanswered before it counts as a hang
    #[arg(long, default_value = "15s", value_name = "DURATION", value_parser = settings::duration)]
    pub timeout: Duration,
    /// Statuses that the handlers themselves give, so that a run with only these has tested them
    #[arg(long, value_name = "STATUS,…", value_delimiter = ',')]
    pub handled: Vec<u16>,
    /// What a valid and a faulty input weigh in the score
    #[arg(long, default_value = "1,1", value_name = "VALID,FAULTY", value_parser = weights)]
    pub weights: Weights,
    /// Stop with a URL once its score cannot reach this, from 0 to 1
    #[arg(long, value_name = "SCORE", value_parser = share)]
    pub threshold: Option<f64>,
    /// Write the results as JUnit XML too
    #[arg(long, value_name = "FILE")]
    pub junit: Option<PathBuf>,
    /// List the generated inputs that passed as well
    #[arg(long)]
    pub all: bool,

    #[command(flatten, next_help_heading = "The watch")]
    pub target: TargetArguments,
    /// A function to time. LOOPMON_CALL scopes are always timed
    #[arg(long, value_name = "NAME", requires = "target")]
    pub function: Vec<String>,
    /// How long a verdict short of proof must hold
    #[arg(long, default_value = "500ms", value_name = "DURATION", value_parser = settings::duration)]
    pub patience: Duration,
    /// When a call is overdue [default: auto, or 250ms for --spec without --train]
    #[arg(long, value_name = "auto|emti|DURATION", value_parser = settings::bound)]
    pub bound: Option<BoundRule>,
    /// The findings for which a process is killed. `stuck` is any loop, deadlock or stall
    #[arg(long, default_value = "stuck", value_name = "LIST", value_delimiter = ',', value_parser = ActOn::parse)]
    pub act_on: Vec<ActOn>,
    /// How long an input gets nowhere before it is a stall
    #[arg(long, default_value = "10s", value_name = "DURATION", value_parser = settings::duration)]
    pub stall_after: Duration,
    /// A function, thread name or fingerprint that does not count
    #[arg(long, value_name = "GLOB")]
    pub ignore: Vec<String>,
    /// Who COMMAND runs as [default: sudo's caller]
    #[arg(long, requires = "command")]
    pub user: Option<String>,
    /// With --url, the service to start. Without, a command to run for each row, with {column} in its arguments
    #[arg(last = true, group = "target")]
    pub command: Vec<OsString>,
}

#[derive(Clone, Copy)]
pub enum Commas {
    Decimal,
    Text,
}

#[derive(Clone, Copy, Debug)]
pub struct Weights {
    pub valid: f64,
    pub faulty: f64,
}

fn header(text: &str) -> Result<(String, String), &'static str> {
    let parts = text.split_once(':').map(|(name, value)| (name.trim(), value.trim()));
    let parts = parts
        .filter(|(name, value)| name.parse::<HeaderName>().is_ok() && value.parse::<HeaderValue>().is_ok());
    parts.map(|(name, value)| (name.into(), value.into())).ok_or("expected 'Name: value'")
}

fn commas(text: &str) -> Result<Commas, &'static str> {
    match text {
        "decimal" => Ok(Commas::Decimal),
        "text" => Ok(Commas::Text),
        _ => Err("expected decimal or text"),
    }
}

fn weights(text: &str) -> Result<Weights, &'static str> {
    let weight = |text: &str| text.trim().parse().ok().filter(|weight| (0.0..1e9).contains(weight));
    let both = text
        .split_once(',')
        .and_then(|(valid, faulty)| Some(Weights { valid: weight(valid)?, faulty: weight(faulty)? }));
    both.filter(|both| both.valid + both.faulty > 0.0)
        .ok_or("expected two numbers that are not negative, such as 2,1")
}

fn share(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|share| (0.0..=1.0).contains(share)).ok_or("expected a number from 0 to 1")
}
