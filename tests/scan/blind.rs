//! Input that was not judged never passes for quiet.

use crate::support::*;

fn quiet_log() -> String {
    log_of(&writes_to("steady"))
}

#[track_caller]
fn assert_blind(folder: &Folder, arguments: &str, why: &str) {
    let ran = folder.sh(&format!("scan {arguments} --check -o junit"));
    assert_eq!(ran.code, 2, "{ran:?}");
    assert!(ran.stdout.contains("<error") && ran.stdout.contains(why), "{ran:?}");
    assert!(!ran.stdout.contains("No churn"), "{ran:?}");
}

#[test]
fn a_loss_is_blind_unless_churn_was_found() {
    let (quiet, packed) = (quiet_log(), gzip(quiet_log()));
    let losses: [(&str, Vec<u8>); 5] = [
        ("audit-1.log.gz", packed[..packed.len() - 20].into()),
        ("export.bin", b"\x01\0\x02".into()),
        ("audit-1.log.xz", b"\xfd7zXZ\0".into()),
        ("audit-1.log", [&main_log()[..400], "\n", &quiet].concat().into()),
        ("audit-1.log", ["\0\0\0\n", &quiet].concat().into()),
    ];
    for (name, contents) in losses {
        let folder = Folder::new().with("audit.log", &quiet).with(name, contents);
        assert_blind(&folder, ".", "damaged or skipped");
        let churning = folder.with("audit.log", both_logs());
        assert_eq!(churning.sh("scan . --check").code, 1, "{name}");
    }
}

#[test]
fn a_log_in_which_nothing_was_judged_is_blind() {
    let only = |part| joined(main_log().lines().filter(|line| line.contains(part)));
    let folder = Folder::new()
        .with("all.log", main_log())
        .with("system.log", only("/kube-system/"))
        .with("leases.log", only("/leases"));
    for arguments in ["all.log --since 1ms", "system.log", "leases.log"] {
        assert_blind(&folder, arguments, "No write was judged");
    }
}

#[test]
fn a_cut_off_last_line_and_a_banner_leave_a_log_quiet() {
    let (quiet, cut) = (quiet_log(), &main_log()[..400]);
    for log in [format!("{quiet}{cut}"), format!("{quiet}{cut}\r\n\n"), format!("-- Logs begin --\n{quiet}")]
    {
        let ran = scan_with(log, "--check");
        assert_eq!(ran.code, 0, "{ran:?}");
        assert!(ran.stdout.contains("No churn found"), "{ran:?}");
    }
}

#[test]
fn a_filter_that_matches_nothing_seen_is_blind_and_names_the_nearest() {
    let folder = Folder::new().with("audit.log", quiet_log());
    for (typo, nearest) in
        [("--controller operater", "operator"), ("-n shpo", "shop"), ("--resource configmpas", "configmaps")]
    {
        assert_blind(&folder, &format!("audit.log {typo}"), &format!("The nearest is {nearest}."));
    }
    let ran = folder.sh("scan audit.log --check --controller operator -n shop --resource cm");
    assert_eq!(ran.code, 0, "{ran:?}");
}
