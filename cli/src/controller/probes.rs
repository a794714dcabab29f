//! What lists cannot show. They show each write to a source or a workload, and nothing of the policy.
//!
//! Only the running policy knows its settings and its rules, so it is asked about one workload,
//! a *probe*, and its answer says whether it must be asked about the others.

use std::collections::BTreeMap;

use tokio::time::Instant;

use super::{
    informer::SourceScope,
    store::{Store, TouchOutcome, Watched},
};
use crate::workload::Key;

#[derive(Default)]
pub struct Probes {
    /// How many touches the policy has answered.
    pub answers: u64,
    /// A touch went unanswered, and none has been answered since.
    pub is_policy_silent: bool,
    /// The next answer shows that the policy is up, and under which settings.
    is_probing: bool,
}

impl Probes {
    /// `scopes` are where the informers see sources written.
    pub fn resync(&mut self, store: &mut Store, scopes: &[SourceScope]) {
        store.check_each(|watched| {
            let is_covered = |(origin, namespace)| scopes.iter().any(|scope| scope.covers(origin, namespace));
            watched.check.may_change_unseen() || !watched.places().all(is_covered)
        });
        self.probe(store);
        probe_the_left_out(store);
    }

    /// Follows up a workload's touch, whose last one had ended with `before`. Tells whether an outage has ended.
    pub fn follow_up(&mut self, store: &mut Store, key: &Key, now: TouchOutcome, before: Option<TouchOutcome>) -> bool {
        self.is_policy_silent = now == TouchOutcome::Unanswered || (self.is_policy_silent && !now.is_an_answer());
        if !now.is_an_answer() {
            if matches!(now, TouchOutcome::Unanswered | TouchOutcome::Failed) && !self.is_probing {
                self.probe(store);
            }
            return false;
        }
        if std::mem::take(&mut self.is_probing) {
            let settings = store.get(key).and_then(|watched| watched.check.settings);
            store.check_each(|other| other.check.is_answered() && other.check.settings != settings);
        }
        let is_back = before.is_some_and(TouchOutcome::is_silence);
        if is_back {
            end_outage(store);
        }
        if before == Some(TouchOutcome::LeftOut) {
            store.check_each(|it| it.key.namespace == key.namespace && it.check.is_left_out() && !it.is_pending());
        }
        is_back
    }

    /// Asks about the workload that the policy answered for longest ago.
    fn probe(&mut self, store: &mut Store) {
        let answered = || store.all().filter(|watched| watched.check.is_answered());
        let probe = answered().filter(|watched| !watched.is_pending()).min_by_key(|watched| watched.check.turn);
        self.is_probing = answered().next().is_some();
        if let Some(key) = probe.map(|watched| watched.key.clone()) {
            store.update(&key, |watched| watched.check.ask_in_background());
        }
    }
}

/// No workload sits out its back-off, or is taken to be left out for having missed the policy's return.
fn end_outage(store: &mut Store) {
    let is_silent = |watched: &Watched| watched.check.outcome.is_some_and(TouchOutcome::is_silence);
    let is_due_later = |watched: &Watched| watched.check.due().is_some_and(|(_, at)| at > Instant::now());
    store.update_each(
        |watched| watched.is_tracked() && is_silent(watched) && is_due_later(watched),
        |watched| {
            watched.check.retry.forget_isolation();
            watched.check.ask_in_background();
        },
    );
}

/// The policy's rules choose by namespace and kind, and a new label can bring a namespace under them.
fn probe_the_left_out(store: &mut Store) {
    let mut probes = BTreeMap::new();
    for Watched { key, check, .. } in store.all().filter(|watched| watched.check.is_left_out()) {
        let probe = probes.entry((&key.namespace, &key.resource.kind)).or_insert((check.turn, key));
        *probe = (check.turn, key).min(*probe);
    }
    for key in Vec::from_iter(probes.into_values().map(|(_, key)| key.clone())) {
        store.update(&key, |watched| watched.check.ask_in_background());
    }
}
