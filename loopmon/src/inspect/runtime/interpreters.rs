//! PHP, Perl and Ruby. Their allocators keep simple free lists, so it is enough to know what they are.

use nix::sys::signal::Signal;

use super::{Linker, Runtime};

const PHP: &str = "execute_ex";
const PERL: &str = "Perl_runops_standard";
const RUBY: &str = "ruby_run_node";

pub(super) fn add(linker: &Linker, runtime: &mut Runtime) {
    for module in linker.program_and(&["libphp", "libperl", "libruby"]) {
        let [php, perl, ruby] = linker.addresses(module, &[PHP, PERL, RUBY])[..] else { continue };
        if php.or(perl).or(ruby).is_some() {
            (runtime.knowledge.interprets, runtime.knowledge.hides_addresses) = (true, true);
            // These two install handlers whether or not the script asks for any.
            runtime.owns_signal_handlers = php.or(ruby).is_some();
            runtime.exceptions = if php.is_some() { &[Signal::SIGALRM] } else { &[] };
        }
    }
}
