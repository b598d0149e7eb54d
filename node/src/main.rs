fn main() -> std::process::ExitCode {
    skewlab_node::cli::main()
}
