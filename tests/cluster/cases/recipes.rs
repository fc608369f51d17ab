//! What the README and the docs tell a newcomer to run does what they say.

use wildmatch::WildMatch;

use crate::harness::{Plane, Port, run, scratch};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// Runs a script as `scripts/sandbox` would, and returns both its outputs.
async fn in_sandbox(script: &str) -> String {
    let plane = Plane::builder().controller_manager().audit("RequestResponse").start().await;
    plane.install_custom_kinds().await;
    let mut bash = plane.sandboxed("bash");
    // The trap stops whatever the script leaves running in the background.
    let script = format!("exec 2>&1; trap 'kill $(jobs -p) 2>/dev/null; true' EXIT\n{script}");
    bash.current_dir(ROOT).env("TMPDIR", scratch("recipe")).args(["-c", &script]);
    run(bash).await.ok()
}

/// Asserts that these lines are in the output, in order. `…` stands for any text.
#[track_caller]
fn assert_prints<'a>(output: &str, expected: impl IntoIterator<Item = &'a str>) {
    let mut lines = output.lines();
    for expected in expected {
        let pattern = WildMatch::new(&expected.replace('…', "*"));
        assert!(lines.any(|line| pattern.matches(line)), "missing or out of order: {expected}\n\n{output}");
    }
}

#[tokio::test]
async fn try_it_prints_what_it_says() {
    let page = std::fs::read_to_string(format!("{ROOT}/docs/try-it.md")).unwrap();
    // Something else on this machine may be using the page's ports.
    let ports = [Port::reserve(), Port::reserve()];
    let page = page.replace("127.0.0.1:8443", &ports[0].addr().to_string());
    let page = page.replace("127.0.0.1:8080", &ports[1].addr().to_string());
    let blocks = |language| page.split("```").filter_map(move |block| block.strip_prefix(language));
    let commands: String = blocks("sh\n").filter(|block| !block.starts_with("scripts/sandbox")).collect();
    let expected: Vec<_> = blocks("text\n").flat_map(str::lines).collect();
    assert!(expected.len() > 10, "the page should show what its commands print");
    assert_prints(&in_sandbox(&commands).await, expected);
}

#[tokio::test]
async fn the_demo_shows_both_loops_audited_and_then_stopped() {
    let expected = [
        "== Audit mode…",
        "  ignition-operator …  0 were rejected",
        "      churnguard: … keeps …",
        "  console-operator …  0 were rejected",
        "      churnguard: … keeps …",
        "== Enforce mode…",
        "  ignition-operator …",
        "      churnguard: … ignition-server keeps being deleted…",
        "  console-operator …",
        "      churnguard: this controller keeps updating deployments.apps console…",
        "      ignition-server …",
        "== churnguard report",
        "…ignition-operator…",
        "…console-operator…",
    ];
    assert_prints(&in_sandbox("scripts/demo").await, expected);
}
