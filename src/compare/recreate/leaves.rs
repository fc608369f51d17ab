//! Takes an object's content apart into leaves: one digest for each field with its value.

use std::borrow::Cow;

use super::values::{Overlook, value_digest};
use crate::compare::json::digest::{Digester, ItemOrder};
use crate::compare::json::index::MAX_DEPTH;
use crate::compare::json::lists;
use crate::compare::json::members::differing_members;
use crate::compare::json::path::{Path, Step};
use crate::compare::json::value::Json;
use crate::compare::kubernetes::assigned::is_assigned;
use crate::compare::kubernetes::kinds::Kind;
use crate::compare::kubernetes::managed_fields::Owners;
use crate::compare::kubernetes::unordered::is_unordered;

#[derive(Clone, Copy)]
pub struct Leaf {
    pub digest: u64,
    /// A bit for each field manager that owns it.
    pub owners: u64,
    pub role: LeafRole,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LeafRole {
    Field,
    /// An object with members. It is there for their sake, and also matches `{}`.
    Container,
    /// Which item another follows. A new object must keep it, but nobody owns it.
    Position,
}

/// How the leaves of one kind of object are made.
#[derive(Clone, Copy)]
pub struct Leaves<'d> {
    pub kind: Kind,
    pub overlook: Overlook,
    pub digester: &'d Digester,
}

impl Leaves<'_> {
    /// Gives each leaf of `object` to `emit`, but for the parts that have the very same text in `other`.
    pub fn visit<'a>(
        self,
        object: &Json<'a>,
        owners: &Owners<'a>,
        other: Option<&Json<'a>>,
        emit: impl FnMut(&Path<'a>, Leaf),
    ) {
        Visitor { leaves: self, path: Path::default(), emit }.members(object, other, 0, owners);
    }
}

struct Visitor<'a, 'd, F> {
    leaves: Leaves<'d>,
    path: Path<'a>,
    emit: F,
}

impl<'a, F: FnMut(&Path<'a>, Leaf)> Visitor<'a, '_, F> {
    /// Visits the value one step down, and says whether it is content. `place` is a digest of the path.
    fn step(
        &mut self,
        step: Step<'a>,
        value: &Json<'a>,
        other: Option<&Json<'a>>,
        place: u64,
        owners: &Owners<'a>,
    ) -> bool {
        let place = self.leaves.digester.fast((place, &step));
        self.path.0.push(step);
        let is_content = !is_assigned(self.leaves.kind, &self.path, owners.bits() != 0);
        if is_content && other.is_none_or(|other| other.text() != value.text()) {
            self.value(value, other, place, owners);
        }
        self.path.0.pop();
        is_content
    }

    fn value(&mut self, value: &Json<'a>, other: Option<&Json<'a>>, place: u64, owners: &Owners<'a>) {
        let descend = self.path.0.len() < MAX_DEPTH;
        if descend && value.is_object() {
            self.members(value, other, place, owners);
            let is_container = matches!(self.path.last_key(), "metadata" | "labels" | "annotations")
                || value.members().any(|(_, value)| !value.is_blank());
            self.leaf(place, 0, owners, if is_container { LeafRole::Container } else { LeafRole::Field });
        } else if descend && value.is_list() {
            self.list(value, other, place, owners);
        } else {
            let digest = value_digest(&self.path, value, self.leaves.overlook, self.leaves.digester);
            self.leaf(place, digest, owners, LeafRole::Field);
        }
    }

    fn members(&mut self, object: &Json<'a>, other: Option<&Json<'a>>, place: u64, owners: &Owners<'a>) {
        let mut children = owners.children();
        let mut visit = |key: Cow<'a, str>, value: Option<Json<'a>>, other: Option<Json<'a>>| {
            if let Some(value) = value.filter(|value| !value.is_blank()) {
                let owners = children.member(&key);
                self.step(Step::Key(key), &value, other.as_ref(), place, &owners);
            }
        };
        if other.is_some() {
            for (key, value, other) in differing_members(Some(object), other) {
                visit(key, value, other);
            }
        } else {
            object.members().for_each(|(key, value)| visit(key, Some(value), None));
        }
    }

    fn list(&mut self, list: &Json<'a>, other: Option<&Json<'a>>, place: u64, owners: &Owners<'a>) {
        let Leaves { kind, digester, .. } = self.leaves;
        let items: Vec<_> = list.items().collect();
        let unordered = is_unordered(kind, &self.path, &items);
        let mut children = owners.children();
        let steps = match lists::names(&items) {
            Some(names) => names,
            None if unordered || !items.iter().all(Json::is_object) => {
                let parts = items.iter().enumerate().map(|(index, item)| {
                    digester
                        .fast((if unordered { 0 } else { index }, digester.meaning(item, ItemOrder::Kept)))
                });
                return self.leaf(place, parts.fold(1, u64::wrapping_add), owners, LeafRole::Field);
            }
            None => (0..items.len()).map(Step::Index).collect(),
        };
        let (mut previous, mut others) = (0, other.map(Json::items).into_iter().flatten());
        for (step, item) in steps.into_iter().zip(&items) {
            let other =
                others.next().filter(|other| other.text() == item.text() || lists::is_at(&step, other));
            let (name, owners) = (digester.fast(&step), children.item(item));
            // Order is kept as "this follows that", which still holds when others append items.
            if self.step(step, item, other.as_ref(), place, &owners) && !unordered {
                self.leaf(place, digester.fast((previous, name)), &owners, LeafRole::Position);
                previous = name;
            }
        }
    }

    fn leaf(&mut self, place: u64, value: u64, owners: &Owners<'a>, role: LeafRole) {
        (self.emit)(
            &self.path,
            Leaf { digest: self.leaves.digester.fast((place, value)), owners: owners.bits(), role },
        );
    }
}
