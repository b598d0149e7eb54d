use std::path::Path;
use std::process::ExitCode;

/// One binary is both programs, so that one install gives a node of the same version.
fn main() -> ExitCode {
    let called_as = std::env::args_os().next().unwrap_or_default();
    if Path::new(&called_as).ends_with("skewlab-node") {
        return skewlab_node::cli::main();
    }
    skewlab::cli::main()
}
