//! Too many reviews, too many connections, and clients that stall.

use std::{io::Read, net::TcpStream};

use churnguard_harness::{
    PATIENCE, eventually,
    webhook::{Client, Server, padded_no_op, sample},
};

#[tokio::test]
async fn large_reviews_past_the_budget_are_shed_by_allowing() {
    let server = Server::start(&[]).await;
    let body = padded_no_op(3_000_000);
    let (most, rest) = body.split_at(body.len() - 1);
    // Holding back each last byte keeps them all in flight at once.
    let mut clients: Vec<_> = (0..24).map(|_| server.connect()).collect();
    std::thread::scope(|scope| {
        for client in &mut clients {
            let head = Client::head("/validate", body.len());
            scope.spawn(move || client.send(head).and_then(|()| client.send(most)).unwrap());
        }
    });
    let ordinary = server.connect().validate(padded_no_op(17_000));
    assert_eq!(ordinary.response()["auditAnnotations"]["verdict"], "no_op");
    for client in &mut clients {
        // One that has timed out on a slow machine is already answered and closed.
        let _ = client.send(rest);
        assert_eq!(client.answer().unwrap().response()["allowed"], true);
    }
    assert!(server.metric("unexamined_total", &[("cause", "overloaded")]).await > 0);

    let afterwards = server.connect().validate(&body).response();
    assert_eq!(afterwards["auditAnnotations"]["verdict"], "no_op");
}

#[tokio::test]
async fn idle_connections_never_lock_out_the_api_server() {
    let server = Server::start(&[]).await;
    let mut api_server = server.connect();
    api_server.validate(sample("delete")).response();
    let idle = (0..600).map(|_| TcpStream::connect(server.endpoint.address).unwrap());
    let idle: Vec<_> = idle.collect();
    server.connect().validate(sample("delete")).response();
    api_server.validate(sample("delete")).response();
    let open = async || server.metric("connections", &[]).await;
    eventually("the cap", async || (open().await < 450).then_some(())).await;
    drop(idle);
}

#[tokio::test]
async fn stalled_clients_are_timed_out() {
    let server = Server::start(&[]).await;
    let mut in_handshake = TcpStream::connect(server.endpoint.address).unwrap();
    let mut in_headers = server.connect();
    in_headers.send("POST /validate HTTP/1.1\r\nHo").unwrap();
    let body = sample("delete");
    let stall_after = |length| {
        let mut client = server.connect();
        client.send(Client::head("/validate", body.len()) + &body[..length]).unwrap();
        client
    };
    let (mut before_uid, mut after_uid) = (stall_after(5), stall_after(400));

    assert_eq!(before_uid.answer().unwrap().status, 408);
    assert_eq!(after_uid.answer().unwrap().response()["allowed"], true);
    assert_eq!(server.metric("unexamined_total", &[("cause", "timeout")]).await, 1);
    assert!(in_headers.is_hung_up_on());
    in_handshake.set_read_timeout(Some(PATIENCE)).unwrap();
    assert_eq!(in_handshake.read(&mut [0]).unwrap(), 0);
}
