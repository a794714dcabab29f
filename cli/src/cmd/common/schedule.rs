//! What the watcher's planner makes of some workloads' records: halts, causes of waiting and steps.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    time::Duration,
};

use kube::Client;
use restamp_policy::{
    record::{Change, Record, Trial, Verdict},
    source::SourceId,
};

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
    workload::{
        Key, Stored, WorkloadId,
        health::Risk,
        order,
        replica::{Names, Replica},
        status::WaitCause,
    },
};

#[derive(Default)]
pub(crate) struct Schedule {
    halts: Vec<HaltedSource>,
    /// For each workload, the places in `halts` of those that concern it.
    halts_by_workload: BTreeMap<Key, Vec<usize>>,
    /// The source and the failed workload of each halt that may yet end by itself.
    retried: BTreeSet<(String, String)>,
    pub decisions: BTreeMap<Key, Decision>,
    participants: Vec<Participant>,
    /// For each source's kind and name, the places in `participants` of its users.
    users: HashMap<String, BTreeSet<usize>>,
    /// Read only while a paced change is under way.
    watchers: Option<Watchers>,
    published_pace: Option<Pace>,
    /// Each Namespace is read once.
    orders: BTreeMap<String, Result<Option<i32>, RequestError>>,
    /// So is each change that only its content can show to be a replica's. `None` if the user may not read it.
    names: HashMap<(String, SourceId, Change), Option<Names>>,
}

impl Schedule {
    pub async fn update<'a>(&mut self, client: &Client, workloads: impl IntoIterator<Item = (&'a Stored, &'a Record)>) {
        self.participants.clear();
        for (workload, record) in workloads.into_iter().filter(|(_, record)| record.has_changes()) {
            let order = match record.wait.as_ref().filter(|wait| wait.paced).map(|wait| wait.order) {
                Some(None) => self.order_of(client, &workload.id.namespace).await,
                own => Some(own.flatten().unwrap_or_default()),
            };
            let (key, record, health) = (Key::new(workload.id.clone()), record.clone(), workload.health());
            self.participants.push(Participant { key, record, names: BTreeMap::new(), health, order });
        }
        self.name_replicas(client).await;
        let is_under_way = |Participant { record, .. }: &Participant| {
            record.is_paced_now()
                || record.trials().any(|(_, it)| matches!(it.verdict, Verdict::Pending | Verdict::Failed))
        };
        self.watchers =
            if self.participants.iter().any(is_under_way) { Some(Watchers::find(client).await) } else { None };
        self.published_pace = self.participants.iter().find_map(|one| self.watchers.as_ref()?.pace(&one.key.namespace));

