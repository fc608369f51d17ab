//! Which findings a baseline knows, and which files it takes.

use super::*;
use crate::report::Cause;

fn cosmetic() -> Finding {
    Finding {
        kind: FindingKind::Cosmetic,
        cause: Some(Cause::Timestamp),
        controller: "system:serviceaccount:e2e-1:shop-operator".into(),
        field_manager: Some("manager".into()),
        resource: "widgets.example.com".into(),
        subresource: Some("status".into()),
        namespace: "e2e-1".into(),
        objects: vec!["web".into()],
        fields: vec!["status.lastSync".into(), "status.pods[name=web-5d4f8c7b9d-x7k2p].seen".into()],
        count: 9,
        ..Finding::default()
    }
}

fn changed(change: impl FnOnce(&mut Finding)) -> Finding {
    let mut finding = cosmetic();
    change(&mut finding);
    finding
}

/// Whether the present finding is known, and whether the earlier one is gone.
fn compare(earlier: (Finding, Source), present: (Finding, Source)) -> (bool, bool) {
    let baseline =
        Baseline { source: earlier.1, findings: vec![earlier.0], earlier: EarlierBaseline::default() };
    let mut found = vec![present.0];
    let gone = baseline.gone(&found, present.1, |_| true);
    (!baseline.take_known(&mut found, present.1).is_empty(), !gone.is_empty())
}

const SAME: (bool, bool) = (true, false);
const ANOTHER: (bool, bool) = (false, true);

#[test]
fn the_same_problem_is_the_same_writer_doing_the_same_to_the_same_fields() {
    let account = |name: &str| format!("system:serviceaccount:{name}");
    for (case, present, expected) in [
        (
            "another namespace",
            changed(|f| (f.namespace, f.controller) = ("x".into(), account("x:shop-operator"))),
            SAME,
        ),
        ("other objects and counts", changed(|f| (f.objects, f.count) = (vec!["db".into()], 9000)), SAME),
        ("another cluster", changed(|f| f.cluster = Some("prod".into())), SAME),
        ("a renamed binary", changed(|f| f.field_manager = Some("main".into())), SAME),
        (
            "a generated name",
            changed(|f| f.fields[1] = "status.pods[name=web-66b6c48dd5-bcdfg].seen".into()),
            SAME,
        ),
        ("one field is fixed", changed(|f| drop(f.fields.pop())), SAME),
        ("fields that are not known", changed(|f| f.fields.clear()), SAME),
        ("one more field", changed(|f| f.fields.push("status.lastProbe".into())), (false, false)),
        ("another field", changed(|f| f.fields = vec!["status.lastProbe".into()]), ANOTHER),
        (
            "another operator called manager",
            changed(|f| f.controller = account("e2e-1:db-operator")),
            ANOTHER,
        ),
        ("a person of that name", changed(|f| f.controller = "shop-operator".into()), ANOTHER),
        ("another resource", changed(|f| f.resource = "secrets".into()), ANOTHER),
        ("another subresource", changed(|f| f.subresource = None), ANOTHER),
        ("another kind", changed(|f| f.kind = FindingKind::Hot), ANOTHER),
        ("another cause", changed(|f| f.cause = Some(Cause::Order)), ANOTHER),
        ("an opponent", changed(|f| f.opponent = Some("alice".into())), ANOTHER),
    ] {
        assert_eq!(compare((cosmetic(), Source::Guard), (present, Source::Guard)), expected, "{case}");
    }
}

#[test]
fn only_generated_words_of_a_name_are_left_out() {
    for (one, other, expected) in [
        ("runner-x7k2p", "runner-bcdfg", SAME),
        ("ci-1041-operator", "ci-7-operator", SAME),
        ("t-0b9e1c52-abcd-4e6f-8a3b-0123456789ab", "t-7f000001-12ab-4fff-beef-a0b1c2d3e4f5", SAME),
        ("shop-cache", "shop-store", ANOTHER),
        ("shop-v1", "shop-v2", ANOTHER),
        ("shop-feed", "shop-face", ANOTHER),
    ] {
        let by = |name: &str| (changed(|f| f.controller = name.into()), Source::Guard);
        assert_eq!(compare(by(one), by(other)), expected, "{one}");
    }
}

