//! Reviews that cannot be examined are allowed where they have a uid, and refused with the cause.

use churnguard_harness::webhook::{Answer, Client, Server, sample};

const MARK: &str = "hunter2";

fn with_object(object: &str) -> String {
    format!(
        r#"{{"request":{{"uid":"u-1","operation":"UPDATE","resource":{{"resource":"secrets"}},
        "userInfo":{{"username":"alice"}},"object":{object},"oldObject":{object}}}}}"#
    )
}

fn oversized() -> String {
    with_object(&format!(r#"{{"data":"{}"}}"#, "x".repeat(9 << 20)))
}

#[track_caller]
fn assert_unexamined(answer: &Answer, why: &str) {
    let response = answer.response();
    assert_eq!(response["uid"], "u-1", "{why}");
    assert_eq!(response["allowed"], true, "{why}");
    assert_eq!(response["auditAnnotations"]["verdict"], "unexamined", "{why}");
    assert!(!answer.body.contains(MARK), "{why}");
}

#[tokio::test]
async fn with_a_uid_it_is_allowed_even_in_strict_mode() {
    let server = Server::start(&["--mode=strict"]).await;
    let good = with_object(r#"{"metadata":{"name":"a"},"data":{"password":"hunter2"}}"#);
    let deep = |open: &str, close: &str| {
        let (open, close) = (open.repeat(200_000), close.repeat(200_000));
        with_object(&format!(r#"{{"metadata":{{"name":"a"}},"spec":{open}1{close}}}"#))
    };
    let cases = [
        ("truncated", good[..good.len() - 12].into()),
        ("bad token", good.replace("\"hunter2\"", MARK).into()),
        ("trailing text", format!("{good}{MARK}").into()),
        ("not UTF-8", good.bytes().map(|b| if b == b'2' { 0xff } else { b }).collect()),
        ("no objects", with_object("null").into()),
        ("object is a string", with_object("\"hunter2\"").into()),
        ("unknown operation", good.replace("UPDATE", MARK).into()),
        ("wrong type", good.replace("\"alice\"", "[\"hunter2\"]").into()),
        ("uid after the fault", r#"{"request":{"name":7,"uid":"u-1"}}"#.into()),
        ("deep lists", deep("[", "]").into()),
        ("deep objects", deep("{\"a\":", "}").into()),
        ("oversized", oversized().into_bytes()),
    ];
    // One connection throughout: no fault may cost the API server its keep-alive.
    let mut client = server.connect();
    for (why, body) in &cases {
        assert_unexamined(&client.validate(body), why);
        let response = client.post("/mutate", body).response();
        assert!(response["allowed"] == true && response["patch"].is_null(), "{why}");
    }
    let unexamined = [("verdict", "unexamined"), ("action", "allowed")];
    assert_eq!(server.metric("requests_total", &unexamined).await, cases.len() as u64);
    assert_eq!(client.validate(sample("no-op-update")).response()["allowed"], false);
    assert!(!server.process.log().contains(MARK));
    assert!(!server.metrics().await.0.contains(MARK));
}

/// Brackets in strings hide depth from the quick check, which leaves the comparison to cope.
#[tokio::test]
async fn a_change_at_the_bottom_of_hidden_depth_is_allowed() {
    let server = Server::start(&["--mode=strict"]).await;
    let (open, close) = (r#"["]","#.repeat(20_000), "]".repeat(20_000));
    let object = format!(r#"{{"metadata":{{"name":"a"}},"spec":{open}777{close}}}"#);
    let review = with_object(&object).replacen("777", "778", 1);
    assert_eq!(server.connect().validate(review).response()["allowed"], true);
}

#[tokio::test]
async fn without_a_uid_it_is_refused_with_the_cause() {
    let server = Server::start(&[]).await;
    let mut client = server.connect();
    for (body, status, cause) in [
        (String::new(), 400, "ends early"),
        (MARK.into(), 400, "not valid JSON"),
        ("[\"hunter2\"]".into(), 400, "not an AdmissionReview"),
        ("{}".into(), 400, "request.uid"),
        (r#"{"request":{"uid":7}}"#.into(), 400, "request.uid"),
        (r#"{"request":{"uid":"hunter2"#.into(), 400, "ends early"),
        (with_object("{}").replace("u-1", &MARK.repeat(99)), 400, "request.uid"),
        ("[".repeat(1 << 20), 400, "nested too deeply"),
        (oversized().replace("uid", "diu"), 413, "16 MiB"),
    ] {
        let answer = client.validate(body);
        assert_eq!(answer.status, status, "{answer:?}");
        assert!(answer.body.contains(cause) && !answer.body.contains(MARK), "{answer:?}");
    }
    assert_eq!(server.metric("requests_total", &[]).await, 0);
    client.send("GET /validate HTTP/1.1\r\nHost: localhost\r\n\r\n").unwrap();
    assert_eq!(client.answer().unwrap().status, 405);
}

#[tokio::test]
async fn an_oversized_review_is_answered_before_it_has_arrived() {
    let server = Server::start(&[]).await;
    let mut client = server.connect();
    client.send(Client::head("/validate", 1 << 40)).unwrap();
    client.send(&oversized()[..2000]).unwrap();
    assert_unexamined(&client.answer().unwrap(), "declared");

    let mut client = server.connect();
    let head = "POST /validate HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\n";
    let body = oversized();
    client.send(format!("{head}{:x}\r\n{body}\r\n", body.len())).unwrap();
    assert_unexamined(&client.answer().unwrap(), "chunked");
    assert_eq!(server.metric("unexamined_total", &[("cause", "too_large")]).await, 2);
}

#[tokio::test]
async fn a_review_as_people_save_it_reads_like_a_clean_one() {
    let server = Server::start(&[]).await;
    let saved = format!("\u{feff}\r\n{}\r\n", sample("no-op-update").replace('\n', " \r\n"));
    let response = server.connect().validate(saved).response();
    assert_eq!(response["auditAnnotations"]["verdict"], "no_op");
}

#[tokio::test]
async fn a_delete_that_was_not_examined_holds_off_the_rejection_of_others() {
    let server = Server::start(&["--mode=strict"]).await;
    let mut client = server.connect();
    let mut is_allowed = |body: &str| client.validate(body).response()["allowed"] == true;
    let (delete, create) = (sample("delete"), sample("create"));
    assert!(is_allowed(&delete) && is_allowed(&create) && !is_allowed(&delete));

    assert!(is_allowed(&with_object("null")) && !is_allowed(&delete));
    assert!(is_allowed(&with_object("null").replace("UPDATE", "DELETE")) && is_allowed(&delete));
}
