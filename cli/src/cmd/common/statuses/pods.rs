//! What a workload's pods add to its status. The policy cannot see them.

use kube::Client;
use restamp_policy::{
    pins::Pins,
    reason::{PolicyWarning, Reason},
    record::Verdict,
    source::SourceId,
};

use super::{PolicyClient, Row, arrival::Arrival, old_pods::SortedPods};
use crate::{
    cluster::error::RequestError,
    restart::{self, RestartState},
    workload::{
        pods::{self, Pod, PodState},
        status::Phase,
    },
};

/// Of the pods that are not pinned, so many are named.
const MAX_NAMED_PODS: usize = 5;

type Listed = Result<Option<Vec<Pod>>, RequestError>;

impl Row {
    /// Adds how far a pending restart is, or whether the pods have what the template has: of one source, or of all.
    pub async fn check_pods(&mut self, source: Option<&SourceId>, policy: &PolicyClient) {
        if self.phase == Phase::Waiting && self.workload.has_pending_restart() {
            self.check_restart(&policy.client).await;
        }
        let is_current = matches!(self.phase, Phase::Current | Phase::Unchecked);
        let is_pinned = !Pins::of(self.workload.template()).is_empty();
        if !is_current && !is_pinned {
            return;
        }
        let pods = pods::list(&policy.client, &self.workload).await;
        if is_pinned {
            self.warnings.extend(unpinned_pods(&pods).map(|text| PolicyWarning { reason: Reason::NotPinned, text }));
        }
        if is_current {
            self.check_arrival(pods, source, policy).await;
        }
    }

    async fn check_restart(&mut self, client: &Client) {
        match restart::inspect(client, &self.workload.id).await {
            Ok(state @ RestartState::Stopped(_)) => self.set(Phase::Stuck, Some(state.to_string())),
            Ok(state) => self.detail = Some(state.to_string()),
            Err(error) => self.detail = Some(format!("not checked: how far its restart is; {error}")),
        }
    }

    async fn check_arrival(&mut self, listed: Listed, source: Option<&SourceId>, policy: &PolicyClient) {
        let (workload, is_followed) = (self.workload.clone(), source.is_some());
        let record = workload.changes();
        let (pods, error) = match listed {
            Ok(Some(pods)) => (Some(SortedPods::of(pods, &workload, source, policy).await), None),
            other => (None, other.err()),
        };
        let is_for_another = source.zip(record.open_trial()).is_some_and(|(source, open)| {
            record.versions_of(source).and_then(|versions| versions.trial.as_ref()).is_none_or(|own| own.at != open.at)
        });
        let ready_since = |pod: &Pod| if let PodState::Ready { since } = pod.state { since } else { None };
        let last_ready = pods.iter().flat_map(|pods| &pods.current).filter_map(ready_since).max();
        self.ready_since = last_ready.map(|since| since.as_second().unsigned_abs());

        let (phase, detail) = match (Arrival::of(&workload, pods.as_ref(), is_for_another), error) {
            (Arrival::Failing(cause), _) => (Phase::Stuck, cause),
            (Arrival::Down(missing), _) => (Phase::Down, missing),
            (Arrival::Stray(pods), _) => (Phase::Waiting, pods),
            (Arrival::Rolling(missing), _) => (Phase::Rolling, missing),
            // Whoever follows a change waits to see that its pods start. To anyone else, that is no change under way.
            (Arrival::Starting(missing), _) if is_followed => (Phase::Rolling, missing),
            (_, Some(error @ RequestError::Forbidden { .. })) if is_followed => {
                (self.phase, format!("not checked: pods that are terminating; {error}"))
            }
            (_, None | Some(RequestError::Forbidden { .. })) => return,
            (_, Some(error)) => {
                (if is_followed { Phase::Rolling } else { self.phase }, format!("not checked: its pods; {error}"))
            }
        };
        if phase == self.phase {
            self.detail = Some(detail);
            return;
        }
        self.set(phase, Some(detail));
        self.has_failing_pods = phase == Phase::Stuck;
        self.sources = pods.into_iter().flat_map(|pods| pods.sources).collect();
        if self.sources.is_empty() {
            let on_trial = record.trials().filter(|(_, trial)| trial.verdict == Verdict::Pending);
            self.sources.extend(on_trial.map(|(source, _)| source.to_string()));
        }
    }
}

/// Names the pods that have started on a live source although their template pins it.
fn unpinned_pods(listed: &Listed) -> Option<String> {
    let pods = match listed {
        Ok(pods) => pods.as_ref()?,
        Err(error) => return Some(format!("not checked: whether its pods are pinned; {error}")),
    };
    let pods = Vec::from_iter(pods.iter().filter(|pod| pod.state != PodState::Terminating && !pod.unpinned.is_empty()));
    let source = pods.first()?.unpinned.first()?;
    let mut names = Vec::from_iter(pods.iter().take(MAX_NAMED_PODS).map(|pod| format!("pod/{}", pod.name)));
    names.extend((pods.len() > MAX_NAMED_PODS).then(|| format!("{} more", pods.len() - MAX_NAMED_PODS)));
    Some(format!(
        "not pinned: {} started on the live {source}; a pod that replaces one gets the copy",
        names.join(", ")
    ))
}
