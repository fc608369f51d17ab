//! Finds the programs that tests run, and has `scripts/tools` install those that are missing.

use std::{env, path::PathBuf, process::Command};

/// The `churnguard` binary that cargo built for the running test or benchmark.
pub fn churnguard() -> PathBuf {
    let path = env::var_os("CARGO_BIN_EXE_churnguard");
    path.expect("run this through cargo, or set CARGO_BIN_EXE_churnguard to the binary").into()
}

/// `kopf`, which runs an operator written in Python. The `python` beside it has the `kubernetes` client too.
pub fn kopf() -> PathBuf {
    installed("kopf", "kopf")
}

/// A Kubernetes program such as `etcd`, `kubectl` or `helm`.
pub fn kubernetes(program: &str) -> PathBuf {
    installed("kubernetes", program)
}

/// A program from `KUBEBUILDER_ASSETS`, or else from the given set of `scripts/tools`.
pub fn installed(set: &str, program: &str) -> PathBuf {
    // Asking for a version must get that version, whatever the assets folder holds.
    if env::var_os("CHURNGUARD_TEST_KUBERNETES").is_none()
        && let Some(assets) = env::var_os("KUBEBUILDER_ASSETS")
        && let path = PathBuf::from(assets).join(program)
        && path.is_file()
    {
        return path;
    }
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../scripts/tools");
    let output = Command::new(script).arg(set).output().expect("scripts/tools should run");
    assert!(
        output.status.success(),
        "this test needs {program}, which is not in KUBEBUILDER_ASSETS and could not be installed:\n{}",
        String::from_utf8_lossy(&output.stderr)
    );
    PathBuf::from(String::from_utf8(output.stdout).unwrap().trim_end()).join(program)
}
