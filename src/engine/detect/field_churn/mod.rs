//! `fight` and `hot`: follows the real changes to each object's fields, and groups their churn into findings.

mod history;
mod repeats;

use std::sync::Arc;

use self::history::{Author, FieldChurn, FieldHistory};
use super::versions::Versions;
use crate::compare::{Change, Difference, Json};
use crate::engine::context::{WriteContext, clipped};
use crate::engine::findings::counter::Counter;
use crate::engine::findings::recorder::{MOST_FIELDS, Recorder, WriteEvidence};
use crate::engine::memory::cache::{Cache, CacheValue};
use crate::engine::memory::recent_list::RecentList;
use crate::engine::memory::recent_times::RecentTimes;
use crate::engine::writers::{self, Tool};
use crate::policy::Subject;
use crate::report::{FieldValues, Finding, FindingKind};

#[derive(Default)]
pub struct FieldChurnDetector {
    /// By object. A write to `/scale` has its parent's name and uid, and so meets its parent's replicas.
    pub objects: Cache<ObjectFields>,
}

#[derive(Default)]
pub struct ObjectFields {
    uid: u64,
    /// By path.
    fields: RecentList<FieldHistory, 32>,
    versions: Versions,
}

impl CacheValue for ObjectFields {
    fn heap_bytes(&self) -> usize {
        self.fields.heap_bytes(FieldHistory::heap_bytes)
    }

    fn is_suspect(&self) -> bool {
        self.fields.values().any(FieldHistory::is_suspect)
    }

    fn is_needed_for_findings(&self) -> bool {
        self.fields.values().any(FieldHistory::can_be_churn)
    }
}

/// Where a write changes a field that is not churning.
#[derive(Clone, Copy, Default)]
pub struct NewChanges {
    pub in_status: bool,
    pub elsewhere: bool,
}

/// The fields of one write that show the same churn, and so count once together.
struct FieldGroup<'g, 'a> {
    churn: FieldChurn,
    times: RecentTimes,
    counter: &'g mut Counter,
    other_counters: Vec<&'g mut Counter>,
    changes: Vec<&'g Change<'a>>,
}

impl FieldChurnDetector {
    pub fn observe(&mut self, recorder: &mut Recorder<'_, '_>, difference: &Difference<'_>) -> NewChanges {
        let context = recorder.context;
        let changes: Vec<_> = difference.real().collect();
        if changes.is_empty() {
            // It is a change of ownership.
            return NewChanges { elsewhere: context.subresource != "status", ..NewChanges::default() };
        }
        let paths: Vec<_> = changes.iter().map(|change| context.digester.fast(&change.path)).collect();
        let author = Arc::new(author(context));
        let asks_for_something = !author.is_kubernetes
            && difference.real().any(|change| change.is_trigger() || !history::can_be_an_answer(change));
        self.objects.change(context.object_id, context.incarnation_stamp(), |object| {
            if object.uid != context.uid() {
                *object = ObjectFields { uid: context.uid(), ..ObjectFields::default() };
            }
            let mut news = NewChanges::default();
            if !object.versions.is_new(context) {
                return news;
            }
            for &path in &paths {
                object.fields.entry(path);
            }
            let mut groups = Vec::new();
            for (path, field) in object.fields.iter_mut() {
                if asks_for_something && field.can_be_an_answer {
                    field.restart_answers_to(&author);
                }
                let Some(change) =
                    paths.iter().position(|&changed| changed == path).map(|place| changes[place])
                else {
                    continue;
                };
                // A cursor can move very often, and still each move is work done.
                news.elsewhere |=
                    !change.path.in_status() && !field.is_flapping() && repeats::counts_up(change);
                let was_churning = field.is_churning();
                match field.observe(context, &author, change, &changes) {
                    Some((churn, ..)) if is_silenced(context, &churn, change) => {}
                    Some((churn, counter, times)) => add_to_group(&mut groups, churn, counter, times, change),
                    None if was_churning => {}
                    None if change.path.in_status() => news.in_status = true,
                    None => news.elsewhere = true,
                }
            }
            for group in groups {
                record(recorder, &author, group);
            }
            news
        })
    }

