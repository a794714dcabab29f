//! Paced rollouts: a change goes to one workload, then to ever more, and halts at the first that fails.
//!
//! The policy keeps a paced workload's change waiting. `planner` decides who is released next, and
//! `analysis` how a workload on trial is doing, from its pods, the `control` and the `monitor`'s checks. [`Pacer::plan`]
//! gives the planner its facts, from the store and from [`Rollouts`], and returns the releases to make.

mod analysis;
mod bake;
mod content;
mod control;
pub(crate) mod forecast;
mod halt_events;
mod halts;
mod inspection;
mod member;
mod milestones;
mod monitor;
mod neighbours;
pub(crate) mod planner;
mod state;

use std::{
    collections::{BTreeSet, HashMap},
    time::Duration,
};

use kube::Client;
use restamp_policy::record::Record;
use tokio::time::Instant;

pub(crate) use self::{content::Content, halts::HaltedSource, member::Member};
pub(super) use self::{
    control::crashes_anyway,
    inspection::{Evidence, Inspection},
    monitor::Monitor,
    planner::Grant,
    state::{RolloutState, Rollouts},
};
use self::{halt_events::HaltEvents, milestones::Milestones};
use super::{
    options::Role,
    reads::Reads,
    store::{Store, Watched},
};
use crate::{
    cluster::{clock, error::RequestError, hash},
    report::{Event, EventKind, log},
    workload::{Key, order, status::WaitCause},
};

/// Planning takes time in proportion to the workloads, so what changes is collected for this long.
const BATCH: Duration = Duration::from_millis(50);

/// How soon to plan again while a change is out and nothing happens, since windows open and bakes end.
const TICK: Duration = Duration::from_secs(1);

/// A workload's watch may show a wait this much sooner than the source's watch shows its cause.
pub(super) const WATCH_SKEW: Duration = Duration::from_secs(1);

/// How long a reading of a Namespace stands while workloads wait, and how much older than their wait it may be.
const ORDER_MAX_AGE: Duration = Duration::from_secs(60);
const ORDER_HEAD_START: Duration = Duration::from_secs(5);

pub(super) struct Pacer {
    client: Client,
    /// `restamp/order` on a Namespace, which is the default for its workloads.
    pub orders: Reads<String, Option<i32>>,
    pub monitor: Monitor,
    milestones: Milestones,
    halt_events: HaltEvents,
    planned: Instant,
    next_tick: Option<Instant>,
}

#[derive(Default)]
pub(super) struct Pacing {
    pub releases: Vec<(Key, Grant)>,
    /// The workloads for which another action may be due now, such as writing a verdict or a halt.
    pub concerned: BTreeSet<Key>,
    pub events: Vec<Event>,
    /// Each with the namespace of the workload that failed.
    pub halted_sources: BTreeSet<(String, String)>,
}

impl Pacer {
    pub fn new(client: Client, monitor: Monitor) -> Self {
        let (milestones, halt_events, next_tick) = Default::default();
        Self {
            client,
            orders: Reads::new(ORDER_MAX_AGE),
            monitor,
            milestones,
            halt_events,
            planned: Instant::now(),
            next_tick,
        }
    }

    pub fn next_plan(&self, rollouts: &Rollouts) -> Option<Instant> {
        if rollouts.needs_plan { Some(self.planned + BATCH) } else { self.next_tick }
    }

