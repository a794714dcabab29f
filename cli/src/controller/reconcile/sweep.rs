//! One look at a namespace: it deletes the copies that nothing names, and replaces the pods that wait for
//! a copy which cannot be made.

use std::collections::HashSet;

use k8s_openapi::api::{
    apps::v1::{ControllerRevision, ReplicaSet},
    batch::v1::Job,
    core::v1::{self, PodTemplateSpec, ReplicationController},
};
use kube::{ResourceExt, api::ListParams};
use restamp_policy::{
    copy::copy_of,
    pins::{self, Pins},
    source::SourceId,
};
use tracing::{debug, info};

use super::copies::make;
use crate::{
    cluster::{error::RequestError, request::list},
    controller::{
        context::Context,
        copies::{Found, copies_in, namespace_of, placed},
    },
    report::log,
    workload::{
        copies,
        pods::{self, Pod, PodState},
        revisions::template_of,
    },
};

pub async fn run(context: &Context, namespace: &str) {
    let must_see_pods = std::mem::take(&mut context.copies.borrow_mut().sweep_of(namespace).must_see_pods);
    let found = sweep(context, namespace, must_see_pods).await.unwrap_or_else(|error| {
        log::request_failed(&format!("cannot tell which copies are in use in {namespace}, so all stay"), &error);
        Found { has_retained: true, has_pods_without_copies: must_see_pods, ..Found::default() }
    });
    context.copies.borrow_mut().finish_sweep(namespace, found, context.options.resync);
}

async fn sweep(context: &Context, namespace: &str, must_see_pods: bool) -> Result<Found, RequestError> {
    let mut unused = unnamed(context, namespace);
    let (candidates, mut found) = (unused.len(), Found::default());
    let mut retain = |pins: Option<Pins>| {
        copies_in(&pins?, namespace).iter().for_each(|copy| _ = unused.remove(copy));
        None::<()>
    };
    let (client, all) = (&context.client, ListParams::default);
    if candidates > 0 {
        // These kinds keep a pod template of an earlier time.
        list(client, namespace, all(), |it: ReplicaSet| retain(pins_of(it.spec?.template?))).await?;
        list(client, namespace, all(), |it: ControllerRevision| retain(Some(Pins::of(template_of(&it))))).await?;
        list(client, namespace, all(), |it: Job| retain(pins_of(it.spec?.template))).await?;
        list(client, namespace, all(), |it: ReplicationController| retain(pins_of(it.spec?.template?))).await?;
    }
    if must_see_pods || !unused.is_empty() {
        let without_copy = |pod: v1::Pod| {
            let pins = Pins::parse(pod.annotations().get(pins::ANNOTATION)?);
            copies_in(&pins, namespace).iter().for_each(|copy| _ = unused.remove(copy));
            let phase = pod.status.as_ref().and_then(|status| status.phase.as_deref());
            let has_ended = matches!(phase, Some("Succeeded" | "Failed"));
            let (is_owned, pod) = (pod.metadata.owner_references.is_some(), Pod::of(pod));
            let existing = &context.copies.borrow().existing;
            let lacks_one = copies_in(&pod.pins, namespace).iter().any(|copy| !existing.contains(copy));
            (lacks_one && !has_ended).then_some((pod, is_owned))
        };
        let pods = list(client, namespace, all(), without_copy).await?;
        found.has_pods_without_copies = !pods.is_empty();
        rescue(context, namespace, pods).await;
    }
    found.has_retained = unused.len() < candidates;
    let confirmed = std::mem::take(&mut context.copies.borrow_mut().sweep_of(namespace).unused);
    let still_unnamed = unnamed(context, namespace);
    for copy in unused.into_iter().filter(|copy| still_unnamed.contains(copy)) {
        if confirmed.contains(&copy) {
            copies::delete(&context.client, &copy).await?;
            debug!(%copy, "deleted a copy");
        } else {
            found.unused.insert(copy);
        }
    }
    Ok(found)
}

fn pins_of(template: PodTemplateSpec) -> Option<Pins> {
    Some(Pins::parse(template.metadata?.annotations?.get(pins::ANNOTATION)?))
}

/// The copies that no workload has in its template, or would return to in a rollback.
fn unnamed(context: &Context, namespace: &str) -> HashSet<SourceId> {
    let copies = context.copies.borrow();
    let is_unnamed = |copy: &&SourceId| namespace_of(copy) == namespace && copies.named.by(copy).is_none();
    copies.existing.iter().filter(is_unnamed).cloned().collect()
}

/// A Pod's references cannot change, so a pod that waits for a lost copy must be replaced. Its successor gets the
/// live source. A pod that no controller would replace is left to its owner.
async fn rescue(context: &Context, namespace: &str, pods: Vec<(Pod, bool)>) {
    let (mut tried, mut lost) = (HashSet::new(), HashSet::new());
    for (pod, is_owned) in pods {
        for (source, version) in placed(&pod.pins, namespace) {
            if tried.insert(copy_of(&source, &version)) && make(context, &source, &version).await.is_err() {
                lost.extend(copy_of(&source, &version));
            }
        }
        let is_stuck = pod.state != PodState::Terminating && pod.waits_for_a_source;
        if is_owned && is_stuck && copies_in(&pod.pins, namespace).iter().any(|copy| lost.contains(copy)) {
            match pods::evict(&context.client, namespace, &pod).await {
                Ok(()) => info!(namespace, pod = pod.name, "evicted a pod that waited for a copy which cannot be made"),
                Err(RequestError::NotFound | RequestError::Conflict) => {}
                Err(error) => log::request_failed(
                    &format!("{namespace}/pod/{} waits for a lost copy; delete it", pod.name),
                    &error,
                ),
            }
        }
    }
}
