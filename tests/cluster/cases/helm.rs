//! The real `helm` repeats itself by design, and one rejection would strand a release.

use super::expect::{metrics, quiet};
use crate::harness::Namespace;

const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cluster/cases/hooked-chart");

#[tokio::test]
async fn install_seven_upgrades_rollback_and_uninstall_five_times_over() {
    let namespace = Namespace::shared("helm", "enforce").await;
    let deployer = namespace.controller("deployer").await;
    let helm = async |args: &[&str]| namespace.helm(&deployer, args).await.ok();
    for round in 0..5 {
        // Helm 3 patches from the client, and Helm 4 applies on the server.
        let style = ["--server-side=true", "--server-side=false"][round % 2];
        helm(&["install", "web", CHART, style, "--disable-openapi-validation"]).await;
        for build in 1..=7 {
            helm(&["upgrade", "web", CHART, "--disable-openapi-validation", &format!("--set=build={build}")])
                .await;
        }
        helm(&["rollback", "web"]).await;
        helm(&["uninstall", "web"]).await;
    }

    assert!(metrics().await.verdicts(&deployer.name, "recreate") >= 40, "its writes are still counted");
    quiet(&namespace).await;
}