#[test]
fn two_writers_may_swap_sides() {
    let between = |one: &str, other: &str| {
        (changed(|f| (f.controller, f.opponent) = (one.into(), Some(other.into()))), Source::Guard)
    };
    assert_eq!(compare(between("a", "b"), between("b", "a")), SAME);
    assert_eq!(compare(between("a", "b"), between("a", "c")), ANOTHER);
}

#[test]
fn sources_that_know_no_users_go_by_the_program() {
    let named = |name: &str| changed(|f| (f.controller, f.field_manager) = (name.into(), None));
    for (source, name, expected) in [
        (Source::Watch, "manager", SAME),
        (Source::Watch, "shop-operator", SAME),
        (Source::Watch, "helm", ANOTHER),
        (Source::Trace, "manager/v0.0.0 (linux/amd64) kubernetes/$Format", SAME),
        (Source::AuditLog, "manager", ANOTHER),
    ] {
        assert_eq!(compare((cosmetic(), Source::Guard), (named(name), source)), expected, "{name}");
        assert_eq!(compare((named(name), source), (cosmetic(), Source::Guard)), expected, "{name}");
    }
}

#[test]
fn the_suspects_of_a_no_op_count_only_within_one_source() {
    let no_op = |fields: &[&str], source| {
        (
            changed(|f| {
                (f.kind, f.fields) = (FindingKind::NoOp, fields.iter().map(ToString::to_string).collect());
            }),
            source,
        )
    };
    assert_eq!(compare(no_op(&[], Source::Guard), no_op(&["a"], Source::AuditLog)), SAME);
    assert_eq!(compare(no_op(&["a"], Source::Trace), no_op(&["b"], Source::AuditLog)), SAME);
    assert_eq!(compare(no_op(&["a"], Source::Trace), no_op(&["a", "b"], Source::Trace)), SAME);
    assert_eq!(compare(no_op(&["a"], Source::Trace), no_op(&["b"], Source::Trace)), ANOTHER);
    // A watch sees no no-ops, so it cannot say that one is gone.
    assert_eq!(compare(no_op(&[], Source::Guard), (cosmetic(), Source::Watch)), (false, false));
}

#[test]
fn each_dangling_registration_is_a_problem_of_its_own() {
    let dangling = |name: &str| {
        (changed(|f| (f.kind, f.objects) = (FindingKind::Dangling, vec![name.into()])), Source::Guard)
    };
    assert_eq!(compare(dangling("shop"), dangling("shop")), SAME);
    assert_eq!(compare(dangling("shop"), dangling("store")), ANOTHER);
}

fn read(bytes: &[u8]) -> Result<usize, String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    Baseline::read(file.path().into()).map(|baseline| baseline.findings().count())
}

#[test]
fn a_file_reads_alike_however_a_shell_saved_it() {
    let json = serde_json::json!({"findings": [cosmetic()], "baseline": {"known": [cosmetic()], "gone": [cosmetic()]}});
    let text = format!("\u{feff}\r\n{json:#}\n\n").replace('\n', "\r\n");
    assert_eq!(read(text.as_bytes()), Ok(2));
    assert_eq!(read(&text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()), Ok(2));
}

#[test]
fn any_other_file_is_refused_with_the_cause() {
    for (text, cause) in [
        ("", "EOF while parsing"),
        ("1 problem: 1 high.", "expected an object with the key `findings`"),
        (r#"{"items": []}"#, "missing field `findings`"),
        (r#"{"findings": [{"kind": "\u001b[2J"}]}"#, r"unknown variant `\u{1b}[2J`"),
        (r#"{"findings": []} {"findings": []}"#, "trailing characters"),
    ] {
        let message = read(text.as_bytes()).unwrap_err();
        assert!(message.contains("not the output of `-o json`") && message.contains(cause), "{message}");
    }
}
