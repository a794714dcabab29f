//! What the watcher's planner makes of some workloads' records: halts, causes of waiting and steps.

use std::{collections::BTreeMap, time::Duration};

use kube::Client;

use super::answer::Remarks;
use crate::{
    cluster::{
        error::RequestError,
        lease::{Pace, Watchers},
    },
    controller::rollout::{
        HaltedSource,
        forecast::{self, Participant},
        planner::{self, Decision},
    },
    workload::{Key, Stored, WorkloadId, changes::Changes, health::Risk, order},
};

#[derive(Default)]
pub(crate) struct Schedule {
    pub halts: Vec<HaltedSource>,
    pub decisions: BTreeMap<Key, Decision>,
    participants: Vec<Participant>,
    /// Read only while a paced change is under way.
    watchers: Option<Watchers>,
    /// Each Namespace is read once.
    orders: BTreeMap<String, Result<Option<i32>, RequestError>>,
}

impl Schedule {
    pub async fn update<'a>(&mut self, client: &Client, workloads: impl IntoIterator<Item = (&'a Stored, Changes)>) {
        self.participants.clear();
        for (workload, changes) in workloads.into_iter().filter(|(_, changes)| *changes != Changes::default()) {
            let order = match changes.wait.as_ref().filter(|wait| wait.is_paced).map(|wait| wait.order) {
                Some(None) => self.order_of(client, &workload.id.namespace).await,
                own => Some(own.flatten().unwrap_or_default()),
            };
            let health = workload.health();
            self.participants.push(Participant { key: Key::new(workload.id.clone()), changes, health, order });
        }
        let is_under_way =
            |Participant { changes, .. }: &Participant| changes.is_paced_now() || changes.open_release().is_some();
        self.watchers =
            if self.participants.iter().any(is_under_way) { Some(Watchers::find(client).await) } else { None };

        let members = Vec::from_iter(self.participants.iter().map(Participant::member));
        let plan = planner::plan(&members, self.pace().max_rolling);
        self.decisions = members.iter().map(|member| member.key.clone()).zip(plan.decisions).collect();
        self.halts = plan.halts;
    }

    /// Whether a watcher runs for the workload, if that is known.
    pub fn has_watcher(&self, id: &WorkloadId) -> Option<bool> {
        self.watchers.as_ref()?.cover(&id.namespace)
    }

    /// Sorts workloads as the planner prefers them for the first step.
    pub fn rank(&self, id: &WorkloadId) -> Option<(bool, i32, Risk)> {
        let member = self.participants.iter().find(|one| *one.key == *id)?.member();
        Some((!member.gives_evidence, member.order, member.risk))
    }

    pub fn bake(&self) -> Duration {
        Duration::from_secs(self.pace().bake_seconds.into())
    }

    /// Over all changes together.
    pub fn rounds(&self, remarks: &mut Remarks) -> BTreeMap<Key, usize> {
        self.add_assumptions(remarks);
        forecast::rounds(&self.participants, self.pace().max_rolling)
    }

    /// For a source's kind and name.
    pub fn steps(&self, source: &str, remarks: &mut Remarks) -> BTreeMap<Key, usize> {
        self.add_assumptions(remarks);
        forecast::steps(&self.participants, source, self.pace().max_rolling)
    }

    fn add_assumptions(&self, remarks: &mut Remarks) {
        if self.watchers.is_some() && self.published_pace().is_none() {
            remarks.add_note(
                "steps assume the default --max-rolling and --bake, since no watcher's Lease shows its own".to_owned(),
            );
        }
        for error in self.orders.values().filter_map(|order| order.as_ref().err()) {
            remarks.add_unchecked("restamp/order on Namespaces", error);
        }
    }

    fn pace(&self) -> Pace {
        self.published_pace().unwrap_or_default()
    }

    fn published_pace(&self) -> Option<Pace> {
        self.participants.iter().find_map(|one| self.watchers.as_ref()?.pace(&one.key.namespace))
    }

    async fn order_of(&mut self, client: &Client, namespace: &str) -> Option<i32> {
        if !matches!(self.orders.get(namespace), Some(Ok(_) | Err(RequestError::Forbidden { .. }))) {
            self.orders.insert(namespace.to_owned(), order::of_namespace(client, namespace).await);
        }
        self.orders[namespace].clone().unwrap_or(Some(0))
    }
}
