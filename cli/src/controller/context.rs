//! What the watcher's loop and its reconciles share. Nothing here is borrowed across an `await`.

use std::cell::RefCell;

use kube::Client;
use restamp_policy::{record::Record, workload::Progress};

use super::{
    conditions::Conditions,
    copies::Copies,
    options::{Options, Role},
    probes::Probes,
    retry::Retry,
    rollout::Rollouts,
    store::{Cached, Store, Watched},
};
use crate::{
    cluster::{hash, lease::Leadership},
    report::{Event, EventKind, Reporter},
    workload::{Key, WorkloadObject},
};

pub struct Context {
    pub client: Client,
    pub options: Options,
    /// `None` under `--dry-run`.
    pub leadership: Option<Leadership>,
    pub store: RefCell<Store>,
    pub rollouts: RefCell<Rollouts>,
    pub copies: RefCell<Copies>,
    pub conditions: RefCell<Conditions>,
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
            let kept = &watched.workload.record.kept_pins;
            self.copies.borrow_mut().workload_written(key, object.pins.as_deref(), kept);
        }
        let event = before_rollout.map(|before| rollout_event(key, &before, &watched.workload));
        let has_news = event.is_some() || watched.rollback.is_some();
        // "Rolled back" is said once it is true.
        let tell = |watched: &mut Watched| {
            match event {
                Some(event) if event.kind == EventKind::RolledBack => watched.rollback = Some(Box::new(event)),
                Some(event) => self.reporter.report(event),
                None => {}
            }
            let Cached { health, .. } = &watched.workload;
            let progress = watched.workload.changes().map(|record| health.progress(record));
            let is_back = health.is_observed && !matches!(progress, Some(Progress::Underway(_) | Progress::Failed(_)));
            watched.rollback.take_if(|_| is_back).into_iter().for_each(|event| self.reporter.report(*event));
        };
        if has_news {
            store.update(key, tell);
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
        .map(|it| Vec::from_iter(it.changes().into_iter().flat_map(Record::returned_from).map(ToString::to_string)));
    returned.retain(|source| !earlier.contains(source));
    let last_trial = |workload: &Cached| workload.changes()?.last_trial().map(|trial| trial.at);
    let had_its_turn = before.changes().is_some_and(Record::is_paced_now) && last_trial(after) > last_trial(before);
    let lacks_pin =
        |it: &Cached| it.changes()?.all_versions().find(|(_, it)| it.needs_its_pin()).map(|(it, _)| it.to_string());
    let pinned = lacks_pin(before).filter(|_| lacks_pin(after).is_none() && last_trial(after) == last_trial(before));
    let (kind, message, sources) = if returned.is_empty() {
        let kind = if had_its_turn { EventKind::Released } else { EventKind::Restamped };
        let message =
            pinned.map(|source| format!("Rolling: onto the good version of {source}, since its change is halted"));
        (kind, message.unwrap_or_default(), after.record.rolled_for.clone().unwrap_or_default())
    } else {
        (EventKind::RolledBack, format!("rolled back to an earlier version of {}", returned.join(", ")), returned)
    };
    Event { workload: key.clone(), uid: after.uid.clone(), kind, sources, message, occurrence: hash(&after.revision) }
}
