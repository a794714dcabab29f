//! Which workloads have other conditions than they should, and when to reset those.
//!
//! The policy sets the conditions whenever a status is written. So the watcher writes only where no controller does,
//! as for a StatefulSet whose record has changed, and where it knows more than the record.

use std::{collections::BTreeMap, time::Duration};

use restamp_policy::conditions::{self, Condition};
use tokio::time::Instant;

use super::{
    options::Role,
    retry::{MAX_SLOW_DELAY, Retry},
    rollout::{RolloutState, Rollouts},
    store::{TouchOutcome, Watched},
};
use crate::{
    cluster::hash,
    workload::{Key, conditions::are_for, status::WaitCause},
};

/// By then a controller has written the status of a new generation, and the policy has done the rest.
const CONTROLLERS_TURN: Duration = Duration::from_secs(2);

/// A tool takes the end of `Reconciling` for success, so trouble must last this long to end it.
const PATIENCE: Duration = Duration::from_secs(10);

/// After this many failed tries to write a release or a verdict, the change counts as standing still.
const MAX_FAILED_WRITES: u8 = 3;

pub struct Conditions {
    /// Without `--conditions`, none is due.
    is_on: bool,
    is_policy_silent: bool,
    mismatches: BTreeMap<Key, Mismatch>,
}

struct Mismatch {
    /// A hash of the conditions that are due.
    due: u64,
    at: Instant,
    kept: Option<Box<Condition>>,
    retry: Retry,
}

impl Conditions {
    pub fn new(is_on: bool) -> Self {
        Self { is_on, is_policy_silent: false, mismatches: BTreeMap::new() }
    }

    /// Tells whether that is news, which bears on every workload in a change.
    pub fn note_silence(&mut self, is_policy_silent: bool) -> bool {
        std::mem::replace(&mut self.is_policy_silent, is_policy_silent) != is_policy_silent && self.is_on
    }

    /// When the workload's conditions must be reset, if they must.
    pub fn next_reset(
        &mut self,
        key: &Key,
        watched: Option<&Watched>,
        rollouts: &Rollouts,
        role: Role,
    ) -> Option<Instant> {
        let earlier = self.mismatches.remove(key);
        let watched = watched.filter(|_| are_for(key) && matches!(role, Role::Leader | Role::Alone))?;
        let (due, delay) = self.due(watched, rollouts, role);
        if watched.workload.conditions.are(&due) {
            return None;
        }
        let mismatch = earlier.filter(|earlier| earlier.due == hash(&due)).unwrap_or_else(|| Mismatch {
            due: hash(&due),
            at: Instant::now() + delay,
            kept: due.into_iter().find(Condition::is_override).map(Box::new),
            retry: Retry::default(),
        });
        let at = mismatch.retry.not_before(mismatch.at);
        self.mismatches.insert(key.clone(), mismatch);
        Some(at)
    }

    /// Gives the override that the reset is to set, if any. It counts as failed until the conditions are right.
    pub fn start_reset(&mut self, key: &Key) -> Option<Option<Condition>> {
        let mismatch = self.mismatches.get_mut(key)?;
        mismatch.retry.back_off(MAX_SLOW_DELAY);
        Some(mismatch.kept.as_deref().cloned())
    }

    /// The conditions that the workload should have, and how long it may have others.
    fn due(&self, watched: &Watched, rollouts: &Rollouts, role: Role) -> (Vec<Condition>, Duration) {
        let Watched { key, workload, check, .. } = watched;
        let delay = if workload.health.is_observed { Duration::ZERO } else { CONTROLLERS_TURN };
        let Some(record) = workload.changes().filter(|_| self.is_on) else { return (Vec::new(), delay) };
        // Only the policy writes the record, so without it the record may tell of what has ended.
        if self.is_policy_silent || check.outcome.is_some_and(TouchOutcome::is_silence) {
            return (Vec::new(), PATIENCE);
        }
        let has_old_pods = !workload.health.is_observed || workload.health.pods.has_old_pods();
        let mut due = conditions::of(record, &key.to_string(), has_old_pods);
        if let Some(reconciling) = due.iter_mut().find(|it| it.awaits_the_watcher())
            && let Some(cause) = rollouts.get(key).and_then(|state| standstill(state, rollouts, role))
        {
            *reconciling = Condition::blocked(&cause);
            return (due, PATIENCE);
        }
        (due, delay)
    }
}

/// Why a change may stand still for any time, although the record shows it under way.
fn standstill(state: &RolloutState, rollouts: &Rollouts, role: Role) -> Option<String> {
    let is_paused = |other: &Key| rollouts.get(other).and_then(RolloutState::waits_for) == Some(&WaitCause::Paused);
    match state.waits_for() {
        _ if role == Role::Alone => Some("the watcher does not have the Lease".to_owned()),
        _ if state.retry.failures >= MAX_FAILED_WRITES => Some("the watcher cannot move the change on".to_owned()),
        Some(WaitCause::Order(other) | WaitCause::NoEvidence(other)) if is_paused(other) => {
            Some(format!("{other} goes first, and its change is paused"))
        }
        Some(
            cause @ (WaitCause::PausePeriod
            | WaitCause::InvalidNamespaceOrder
            | WaitCause::NamespaceUnread(_)
            | WaitCause::ReplicaUnread(_)
            | WaitCause::Listing(_)),
        ) => Some(cause.to_string()),
        _ => None,
    }
}
