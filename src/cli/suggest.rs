//! Finds the name that was probably meant.

/// The candidate that is most like `typed`. A shared beginning counts most, since names are often cut short.
pub fn nearest<T: AsRef<str>>(typed: &str, candidates: impl IntoIterator<Item = T>) -> Option<T> {
    let typed = typed.to_lowercase();
    let scored = candidates.into_iter().map(|name| {
        // A resource's group would count against it, if none was typed.
        let whole = name.as_ref().to_lowercase();
        let without_group = whole.split('.').next().unwrap_or_default();
        (strsim::jaro_winkler(&typed, &whole).max(strsim::jaro_winkler(&typed, without_group)), name)
    });
    scored.max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, name)| name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_typo_and_a_name_cut_short_are_both_mended() {
        let names =
            ["deployments.apps", "routes.route.openshift.io", "roles", "shop-controller-manager", "ship"];
        for (typed, meant) in [("Deploymnet", names[0]), ("ruotes", names[1]), ("shop-controller", names[3])]
        {
            assert_eq!(nearest(typed, names), Some(meant));
        }
        assert_eq!(nearest("any", [""; 0]), None);
    }
}
