//! The flags of `instrument`.

use std::path::PathBuf;

use clap::Args;

#[derive(Args)]
pub struct Arguments {
    /// C, C++ or Rust source
    #[arg(required = true, value_name = "FILE")]
    pub files: Vec<PathBuf>,
    /// Change the files, and print no diff
    #[arg(long)]
    pub write: bool,
    /// Take out the markers that this command put in
    #[arg(long)]
    pub remove: bool,
    /// Show each loop, its markers, and why any is left out
    #[arg(long, conflicts_with_all = ["write", "remove"])]
    pub list: bool,
    /// Where else to look for the macros of included files
    #[arg(short = 'I', long, value_name = "DIR")]
    pub include: Vec<PathBuf>,
}
