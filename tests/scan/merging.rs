//! Several files, several servers and any order make one history.

use serde_json::{Value, json};

use crate::support::*;

#[test]
fn hundreds_of_rotated_files_need_few_descriptors() {
    let log = both_logs();
    let rotated = log.lines().rev().enumerate();
    let folder = rotated.fold(Folder::new(), |folder, (number, line)| {
        folder.with(&format!("logs/audit-{number}.log.gz"), gzip(line))
    });
    let ran = folder.sh("ulimit -n 32; scan logs -o json");
    assert_eq!(ran.findings(), FINDINGS);
}

#[test]
fn servers_that_share_the_requests_are_merged_by_time_in_files_and_in_one_stream() {
    let log = both_logs();
    let server = |number| joined(log.lines().skip(number).step_by(3));
    let folder =
        (0..3).fold(Folder::new(), |folder, number| folder.with(&format!("m{number}.log"), server(number)));
    for command in ["scan m2.log m0.log m1.log -o json", "cat m*.log | scan - -o json"] {
        assert_eq!(folder.sh(command).findings(), FINDINGS, "{command}");
    }
}

#[test]
fn an_export_may_come_newest_first() {
    assert_eq!(scan(joined(both_logs().lines().rev())).findings(), FINDINGS);
}

#[test]
fn copies_of_a_log_count_once() {
    let ran = Folder::new()
        .with("logs/audit.log", both_logs())
        .with("logs/audit.log.gz", gzip(both_logs()))
        .sh("scan logs logs/audit.log -o json");
    assert_eq!(ran.findings(), FINDINGS);
    assert_eq!(ran.json()["controllers"], scan(both_logs()).json()["controllers"]);
}

#[test]
fn an_aggregated_server_may_have_another_clock() {
    for skew in ["-2s", "2s"] {
        let skewed = edited(&aggregated_log(), |event| shift(event, skew));
        assert_eq!(scan(main_log() + &skewed).findings(), FINDINGS, "{skew}");
    }
}

#[test]
fn without_the_aggregated_servers_log_it_says_what_is_missing() {
    let ran = scan(main_log());
    assert!(!ran.stdout.contains("ignition-server"));
    ran.has_note("Found no object name for 5 creates of OpenShift resources");
}

/// The same writes, each pair of them received in the other order than it was stored in.
fn raced(mut writes: Vec<Value>) -> String {
    for pair in writes[1..].chunks_exact_mut(2) {
        let (first, second) = pair.split_at_mut(1);
        let key = "requestReceivedTimestamp";
        std::mem::swap(&mut first[0][key], &mut second[0][key]);
    }
    log_of(&writes)
}

#[test]
fn racing_writes_are_judged_in_the_order_that_they_were_stored() {
    assert_eq!(scan(raced(writes_to("token"))).findings(), ["fight x6 operator token"]);
    assert_eq!(scan(raced(writes_to("looping"))).findings(), ["recreate x3 operator looping"]);
}

#[test]
fn a_write_that_the_log_lacks_does_not_make_the_next_look_like_a_no_op() {
    // Each of these restores what the one before it wrote, over the rival's change.
    let mut writes = writes_to("token");
    writes.retain(|write| write["user"]["username"] == "system:serviceaccount:shop:operator");
    let strict = "thresholds: {findings: {noOp: 1, cosmetic: 1}}";
    let ran = Folder::new()
        .with("audit.log", log_of(&writes))
        .with("config.yaml", strict)
        .sh("scan audit.log --config config.yaml -o json");
    assert_eq!(ran.findings(), [""; 0]);
    ran.has_note("Could not compare 3 writes");
}

#[test]
fn a_write_to_status_that_the_log_lacks_is_not_put_down_to_the_next_patch() {
    // As on GKE by default. The times in `status` move between these, and none of them can have moved one.
    let mut writes = writes_to("cart");
    for write in &mut writes {
        write["objectRef"].as_object_mut().unwrap().remove("subresource");
    }
    let ran = scan(log_of(&writes));
    assert_eq!(ran.findings(), [""; 0]);
    ran.has_note("Could not compare 7 writes");
}

#[test]
fn a_log_that_lacks_the_writes_to_status_is_not_called_free_of_churn() {
    // As on GKE by default: each patch starts a rollout, and what the Deployment's controller writes is not logged.
    let patch = |turn: u32| {
        let mut event = writes_to("unchanged").pop().unwrap();
        shift(&mut event, &format!("{turn}s"));
        event["auditID"] = turn.to_string().into();
        event["verb"] = "patch".into();
        event["requestObject"] = Value::Null;
        event["objectRef"] =
            json!({"apiGroup": "apps", "resource": "deployments", "namespace": "shop", "name": "web"});
        event["responseObject"] = json!({
            "apiVersion": "apps/v1", "kind": "Deployment",
            "metadata": {"name": "web", "uid": "a", "resourceVersion": (2 * turn).to_string(), "generation": turn},
            "spec": {"replicas": turn}, "status": {"observedGeneration": turn - 1},
        });
        event
    };
    let log = log_of(&[1, 2, 3].map(patch));
    scan(&log).has_note("Before 2 writes the object had been changed by a write that the log lacks");
    let ran = scan_with(&log, "--check");
    assert!(ran.stdout.contains("The log lacks some writes"), "{ran:?}");
    assert_eq!(ran.code, 2, "{ran:?}");
    assert!(!scan(both_logs()).notes().contains("had been changed by a write"));
}

#[test]
fn a_log_too_large_to_sort_in_memory_goes_through_a_temporary_file() {
    let padding = "x".repeat(2 << 20);
    let large = main_log().replace(
        r#""metadata":{"name":"unchanged","#,
        &format!(r#""padding":"{padding}","metadata":{{"name":"unchanged","#),
    );
    let mut writes: Vec<_> = large.lines().filter(|line| line.len() > padding.len()).collect();
    writes.reverse();
    let folder = Folder::new().with("audit.log", joined(writes));

    let ran = folder.sh("mkdir spill; TMPDIR=spill scan audit.log - -o json < audit.log && rmdir spill");
    assert_eq!(ran.findings(), ["no_op x7 operator unchanged"]);
    let ran = folder.sh("TMPDIR=absent scan audit.log - < audit.log");
    ran.failed("cannot sort the log in a temporary file");
}

/// More objects than stay in memory at first, each written in turn, among others that come and go.
#[test]
fn objects_that_rest_on_disk_or_are_done_with_change_no_count() {
    const OBJECTS: usize = 400;
    let mut cart = writes_to("cart");
    cart.sort_by_key(|event| event["requestReceivedTimestamp"].to_string());
    let mut log = Vec::new();
    for (turn, write) in cart.iter().enumerate() {
        for object in 0..OBJECTS {
            for name in [format!("cart-{object}"), format!("once-{turn}-{object}")] {
                let mut event = write.clone();
                shift(&mut event, &format!("{}ms", turn * 60_000 + object * 100));
                event["auditID"] = format!("{turn}-{name}").into();
                event["objectRef"]["name"] = name.clone().into();
                event["responseObject"]["metadata"]["name"] = name.clone().into();
                event["responseObject"]["spec"]["padding"] =
                    " ".repeat(if name.starts_with('c') { 16_000 } else { 0 }).into();
                log.push(event);
            }
        }
    }
    let report = scan(log_of(&log)).json();
    let [finding] = &report["findings"].as_array().unwrap()[..] else { panic!("{report:#}") };
    assert_eq!(finding["kind"], "cosmetic");
    assert_eq!((&finding["count"], &finding["objectCount"]), (&(6 * OBJECTS).into(), &OBJECTS.into()));
}
