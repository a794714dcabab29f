//! Whether a workload's pods have followed its template. The policy cannot see that.

use kube::Client;
use restamp_policy::{
    pins::Pins,
    reason::{PolicyWarning, Reason},
};

use super::{PolicyClient, Row};
use crate::{
    restart::{self, RestartState},
    workload::{
        Stored,
        pods::{self, PodState},
        progress::RolloutProgress,
        status::Phase,
    },
};

/// Of the pods that are not pinned, so many are named.
const MAX_NAMED_PODS: usize = 5;

impl Row {
    /// Adds how far a pending restart is, or whether pods with old stamps remain.
    pub async fn check_pods(&mut self, policy: &PolicyClient) {
        match self.phase {
            Phase::Waiting if self.workload.has_pending_restart() => self.check_restart(&policy.client).await,
            Phase::Current | Phase::Unchecked if self.workload.may_have_old_pods() => self.check_stamps(policy).await,
            _ => {}
        }
        if !Pins::of(self.workload.template()).is_empty() {
            let text = unpinned_pods(&policy.client, &self.workload).await;
            self.warnings.extend(text.map(|text| PolicyWarning { reason: Reason::NotPinned, text }));
        }
    }

    async fn check_restart(&mut self, client: &Client) {
        match restart::inspect(client, &self.workload.id).await {
            Ok(state @ RestartState::Stopped(_)) => self.set(Phase::Stuck, Some(state.to_string())),
            Ok(state) => self.detail = Some(state.to_string()),
            Err(error) => self.detail = Some(format!("not checked: how far its restart is; {error}")),
        }
    }

    async fn check_stamps(&mut self, policy: &PolicyClient) {
        let workload = self.workload.clone();
        let Some(record) = workload.live_record() else { return };
        let has_rolled = record.rolls > 0;
        let sources = match old_stamps(&policy.client, &workload, has_rolled).await {
            Some(names) if names.is_empty() => return,
            Some(names) => policy.evaluator.stamp_sources(&workload).of(&names),
            // Without the pods to look at, old ones count as old in their configuration too.
            None if has_rolled && workload.id.is_built_in() => Vec::new(),
            None => return,
        };
        match workload.rollout_progress() {
            RolloutProgress::Complete => return,
            RolloutProgress::Underway(missing) => self.set(Phase::Rolling, Some(missing)),
            RolloutProgress::Stuck(cause) => self.set(Phase::Stuck, Some(cause)),
        }
        self.sources = sources;
    }
}

/// Names the pods that have started on a live source although their template pins it.
async fn unpinned_pods(client: &Client, workload: &Stored) -> Option<String> {
    let mut pods = match pods::list(client, workload).await {
        Ok(pods) => pods?,
        Err(error) => return Some(format!("not checked: whether its pods are pinned; {error}")),
    };
    pods.retain(|pod| pod.state != PodState::Terminating && !pod.unpinned.is_empty());
    let source = pods.first()?.unpinned.first()?;
    let mut names = Vec::from_iter(pods.iter().take(MAX_NAMED_PODS).map(|pod| format!("pod/{}", pod.name)));
    names.extend((pods.len() > MAX_NAMED_PODS).then(|| format!("{} more", pods.len() - MAX_NAMED_PODS)));
    Some(format!(
        "not pinned: {} started on the live {source}; a pod that replaces one gets the copy",
        names.join(", ")
    ))
}

/// The stamps in which some pod differs from the template. `None` if the pods cannot be listed.
async fn old_stamps(client: &Client, workload: &Stored, has_rolled: bool) -> Option<Vec<String>> {
    let mut pods = pods::list(client, workload).await.ok()??;
    pods.retain(|pod| pod.state != PodState::Terminating);
    let is_old = |(name, due): &(String, String)| pods.iter().any(|pod| pod.has_old_stamp((name, due), has_rolled));
    Some(workload.stamps().into_iter().filter(is_old).map(|(name, _)| name).collect())
}
