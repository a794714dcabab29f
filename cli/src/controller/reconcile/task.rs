//! One action for one workload, with its way to what is known of that workload.

use std::rc::Rc;

use crate::{
    cluster::error::RequestError,
    controller::{actions::Action, context::Context, rollout::RolloutState, store::Watched},
    report::{Event, EventKind},
    workload::{
        Key, Stored, WorkloadObject,
        pods::{self, Pod},
    },
};

/// Its methods give `None`, and change nothing, once the workload is deleted or another has its name.
pub struct Task<'a> {
    pub context: &'a Context,
    pub key: Key,
    pub action: Action,
    uid: Option<Rc<str>>,
}

impl<'a> Task<'a> {
    pub fn start(context: &'a Context, key: Key, action: Action) -> Self {
        let mut store = context.store.borrow_mut();
        if matches!(action, Action::Check(_)) {
            store.start_check(&key);
        }
        Self { context, uid: store.get(&key).and_then(|watched| watched.workload.uid.clone()), key, action }
    }

    pub fn update<T>(&self, update: impl FnOnce(&mut Watched) -> T) -> Option<T> {
        let mut store = self.context.store.borrow_mut();
        store.update(&self.key, |watched| (watched.workload.uid == self.uid).then(|| update(watched)))?
    }

    /// Also `None` unless the workload is in a change.
    pub fn rollout<T>(&self, update: impl FnOnce(&mut RolloutState) -> T) -> Option<T> {
        self.update(|_| self.context.rollouts.borrow_mut().states.get_mut(&self.key).map(|state| update(state)))?
    }

    /// Takes the workload from a response, which must not bring back one that was deleted meanwhile.
    pub fn observe(&self, object: &WorkloadObject) {
        if self.context.store.borrow().has(&self.key, object) {
            self.context.workload_written(&self.key, object, false);
        }
    }

    pub fn report(&self, kind: EventKind, sources: Vec<String>, message: String, occurrence: u64) {
        let (workload, uid) = (self.key.clone(), self.uid.clone());
        self.context.reporter.report(Event { workload, uid, kind, sources, message, occurrence });
    }

    /// The workload as it is now, and its pods unless it has no selector.
    pub async fn read_with_pods(&self) -> Result<(Stored, Option<Vec<Pod>>), RequestError> {
        let workload = Stored::read(&self.context.client, &self.key).await?;
        self.observe(&workload.without_template());
        let pods = pods::list(&self.context.client, &workload).await?;
        Ok((workload, pods))
    }
}
