//! Shows the engine each update of a webhook configuration, for which the API server calls no webhook.

use kube::{
    ResourceExt,
    api::{DynamicObject, TypeMeta},
    runtime::watcher::Event,
};

use super::cache::WatchCache;
use crate::{
    clock,
    cluster::{names::FIELD_MANAGER, registration::configuration_resource, task::TaskContext},
    compare::{Json, Kind, ManagerGuess, Stage},
    engine::{Operation, RequestDetails, Target, Write, Writer},
};

/// The text of each configuration as last seen, by stage. Text takes a tenth of the memory of a tree.
#[derive(Default)]
pub struct WebhookUpdates([WatchCache<String>; 2]);

impl WebhookUpdates {
    pub fn observe(&mut self, context: &TaskContext, stage: Stage, event: &Event<DynamicObject>) {
        let cache = &mut self.0[stage as usize];
        if let Event::Apply(new) = event
            && let Some(old) = cache.get("", &new.name_any())
        {
            observe_update(context, stage, old, new);
        }
        cache.update(event, |object| text(stage, object));
    }
}

/// The items of a listing lack the type that those of a watch have.
fn text(stage: Stage, object: &DynamicObject) -> String {
    let resource = configuration_resource(stage);
    let type_meta = Some(TypeMeta { api_version: resource.api_version, kind: resource.kind });
    let typed = DynamicObject { types: type_meta, ..object.clone() };
    serde_json::json!(typed).to_string()
}

fn observe_update(context: &TaskContext, stage: Stage, old: &str, new: &DynamicObject) -> Option<()> {
    let (resource, name, new) = (configuration_resource(stage), new.name_any(), text(stage, new));
    let (old, new) = (Json::parse(old)?, Json::parse(&new)?);
    // A watch does not say who wrote, so the field manager stands in for the user.
    let kind = Kind::of(&resource.group, &resource.plural);
    let manager = ManagerGuess::of_update(&old, &new, kind, context.engine.digester()).name();
    if manager == FIELD_MANAGER {
        return None;
    }
    let write = Write {
        writer: Writer { user: &manager, field_manager: Some(&manager), user_agent: None },
        target: Target {
            group: &resource.group,
            resource: &resource.plural,
            name: &name,
            ..Target::default()
        },
        operation: Operation::Update { old, new },
        dry_run: false,
        details: RequestDetails::default(),
    };
    let decision = context.engine.observe(&write, clock::now())?;
    decision.notices.into_iter().for_each(&context.on_notice);
    Some(())
}
