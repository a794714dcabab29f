//! One look at a namespace: it deletes the copies that nothing names, and replaces the pods that wait for
//! a copy which cannot be made.
//!
//! Pods and revisions are not watched, so a sweep repeats, ever less often, while they keep a copy.

use std::{collections::HashSet, time::Duration};

use k8s_openapi::api::{
    apps::v1::{ControllerRevision, ReplicaSet},
    batch::v1::Job,
    core::v1::{self, ReplicationController},
};
use kube::api::{ApiResource, ListParams};
use restamp_policy::{copy::copy_of, pins::Pins, source::SourceId};
use serde_json::Value;
use tokio::time::Instant;
use tracing::{debug, info};

use super::{copies_in, make, namespace_of, placed};
use crate::{
    cluster::{error::RequestError, request::Collection},
    controller::reconcile::Context,
    report::log,
    workload::{
        copies,
        pods::{self, Pod, PodState},
    },
};

/// Long enough for a burst to end, and for the Lease to tell the policy of a refusal.
const FIRST_DELAY: Duration = Duration::from_secs(5);

/// While a pod runs on a copy that is lost: its containers cannot start again.
const MAX_DELAY_FOR_PODS: Duration = Duration::from_secs(30);

/// The state of one namespace.
#[derive(Default)]
pub struct Sweep {
    pub due: Option<Instant>,
    pub is_running: bool,
    /// How many have run since the last cause.
    repeats: u32,
    /// A pod may name a copy that does not exist.
    must_see_pods: bool,
    /// What the last sweep found unused. Only the next deletes it, since lists are of different moments.
    unused: HashSet<SourceId>,
}

impl Sweep {
    pub fn ask(&mut self) {
        self.repeats = 0;
        self.due.get_or_insert(Instant::now() + FIRST_DELAY);
        self.due = self.due.min(Some(Instant::now() + FIRST_DELAY));
    }

    pub fn ask_for_pods(&mut self) {
        self.must_see_pods = true;
        self.ask();
    }

    fn repeat(&mut self, max_delay: Duration) {
        let due = Instant::now() + FIRST_DELAY.saturating_mul(2_u32.saturating_pow(self.repeats)).min(max_delay);
        self.repeats = self.repeats.saturating_add(1);
        self.due = Some(self.due.map_or(due, |asked| asked.min(due)));
    }
}

/// What is left to come back for.
#[derive(Default)]
struct Found {
    unused: HashSet<SourceId>,
    has_retained: bool,
    has_pods_without_copies: bool,
}

pub async fn run(context: &Context<'_>, namespace: &str) {
    let must_see_pods = std::mem::take(&mut context.copies.borrow_mut().sweep_of(namespace).must_see_pods);
    let found = sweep(context, namespace, must_see_pods).await.unwrap_or_else(|error| {
        log::request_failed(&format!("cannot tell which copies are in use in {namespace}, so all stay"), &error);
        Found { has_retained: true, has_pods_without_copies: must_see_pods, ..Found::default() }
    });
    let mut copies = context.copies.borrow_mut();
    let sweep = copies.sweep_of(namespace);
    (sweep.is_running, sweep.unused) = (false, found.unused);
    sweep.must_see_pods |= found.has_pods_without_copies;
    match (sweep.unused.is_empty(), found.has_pods_without_copies, found.has_retained) {
        (false, ..) => sweep.repeat(FIRST_DELAY),
        (_, true, _) => sweep.repeat(MAX_DELAY_FOR_PODS),
        (.., true) => sweep.repeat(context.options.resync),
        _ if sweep.due.is_none() => _ = copies.sweeps.remove(namespace),
        _ => {}
    }
}

async fn sweep(context: &Context<'_>, namespace: &str, must_see_pods: bool) -> Result<Found, RequestError> {
    let mut unused = unnamed(context, namespace);
    let (candidates, mut found) = (unused.len(), Found::default());
    for (resource, template) in holders().into_iter().filter(|_| candidates > 0) {
        let release = |object: Value| {
            let pins = Pins::of(object.pointer(template)?);
            copies_in(&pins, namespace).iter().for_each(|copy| _ = unused.remove(copy));
            None::<()>
        };
        Collection::namespaced(&context.client, &resource, namespace).list(ListParams::default(), release).await?;
    }
    if must_see_pods || !unused.is_empty() {
        let without_copy = |object: Value| {
            copies_in(&Pins::of(&object), namespace).iter().for_each(|copy| _ = unused.remove(copy));
            let has_ended = matches!(object["status"]["phase"].as_str(), Some("Succeeded" | "Failed"));
            let (is_owned, pod) = (object["metadata"]["ownerReferences"].is_array(), Pod::of(object));
            let existing = &context.copies.borrow().existing;
            let lacks_one = copies_in(&pod.pins, namespace).iter().any(|copy| !existing.contains(copy));
            (lacks_one && !has_ended).then_some((pod, is_owned))
        };
        let resource = ApiResource::erase::<v1::Pod>(&());
        let pods = Collection::namespaced(&context.client, &resource, namespace);
        let pods = pods.list(ListParams::default(), without_copy).await?;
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

/// The kinds that keep a pod template of an earlier time, and where.
fn holders() -> [(ApiResource, &'static str); 4] {
    [
        (ApiResource::erase::<ReplicaSet>(&()), "/spec/template"),
        (ApiResource::erase::<ControllerRevision>(&()), "/data/spec/template"),
        (ApiResource::erase::<Job>(&()), "/spec/template"),
        (ApiResource::erase::<ReplicationController>(&()), "/spec/template"),
    ]
}

/// The copies that no workload has in its template, or would return to in a rollback.
fn unnamed(context: &Context<'_>, namespace: &str) -> HashSet<SourceId> {
    let (copies, store) = (context.copies.borrow(), context.store.borrow());
    let mut named = copies.named_in(namespace);
    let entries = store.entries().filter(|entry| entry.key.namespace == namespace);
    let previous = entries.filter_map(|entry| entry.workload.record.previous_pins.as_ref());
    named.extend(previous.flat_map(|pins| copies_in(pins, namespace)));
    copies.existing.iter().filter(|copy| namespace_of(copy) == namespace && !named.contains(copy)).cloned().collect()
}

/// A Pod's references cannot change, so one that waits for a lost copy must be replaced. Its successor gets the
/// live source. One that no controller would replace is left to its owner.
async fn rescue(context: &Context<'_>, namespace: &str, pods: Vec<(Pod, bool)>) {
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
