//! What is found at each level, and the flags that narrow it.

use serde_json::{Value, json};

use crate::support::*;

fn at_metadata_level(log: &str) -> String {
    edited(log, |event| {
        event["level"] = "Metadata".into();
        let members = event.as_object_mut().unwrap();
        members.retain(|key, _| !key.ends_with("Object"));
    })
}

#[test]
fn with_bodies_it_names_writer_opponent_and_field() {
    let ran = scan_with(both_logs(), "-o json --kind fight");
    let fight = &ran.json()["findings"][0];
    assert_eq!(fight["opponent"], "system:serviceaccount:shop:rival");
    assert_eq!(fight["fieldManager"], "shop-operator");
    assert_eq!(fight["userAgent"], "shop-operator/v2.1.0 (linux/amd64)");
    assert_eq!(fight["fields"], json!(["data.password", "metadata.annotations.hint"]));
    ran.has_note("judged 83 writes at RequestResponse level.");
}

#[test]
fn without_bodies_loops_are_unproven_and_failures_and_no_op_puts_are_certain() {
    let ran = scan(at_metadata_level(&both_logs()));
    let expected = [
        "failing x21 operator ignition-server",
        "failing x22 rival missing",
        "no_op x6 operator unchanged",
        "recreate x3 operator looping unproven",
        "recreate x4 operator ignition-server unproven",
    ];
    assert_eq!(ran.findings(), expected);
    ran.has_note("judged 83 writes at Metadata level.");
    ran.has_note("contents are not logged");
}

#[test]
fn without_bodies_the_last_put_to_name_a_version_is_not_blamed() {
    // The operator's no-ops are each followed by the rival's real change, which names the same version.
    let put = writes_to("unchanged").pop().unwrap();
    let turn = |number: usize| {
        let mut event = put.clone();
        shift(&mut event, &format!("{number}s"));
        event["auditID"] = number.to_string().into();
        event["user"]["username"] = ["operator", "rival"][number % 2].into();
        event["objectRef"]["resourceVersion"] = (100 + number / 2).to_string().into();
        event
    };
    let log = at_metadata_level(&log_of(&(0..20).map(turn).collect::<Vec<_>>()));
    assert_eq!(scan(&log).findings(), ["no_op x10 operator unchanged"]);
    assert_eq!(scan(log.repeat(2)).findings(), ["no_op x10 operator unchanged"]);
    for unconditional in ["", "0"] {
        let log = edited(&log, |event| event["objectRef"]["resourceVersion"] = unconditional.into());
        assert_eq!(scan(log).findings(), [""; 0]);
    }
}

#[test]
fn recent_writes_have_their_verb_and_audit_id() {
    let writes = writes_to("cart");
    let report = scan(log_of(&writes)).json();
    let latest = report["findings"][0]["recent"].as_array().unwrap().last().unwrap();
    assert_eq!((&latest["verb"], &latest["auditID"]), (&json!("patch"), &writes.last().unwrap()["auditID"]));
}

