//! The `fitwell` binary.

fn main() -> std::process::ExitCode {
    fitwell::cli::main()
}
