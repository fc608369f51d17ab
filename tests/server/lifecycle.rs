//! Starting, reloading files, and stopping.

use std::{fs, os::unix::fs::symlink};

use churnguard_harness::{
    eventually, http_get, run, scratch, tools,
    webhook::{Client, Endpoint, Server, sample},
};
use rustix::process::Signal;

fn rejects_a_no_op(server: &Server) -> bool {
    server.connect().validate(sample("no-op-update")).response()["allowed"] == false
}

#[tokio::test]
async fn by_default_the_certificate_goes_in_the_users_state_folder() {
    let (home, cwd) = (scratch("home"), scratch("cwd"));
    let mut command = std::process::Command::new(tools::churnguard());
    command.args(["serve", "--listen=localhost:0", "--metrics-listen=127.0.0.1:0"]);
    command.env("HOME", &home).env_remove("XDG_STATE_HOME");
    symlink(home.join(".local/state/churnguard"), cwd.join("certs")).unwrap();
    let server = Server::run(command, cwd).await;
    assert!(!rejects_a_no_op(&server));
    for (path, status) in [("/healthz", 200), ("/readyz", 200), ("/validate", 404)] {
        assert_eq!(http_get(server.metrics, path).await.unwrap().0, status);
    }
}

#[tokio::test]
async fn a_bad_start_names_the_cause() {
    let dir = scratch("server");
    fs::write(dir.join("bad.yaml"), "mode: audit\nrulez: []\n").unwrap();
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let mut busy = std::process::Command::new(tools::churnguard());
    busy.args(["serve", "--listen", &taken.local_addr().unwrap().to_string()]);
    for (mut command, parts) in [
        (Server::command(&["--config=bad.yaml"]), ["bad.yaml", "line 2", "rulez"]),
        (Server::command(&["--config=no.yaml"]), ["cannot read", "no.yaml", "No such"]),
        (Server::command(&["--mode=block"]), ["block", "audit", "enforce"]),
        (busy, ["cannot listen", "--listen", "in use"]),
    ] {
        command.current_dir(&dir);
        let ran = run(command).await;
        assert_eq!(ran.code, Some(2));
        assert!(parts.iter().all(|part| ran.stderr.contains(part)), "{}", ran.stderr);
    }
}

#[tokio::test]
async fn the_configuration_is_reloaded_and_a_bad_one_is_not() {
    let server = Server::configured("mode: audit").await;
    let healthy = async || server.metric("config_last_reload_successful", &[]).await;
    let write = |text| fs::write(server.dir.join("config.yaml"), text).unwrap();
    assert!(!rejects_a_no_op(&server));

    write("mode: strict");
    server.logged("configuration reloaded").await;
    assert!(rejects_a_no_op(&server));

    write("mode: audit\nrulez: []");
    let line = server.logged("configuration not reloaded; keeping the last good one").await;
    assert!(line["error"].as_str().unwrap().contains("line 2"), "{line}");
    assert!(rejects_a_no_op(&server));
    assert_eq!(healthy().await, 0);

    write("mode: off");
    eventually("a good reload", async || (healthy().await == 1).then_some(())).await;
    assert!(!rejects_a_no_op(&server));
}

#[tokio::test]
async fn a_new_certificate_is_served_once_its_key_has_come_too() {
    let server = Server::start(&[]).await;
    let expiry = async || server.metric("certificate_expiry_timestamp_seconds", &[]).await;
    let (mut open, first_expiry) = (server.connect(), expiry().await);
    assert_eq!(open.validate(sample("delete")).status, 200);
    let next = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();

    fs::write(server.dir.join("certs/tls.crt"), next.cert.pem()).unwrap();
    server.logged("certificate not reloaded; keeping the last good one").await;
    assert_eq!(server.connect().validate(sample("delete")).status, 200);

    fs::write(server.dir.join("certs/tls.key"), next.signing_key.serialize_pem()).unwrap();
    server.logged("certificate reloaded").await;
    let trusting_next = Endpoint::new(server.endpoint.address, next.cert.pem().as_bytes());
    assert_eq!(trusting_next.connect().validate(sample("delete")).status, 200);
    assert_eq!(open.validate(sample("delete")).status, 200);
    assert!(expiry().await > first_expiry);
}

#[tokio::test]
async fn sigterm_lets_a_review_in_flight_finish() {
    let server = Server::start(&[]).await;
    let body = sample("no-op-update");
    let (mut busy, mut idle) = (server.connect(), server.connect());
    idle.validate(&body);
    // The server says "100 Continue" once it is waiting for the body.
    let head = Client::head("/validate", body.len()).replace("Host", "Expect: 100-continue\r\nHost");
    busy.send(head).unwrap();
    assert_eq!(busy.answer().unwrap().status, 100);

    server.process.signal(Signal::TERM);
    assert!(idle.is_hung_up_on());
    busy.send(&body).unwrap();
    assert_eq!(busy.answer().unwrap().response()["allowed"], true);
    let status = eventually("the exit", async || server.process.exited()).await;
    assert!(status.success());
}
