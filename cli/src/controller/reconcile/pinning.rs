//! What a pinned workload needs beyond a touch: its copies beforehand, and the eviction of a pod that failed.

use std::time::Duration;

use jiff::SignedDuration;
use restamp_policy::pins::Pins;
use tokio::time::Instant;

use super::Reconcile;
use crate::{
    cluster::{clock, error::RequestError, hash},
    controller::{copies, store::Entry},
    report::{EventKind, log},
    workload::{
        Stored,
        pods::{self, Pod, PodState},
        touch::Touch,
    },
};

const FIRST_LOOK: Duration = Duration::from_secs(1);
const LOOK_PERIOD: Duration = Duration::from_secs(5);

/// An outdated pod that is not ready at this age is taken to have failed.
const START_GRACE: SignedDuration = SignedDuration::from_secs(30);

impl Entry {
    /// A StatefulSet never replaces a pod that is not ready, and a pinned one cannot heal by rereading.
    pub fn look_out_for_failed_pod(&mut self) {
        let (health, record) = (&self.workload.health, &self.workload.record);
        let is_stateful = self.key.is("apps", "StatefulSet") && !health.is_on_delete;
        let may_be_stuck = health.is_observed && health.pods.has_old_pods() && health.pods.ready < health.desired;
        self.failed_pod_due = (is_stateful && record.previous_pins.is_some() && may_be_stuck)
            .then(|| self.failed_pod_due.unwrap_or_else(|| Instant::now() + FIRST_LOOK));
    }
}

impl Reconcile<'_, '_> {
    /// Finds out by a dry run which copies the touch will name, and makes them.
    pub(super) async fn prepare_copies(&self, touch: &Touch<'_>) -> Option<()> {
        let is_pinned = self.update(|entry| entry.workload.record.previous_pins.is_some())?;
        if !is_pinned || touch.dry_run || self.context.options.copy_kinds.is_empty() {
            return None;
        }
        let mut dry_run = Touch::new(&self.context.client, &self.task.key, touch.purpose.clone());
        (dry_run.dry_run, dry_run.seen) = (true, touch.seen);
        let pins = Pins::parse(&dry_run.send().await.ok()?.object?.pins?);
        copies::make_all(self.context, &self.task.key.namespace, &pins).await;
        Some(())
    }

    pub(super) async fn replace_failed_pod(&self) -> Option<()> {
        let has_rolled_back = self.update(|entry| {
            entry.failed_pod_due = Some(Instant::now() + LOOK_PERIOD);
            entry.workload.changes().is_some_and(|changes| changes.returned_from().next().is_some())
        })?;
        let (client, key) = (&self.context.client, &self.task.key);
        let eviction = async {
            let (workload, pods) = self.read_with_pods().await?;
            let Some(pod) = failed_pod(&workload, pods.unwrap_or_default(), has_rolled_back) else { return Ok(None) };
            pods::evict(client, &key.namespace, &pod).await.map(|()| Some(pod))
        };
        match eviction.await {
            Ok(Some(Pod { name, uid, .. })) => {
                let message = format!("evicted pod {name}, which failed on a version that the template no longer has");
                self.update(|entry| entry.report(EventKind::Restarting, Vec::new(), message, hash(&uid)))
            }
            Ok(None) | Err(RequestError::NotFound | RequestError::Conflict) => None,
            Err(error) => {
                log::request_failed(&format!("{key}: cannot replace a pod that failed on an earlier version"), &error);
                None
            }
        }
    }
}

/// The lowest ordinal, since a StatefulSet makes no pod above one that is missing.
fn failed_pod(workload: &Stored, pods: Vec<Pod>, has_rolled_back: bool) -> Option<Pod> {
    // A replacement would otherwise be made from the old template again.
    let has_partition = workload.spec()["updateStrategy"]["rollingUpdate"]["partition"].as_u64() > Some(0);
    if !workload.is_observed() || has_partition || pods.iter().any(|pod| pod.state == PodState::Terminating) {
        return None;
    }
    let pins = Pins::of(workload.template());
    let has_failed = |pod: &Pod| match pod.state {
        PodState::Crashing(_) => true,
        PodState::Starting | PodState::NoLongerReady { .. } => {
            has_rolled_back || clock::now().duration_since(pod.created) >= START_GRACE
        }
        PodState::Ready { .. } | PodState::Blocked(_) | PodState::Terminating => false,
    };
    let is_outdated = |pod: &Pod| pod.pins.iter().any(|(source, version)| pins.version(source) != Some(version));
    let failed = pods.into_iter().filter(|pod| is_outdated(pod) && has_failed(pod));
    failed.min_by_key(|pod| (pod.name.len(), pod.name.clone()))
}
