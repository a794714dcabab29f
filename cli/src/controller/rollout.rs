//! Paced rollouts: a change goes to one workload, then to ever more, and halts at the first that fails.
//!
//! The policy keeps a paced workload's change waiting. `planner` decides who is released next, and
//! `analysis` how a released workload is doing. Both are pure. [`Rollouts`] feeds them from the store,
//! and leaves their decisions in the entries for the reconcile to carry out.

mod analysis;
mod blocker;
mod content;
pub(crate) mod forecast;
mod grant;
mod halts;
mod inspection;
mod member;
mod milestones;
mod namespaces;
pub(crate) mod planner;
mod state;

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    time::Duration,
};

use kube::Client;
use restamp_policy::record::Verdict;
use tokio::time::Instant;

pub(crate) use self::{blocker::Blocker, halts::HaltedChange, member::Member};
pub(super) use self::{
    inspection::{Finding, Inspection},
    state::RolloutState,
};
use self::{milestones::Milestones, namespaces::NamespaceOrders, planner::Plan};
use super::store::{Entry, Role, Store};
use crate::{
    cluster::{clock, hash},
    report::{Event, EventKind, log},
    workload::{
        Key,
        changes::{Changes, Release, bare_name},
    },
};

/// Planning takes time in proportion to the workloads, so what changes is collected for this long.
const BATCH: Duration = Duration::from_millis(50);

/// How soon to plan again while a change is out and nothing happens, since windows open and bakes end.
const TICK: Duration = Duration::from_secs(1);

/// A workload's watch may show a wait this much sooner than the source's watch shows its cause.
const WATCH_SKEW: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    pub max_rolling: usize,
    pub bake: Duration,
    pub deadline: Duration,
}

pub(super) struct Rollouts {
    limits: Limits,
    pub namespaces: NamespaceOrders,
    milestones: Milestones,
    /// The Events of the halts that stand, by the workload that failed.
    reported_halts: BTreeMap<String, Event>,
    planned: Instant,
    next_tick: Option<Instant>,
}

/// The workloads that the policy has yet to see. No change starts before the last user of its source,
/// which may have the lowest order.
#[derive(Default)]
struct Unchecked<'a> {
    since_the_start: Option<&'a Key>,
    /// For each source's name, the workload with the oldest write.
    since_a_write: HashMap<&'a str, (Instant, &'a Key)>,
}

impl Rollouts {
    pub fn new(client: Client, limits: Limits) -> Self {
        let (namespaces, reported_halts) = (NamespaceOrders::new(client), BTreeMap::new());
        Self {
            limits,
            namespaces,
            milestones: Milestones::default(),
            reported_halts,
            planned: Instant::now(),
            next_tick: None,
        }
    }

    /// Gives the time of the next plan. With `unable`, nothing is released.
    pub fn plan_if_due(&mut self, store: &mut Store, unable: Option<Blocker>) -> Option<Instant> {
        let due = |this: &Self, store: &Store| store.needs_plan.then_some(this.planned + BATCH).or(this.next_tick);
        if store.role != Role::DryRun && due(self, store)? <= Instant::now() {
            self.plan(store, unable);
            (self.planned, store.needs_plan) = (Instant::now(), false);
        }
        due(self, store).filter(|_| store.role != Role::DryRun)
    }

    fn plan(&mut self, store: &mut Store, unable: Option<Blocker>) {
        let (limits, leads) = (self.limits, store.role == Role::Leader);
        let is_active = |entry: &&Entry| {
            entry
                .rollout
                .as_ref()
                .zip(entry.workload.changes())
                .is_some_and(|(it, changes)| it.is_active(changes, &limits))
        };
        let active = Vec::from_iter(store.entries().filter(is_active).map(|entry| entry.key.clone()));
        for key in &active {
            store.update(key, |entry| entry.advance_rollout(&limits));
        }

        let unchecked = Unchecked::of(store);
        let entries = store.entries().filter(|_| !active.is_empty());
        let members =
            Vec::from_iter(entries.filter_map(|entry| self.member(entry, &unchecked, unable.as_ref(), leads)));
        let Plan { decisions, halts, is_under_way } = planner::plan(&members, limits.max_rolling);
        let decided =
            members.iter().zip(decisions).filter(|(member, it)| it.is_watched || member.changes.wait.is_some());
        let decided = Vec::from_iter(decided.map(|(member, decision)| (member.key.clone(), member.order, decision)));

        let mut next_tick = (!active.is_empty()).then(|| Instant::now() + TICK);
        for (key, order, decision) in decided {
            store.update(&key, |entry| entry.take_decision(decision, order, leads, &limits));
        }
        let bake_ends = active.iter().filter_map(|key| store.entry(key)?.rollout.as_ref()?.bake_end(&limits));
        next_tick = next_tick.into_iter().chain(bake_ends.filter(|end| *end > Instant::now())).min();
        self.next_tick = next_tick;
        self.milestones.report(store);

        if let Some(Blocker::NoLease(error)) = unable.filter(|_| is_under_way) {
            log::warn_once(&format!("paced changes wait, since the watcher does not have the Lease: {error}"));
        }
        let halted = BTreeSet::from_iter(halts.iter().map(|halt| &halt.source));
        store.reporter.metrics.halted.set(halted.len() as u64);
        self.report_halts(store, if leads { &halts } else { &[] }, leads);
    }