    /// `is_releasing` tells whose release is queued or running. With `unable`, nothing is released.
    pub fn plan(
        &mut self,
        store: &Store,
        rollouts: &mut Rollouts,
        is_releasing: impl Fn(&Key) -> bool,
        unable: Option<WaitCause>,
        name_replicas: impl FnOnce(&mut [Member]),
    ) -> Pacing {
        let (limits, leads, mut pacing) = (rollouts.limits, store.role == Role::Leader, Pacing::default());
        let trials = rollouts.states.iter_mut().filter(|_| leads).filter_map(|(key, state)| {
            let analysis = state.analysis.as_mut()?;
            Some((key, analysis.demand()?, analysis.findings.as_mut()?))
        });
        self.monitor.evaluate(trials.collect(), limits.deadline);
        for Watched { key, workload, .. } in store.all() {
            if workload
                .changes()
                .is_some_and(|record| rollouts.get(key).is_some_and(|it| it.is_active(record, &limits)))
            {
                rollouts.observe(key, workload);
                pacing.concerned.insert(key.clone());
            }
        }
        let is_active = !pacing.concerned.is_empty();

        let has_members = is_active || !self.milestones.is_empty();
        let mut members =
            if has_members { self.members(store, rollouts, is_releasing, unable.as_ref()) } else { Vec::new() };
        name_replicas(&mut members);
        let plan = planner::plan(&mut members, limits.max_rolling);
        self.milestones.report(store, &members, &mut pacing.events);
        // The policy refuses a release until the end of a halt is on record, and a step starts as one.
        let awaits_record = plan.decisions.iter().any(|it| it.release.is_some() && !it.halts.is_empty());
        let in_outage = control::in_outage(&members);
        let mut neighbours = neighbours::find(&members, limits.deadline);
        let decided = members
            .iter()
            .zip(plan.decisions)
            .filter(|(member, it)| it.is_watched || it.has_suspect_content || member.record.wait.is_some());
        let decided = Vec::from_iter(decided.map(|(member, decision)| (member.key.clone(), decision)));

        for key in in_outage {
            rollouts.states.get_mut(&key).into_iter().for_each(|state| state.note_outage());
        }
        for (key, state) in &mut rollouts.states {
            let findings = state.analysis.as_mut().and_then(|analysis| analysis.findings.as_mut());
            findings.into_iter().for_each(|it| it.neighbours = neighbours.remove(key).unwrap_or_default());
        }
        for (key, decision) in decided {
            let Some(state) = rollouts.states.get_mut(&key) else { continue };
            let trial = store.get(&key).and_then(|it| it.workload.changes()?.open_trial());
            state.suspect_trial = trial.filter(|_| decision.has_suspect_content).map(|trial| trial.at);
            if decision.is_watched {
                state.watched_until = Some(Instant::now() + TICK + limits.bake);
            }
            if leads {
                pacing.releases.extend(decision.release.filter(|_| !awaits_record).map(|grant| (key.clone(), grant)));
                state.halts = decision.halts;
            }
            if let Some(cause) = state.set_waits_for(decision.waits_for)
                && (leads || matches!(cause, WaitCause::NoLease(_)))
            {
                let (uid, message) = (store.get(&key).and_then(|it| it.workload.uid.clone()), cause.to_string());
                let (kind, occurrence) = (EventKind::Waiting, hash(&(state.token(), &message)));
                pacing.events.push(Event {
                    workload: key.clone(),
                    uid,
                    kind,
                    sources: Vec::new(),
                    message,
                    occurrence,
                });
            }
            pacing.concerned.insert(key);
        }

        let bakes = rollouts.states.values().filter_map(|state| state.analysis.as_ref()?.bake.as_ref());
        let bake_ends = bakes.map(|bake| bake.end()).filter(|end| *end > Instant::now());
        self.next_tick = bake_ends.chain(is_active.then(|| Instant::now() + TICK)).min();
        (self.planned, rollouts.needs_plan) = (Instant::now(), false);

        if let Some(WaitCause::NoLease(error)) = unable.filter(|_| plan.is_under_way) {
            log::warn_once(&format!("paced changes wait, since the watcher does not have the Lease: {error}"));
        }
        self.halt_events.report(store, rollouts, &plan.halts, &mut pacing.events);
        pacing.halted_sources = plan.halts.iter().map(|it| (it.source.clone(), it.namespace().to_owned())).collect();
        pacing
    }

