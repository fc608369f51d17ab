//! A `check` that a test acts during.

use std::{fs, path::PathBuf};

use tokio::task::JoinHandle;

use crate::harness::*;

/// A `check` whose COMMAND runs until the test lets it end.
pub struct Check {
    dir: PathBuf,
    running: JoinHandle<Ran>,
}

impl Check {
    pub async fn start(plane: &Plane, flags: &[&str]) -> Self {
        let dir = scratch("check");
        let script = "echo working; touch started; while [ -e started ]; do sleep 0.2; done";
        let mut command = plane.command(tools::churnguard());
        command
            .current_dir(&dir)
            .args(["check", "--junit=junit.xml"])
            .args(flags)
            .args(["--", "sh", "-c", script]);
        let running = tokio::spawn(run(command));
        eventually("the command to start", async || {
            (running.is_finished() || dir.join("started").exists()).then_some(())
        })
        .await;
        assert!(!running.is_finished(), "{:?}", running.await);
        Self { dir, running }
    }

    /// What it printed, and its JUnit file.
    pub async fn finish(self) -> (Ran, String) {
        fs::remove_file(self.dir.join("started")).unwrap();
        let ran = self.running.await.unwrap();
        (ran, fs::read_to_string(self.dir.join("junit.xml")).unwrap())
    }
}
