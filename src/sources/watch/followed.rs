//! One write to an object that is followed by name, with each field that it changed.

use jiff::Timestamp;

use crate::compare::{Change, Difference, Json, Meta, Nature, Stage};
use crate::engine::{Engine, Now};
use crate::policy::qualified;
use crate::replay::{ObjectText, ObservedWrite, Replayed};
use crate::report::Verdict;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WriteKind {
    Create,
    Update,
    /// A DELETE of an object that stays for now, as for its finalizers.
    MarkForDeletion,
    Delete,
}

/// Its values are as they may be shown.
pub struct ChangedField {
    pub path: String,
    pub old: String,
    pub new: String,
    /// Whether the two hold the same items in another order.
    pub is_reordered: bool,
}

pub struct FollowedWrite {
    pub time: Timestamp,
    /// Reads like `deployments.apps/web`.
    pub object: String,
    pub namespace: String,
    pub kind: WriteKind,
    pub subresource: String,
    /// The field manager. It is empty for a deletion.
    pub writer: String,
    /// `None` if the object's mode is `off`.
    pub verdict: Option<Verdict>,
    /// For a CREATE, what differs from the incarnation that was deleted.
    pub fields: Vec<ChangedField>,
    /// Whether more fields changed than are compared.
    pub has_more_fields: bool,
}

impl FollowedWrite {
    pub(super) fn new(
        engine: &Engine,
        (write, kind): (&ObservedWrite, WriteKind),
        earlier: Option<&ObjectText>,
        replayed: &Replayed,
    ) -> Self {
        let verdict = replayed.decision.as_ref().map(|decision| decision.verdict);
        let (fields, has_more_fields) = earlier
            .zip(replayed.new.as_ref())
            .filter(|_| verdict != Some(Verdict::Recreate))
            .and_then(|(old, new)| changed_fields(engine, write, &old.json(), &new.json()))
            .unwrap_or_default();
        Self {
            time: time(write),
            object: format!("{}/{}", qualified(&write.group, &write.resource), write.name),
            namespace: write.namespace.clone(),
            kind,
            subresource: write.subresource.clone(),
            writer: write.user.clone(),
            verdict: verdict.or(replayed.uncompared.then_some(Verdict::Unexamined)),
            fields,
            has_more_fields,
        }
    }
}

fn time(write: &ObservedWrite) -> Timestamp {
    Timestamp::from_microsecond(write.microsecond).unwrap_or_default()
}

fn changed_fields(
    engine: &Engine,
    write: &ObservedWrite,
    old: &Json<'_>,
    new: &Json<'_>,
) -> Option<(Vec<ChangedField>, bool)> {
    let (old_meta, new_meta) = (Meta::of(old)?, Meta::of(new)?);
    let display = engine.values(&write.target(), Now::at(time(write)));
    let difference = Difference::between(
        (old, &old_meta),
        (new, &new_meta),
        (display.kind, "", Stage::Validating),
        display.digester,
    );
    // A new incarnation has no status yet, and has not been deleted.
    let is_news = |change: &&Change<'_>| {
        let is_of_deletion =
            change.path.starts_with(&["metadata"]) && change.path.last_key().starts_with("deletion");
        old_meta.uid == new_meta.uid || !(change.path.in_status() || is_of_deletion)
    };
    let fields = difference.changes().filter(is_news).map(|change| ChangedField {
        path: change.path.to_string(),
        old: display.show(&change.path, change.old.as_ref()),
        new: display.show(&change.path, change.new.as_ref()),
        is_reordered: matches!(change.nature, Nature::Order | Nature::Permuted),
    });
    Some((fields.collect(), difference.is_cut_short()))
}
