//! What single requests did, and how many of each a controller has sent.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::named_enum::named_enum;

named_enum! {
    /// What one request did.
    Verdict {
        /// A real create, update or delete.
        Changed = "changed",
        /// An update whose object equals the stored one.
        NoOp = "no_op",
        /// An update that is stored but carries no news.
        Cosmetic = "cosmetic",
        /// A create that brings back what was just deleted.
        Recreate = "recreate",
        /// Past a limit, or unreadable.
        Unexamined = "unexamined",
    }
}

impl Verdict {
    pub const fn is_churn(self) -> bool {
        matches!(self, Self::NoOp | Self::Cosmetic | Self::Recreate)
    }
}

named_enum! {
    /// What the guard did with one request.
    Action {
        Allowed = "allowed",
        Annotated = "annotated",
        Absorbed = "absorbed",
        Rejected = "rejected",
    }
}

/// One authenticated user and what it has written.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Controller {
    /// The authenticated user name. All nodes count as `system:node`.
    pub name: String,
    /// Its reviews, by verdict and by action.
    #[serde(default)]
    pub totals: Totals,
}

/// Reviews by verdict, and how many of them the guard acted on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Totals {
    /// Real creates, updates and deletes.
    pub changed: u64,
    /// Updates that equalled the stored object.
    pub no_op: u64,
    /// Updates that carried no news.
    pub cosmetic: u64,
    /// Creates that brought back a deleted object, and deletes rejected to prevent one.
    pub recreate: u64,
    /// Requests that were past a limit or unreadable, and so allowed.
    pub unexamined: u64,
    /// Recreated objects that were annotated.
    pub annotated: u64,
    /// Cosmetic updates that were turned into no-ops.
    pub absorbed: u64,
    /// Requests that were rejected.
    pub rejected: u64,
    /// Of the changes, those that are part of a finding, such as a fight.
    pub churning_changes: u64,
}

impl Totals {
    pub fn count(&mut self, verdict: Verdict, action: Action) {
        let of_verdict = match verdict {
            Verdict::Changed => &mut self.changed,
            Verdict::NoOp => &mut self.no_op,
            Verdict::Cosmetic => &mut self.cosmetic,
            Verdict::Recreate => &mut self.recreate,
            Verdict::Unexamined => &mut self.unexamined,
        };
        *of_verdict = of_verdict.saturating_add(1);
        let of_action = match action {
            Action::Allowed => return,
            Action::Annotated => &mut self.annotated,
            Action::Absorbed => &mut self.absorbed,
            Action::Rejected => &mut self.rejected,
        };
        *of_action = of_action.saturating_add(1);
    }

    /// Reviews that changed nothing that matters.
    pub fn churn(&self) -> u64 {
        self.no_op.saturating_add(self.cosmetic).saturating_add(self.recreate)
    }

    /// The share of its writes that were wasted, from 0 to 1.
    pub fn wasted_share(&self) -> f64 {
        (self.churn().saturating_add(self.churning_changes) as f64 / self.reviews().max(1) as f64).min(1.0)
    }

    pub fn reviews(&self) -> u64 {
        self.churn().saturating_add(self.changed).saturating_add(self.unexamined)
    }

    /// Combines two sets of totals, counter by counter.
    pub fn zip(self, other: Self, with: fn(u64, u64) -> u64) -> Self {
        Self {
            changed: with(self.changed, other.changed),
            no_op: with(self.no_op, other.no_op),
            cosmetic: with(self.cosmetic, other.cosmetic),
            recreate: with(self.recreate, other.recreate),
            unexamined: with(self.unexamined, other.unexamined),
            annotated: with(self.annotated, other.annotated),
            absorbed: with(self.absorbed, other.absorbed),
            rejected: with(self.rejected, other.rejected),
            churning_changes: with(self.churning_changes, other.churning_changes),
        }
    }
}
