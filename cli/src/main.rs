//! The `restamp` binary.

fn main() -> std::process::ExitCode {
    restamp::main()
}
