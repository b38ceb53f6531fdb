//! The `vaquita` command.

fn main() -> std::process::ExitCode {
    vaquita::main()
}
