//! Tells the engine which CREATEs another validating webhook or policy may refuse, as it might for our annotation.
//!
//! Only groups and resources count. Selectors and conditions are taken to match, which errs on the safe side.

use std::pin::pin;

use futures::StreamExt;
use k8s_openapi::api::admissionregistration::v1::{
    ValidatingAdmissionPolicy, ValidatingAdmissionPolicyBinding, ValidatingWebhookConfiguration,
};
use kube::{Api, ResourceExt, runtime::watcher::Config};

use super::{cache::WatchCache, empty_lists::with_items};
use crate::{
    cluster::{
        names::NAME,
        task::{TaskContext, follow},
    },
    engine::ValidatorRule,
};

/// Until all three kinds are listed, the engine takes every resource as covered. So it does if one cannot be.
pub async fn feed(context: &TaskContext) {
    context.engine.set_validators(None);
    let client = || with_items(&context.client);
    let mut webhook_events = pin!(follow(context, Api::all(client()), Config::default()));
    let mut policy_events = pin!(follow(context, Api::all(client()), Config::default()));
    let mut binding_events = pin!(follow(context, Api::all(client()), Config::default()));
    let (mut webhooks, mut policies, mut bindings) =
        (WatchCache::default(), WatchCache::default(), WatchCache::default());
    loop {
        let changed = tokio::select! {
            Some(event) = webhook_events.next() => webhooks.update(&event, webhook_rules),
            Some(event) = policy_events.next() => policies.update(&event, policy_rules),
            Some(event) = binding_events.next() => bindings.update(&event, bound_policy),
            else => return,
        };
        if changed && webhooks.is_listed() && policies.is_listed() && bindings.is_listed() {
            let bound = bindings.values().filter_map(|policy| policies.get("", policy));
            context.engine.set_validators(Some(webhooks.values().chain(bound).flatten().cloned().collect()));
        }
    }
}

fn webhook_rules(configuration: &ValidatingWebhookConfiguration) -> Vec<ValidatorRule> {
    let webhooks = configuration.webhooks.iter().flatten().filter(|_| configuration.name_any() != NAME);
    let rules = webhooks.flat_map(|webhook| webhook.rules.iter().flatten());
    rules
        .filter_map(|rule| {
            on_create(rule.operations.as_deref()?, rule.api_groups.as_deref()?, rule.resources.as_deref()?)
        })
        .collect()
}

fn policy_rules(policy: &ValidatingAdmissionPolicy) -> Vec<ValidatorRule> {
    let constraints = policy.spec.iter().flat_map(|spec| &spec.match_constraints);
    let rules = constraints.flat_map(|constraints| constraints.resource_rules.iter().flatten());
    rules
        .filter_map(|rule| {
            on_create(rule.operations.as_deref()?, rule.api_groups.as_deref()?, rule.resources.as_deref()?)
        })
        .collect()
}

fn bound_policy(binding: &ValidatingAdmissionPolicyBinding) -> String {
    binding.spec.as_ref().and_then(|spec| spec.policy_name.clone()).unwrap_or_default()
}

fn on_create(operations: &[String], groups: &[String], resources: &[String]) -> Option<ValidatorRule> {
    let creates = operations.iter().any(|operation| matches!(operation.as_str(), "CREATE" | "*"));
    creates.then(|| ValidatorRule { groups: groups.to_vec(), resources: resources.to_vec() })
}