    /// The planner's facts.
    fn members<'a>(
        &mut self,
        store: &'a Store,
        rollouts: &'a Rollouts,
        is_releasing: impl Fn(&Key) -> bool,
        unable: Option<&WaitCause>,
    ) -> Vec<Member<'a>> {
        let unchecked = Unchecked::of(store);
        let member = |Watched { key, workload, check, .. }: &'a Watched| {
            let (record, state) = (workload.changes()?, rollouts.get(key)?);
            let mut member = Member { is_releasing: is_releasing(key), ..Member::new(key, record, &workload.health) };
            state.add_to(&mut member, &workload.health, store.role == Role::Leader, &rollouts.limits);
            let Some(wait) = record.wait.as_ref().filter(|wait| wait.paced) else { return Some(member) };

            let checking = unchecked.cause(record, state.wait_seen());
            member.is_checked = checking.is_none();
            member.is_isolated |= check.retry.is_isolated && !check.is_answered();
            let order = wait.order.map_or_else(|| self.order_of(&key.namespace, state.wait_seen()), Ok);
            // A workload whose order is not known yet may be the first.
            member.order = *order.as_ref().unwrap_or(&i32::MIN);
            let pause_end = clock::end_of(workload.pause_period, wait.since.unwrap_or_else(clock::seconds));
            let pauses = (pause_end > Instant::now() && !member.is_failed_canary()).then_some(WaitCause::PausePeriod);
            member.not_ready = unable.cloned().or(order.err()).or(checking).or(member.not_ready.take()).or(pauses);
            Some(member)
        };
        store.all().filter_map(member).collect()
    }

    fn order_of(&mut self, namespace: &str, wait_seen: Instant) -> Result<i32, WaitCause> {
        let (client, name) = (&self.client, namespace.to_owned());
        let read = || {
            let (client, name) = (client.clone(), name.clone());
            async move { order::of_namespace(&client, &name).await }
        };
        let since = wait_seen.checked_sub(ORDER_HEAD_START).unwrap_or(wait_seen);
        match &self.orders.get(name.clone(), since, read).ok_or(WaitCause::Preparing)?.0 {
            Ok(order) => order.ok_or(WaitCause::InvalidNamespaceOrder),
            Err(error @ RequestError::Forbidden { .. }) => {
                log::warn_once(&format!("restamp/order on a Namespace has no effect: {error}"));
                Ok(0)
            }
            Err(error) => Err(WaitCause::NamespaceUnread(error.to_string())),
        }
    }
}

/// The workloads that the policy has yet to see. No change starts before the last user of its source is
/// checked, since that one may have the lowest order.
struct Unchecked<'a> {
    since_the_start: Option<&'a Key>,
    /// For each source's name, the workload with the oldest write.
    since_a_write: HashMap<&'a str, (Instant, &'a Key)>,
}

impl<'a> Unchecked<'a> {
    fn of(store: &'a Store) -> Self {
        let mut all = Self { since_the_start: store.awaited_record(), since_a_write: HashMap::new() };
        for Watched { key, check, .. } in store.all().filter(|it| it.is_tracked() && !it.check.retry.is_isolated) {
            all.since_the_start = all.since_the_start.or(check.awaits_first_answer.then_some(key));
            for write in &check.unchecked {
                let oldest = all.since_a_write.entry(write.source.without_namespace()).or_insert((write.seen, key));
                *oldest = (write.seen, key).min(*oldest);
            }
        }
        all
    }

    /// Writes that came after the wait was seen do not count, or a source that flaps would hold its users for ever.
    fn cause(&self, record: &Record, wait_seen: Instant) -> Option<WaitCause> {
        let writes = record.waiting().filter_map(|(source, _)| self.since_a_write.get(source.without_namespace()));
        let mut earlier = writes.filter(|(seen, _)| *seen <= wait_seen + WATCH_SKEW).map(|(_, key)| *key);
        match self.since_the_start.or_else(|| earlier.next()) {
            Some(key) => Some(WaitCause::Unchecked(key.clone())),
            None => (wait_seen.elapsed() < WATCH_SKEW).then_some(WaitCause::Preparing),
        }
    }
}
