//! Which answers make a storm of failed writes, and with which cause.

use serde_json::{Value, json};

use crate::support::*;

/// The findings when one write is answered with `status` thirty times.
fn storm(status: &Value, edit: impl Fn(&mut Value)) -> Vec<Value> {
    let write = writes_to("unchanged").pop().unwrap();
    let attempts: Vec<_> = (0..30)
        .map(|number| {
            let mut event = write.clone();
            shift(&mut event, &format!("{number}s"));
            event["auditID"] = number.to_string().into();
            (event["responseStatus"], event["responseObject"]) = (status.clone(), status.clone());
            edit(&mut event);
            event
        })
        .collect();
    serde_json::from_value(scan(log_of(&attempts)).json()["findings"].take()).unwrap()
}

#[test]
fn every_error_counts_but_the_guards_own_and_those_of_nobody() {
    for (code, message, cause) in [
        (400, "", Some("invalid")),
        (413, "", Some("invalid")),
        (422, "spec: Forbidden: updates to statefulset spec are forbidden", Some("invalid")),
        (403, r#"User "operator" cannot update resource"#, Some("forbidden")),
        (429, "Too many requests, please try again later.", Some("too_many_requests")),
        (500, r#"failed calling webhook "a.example.test""#, Some("server_error")),
        (504, "Timeout", Some("server_error")),
        (400, r#"admission webhook "a.example.test" denied the request: no"#, Some("refused")),
        (422, "ValidatingAdmissionPolicy 'a' with binding 'a' denied request: no", Some("refused")),
        (403, "exceeded quota: objects", Some("refused")),
        (429, r#"admission webhook "validate.churnguard.dev" denied the request: a no-op"#, None),
        (401, "Unauthorized", None),
    ] {
        let findings = storm(&json!({"code": code, "message": message}), |_| ());
        let found: Vec<_> = findings.iter().map(|it| json!([it["kind"], it["cause"], it["count"]])).collect();
        assert_eq!(
            found,
            Vec::from_iter(cause.map(|cause| json!(["failing", cause, 30]))),
            "{code} {message}"
        );
    }
}

#[test]
fn a_refused_create_counts_even_if_it_has_no_name() {
    for (sent, name) in [(json!({"metadata": {"generateName": "job-"}}), "job-*"), (Value::Null, "*")] {
        let findings = storm(&json!({"code": 403}), |event| {
            (event["verb"], event["requestObject"]) = ("create".into(), sent.clone());
            event["objectRef"].as_object_mut().unwrap().remove("name");
        });
        assert_eq!((&findings[0]["objects"], &findings[0]["count"]), (&json!([name]), &json!(30)));
    }
}
