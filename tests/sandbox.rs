//! Not a test: what `scripts/sandbox` runs, to lend the tests' control plane to a person or a script.

use std::process::ExitCode;

#[tokio::main]
async fn main() -> std::io::Result<ExitCode> {
    let plane =
        churnguard_harness::Plane::builder().controller_manager().audit("RequestResponse").start().await;
    plane.install_custom_kinds().await;

    let mut args = std::env::args_os().skip(1);
    let program = args.next().unwrap_or_else(|| {
        eprintln!("The control plane is at {}. Leave this shell to remove it.", plane.url());
        "bash".into()
    });
    let status = plane.sandboxed(program).args(args).status()?;
    Ok(status.code().and_then(|code| u8::try_from(code).ok()).map_or(ExitCode::FAILURE, ExitCode::from))
}
