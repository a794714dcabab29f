//! When to look for a pinned workload's *stray* pods: those that are not on the template's versions, and that its
//! controller does not replace.

use std::time::Duration;

use jiff::Timestamp;
use tokio::time::Instant;

use super::cached::Cached;
use crate::workload::Key;

/// The first look, and the period: where a bad value is known or a rollout is stuck, and where a pod is merely not ready.
const SOON: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(5));
const LATER: (Duration, Duration) = (Duration::from_secs(30), Duration::from_secs(60));

pub struct StrayPods {
    pub due: Instant,
    /// A source has held rejected content since the looks began, so even a ready pod may have read that.
    pub may_have_bad_value: bool,
    /// When a pod was first replaced for not being pinned. Replacing its successor would only go on for ever.
    pub replacing_since: Option<Timestamp>,
}

impl StrayPods {
    /// For a workload whose record or pods have changed.
    pub(super) fn look_if_needed(looks: &mut Option<Box<Self>>, key: &Key, workload: &Cached) {
        let is_rejected = has_rejection(workload);
        if workload.is_to_be_pinned() && (is_rejected || lacks_a_pod(workload)) {
            let due = Instant::now() + pace(key, workload).0;
            let looks =
                looks.get_or_insert_with(|| Box::new(Self { due, may_have_bad_value: false, replacing_since: None }));
            (looks.due, looks.may_have_bad_value) = (looks.due.min(due), looks.may_have_bad_value || is_rejected);
        }
    }

    /// After a look. Tells whether another is to come.
    pub fn look_again(&mut self, has_found_one: bool, key: &Key, workload: &Cached) -> bool {
        self.due = Instant::now() + if has_found_one { SOON.1 } else { pace(key, workload).1 };
        workload.is_to_be_pinned() && (has_found_one || lacks_a_pod(workload))
    }
}

/// A StatefulSet never replaces a pod that is not ready, and a pinned pod cannot heal by rereading its source.
fn pace(key: &Key, workload: &Cached) -> (Duration, Duration) {
    let may_be_stuck = key.is("apps", "StatefulSet") && workload.health.pods.has_old_pods();
    if may_be_stuck || has_rejection(workload) { SOON } else { LATER }
}

fn has_rejection(workload: &Cached) -> bool {
    workload.changes().is_some_and(|record| record.all_versions().any(|(_, it)| it.pinned && it.is_rejected()))
}

fn lacks_a_pod(Cached { health, .. }: &Cached) -> bool {
    health.pods.total > 0 && health.pods.ready < health.desired
}