        let mut members = Vec::from_iter(self.participants.iter().map(Participant::member));
        let plan = planner::plan(&mut members, self.pace().max_rolling);
        self.decisions = members.iter().map(|member| member.key.clone()).zip(plan.decisions).collect();
        self.halts = plan.halts;
        self.index();
    }

    /// Those that the workload has caused, or waits behind.
    pub fn halts_of(&self, id: &WorkloadId) -> impl Iterator<Item = &HaltedSource> {
        self.halts_by_workload.get(id).into_iter().flatten().map(|place| &self.halts[*place])
    }

    /// Whether the workload that failed tries that content again, as after a fix of another source. Its pass ends the halt.
    pub fn is_retried(&self, halted: &HaltedSource) -> bool {
        self.retried.contains(&(halted.source.clone(), halted.halt.workload.clone()))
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

    /// For a source's kind and name, as if its users had `--max-rolling` to themselves.
    pub fn steps(&self, source: &str, remarks: &mut Remarks) -> BTreeMap<Key, usize> {
        self.add_assumptions(remarks);
        let users = self.users.get(source).into_iter().flatten().map(|place| self.participants[*place].clone());
        let users = Vec::from_iter(users);
        #[cfg(test)]
        Stored::count_looks(users.len());
        forecast::steps(&users, source, self.pace().max_rolling)
    }

    /// So that a question about one change takes no time for the others.
    fn index(&mut self) {
        (self.users, self.halts_by_workload, self.retried) = Default::default();
        for (place, one) in self.participants.iter().enumerate() {
            for (source, _) in one.record.all_versions() {
                self.users.entry(source.without_namespace().to_owned()).or_default().insert(place);
            }
        }
        let by_name = HashMap::<_, _>::from_iter(self.participants.iter().map(|one| (one.key.to_string(), one)));
        for (place, halted) in self.halts.iter().enumerate() {
            for key in BTreeSet::from_iter(halted.failed.iter().chain(&halted.waiting)) {
                self.halts_by_workload.entry(key.clone()).or_default().push(place);
            }
            if by_name.get(&halted.halt.workload).is_some_and(|failed| self.tries_again(failed, halted)) {
                self.retried.insert((halted.source.clone(), halted.halt.workload.clone()));
            }
        }
    }

    fn tries_again(&self, Participant { key, record, .. }: &Participant, halted: &HaltedSource) -> bool {
        let own = record.all_versions().find(|(source, _)| source.without_namespace() == halted.source);
        let Some((_, versions)) = own.filter(|(_, versions)| !versions.is_rejected()) else { return false };
        let is_undecided = |trial: &Trial| match trial.verdict {
            Verdict::Pending => true,
            Verdict::Exempt => trial.at > halted.halt.at && trial.failure.is_none(),
            Verdict::Passed | Verdict::Failed => false,
        };
        let is_under_way = versions.waiting.is_none() && record.last_trial().is_some_and(is_undecided);
        let Decision { release, waits_for, .. } = &self.decisions[key];
        let is_next = release.is_some() || waits_for.as_ref().is_some_and(WaitCause::is_turn);
        (is_under_way || is_next) && self.has_watcher(key) != Some(false)
    }

    fn add_assumptions(&self, remarks: &mut Remarks) {
        if self.watchers.is_some() && self.published_pace.is_none() {
            remarks.add_note(
                "steps assume the default --max-rolling and --bake, since no watcher's Lease shows its own".to_owned(),
            );
        }
        for error in self.orders.values().filter_map(|order| order.as_ref().err()) {
            remarks.add_unchecked("restamp/order on Namespaces", error);
        }
    }

    fn pace(&self) -> Pace {
        self.published_pace.unwrap_or_default()
    }

    /// For the sources of which a change waits, and that several namespaces have.
    async fn name_replicas(&mut self, client: &Client) {
        let local = |one: &Participant| {
            let changes = one
                .record
                .all_versions()
                .filter_map(|(source, it)| Some((source, it.last_change()?, it.waiting.is_some())));
            let placed = |source: &SourceId| source.namespace().unwrap_or(&one.key.namespace).to_owned();
            Vec::from_iter(
                changes
                    .filter(|(_, it, _)| it.local)
                    .map(|(source, it, waits)| ((placed(source), source.clone(), it.clone()), waits)),
            )
        };
        let mut homes: BTreeMap<String, (BTreeSet<String>, bool)> = BTreeMap::new();
        for ((namespace, source, _), waits) in self.participants.iter().flat_map(local) {
            let (namespaces, is_wanted) = homes.entry(source.without_namespace().to_owned()).or_default();
            namespaces.insert(namespace);
            *is_wanted |= waits;
        }
        homes.retain(|_, (namespaces, is_wanted)| *is_wanted && namespaces.len() > 1);
        for one in &mut self.participants {
            for (key, _) in
                local(one).into_iter().filter(|((_, source, _), _)| homes.contains_key(source.without_namespace()))
            {
                if !self.names.contains_key(&key) {
                    let replica = Replica::read(client.clone(), key.0.clone(), key.1.clone()).await;
                    self.names.insert(key.clone(), replica.ok().map(|replica| replica.names(&key.2)));
                }
                one.names.extend(self.names[&key].map(|names| (key.1, names)));
            }
        }
    }

    async fn order_of(&mut self, client: &Client, namespace: &str) -> Option<i32> {
        if !matches!(self.orders.get(namespace), Some(Ok(_) | Err(RequestError::Forbidden { .. }))) {
            self.orders.insert(namespace.to_owned(), order::of_namespace(client, namespace).await);
        }
        self.orders[namespace].clone().unwrap_or(Some(0))
    }
}
