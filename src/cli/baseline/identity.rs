//! What makes a finding the same problem as one of another run, on another cluster or from another source.
//!
//! It is the same writers doing the same thing to the same fields. Namespaces, objects, counts and the generated
//! parts of names change from run to run, and what only one of the two sources knows cannot tell them apart.

use std::collections::BTreeSet;

use crate::render::{Source, service_account};
use crate::report::{Cause, Finding, FindingKind};

/// Kubernetes draws the suffix of a generated name from these.
const SUFFIX_LETTERS: &str = "bcdfghjklmnpqrstvwxz2456789";

#[derive(PartialEq, Eq, Hash)]
pub struct ProblemIdentity {
    source: Source,
    kind: FindingKind,
    writer: WriterNames,
    opponent: Option<WriterNames>,
    subresource: Option<String>,
    cause: Option<Cause>,
    /// The fields, or the registrations that dangle. Empty where they are not known.
    places: BTreeSet<String>,
}

impl ProblemIdentity {
    pub fn of(finding: &Finding, source: Source) -> Self {
        let places = if finding.kind == FindingKind::Dangling { &finding.objects } else { &finding.fields };
        let writer = [&finding.field_manager, &finding.user_agent];
        Self {
            source,
            kind: finding.kind,
            writer: WriterNames::of(&finding.controller, &writer, source),
            opponent: (finding.opponent.as_ref())
                .map(|name| WriterNames::of(name, &[&finding.opponent_field_manager], source)),
            subresource: finding.subresource.clone(),
            cause: finding.cause,
            places: places.iter().map(|place| stable(place)).collect(),
        }
    }

    /// Whether the others, between them, account for all of it. One more churning field is a new problem.
    pub fn is_covered_by<'a>(&self, others: impl Iterator<Item = &'a Self>) -> bool {
        let mut left: BTreeSet<_> = self.places.iter().collect();
        others.filter(|other| self.overlaps(other)).any(|other| {
            left.retain(|place| !other.places.contains(*place));
            // The fields of a no-op are only suspects, and the innocent ones come and go.
            left.is_empty() || other.places.is_empty() || self.kind == FindingKind::NoOp
        })
    }

    /// Whether the two are the same problem at least in part.
    pub fn overlaps(&self, other: &Self) -> bool {
        // Each source sees another side of a no-op, and a watch has to guess at subresources.
        let fields_compare = self.kind != FindingKind::NoOp || self.source == other.source;
        let fields_are_known = fields_compare && !self.places.is_empty() && !other.places.is_empty();
        self.has_writers_of(other)
            && (self.subresource == other.subresource || self.is_half_watched(other))
            && self.cause.zip(other.cause).is_none_or(|(one, other)| one == other)
            && !(fields_are_known && self.places.is_disjoint(&other.places))
    }

    fn is_half_watched(&self, other: &Self) -> bool {
        (self.source == Source::Watch) != (other.source == Source::Watch)
    }

    /// Which of two writers gets the finding depends on who wrote first.
    fn has_writers_of(&self, other: &Self) -> bool {
        let (one, two) = (&self.writer, &other.writer);
        match (&self.opponent, &other.opponent) {
            (None, None) => one.is(two),
            (Some(a), Some(b)) => one.is(two) && a.is(b) || one.is(b) && a.is(two),
            // A watch cannot see who deletes.
            (Some(opponent), None) => {
                other.source == Source::Watch
                    && self.is_half_watched(other)
                    && (two.is(one) || two.is(opponent))
            }
            (None, Some(_)) => other.has_writers_of(self),
        }
    }
}

/// All that a writer is known by.
#[derive(PartialEq, Eq, Hash)]
struct WriterNames {
    /// Its user, where the source knows that. A service account has no namespace here.
    user: Option<String>,
    /// What its program may be called.
    programs: Vec<String>,
}

impl WriterNames {
    fn of(name: &str, others: &[&Option<String>], source: Source) -> Self {
        let account = service_account(name).map(|(_, account)| account);
        let user =
            account.map_or_else(|| name.to_owned(), |account| format!("system:serviceaccount::{account}"));
        let all = others.iter().copied().flatten().map(String::as_str).chain([account.unwrap_or(name)]);
        // A user agent goes on with a version, which the default field manager leaves out.
        let programs = all.filter_map(|name| name.split('/').next()).map(stable).collect();
        Self { user: source.knows_users().then(|| stable(&user)), programs }
    }

    /// Users decide where both are known, since many programs are just called `manager`.
    fn is(&self, other: &Self) -> bool {
        match (&self.user, &other.user) {
            (Some(one), Some(other)) => one == other,
            _ => self.programs.iter().any(|program| other.programs.contains(program)),
        }
    }
}

/// A name or a path with `*` for each word that a machine made up: a number, a hash, a UUID or a random suffix.
fn stable(text: &str) -> String {
    let mut kept = String::with_capacity(text.len());
    for piece in text.split_inclusive(|c: char| !c.is_ascii_alphanumeric()) {
        let word = piece.trim_end_matches(|c: char| !c.is_ascii_alphanumeric());
        let all = |test: fn(char) -> bool| word.chars().all(test);
        let goes_on = kept.ends_with("*-");
        let is_number = !word.is_empty() && all(|c| c.is_ascii_digit());
        let is_hash =
            word.len() >= 4 && all(|c| c.is_ascii_hexdigit()) && (goes_on || !all(char::is_alphabetic));
        let is_suffix = word.len() >= 5 && kept.ends_with('-') && all(|c| SUFFIX_LETTERS.contains(c));
        kept.push_str(if is_number || is_hash || is_suffix { "*" } else { word });
        kept.push_str(&piece[word.len()..]);
    }
    kept
}
