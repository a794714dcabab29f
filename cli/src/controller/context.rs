//! What the watcher's loop and its reconciles share. Nothing here is borrowed across an `await`.

use std::cell::RefCell;

use kube::Client;

use super::{
    copies::Copies,
    options::{Options, Role},
    probes::Probes,
    retry::Retry,
    rollout::Rollouts,
    store::{Cached, Store},
};
use crate::{
    cluster::{hash, lease::Leadership},
    report::{Event, EventKind, Reporter},
    workload::{Key, WorkloadObject, changes::Changes},
};

pub struct Context {
    pub client: Client,
    pub options: Options,
    /// `None` under `--dry-run`.
    pub leadership: Option<Leadership>,
    pub store: RefCell<Store>,
    pub rollouts: RefCell<Rollouts>,
    pub copies: RefCell<Copies>,
    pub probes: RefCell<Probes>,
    pub reporter: Reporter,
}

impl Context {
    /// Takes a workload from a list, a watch or a response.
    pub fn workload_written(&self, key: &Key, object: &WorkloadObject, is_first_list: bool) {
        if !self.store.borrow().has(key, object) {
            self.workload_deleted(key, false);
        }
        let mut store = self.store.borrow_mut();
        let before_rollout = store.workload_written(key, object, is_first_list);
        let Some(watched) = store.get(key) else { return };
        self.rollouts.borrow_mut().observe(key, &watched.workload);
        // Watches and responses overtake each other, and the store has the later of the two.
        if watched.workload.is_at(object) {
            let kept = watched.workload.record.previous_pins.as_slice();
            self.copies.borrow_mut().workload_written(key, object.pins.as_deref(), kept);
        }
        if let Some(before) = before_rollout {
            self.reporter.report(rollout_event(key, &before, &watched.workload));
        }
    }

    pub fn workload_deleted(&self, key: &Key, orphans_pods: bool) {
        self.store.borrow_mut().workload_deleted(key, orphans_pods);
        self.rollouts.borrow_mut().remove(key);
        self.copies.borrow_mut().workload_deleted(key);
    }

    /// The policy is back, so no write sits out its back-off.
    pub fn retry_writes(&self) {
        for (key, state) in self.rollouts.borrow_mut().states.iter_mut().filter(|(_, it)| it.retry.failures > 0) {
            self.store.borrow_mut().update(key, |_| state.retry = Retry::default());
        }
    }

    pub fn set_role(&self, role: Role) {
        if self.store.borrow().role != role {
            self.store.borrow_mut().set_role(role);
            self.rollouts.borrow_mut().forget_decisions();
            self.reporter.is_follower.set(role == Role::Follower);
        }
    }
}

/// For a record that shows a new rollout, whoever wrote it.
fn rollout_event(key: &Key, before: &Cached, after: &Cached) -> Event {
    let [earlier, mut returned] = [before, after]
        .map(|it| Vec::from_iter(it.changes().into_iter().flat_map(Changes::returned_from).map(ToString::to_string)));
    returned.retain(|source| !earlier.contains(source));
    let last_release = |workload: &Cached| workload.changes()?.last_release().map(|release| release.at);
    let had_its_turn =
        before.changes().is_some_and(Changes::is_paced_now) && last_release(after) > last_release(before);
    let (kind, message, sources) = if returned.is_empty() {
        let kind = if had_its_turn { EventKind::Released } else { EventKind::Restamped };
        (kind, String::new(), after.record.rolled_for.clone().unwrap_or_default())
    } else {
        (EventKind::RolledBack, format!("rolled back to an earlier version of {}", returned.join(", ")), returned)
    };
    Event { workload: key.clone(), uid: after.uid.clone(), kind, sources, message, occurrence: hash(&after.revision) }
}
