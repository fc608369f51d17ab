//! The `churnguard` binary: everything it does is in the library.

fn main() -> std::process::ExitCode {
    churnguard::cli::main()
}
