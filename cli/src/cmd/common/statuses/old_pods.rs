//! Which of a workload's pods have an old value: by their stamps, and where those cannot tell, by their age.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use kube::{Client, api::GetParams};
use restamp_policy::{
    source::{Origin, SourceId},
    stamps::ROLL_COUNTER,
    workload::stamps_in,
};

use super::PolicyClient;
use crate::{
    cluster::{
        clock,
        connection::Metadata,
        request::{Collection, resource_of},
    },
    evaluate::StampSources,
    workload::{
        Stored,
        copies::last_write_of_content,
        pods::{Pod, PodState},
        text,
    },
};

/// A workload's pods, by what they have of one source or of all.
#[derive(Default)]
pub(super) struct SortedPods {
    pub current: Vec<Pod>,
    /// A rollout replaces these, or has done so: a pod that is terminating still runs on the old value, which may be a
    /// password that is to be revoked.
    pub old: Vec<Pod>,
    /// These have the template's stamps, so no rollout replaces them. But they missed their pin, and read a live source
    /// that has been written since.
    pub stray: Vec<Pod>,
    /// Those of which some pod has an old value, as far as the pods show.
    pub sources: BTreeSet<String>,
}

impl SortedPods {
    pub async fn of(pods: Vec<Pod>, workload: &Stored, source: Option<&SourceId>, policy: &PolicyClient) -> Self {
        let due = stamps_in(workload.template());
        let stamp_sources = match pods.iter().all(|pod| pod.stamps == due) {
            true => StampSources::default(),
            false => policy.evaluator.stamp_sources(workload),
        };
        let names = stamps_that_count(workload, source, &stamp_sources);
        let sources =
            Vec::from_iter(workload.changes().tracked_sources().filter(|it| source.is_none_or(|own| own == *it)));
        let mut writes = Writes { client: &policy.client, namespace: &workload.id.namespace, known: BTreeMap::new() };
        let (mut sorted, has_rolled) = (Self::default(), workload.has_taken_a_change());
        for pod in pods {
            let has_a_copy = source.is_some_and(|source| pod.pins.version(source).is_some());
            let differs =
                |name: &&String| pod.stamps.get(*name) != due.get(*name) && !(has_a_copy && *name == ROLL_COUNTER);
            let differing = Vec::from_iter(names.iter().filter(differs));
            // A workload that opted in while it ran gets its first stamps with an edit, with or without a change.
            let has_old_stamp = differing.iter().any(|name| has_rolled || pod.stamps.contains_key(*name));
            if has_old_stamp || (has_rolled && awaits_restart(&pod, workload)) {
                sorted.sources.extend(stamp_sources.of(differing));
                sorted.old.push(pod);
                continue;
            }
            let mut is_outdated = false;
            for source in sources.iter().filter(|it| !differing.is_empty() || pod.unpinned.contains(it)) {
                if writes.may_be_later(source, &pod).await {
                    is_outdated = true;
                    sorted.sources.insert(source.to_string());
                }
            }
            match is_outdated {
                false => sorted.current.push(pod),
                true if differing.is_empty() && pod.state != PodState::Terminating => sorted.stray.push(pod),
                true => sorted.old.push(pod),
            }
        }
        sorted
    }
}

/// A deleted source has left the template, so its stamp is found only on pods. The roll counter may stand for any source.
fn stamps_that_count(workload: &Stored, source: Option<&SourceId>, stamp_sources: &StampSources) -> BTreeSet<String> {
    let own =
        source.map_or_else(|| stamp_sources.0.keys().cloned().collect(), |source| stamp_sources.stamps_of(source));
    let mut stamps = workload.stamps();
    if source.is_some() && own.iter().any(|name| stamps.contains_key(name)) {
        stamps.retain(|name, _| name == ROLL_COUNTER);
    }
    stamps.into_keys().chain(own).collect()
}

/// Argo's `restartAt` leaves the template alone, and replaces the pods from before that time.
fn awaits_restart(pod: &Pod, workload: &Stored) -> bool {
    text(&workload.spec()["restartAt"])
        .parse::<Timestamp>()
        .is_ok_and(|time| pod.created < time && time <= clock::now())
}

/// For each source, the time from which a new pod is sure to get its present content. Each is read once.
struct Writes<'a> {
    client: &'a Client,
    namespace: &'a str,
    known: BTreeMap<SourceId, Option<Timestamp>>,
}

impl Writes<'_> {
    /// Whether the source may have been written after the pod read it. So it is if the user cannot read the source.
    async fn may_be_later(&mut self, source: &SourceId, pod: &Pod) -> bool {
        if pod.state == PodState::Unscheduled {
            return false;
        }
        if !self.known.contains_key(source) {
            let time = self.unchanged_since(source).await;
            self.known.insert(source.clone(), time);
        }
        self.known[source].is_none_or(|time| pod.created < time)
    }

    async fn unchanged_since(&self, source: &SourceId) -> Option<Timestamp> {
        if source.origin() == Origin::SecretProviderClass {
            return None;
        }
        let resource = resource_of(source.origin());
        let sources = Collection::namespaced(self.client, &resource, source.namespace().unwrap_or(self.namespace));
        let request = sources.request().get_metadata(source.name(), &GetParams::default());
        let Metadata { metadata, .. } = sources.send("get", request).await.ok()?;
        let last_write = metadata.managed_fields.iter().flatten().max_by_key(|write| &write.time);
        let written = last_write_of_content(&metadata).or(last_write)?.time.as_ref()?.0;
        // Times have whole seconds, so a pod of the same second may have come before an update.
        let is_an_update = metadata.creation_timestamp.as_ref().is_none_or(|created| created.0 < written);
        Some(written + SignedDuration::from_secs(is_an_update.into()))
    }
}