    fn member<'a>(
        &mut self,
        entry: &'a Entry,
        unchecked: &Unchecked,
        unable: Option<&Blocker>,
        leads: bool,
    ) -> Option<Member<'a>> {
        let (rollout, changes) = entry.rollout.as_deref().zip(entry.workload.changes())?;
        let mut member = rollout.member(&entry.key, changes, &entry.workload.health, leads, &self.limits);
        let Some(wait) = changes.wait.as_ref().filter(|wait| wait.is_paced) else { return Some(member) };

        let checking = unchecked.blocker(changes, rollout.wait_seen);
        member.is_checked = checking.is_none();
        member.is_isolated |=
            entry.check.retry.is_isolated && !entry.check.reason().is_some_and(|it| it.is_an_answer());
        let order = wait.order.map_or_else(|| self.namespaces.order(&entry.key.namespace, rollout.wait_seen), Ok);
        // One whose order is not known yet may be the first.
        member.order = *order.as_ref().unwrap_or(&i32::MIN);
        let pause_end = clock::end_of(entry.workload.pause_period, wait.since.unwrap_or_else(clock::seconds));
        let pauses = (pause_end > Instant::now() && !member.is_failed_canary()).then_some(Blocker::PausePeriod);
        member.not_ready = unable.cloned().or(order.err()).or(checking).or(member.not_ready.take()).or(pauses);
        Some(member)
    }

    fn report_halts(&mut self, store: &mut Store, halts: &[HaltedChange], leads: bool) {
        let ended =
            self.reported_halts.extract_if(.., |failed, _| halts.iter().all(|halt| halt.halt.workload != *failed));
        for (failed, halted) in ended.filter(|_| leads) {
            let changes = store.entry(&halted.workload).and_then(|entry| entry.workload.changes());
            let is_overridden =
                |release: &Release| release.verdict == Verdict::Exempt && release.at == halted.occurrence;
            let cause = match changes.map(|changes| (changes.open_release(), changes.wait.is_some())) {
                _ if changes.is_some_and(|it| it.releases.iter().any(is_overridden)) => {
                    "someone has overridden the halt".to_owned()
                }
                Some((None, false)) => format!("{failed} is healthy"),
                Some(_) => "it has changed again".to_owned(),
                None => "no workload waits for it any more".to_owned(),
            };
            let message = format!("{} is no longer halted: {cause}", halted.sources.join(", "));
            store.reporter.report(Event {
                kind: EventKind::Resumed,
                message,
                occurrence: hash(&clock::now()),
                ..halted
            });
        }
        for HaltedChange { halt, failed, .. } in halts {
            let entry = failed.as_ref().and_then(|key| store.entry(key));
            let Some(entry) = entry.filter(|_| !self.reported_halts.contains_key(&halt.workload)) else { continue };
            let its_own = halts.iter().filter(|other| other.halt.workload == halt.workload);
            let sources = Vec::from_iter(its_own.map(|other| other.source.clone()));
            let is_news = entry.rollout.as_ref().is_some_and(|rollout| rollout.has_found_failure());
            let event = Event {
                workload: entry.key.clone(),
                uid: entry.workload.uid.as_deref().map(String::from),
                kind: if is_news { EventKind::Halted } else { EventKind::StillHalted },
                message: format!("{} is halted: {halt}", sources.join(", ")),
                sources,
                occurrence: halt.at,
            };
            store.reporter.report(event.clone());
            self.reported_halts.insert(halt.workload.clone(), event);
        }
    }
}

impl<'a> Unchecked<'a> {
    fn of(store: &'a Store) -> Self {
        let mut all = Self { since_the_start: store.awaited_record(), ..Self::default() };
        for entry in store.entries().filter(|entry| entry.is_tracked() && !entry.check.retry.is_isolated) {
            all.since_the_start = all.since_the_start.or(entry.awaits_first_check.then_some(&entry.key));
            for write in &entry.check.unchecked {
                let oldest = all.since_a_write.entry(bare_name(&write.source)).or_insert((write.seen, &entry.key));
                *oldest = (write.seen, &entry.key).min(*oldest);
            }
        }
        all
    }

    /// Writes that came after the wait was seen do not count, or a source that flaps would hold it for ever.
    fn blocker(&self, changes: &Changes, wait_seen: Instant) -> Option<Blocker> {
        let writes = changes.waiting().iter().filter_map(|it| self.since_a_write.get(bare_name(&it.content.source)));
        let mut earlier = writes.filter(|(seen, _)| *seen <= wait_seen + WATCH_SKEW).map(|(_, key)| *key);
        match self.since_the_start.or_else(|| earlier.next()) {
            Some(key) => Some(Blocker::Unchecked(key.clone())),
            None => (wait_seen.elapsed() < WATCH_SKEW).then_some(Blocker::Preparing),
        }
    }
}

impl Entry {
    pub fn advance_rollout(&mut self, limits: &Limits) {
        if let Some((rollout, changes)) = self.rollout.as_mut().zip(self.workload.changes()) {
            rollout.observe(changes, &self.workload.health, self.workload.version.template, limits);
        }
    }

    fn take_decision(&mut self, decision: planner::Decision, order: i32, leads: bool, limits: &Limits) {
        let Some(rollout) = &mut self.rollout else { return };
        rollout.take_decision(decision, order, leads, limits);
        if let Some(blocker) = rollout.blocker_to_report().filter(|_| leads || rollout.lacks_a_leader()) {
            let occurrence = hash(&(rollout.token(), blocker.to_string()));
            self.report(EventKind::Waiting, Vec::new(), blocker.to_string(), occurrence);
        }
    }
}
