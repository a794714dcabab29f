//! Whether a workload's pods have what its template has. `status` and `rollout status` both go by this table.

use jiff::SignedDuration;

use super::old_pods::SortedPods;
use crate::{
    cluster::clock,
    report::some_of,
    workload::{
        Stored,
        pods::{Pod, PodState},
        progress::{RolloutProgress, START_TIME},
    },
};

/// Each but the first says why.
pub(super) enum Arrival {
    Complete,
    /// No pod has an old value, and some are not ready yet, as after any deploy or scale-up.
    Starting(String),
    /// Pods with an old value are being replaced, or are ending.
    Rolling(String),
    /// Pods may have an old value, and nothing replaces them.
    Stray(String),
    /// No pod has been ready for longer than a start takes.
    Down(String),
    /// New pods crash, or will not come.
    Failing(String),
}

impl Arrival {
    /// `pods` is `None` if they cannot be listed. `is_for_another` says that the rollout is another source's.
    pub fn of(workload: &Stored, pods: Option<&SortedPods>, is_for_another: bool) -> Self {
        use RolloutProgress::*;
        let no_pods = SortedPods::default();
        let SortedPods { current, old, stray, .. } = pods.unwrap_or(&no_pods);
        let has_unseen_old_pods = pods.is_none() && may_have_unseen_old_pods(workload);
        let progress = match has_unseen_old_pods || old.iter().any(|pod| pod.state != PodState::Terminating) {
            true => workload.rollout_progress(),
            false => workload.progress_of_new_pods(),
        };
        let crash = current.iter().find_map(|pod| match &pod.state {
            PodState::Crashing(cause) => Some(format!("pod {} keeps crashing ({cause})", pod.name)),
            _ => None,
        });
        let has_old_pods = has_unseen_old_pods || !old.is_empty();
        let all_have_it = !has_old_pods && stray.is_empty();
        let ready =
            pods.map_or(workload.pod_counts().ready, |_| current.iter().filter(|it| it.is_ready()).count() as u64);
        let is_stuck = matches!(progress, Stuck(_));
        // All the pods that it needs run on the value, so whatever else is rolling or failing is not this change.
        let has_other_trouble = ready >= workload.desired_pods() && (is_for_another || is_stuck || crash.is_some());
        // The value works, and the other pods lack a node, an image or quota, as when an autoscaler has added one.
        let lacks_only_room = current.iter().any(Pod::is_ready)
            && current.iter().all(|pod| pod.is_ready() || pod.state == PodState::Terminating || cannot_start(pod))
            && (is_stuck || current.iter().any(cannot_start) || workload.cannot_create_pods());

        // The first row that fits decides.
        match (progress, crash) {
            (Complete, _) if all_have_it => Self::Complete,
            _ if all_have_it && (has_other_trouble || lacks_only_room) => Self::Complete,
            (Stuck(cause), _) | (_, Some(cause)) => Self::Failing(cause),
            (Underway(missing), None) if is_down(current.iter().chain(old).chain(stray)) => Self::Down(missing),
            (Underway(missing), None) if has_old_pods => Self::Rolling(missing),
            (Complete, None) if has_unseen_old_pods => {
                Self::Rolling("pods with the old value have not ended".to_owned())
            }
            (Complete, None) if has_old_pods => Self::Rolling(format!("the old value still runs in {}", names(old))),
            (Underway(missing), None) if stray.is_empty() => Self::Starting(missing),
            (_, None) => Self::Stray(format!(
                "an earlier value may still run in {}, which read the live source before its last write; delete each",
                names(stray)
            )),
        }
    }
}

/// Without the pods to look at, old ones count as old in their configuration too.
fn may_have_unseen_old_pods(workload: &Stored) -> bool {
    // Another kind's status may not count updated pods.
    let has_counts = workload.id.is_built_in() || workload.rollout_progress() != RolloutProgress::Complete;
    has_counts && workload.has_taken_a_change() && workload.may_have_old_pods()
}

fn cannot_start(pod: &Pod) -> bool {
    matches!(pod.state, PodState::Unscheduled | PodState::Blocked(_))
}

fn is_down<'a>(pods: impl Iterator<Item = &'a Pod>) -> bool {
    let is_overdue = |pod: &Pod| {
        let allowed = SignedDuration::try_from(pod.starts.allowed).unwrap_or_default().max(START_TIME);
        !pod.is_ready() && clock::now().duration_since(pod.unready_since) > allowed
    };
    let mut pods = pods.filter(|pod| pod.state != PodState::Terminating).peekable();
    pods.peek().is_some() && pods.all(is_overdue)
}

fn names(pods: &[Pod]) -> String {
    some_of(&Vec::from_iter(pods.iter().map(|pod| format!("pod/{}", pod.name))))
}