#[test]
fn show_values_shows_a_config_maps_values_and_never_a_secrets() {
    let secrets = log_of(&writes_to("token"));
    let config_maps = secrets.replace("secrets", "configmaps").replace(r#""Secret""#, r#""ConfigMap""#);
    for (log, flags, shown) in
        [(&config_maps, "", false), (&config_maps, "--show-values", true), (&secrets, "--show-values", false)]
    {
        let report = scan_with(log, &format!("-o json {flags}")).stdout;
        assert!(report.contains("data.password"), "{report}");
        assert_eq!(SECRETS.iter().any(|secret| report.contains(secret)), shown, "{report}");
    }
}

#[test]
fn a_put_is_a_proven_no_op_at_first_sight() {
    let ran = scan(log_of(&writes_to("unchanged")[1..]));
    assert_eq!(ran.findings(), ["no_op x7 operator unchanged"]);
}

#[test]
fn a_response_of_only_metadata_shows_a_no_op_and_no_more() {
    let log = edited(&both_logs(), |event| {
        if event["verb"] == "update" && event["responseObject"].is_object() {
            let metadata = event["responseObject"]["metadata"].take();
            event["responseObject"] = json!({"kind": "PartialObjectMetadata", "apiVersion": "meta.k8s.io/v1", "metadata": metadata});
        }
    });
    let mut expected = FINDINGS.to_vec();
    expected.retain(|finding| !finding.starts_with("fight"));
    assert_eq!(scan(log).findings(), expected);
}

#[test]
fn a_policy_may_omit_managed_fields() {
    let log = edited(&both_logs(), |event| {
        if let Some(Value::Object(metadata)) = event.pointer_mut("/responseObject/metadata") {
            metadata.remove("managedFields");
        }
    });
    assert_eq!(scan(log).findings(), FINDINGS);
}

#[test]
fn an_impersonated_user_is_the_writer() {
    let log = edited(&log_of(&writes_to("unchanged")), |event| {
        event["impersonatedUser"] = json!({"username": "alice"});
    });
    assert_eq!(scan(log).findings(), ["no_op x7 alice unchanged"]);
}

#[test]
fn findings_outlast_a_log_of_many_days() {
    let mut later = writes_to("steady").remove(0);
    later["auditID"] = "later".into();
    shift(&mut later, "240h");
    assert_eq!(scan(both_logs() + &later.to_string()).findings(), FINDINGS);
}

#[test]
fn since_and_until_bound_what_is_judged() {
    // One create and seven status patches, of which all but the first move only a time.
    let mut writes = writes_to("cart");
    for (minute, write) in writes.iter_mut().enumerate() {
        write["requestReceivedTimestamp"] = format!("2025-03-01T09:0{minute}:00Z").into();
        write["stageTimestamp"] = write["requestReceivedTimestamp"].clone();
    }
    let scan = |flags: &str| scan_with(log_of(&writes), &format!("-o json {flags}"));
    // The first patch of the period is compared with one from before it.
    for flags in ["--since 2025-03-01T10:03:00+01:00", "--since 4m", "--until '2025-03-01 09:06'"] {
        assert_eq!(scan(flags).findings(), ["cosmetic x5 operator cart"], "{flags}");
    }
    assert_eq!(scan("--since 4m --until 1m").findings(), [""; 0]);
    for flags in ["--since 2025-03-02", "--until 1h", "--since 1m --until 2m"] {
        scan(flags).failed("the log runs from 2025-03-01T09:00:00Z to 2025-03-01T09:07:00Z");
    }
    scan("--since yesterday").failed("expected a time such as");
}

#[test]
fn kube_system_is_left_out_unless_it_is_asked_for() {
    scan(both_logs()).has_note("Left out writes in namespaces that the guard does not watch");
    let ran = scan_with(both_logs(), "-o json -n kube-system");
    assert_eq!(ran.findings(), ["no_op x5 rival addon"]);
}

#[test]
fn only_namespaces_that_were_left_out_are_said_to_be() {
    let other = log_of(&writes_to("steady")).replace("shop", "kube-node-lease");
    let notes = scan_with(both_logs() + &other, "-o json -n kube-system").notes();
    assert!(notes.contains("kube-node-lease") && !notes.contains("kube-system"), "{notes}");
}

#[test]
fn a_quiet_headline_says_what_metadata_cannot_show() {
    let log = log_of(&writes_to("cart"));
    let ran = scan_with(at_metadata_level(&log), "--check");
    assert_eq!(ran.code, 0);
    assert!(ran.stdout.contains("No loops, hot objects") && !ran.stdout.contains("No churn"), "{ran:?}");
}

#[test]
fn dangling_is_dated_when_the_service_went() {
    let write = |time: &str, verb: &str, target: Value, object: Value| {
        let mut event = writes_to("steady").remove(0);
        let time = format!("2025-03-01T{time}Z");
        for key in ["auditID", "requestReceivedTimestamp", "stageTimestamp"] {
            event[key] = time.as_str().into();
        }
        (event["verb"], event["objectRef"], event["responseObject"]) = (verb.into(), target, object);
        event
    };
    let api = json!({"apiGroup": "apiregistration.k8s.io", "resource": "apiservices", "name": "v1.a"});
    let points =
        json!({"metadata": {"name": "v1.a"}, "spec": {"service": {"namespace": "shop", "name": "a"}}});
    let named = |resource| json!({"resource": resource, "namespace": "shop", "name": "a"});
    let log = log_of(&[
        write("09:00:00", "create", api, points),
        write("09:00:02", "delete", named("services"), json!({})),
        write("09:00:03", "create", named("secrets"), json!({})),
        write("15:00:00", "create", named("configmaps"), json!({})),
    ]);
    for (flags, since) in [("", "2025-03-01T09:00:02Z"), ("--since 1h", "2025-03-01T14:00:00Z")] {
        let report = scan_with(&log, &format!("-o json {flags}")).json();
        let finding = &report["findings"][0];
        assert_eq!(finding["kind"], "dangling");
        assert_eq!(finding["firstSeen"], since);
    }
}

#[test]
fn the_guards_configuration_applies() {
    let config =
        "{mode: 'off', rules: [{controller: '*:rival', mode: 'off'}], watch: {resources: [configmaps]}}";
    let ran = Folder::new()
        .with("audit.log", both_logs())
        .with("config.yaml", config)
        .sh("scan audit.log --config config.yaml -o json");
    assert_eq!(ran.findings(), ["recreate x3 operator looping"]);
}

#[test]
fn check_gives_the_exit_codes_of_a_gate() {
    let log = both_logs();
    let unfinished = joined(log.lines().filter(|line| !line.contains("ResponseComplete")));
    for (log, flags, code) in [
        (&log, "", 0),
        (&log, "--check", 1),
        (&log, "--check --controller rival --kind recreate", 0),
        (&log_of(&writes_to("steady")), "--check", 0),
        (&unfinished, "--check", 2),
    ] {
        assert_eq!(scan_with(log, flags).code, code, "{flags}");
    }
    let blind = scan_with(unfinished, "").stdout;
    assert!(blind.contains("audit policy") && !blind.contains("No churn"), "{blind}");
}

#[test]
fn no_format_and_no_error_shows_a_secret() {
    let log = both_logs();
    let secret_line = log.lines().rfind(|line| line.contains(SECRETS[1])).unwrap();
    let mistyped = secret_line.replace(r#""code":200"#, r#""code":"PLANTEDSECRET""#);
    let broken = joined([&secret_line[..secret_line.len() - 1], &mistyped]);
    let mut outputs = vec![scan(&broken).stderr];
    for format in ["text", "json", "markdown", "html", "junit"] {
        let ran = scan_with([&*log, &broken].concat(), &format!("-o {format}"));
        assert!(ran.stdout.contains("data.password"), "{format}");
        outputs.extend([ran.stdout, ran.stderr]);
    }
    for (output, secret) in outputs.iter().flat_map(|output| SECRETS.map(|it| (output, it))) {
        assert!(!output.contains(secret), "{output}");
    }
}

/// No-ops that go round one object in each of many namespaces, scanned with the least memory that can be set.
fn scan_crowded(namespaces: usize, flags: &str) -> Ran {
    let mut write = writes_to("unchanged").pop().unwrap();
    write.as_object_mut().unwrap().remove("requestObject");
    let turn = |n: usize| {
        let mut write = write.clone();
        shift(&mut write, &format!("{n}s"));
        write["auditID"] = n.to_string().into();
        write.to_string().replace("shop", &format!("shop-{}", n % namespaces))
    };
    let folder = Folder::new()
        .with("audit.log", joined((0..6 * namespaces).map(turn)))
        .with("small.yaml", "memoryMiB: 1");
    folder.sh(&format!("scan audit.log --config small.yaml -o json {flags}"))
}

#[test]
fn it_has_room_for_more_objects_and_findings_than_the_guard() {
    let ran = scan_crowded(1000, "");
    assert_eq!(ran.findings().len(), 1000);
    assert!(!ran.notes().contains("memory was full"));
}

#[test]
fn a_scan_that_ran_out_of_room_says_so_and_is_never_quiet() {
    let ran = scan_crowded(4000, "--check -n elsewhere");
    assert!(ran.code == 2 && ran.stdout.contains("memory was full"), "{ran:?}");
}
