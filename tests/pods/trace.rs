//! `exec` and `port-forward` through `churnguard trace`, which need a kubelet.

use std::process::Command;

use crate::{harness::*, node::*};

fn traced_kubectl(words: &str, over_websocket: bool) -> Command {
    let mut command = Command::new(tools::churnguard());
    command.args(["trace", "--", "kubectl", "-n", NAMESPACE]).args(words.split_whitespace());
    for switch in ["KUBECTL_REMOTE_COMMAND_WEBSOCKETS", "KUBECTL_PORT_FORWARD_WEBSOCKETS"] {
        command.env(switch, over_websocket.to_string());
    }
    command
}

#[tokio::test]
async fn exec_and_port_forward_work_over_websocket_and_spdy() {
    Node::installed().await;
    for over_websocket in [true, false] {
        let exec = traced_kubectl("exec deployment/churnguard -- /churnguard --version", over_websocket);
        assert!(run(exec).await.ok().contains(concat!("churnguard ", env!("CARGO_PKG_VERSION"))));

        let mut forward =
            traced_kubectl("port-forward --address 127.0.0.1 deployment/churnguard :8080", over_websocket);
        let forward = Process::spawn(&mut forward, &scratch("forward").join("log"));
        let health = eventually("the forwarded port", async || {
            forward.assert_running();
            let log = forward.log();
            let address = log.split_once("Forwarding from ")?.1.split_once(' ')?.0.parse().ok()?;
            http_get(address, "/healthz").await
        })
        .await;
        assert_eq!(health, (200, "ok\n".into()));
        forward.stop().await;
    }
}
