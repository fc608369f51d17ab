//! Whose finding a recreation is: the creator's, the deleter's, or nobody's.

use super::tombstone::Deletion;
use crate::engine::context::WriteContext;
use crate::engine::writers;
use crate::report::Finding;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Blame {
    Creator,
    /// The creator only mends what the deleter did.
    Deleter,
}

impl Blame {
    /// `context` is the CREATE.
    pub fn of(context: &WriteContext<'_>, deletion: &Deletion) -> Option<Self> {
        let is_by_kubernetes = writers::is_kubernetes(context.controller);
        if context.repeats_by_design() || context.is_managed_by_helm() {
            None
        } else if deletion.deleter.is_empty() || deletion.deleter_id == context.controller_id {
            let is_reinstall = context.is_person(context.controller)
                && context.is_from_kubectl()
                && !deletion.is_undone_at_once(context);
            (!is_by_kubernetes && !is_reinstall).then_some(Self::Creator)
        } else if is_by_kubernetes {
            // Volume attachments, addresses, Endpoints and a StatefulSet's pods come and go with what needs them.
            (!writers::is_kubernetes(&deletion.deleter)).then_some(Self::Deleter)
        } else {
            Some(if context.is_person(&deletion.deleter) { Self::Deleter } else { Self::Creator })
        }
    }

    /// Names both writers in `draft`, which is the creator's so far.
    pub fn apply(self, draft: Finding, deletion: &Deletion) -> Finding {
        let deleter = deletion.deleter.to_string();
        match self {
            Self::Creator => Finding {
                opponent: Some(deleter).filter(|name| !name.is_empty() && *name != draft.controller),
                ..draft
            },
            Self::Deleter => Finding {
                controller: deleter,
                field_manager: None,
                user_agent: None,
                opponent: Some(draft.controller),
                opponent_field_manager: draft.field_manager,
                ..draft
            },
        }
    }
}
