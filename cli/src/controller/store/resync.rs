//! What lists cannot show. They show each write to a source or a workload, and nothing of the policy.
//!
//! Only the running policy knows its settings and its rules, so it is asked about one workload,
//! a *probe*, and its answer says whether it must be asked about the others.

use std::collections::BTreeMap;

use tokio::time::Instant;

use super::{Entry, Store};
use crate::{
    controller::{informer::SourceScope, queue::Lane, retry::Retry},
    workload::{Key, status::Reason},
};

impl Store<'_> {
    /// `watched` is where the informers see sources written.
    pub fn resync(&mut self, watched: &[SourceScope]) {
        self.check_each(|entry| {
            let is_watched = |(origin, namespace)| watched.iter().any(|scope| scope.covers(origin, namespace));
            entry.check.may_change_unseen()
                || !entry.places().all(is_watched)
                || (entry.is_answered() && entry.check.settings.is_none())
        });
        self.probe();
        self.probe_the_left_out();
    }

    /// Follows up a touch that ended so, after one that had ended with `before`.
    pub fn learn_of_policy(&mut self, key: &Key, reason: Reason, before: Option<Reason>) {
        if !reason.is_an_answer() {
            if matches!(reason, Reason::Unanswered | Reason::Failed) && !self.is_probing {
                self.probe();
            }
            return;
        }
        if std::mem::take(&mut self.is_probing) {
            let settings = self.entries.get(key).and_then(|entry| entry.check.settings);
            self.check_each(|entry| entry.is_answered() && entry.check.settings != settings);
        }
        if matches!(before, Some(Reason::Unanswered | Reason::LeftOut)) {
            self.end_outage();
        }
        if before == Some(Reason::LeftOut) {
            self.check_each(|entry| entry.key.namespace == key.namespace && entry.is_left_out() && !entry.is_pending());
        }
    }

    /// The policy is back. No workload sits out its back-off, or is taken to be left out for having missed the return.
    fn end_outage(&mut self) {
        self.update_each(
            |entry| entry.rollout.as_ref().is_some_and(|rollout| rollout.retry.failures > 0),
            |entry| {
                if let Some(rollout) = &mut entry.rollout {
                    rollout.retry = Retry::default();
                }
            },
        );
        let is_silent = |entry: &Entry| matches!(entry.check.reason(), Some(Reason::Unanswered | Reason::LeftOut));
        let is_due_later = |entry: &Entry| entry.check.due().is_some_and(|(_, at)| at > Instant::now());
        self.update_each(
            |entry| entry.is_tracked() && is_silent(entry) && is_due_later(entry),
            |entry| {
                entry.check.retry.forget_isolation();
                entry.check.ask(Lane::Background, Instant::now());
            },
        );
    }

    /// Asks about the workload that the policy answered for longest ago.
    fn probe(&mut self) {
        let idle = self.entries().filter(|entry| entry.is_answered() && !entry.is_pending());
        let probe = idle.min_by_key(|entry| entry.check.turn).map(|entry| entry.key.clone());
        self.is_probing = probe.is_some() || self.entries().any(Entry::is_answered);
        if let Some(key) = probe {
            self.check(&key);
        }
    }

    /// The policy's rules choose by namespace and kind, and a new label can bring a namespace under them.
    fn probe_the_left_out(&mut self) {
        let mut probes = BTreeMap::new();
        for Entry { key, check, .. } in self.entries().filter(|entry| entry.is_left_out()) {
            let probe = probes.entry((&key.namespace, &key.resource.kind)).or_insert((check.turn, key));
            *probe = (check.turn, key).min(*probe);
        }
        for key in Vec::from_iter(probes.into_values().map(|(_, key)| key.clone())) {
            self.check(&key);
        }
    }

    fn check(&mut self, key: &Key) {
        self.update(key, |entry| entry.check.ask(Lane::Background, Instant::now()));
    }
}

impl Entry {
    fn is_answered(&self) -> bool {
        self.check.reason().is_some_and(Reason::is_an_answer)
    }

    fn is_left_out(&self) -> bool {
        self.check.reason() == Some(Reason::LeftOut)
    }
}
