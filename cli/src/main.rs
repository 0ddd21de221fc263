//! The `callboard` command.

fn main() -> std::process::ExitCode {
    callboard_cli::run(std::env::args_os())
}
