//! Builds the agent that a JVM loads for `--action cancel`.

use std::path::Path;

const SOURCE: &str = "src/respond/java_agent.c";

fn main() {
    println!("cargo::rerun-if-changed={SOURCE}");
    let library = Path::new(&std::env::var_os("OUT_DIR").expect("cargo sets it")).join("java_agent.so");
    // The flags that cc would add are for static libraries.
    let mut compiler = std::process::Command::new(cc::Build::new().get_compiler().path());
    compiler.args(["-O1", "-Wall", "-Wextra", "-shared", "-fPIC", "-ffreestanding", "-nostdlib", "-s"]);
    compiler.args(["-fno-stack-protector", "-Wl,-z,noexecstack,--no-undefined", SOURCE, "-o"]).arg(library);
    assert!(
        compiler.status().is_ok_and(|status| status.success()),
        "cannot build {SOURCE} with {compiler:?}"
    );
}
