//! The sweeps of a namespace: `collect` deletes the copies that nothing names, and `rescue` replaces the pods
//! that wait for a copy which cannot be made.

use std::collections::{HashMap, HashSet};

use k8s_openapi::api::{
    apps::v1::{ControllerRevision, ReplicaSet},
    batch::v1::Job,
    core::v1::{self, PodTemplateSpec, ReplicationController},
};
use kube::api::ListParams;
use restamp_policy::{
    copy::{copy_of, origin_in_name},
    pins::{self, Pins},
    source::SourceId,
};
use tracing::{debug, info};

use super::copies::make;
use crate::{
    cluster::{error::RequestError, request::list},
    controller::{
        context::Context,
        copies::{Collected, Purpose, placed},
    },
    report::log,
    workload::{
        copies,
        pods::{self, Pod, PodState},
        revisions::template_of,
    },
};

pub async fn run(context: &Context, namespace: &str, purpose: Purpose) {
    match purpose {
        Purpose::Collect => {
            let mut collected = Collected::default();
            if let Err(error) = collect(context, namespace, &mut collected).await {
                log::request_failed(&format!("cannot collect the unused copies in {namespace}"), &error);
                collected.has_retained = true;
            }
            context.copies.borrow_mut().sweeps.finish_collection(namespace, collected, context.options.resync);
        }
        Purpose::Rescue => {
            let result = rescue(context, namespace).await;
            if let Err(error) = &result {
                log::request_failed(&format!("cannot tell whether pods in {namespace} wait for a lost copy"), error);
            }
            context.copies.borrow_mut().sweeps.finish_rescue(namespace, result != Ok(false));
        }
    }
}

async fn collect(context: &Context, namespace: &str, collected: &mut Collected) -> Result<(), RequestError> {
    let confirmed = context.copies.borrow_mut().sweeps.take_unused(namespace);
    let mut unused = context.copies.borrow().unnamed_in(namespace);
    let unnamed = unused.len();
    unused.retain(|copy| !context.copies.borrow().is_in_grace(copy));
    drop_those_in_use(context, namespace, &mut unused, &mut collected.objects_listed).await?;
    collected.has_retained = unused.len() < unnamed;
    let still_unnamed = context.copies.borrow().unnamed_in(namespace);
    for copy in unused.into_iter().filter(|copy| still_unnamed.contains(copy)) {
        if confirmed.contains(&copy) {
            copies::delete(&context.client, &copy).await?;
            debug!(%copy, "deleted a copy");
        } else {
            collected.unused.insert(copy);
        }
    }
    Ok(())
}

/// Takes out of `unused` what a revision, a Job or a pod names.
async fn drop_those_in_use(
    context: &Context,
    namespace: &str,
    unused: &mut HashSet<SourceId>,
    listed: &mut u32,
) -> Result<(), RequestError> {
    let (client, all) = (&context.client, ListParams::default);
    if unused.is_empty() {
        return Ok(());
    }
    let mut retain = |pins: Option<Pins>| {
        *listed += 1;
        in_namespace(pins?.copies(), namespace).for_each(|copy| _ = unused.remove(&copy));
        None::<()>
    };
    // These kinds keep a pod template of an earlier time.
    list(client, namespace, all(), |it: ReplicaSet| retain(pins_of(it.spec?.template?))).await?;
    list(client, namespace, all(), |it: ControllerRevision| retain(Some(Pins::of(template_of(&it))))).await?;
    list(client, namespace, all(), |it: Job| retain(pins_of(it.spec?.template))).await?;
    list(client, namespace, all(), |it: ReplicationController| retain(pins_of(it.spec?.template?))).await?;
    if unused.is_empty() {
        return Ok(());
    }
    let lacks_a_copy = |pod: v1::Pod| {
        *listed += 1;
        let (is_running, pod) = (!has_ended(&pod), Pod::of(pod));
        in_namespace(pod.copies.iter().cloned(), namespace).for_each(|copy| _ = unused.remove(&copy));
        (is_running && !missing_copies(context, namespace, &pod).is_empty()).then_some(())
    };
    if !list(client, namespace, all(), lacks_a_copy).await?.is_empty() {
        context.copies.borrow_mut().sweeps.ask(namespace, Purpose::Rescue);
    }
    Ok(())
}

/// A Pod's references cannot change, so a pod that waits for a lost copy must be replaced. Its successor gets the
/// live source. A pod that no controller would replace is left to its owner. Tells whether any pod lacks a copy.
async fn rescue(context: &Context, namespace: &str) -> Result<bool, RequestError> {
    let without_a_copy = |pod: v1::Pod| {
        let (is_running, is_owned, pod) = (!has_ended(&pod), pod.metadata.owner_references.is_some(), Pod::of(pod));
        (is_running && !missing_copies(context, namespace, &pod).is_empty()).then_some((pod, is_owned))
    };
    let pods = list(&context.client, namespace, ListParams::default(), without_a_copy).await?;
    let mut is_lost = HashMap::new();
    for (pod, is_owned) in &pods {
        let missing = missing_copies(context, namespace, pod);
        for copy in &missing {
            if !is_lost.contains_key(copy)
                && let Some((source, version)) = origin_of(copy, pod, namespace)
            {
                is_lost.insert(copy.clone(), make(context, &source, &version).await.is_err());
            }
        }
        let is_stuck = pod.state != PodState::Terminating && pod.waits_for_a_source;
        if *is_owned && is_stuck && missing.iter().any(|copy| is_lost.get(copy) == Some(&true)) {
            match pods::delete(&context.client, namespace, pod).await {
                Ok(()) => info!(namespace, pod = pod.name, "deleted a pod that waited for a copy which cannot be made"),
                Err(RequestError::NotFound | RequestError::Conflict) => {}
                Err(error) => log::request_failed(
                    &format!("{namespace}/pod/{} waits for a lost copy; delete it", pod.name),
                    &error,
                ),
            }
        }
    }
    Ok(!pods.is_empty())
}

fn pins_of(template: PodTemplateSpec) -> Option<Pins> {
    Some(Pins::parse(template.metadata?.annotations?.get(pins::ANNOTATION)?))
}

fn in_namespace(copies: impl Iterator<Item = SourceId>, namespace: &str) -> impl Iterator<Item = SourceId> {
    copies.filter_map(move |copy| copy.within(namespace).ok())
}

fn has_ended(pod: &v1::Pod) -> bool {
    matches!(pod.status.as_ref().and_then(|status| status.phase.as_deref()), Some("Succeeded" | "Failed"))
}

fn missing_copies(context: &Context, namespace: &str, pod: &Pod) -> Vec<SourceId> {
    let copies = context.copies.borrow();
    in_namespace(pod.copies.iter().cloned(), namespace).filter(|copy| !copies.exists(copy)).collect()
}

/// The source and version of a copy. The pod's pins come first, since a long name is cut in its copy's.
fn origin_of(copy: &SourceId, pod: &Pod, namespace: &str) -> Option<(SourceId, String)> {
    let is_its_pin = |(source, version): &(SourceId, String)| copy_of(source, version).as_ref() == Some(copy);
    placed(&pod.pins, namespace).into_iter().find(is_its_pin).or_else(|| origin_in_name(copy))
}