    pub fn note_deleted(&mut self, context: &WriteContext<'_>) {
        self.objects.remove(context.object_id);
    }
}

fn author(context: &WriteContext<'_>) -> Author {
    let is = |tool: Tool| tool.is_among([context.controller].into_iter());
    let is_kubernetes = writers::is_kubernetes(context.controller);
    Author {
        controller: context.controller.into(),
        manager: context.writer.field_manager.map(|manager| clipped(manager).into()),
        is_kubernetes,
        adjusts: is_kubernetes
            || context.subresource == "scale"
            || is(Tool::Autoscaler)
            || is(Tool::ImageTrigger),
    }
}

fn is_silenced(context: &WriteContext<'_>, churn: &FieldChurn, change: &Change<'_>) -> bool {
    match churn {
        FieldChurn::Hot(_) => context.is_silenced(FindingKind::Hot, Some(&change.path)),
        FieldChurn::Fight { culprit, opponent } => [culprit, opponent].iter().any(|side| {
            let subject = Subject { controller: &side.controller, ..context.subject() };
            context.config.silences(subject, FindingKind::Fight, Some(&change.path))
        }),
    }
}

fn add_to_group<'g, 'a>(
    groups: &mut Vec<FieldGroup<'g, 'a>>,
    churn: FieldChurn,
    counter: &'g mut Counter,
    times: RecentTimes,
    change: &'g Change<'a>,
) {
    let is_alike = |group: &&mut FieldGroup<'_, '_>| {
        group.counter.finding() == counter.finding() && (counter.finding().is_some() || group.churn == churn)
    };
    if let Some(group) = groups.iter_mut().find(is_alike) {
        group.other_counters.push(counter);
        group.changes.push(change);
    } else {
        groups.push(FieldGroup { churn, times, counter, other_counters: Vec::new(), changes: vec![change] });
    }
}

fn record(recorder: &mut Recorder<'_, '_>, author: &Author, group: FieldGroup<'_, '_>) {
    let context = recorder.context;
    let mut changes: Vec<_> =
        group.changes.into_iter().map(|change| (change.path.to_string(), change)).collect();
    changes.sort_by(|(a, _), (b, _)| a.cmp(b));
    changes.truncate(MOST_FIELDS);
    let (fields, changes): (Vec<_>, Vec<_>) = changes.into_iter().unzip();
    let stored_bytes = context.object.map_or(0, |object| object.json.text().len());
    recorder.record(
        group.counter,
        &group.times,
        WriteEvidence { fields, stored_bytes, ..WriteEvidence::default() },
        |fields| Finding { fields: fields.to_vec(), ..draft(context, author, &group.churn, &changes) },
    );
    for raised in group.other_counters.into_iter().filter_map(Counter::raised) {
        raised.finding = group.counter.finding();
    }
}

fn draft(
    context: &WriteContext<'_>,
    author: &Author,
    churn: &FieldChurn,
    changes: &[&Change<'_>],
) -> Finding {
    let is_culprit = !matches!(churn, FieldChurn::Fight { culprit, .. } if !culprit.may_be(author));
    let values = changes.iter().map(|change| {
        let show = |value: Option<&Json<'_>>| match value {
            // A Scale leaves out zero replicas.
            None if context.subresource == "scale" => "0".to_owned(),
            value => context.values().show(&change.path, value),
        };
        let (new, old) = (show(change.new.as_ref()), show(change.old.as_ref()));
        let (value, other) = if is_culprit { (new, old) } else { (old, new) };
        FieldValues { field: change.path.to_string(), value, other }
    });
    let values = values.collect();
    match churn {
        FieldChurn::Hot(cause) => {
            Finding { cause: Some(*cause), values, ..context.finding(FindingKind::Hot) }
        }
        FieldChurn::Fight { culprit, opponent } => {
            let of_writer = context.finding(FindingKind::Fight);
            Finding {
                controller: culprit.controller.to_string(),
                field_manager: culprit.manager.as_deref().map(str::to_owned),
                user_agent: of_writer.user_agent.filter(|_| is_culprit),
                opponent: Some(opponent.controller.to_string()),
                opponent_field_manager: opponent.manager.as_deref().map(str::to_owned),
                subresource: None,
                values,
                ..of_writer
            }
        }
    }
}
