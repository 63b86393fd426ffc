//! The executable that runs as root beside production. It links none of the tools' libraries.

fn main() -> std::process::ExitCode {
    loopmon::main(|_, _| loopmon::cli::tools::hand_over())
}
