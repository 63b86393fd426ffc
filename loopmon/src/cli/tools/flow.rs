//! The flags of `flow`.

use std::path::PathBuf;

use clap::{Args, Subcommand};

#[derive(Subcommand)]
pub enum Command {
    /// Check every flow, pair of services and property of a file
    Check {
        file: PathBuf,
        /// Check as well that each service of this older file can be replaced by FILE's
        #[arg(long, value_name = "OLD")]
        replaces: Option<PathBuf>,
    },
    /// Give a flow's time bound, from its steps' stated or learned bounds
    Bounds { file: PathBuf, name: String },
    /// Say from observable events whether a hidden fault happened; with none, whether they could tell
    Diagnose(Diagnose),
    /// Print a flow file, made from extended WSDL or BPEL
    Import {
        #[arg(required = true, value_name = "FILE")]
        files: Vec<PathBuf>,
    },
    /// Print a flow, and those that it calls, as extended WSDL
    Export {
        file: PathBuf,
        /// [default: the file's only flow that no other calls]
        name: Option<String>,
        /// Write a file for each flow into this folder instead
        #[arg(long, value_name = "DIR")]
        into: Option<PathBuf>,
    },
    /// Draw a file's flows, or one with those that it calls
    Graph {
        file: PathBuf,
        name: Option<String>,
        #[arg(long, default_value = "dot", ignore_case = true, value_parser = ["dot", "mermaid"])]
        format: String,
    },
}

#[derive(Args)]
pub struct Diagnose {
    pub file: PathBuf,
    pub name: String,
    /// The events of one run so far
    #[arg(long, value_name = "A,B,C", value_delimiter = ',', num_args = 0..=1)]
    pub events: Option<Vec<String>>,
    /// The run has ended with those events
    #[arg(long, requires = "events")]
    pub complete: bool,
    /// Follow many runs: lines of `INSTANCE EVENT`, JSON with those two keys, or `watch --calls --json`
    #[arg(long, conflicts_with = "events", value_name = "FILE", num_args = 0..=1, default_missing_value = "-")]
    pub stream: Option<PathBuf>,
}
