//! Words each way in which a run may have missed what its filters ask about.

use std::collections::BTreeSet;

use super::filter::{Filter, user_names};
use super::suggest::nearest;
use crate::render::{counted, time};
use crate::report::{Dropped, FindingKind, Losses, Seen};

/// A sentence for each value of `--controller`, `-n` and `--resource` that matches nothing seen.
pub fn unmatched(filter: &Filter, seen: &Seen) -> Vec<String> {
    let users: BTreeSet<_> = seen.controllers.iter().flat_map(|user| user_names(user)).collect();
    let controllers = filter.controllers().iter().filter(|glob| !users.iter().any(|name| glob.matches(name)));
    let namespaces =
        filter.namespaces().iter().filter(|glob| !seen.namespaces.iter().any(|name| glob.matches(name)));
    let resources =
        filter.resources().iter().filter(|one| !seen.resources.iter().any(|name| one.matches(name)));

    let sentence = |flag: &str, typed: &str, names: &BTreeSet<String>| {
        let among = if seen.complete { "" } else { " and could be remembered" };
        let hint = nearest(typed, names).map(|name| format!(" The nearest is {name}.")).unwrap_or_default();
        format!("`{flag} {typed}` matches nothing that was seen{among}.{hint}")
    };
    (controllers.map(|glob| sentence("--controller", &glob.pattern(), &users)))
        .chain(namespaces.map(|glob| sentence("-n", &glob.pattern(), &seen.namespaces)))
        .chain(resources.map(|pattern| sentence("--resource", pattern.as_written(), &seen.resources)))
        .collect()
}

/// A sentence for each kind of loss that may concern what the filter asks about.
pub fn lost(filter: &Filter, losses: &Losses) -> Vec<String> {
    let mut asked_about =
        losses.unexamined.iter().filter(|writes| filter.may_cover(&writes.resource, &writes.namespace));
    let unexamined = asked_about.next_back().map(|writes| {
        let named = |word: &str, name: &str| if name.is_empty() { String::new() } else { format!(" {word} {name}") };
        format!(
            "Some writes{}{} were allowed unexamined, last at {}: the guard was overloaded, or they were past a limit.",
            named("of", &writes.resource),
            named("in", &writes.namespace),
            time(writes.last)
        )
    });
    let altered = losses.report_altered.map(|at| {
        format!("Somebody edited or deleted a ChurnReport at {}, so findings may be missing.", time(at))
    });
    let unlisted = (!losses.unlisted.is_empty() && filter.asks_for(FindingKind::Dangling)).then(|| {
        let resources = losses.unlisted.iter().map(String::as_str).collect::<Vec<_>>().join(", ");
        format!("The guard cannot list {resources}, so it may miss a dangling reference. Its log says why.")
    });
    [full_memory(losses.dropped), unexamined, altered, unlisted].into_iter().flatten().collect()
}

fn full_memory(dropped: Dropped) -> Option<String> {
    Some(format!(
        "The memory was full, last at {}: {} and the counts of {} were dropped. Raise memoryMiB in the configuration.",
        time(dropped.last?),
        counted(dropped.findings, "finding"),
        counted(dropped.histories, "object"),
    ))
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;

    use super::*;
    use crate::cli::filter::tests::parse;

    #[test]
    fn each_value_that_matches_nothing_is_named_with_the_nearest_name() {
        let seen = Seen {
            controllers: ["system:serviceaccount:ops:shop-operator".into(), "alice".into()].into(),
            namespaces: ["shop".into()].into(),
            resources: ["configmaps".into(), "deployments.apps".into()].into(),
            complete: true,
        };
        let gaps = |flags| unmatched(&parse(flags).unwrap(), &seen);
        assert_eq!(
            gaps("--controller shop-operator,ops/*,alice -n sh* --resource cm,Deployment --kind hot"),
            [""; 0]
        );
        assert_eq!(
            gaps("--controller alice,shop-operatr -n shpo --resource deploymnt"),
            [
                "`--controller shop-operatr` matches nothing that was seen. The nearest is shop-operator.",
                "`-n shpo` matches nothing that was seen. The nearest is shop.",
                "`--resource deploymnt` matches nothing that was seen. The nearest is deployments.apps.",
            ]
        );
    }

    #[test]
    fn unexamined_writes_count_only_where_they_may_have_been() {
        for (resource, namespace, gaps) in
            [("secrets", "shop", 1), ("", "", 1), ("pods", "shop", 0), ("secrets", "other", 0)]
        {
            let mut losses = Losses::default();
            losses.add_unexamined(resource, namespace, Timestamp::UNIX_EPOCH);
            let filter = parse("-n shop --resource secret").unwrap();
            assert_eq!(lost(&filter, &losses).len(), gaps, "{resource} in {namespace}");
        }
    }
}
