//! What a finding shows of itself, and what it says `enforce` would do.

use churnguard::engine::{EngineOptions, Outcome};
use churnguard::report::UnderEnforce;
use serde_json::json;

use crate::objects::{deployment, env, object, ready_at, widget, with};
use crate::sim::{OPERATOR, OTHER, Sim};

#[test]
fn a_recreation_shows_its_writes_its_course_and_its_cost() {
    let mut sim = Sim::new("");
    sim.create(&widget("a"));
    for _ in 0..600 {
        sim.wait(13.0).by(OTHER).delete(&widget("a"));
        sim.wait(2.0).by(OPERATOR).create(&widget("a"));
    }
    let finding = sim.only_finding();
    let recent: Vec<_> = finding
        .recent
        .iter()
        .map(|it| (&*it.verb, &*it.writer, sim.now.wall.duration_since(it.time).as_secs()))
        .collect();
    assert_eq!(recent[2..], [("create", OPERATOR, 15), ("delete", OTHER, 2), ("create", OPERATOR, 0)]);
    assert_eq!((finding.timeline.counts.len(), &finding.timeline.counts[..59]), (60, &[4; 59][..]));
    assert_eq!((finding.rate_per_minute.round(), finding.cost.missing_seconds), (4.0, 1200.0));
    assert!(
        (480.0..520.0).contains(&finding.cost.requests_per_hour) && finding.cost.stored_bytes > 600 * 100,
        "{:?}",
        finding.cost
    );
}

#[test]
fn both_halves_of_a_recreation_are_wasted() {
    let mut sim = Sim::new("");
    sim.plant(&widget("a"));
    (0..10).for_each(|_| drop(sim.recreate(&widget("a"))));
    assert_eq!(sim.engine.report(sim.now).controllers[0].totals.wasted_share().to_string(), "1");
}

#[test]
fn the_rate_is_the_present_one() {
    let mut sim = Sim::new("");
    sim.create(&widget("a"));
    for _ in 0..11 {
        sim.wait(0.1).touch(&widget("a"));
    }
    let burst = sim.wait(230.0).only_finding();
    assert!(burst.rate_per_minute < 3.0 && !burst.is_running(sim.now.wall), "{burst:?}");
    sim.wait(200.0);
    for _ in 0..20 {
        sim.wait(3.0).touch(&widget("a"));
    }
    let young_loop = sim.only_finding();
    assert!(
        (young_loop.rate_per_minute - 20.0).abs() < 0.1 && young_loop.is_running(sim.now.wall),
        "{young_loop:?}"
    );
}

#[test]
fn values_are_shown_only_at_known_paths_or_on_request_and_never_of_a_secret() {
    let shown = |kind: &str, show_values| {
        let mut sim = Sim::new("");
        sim.engine = sim.engine.with_options(EngineOptions { show_values, ..EngineOptions::default() });
        let version = |n: u32| {
            object("v1", kind, "a", json!({"spec": {"passport": 4711 + n % 2, "targetPort": 80 + n % 2}}))
        };
        sim.create(&version(0));
        (1..=6).for_each(|n| drop(sim.update(&version(n))));
        let values =
            sim.only_finding().values.into_iter().map(|it| it.value.split(':').next().unwrap().to_owned());
        values.collect::<Vec<_>>()
    };
    assert_eq!(shown("Service", false), ["digest", "80"]);
    assert_eq!(shown("Service", true), ["4711", "80"]);
    assert_eq!(shown("Secret", true), ["digest", "digest"]);
}

#[test]
fn the_preview_in_audit_is_what_enforce_then_does() {
    type Scenario = fn(&mut Sim, u32) -> Option<Outcome>;
    let table: [(&str, f64, Scenario, UnderEnforce); 8] = [
        (
            "a recreate loop",
            4.0,
            |sim, _| sim.recreate(&widget("a")).map(|it| it.outcome),
            UnderEnforce::Rejected,
        ),
        (
            "a slow one",
            900.0,
            |sim, _| sim.recreate(&widget("a")).map(|it| it.outcome),
            UnderEnforce::Allowed,
        ),
        ("hot no-ops", 0.5, |sim, _| Some(sim.touch(&widget("a")).outcome), UnderEnforce::Rejected),
        ("slow no-ops", 16.0, |sim, _| Some(sim.touch(&widget("a")).outcome), UnderEnforce::Allowed),
        (
            "no-ops amid real work",
            0.5,
            |sim, n| {
                sim.create(&widget(&format!("new{n}")));
                Some(sim.touch(&widget("a")).outcome)
            },
            UnderEnforce::Allowed,
        ),
        ("a condition's time", 1.0, |sim, n| Some(sim.update(&ready_at(n)).outcome), UnderEnforce::Absorbed),
        (
            "shuffling",
            60.0,
            |sim, n| Some(sim.update(&deployment(env(["BCA", "CAB", "ACB"][n as usize % 3]))).outcome),
            UnderEnforce::Absorbed,
        ),
        (
            "a hot field",
            1.0,
            |sim, n| Some(sim.update(&with(&widget("a"), json!({"spec": {"n": n % 2}}))).outcome),
            UnderEnforce::Allowed,
        ),
    ];
    for (what, pause, scenario, expected) in table {
        let [(previewed, _), (_, done)] = ["mode: audit", "mode: enforce"].map(|config| {
            let mut sim = Sim::new(config);
            sim.plant(&widget("a"));
            sim.plant(&deployment(env("ABC")));
            let done = (0..80).map(|n| match scenario(sim.wait(pause), n) {
                None | Some(Outcome::Rejected(_)) => UnderEnforce::Rejected,
                Some(Outcome::Absorbed) => UnderEnforce::Absorbed,
                Some(_) => UnderEnforce::Allowed,
            });
            let done = done.max();
            (sim.findings().remove(0), done)
        });
        assert_eq!((previewed.under_enforce, done), (Some(expected), Some(expected)), "{what}");
        assert!(previewed.under_enforce_reason.ends_with('.'), "{what}");
    }
}

#[test]
fn clearing_a_controller_removes_its_findings_alone() {
    let mut sim = Sim::new("");
    sim.create(&widget("a"));
    for user in [OPERATOR, OTHER].repeat(5) {
        sim.by(user).touch(&widget("a"));
    }
    sim.engine.clear(OPERATOR);
    assert_eq!(sim.only_finding().controller, OTHER);
}
