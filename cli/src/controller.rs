//! The watcher: a controller that touches workloads as their sources are written.
//!
//! Each part imports only from those before it:
//!
//! 1. `informer` lists and watches sources and workloads.
//! 2. `store` keeps what is known of each workload, and notes which have changed.
//! 3. The plan. `rollout` decides which paced workloads are released next, `replicas` which sources are one change,
//!    `actions` what else is due for a workload, `copies` which copies are made, `conditions` whose status is out of
//!    date, and `probes` when to ask the policy again.
//! 4. `queue` gives each action its turn, and `reconcile` carries it out. Nothing else writes to the cluster.
//!
//! `series` and the Events of each part go to [`Reporter`]. [`Controller::start_what_is_due`] takes these
//! steps, all on one thread.

mod actions;
mod conditions;
mod context;
mod copies;
mod informer;
mod options;
mod probes;
mod queue;
mod reads;
mod reconcile;
mod replicas;
mod retry;
pub(crate) mod rollout;
mod series;
mod store;
#[cfg(test)]
mod tests;

use std::{cell::RefCell, pin::pin, time::Duration};

use futures::{
    FutureExt, StreamExt,
    future::{LocalBoxFuture, OptionFuture},
    stream::FuturesUnordered,
};
use tokio::{
    sync::watch,
    time::{Instant, MissedTickBehavior, interval_at, sleep, sleep_until, timeout, timeout_at},
};
use tracing::info;

use self::{
    conditions::Conditions,
    context::Context,
    copies::Copies,
    informer::{InformerEvent, Informers},
    options::Role,
    queue::Queue,
    reconcile::{Task, reconcile, reconcile_copies},
    replicas::Replicas,
    rollout::{Member, Monitor, Pacer, Rollouts},
    store::Store,
};
pub(crate) use self::{
    options::{Limits, Options},
    store::MAX_SETTLE,
};
use crate::{
    checks::Checks,
    cluster::{
        connection::Connection,
        discovery::Discovery,
        error::RequestError,
        lease::{Election, Leadership, LeaseState, Pace},
    },
    report::{Reporter, log},
    workload::{Key, status::WaitCause},
};

const DISCOVERY_RETRY: Duration = Duration::from_secs(5);

/// Well within the 30 s that a pod gets to stop. The second is for Events and notifications.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(3);
const CLOSE_TIMEOUT: Duration = Duration::from_secs(2);

/// For the watch to show the last rollouts, so that they get their Events.
const LAST_EVENTS: Duration = Duration::from_millis(300);

struct Controller<'a> {
    connection: &'a Connection,
    context: &'a Context,
    informers: Informers,
    pacer: Pacer,
    replicas: Replicas,
    queue: Queue,
    reconciles: FuturesUnordered<LocalBoxFuture<'a, Task<'a>>>,
    copy_jobs: FuturesUnordered<LocalBoxFuture<'a, ()>>,
    discoveries: FuturesUnordered<LocalBoxFuture<'static, Discovery>>,
}

/// Runs until `stop` ends. Whatever is cut short then is found by the next start's touches.
pub(crate) async fn run(connection: Connection, options: Options, reporter: Reporter, stop: impl Future<Output = ()>) {
    let (refusals, refused) = watch::channel(Default::default());
    let refused = Some(refused).filter(|_| !options.copy_kinds.is_empty());
    let Limits { max_rolling, bake, .. } = options.limits;
    let pace = Pace { max_rolling, bake_seconds: bake.as_secs().try_into().unwrap_or(u32::MAX) };
    let election = (!options.dry_run)
        .then(|| Election::start(&connection, &options.lease_namespace, &options.lease_name, refused, pace));
    let context = Context {
        client: connection.client.clone(),
        leadership: election.as_ref().map(|election| election.leadership.clone()),
        store: RefCell::new(Store::new(&options)),
        rollouts: RefCell::new(Rollouts::new(options.limits, options.checks.is_some())),
        copies: RefCell::new(Copies::new(&options.copy_kinds, refusals)),
        conditions: RefCell::new(Conditions::new(options.conditions)),
        probes: RefCell::default(),
        options,
        reporter,
    };
    let monitor = Monitor::new(context.options.checks.clone(), context.reporter.metrics.check_queries.clone());
    let mut controller = Controller {
        connection: &connection,
        context: &context,
        informers: Informers::new(connection.clone(), &context.options.source_kinds),
        pacer: Pacer::new(connection.client.clone(), monitor),
        replicas: Replicas::new(connection.client.clone()),
        queue: Queue::new(context.options.rate),
        reconciles: FuturesUnordered::new(),
        copy_jobs: FuturesUnordered::new(),
        discoveries: FuturesUnordered::new(),
    };
    controller.run(stop).await;

    let mut is_drained = timeout(DRAIN_TIMEOUT, controller.drain()).await.is_ok();
    drop(controller);
    // A release that is still under way could land after the next leader's, so then the Lease must expire.
    let resigned = OptionFuture::from(election.filter(|_| is_drained).map(Election::resign));
    is_drained &= timeout(CLOSE_TIMEOUT, futures::future::join(resigned, context.reporter.close())).await.is_ok();
    info!(is_drained, "stopped");
}

impl Controller<'_> {
    async fn run(&mut self, stop: impl Future<Output = ()>) {
        let (mut stop, period) = (pin!(stop), self.context.options.resync);
        let mut leadership = self.context.leadership.clone();
        let mut resync = interval_at(Instant::now() + period, period);
        resync.set_missed_tick_behavior(MissedTickBehavior::Delay);
        self.discover_after(Duration::ZERO);
        let mut try_out = pin!(OptionFuture::from(self.context.options.checks.as_ref().map(Checks::try_out)).fuse());
        loop {
            let wake = self.start_what_is_due();
            tokio::select! {
                biased;
                () = &mut stop => return,
                Some(Some(())) = OptionFuture::from(leadership.as_mut().map(Leadership::changed)) => {}
                Some(task) = self.reconciles.next() => self.queue.finish(&task.key),
                Some(()) = self.copy_jobs.next() => {}
                Some(()) = &mut try_out => {}
                Some(()) = self.pacer.orders.next() => self.context.rollouts.borrow_mut().needs_plan = true,
                Some(()) = self.pacer.monitor.reads.next() => self.context.rollouts.borrow_mut().needs_plan = true,
                Some(()) = self.replicas.reads.next() => self.context.rollouts.borrow_mut().needs_plan = true,
                Some(discovery) = self.discoveries.next() => self.follow(&discovery),
                _ = resync.tick() => self.resync(),
                Some(events) = self.informers.next() => self.take_in(events),
                Some(()) = OptionFuture::from(wake.map(sleep_until)) => {}
            }
        }
    }

    /// Plans for what has changed, and starts the reconciles. Gives the time at which more is due.
    fn start_what_is_due(&mut self) -> Option<Instant> {
        let context = self.context;
        context.set_role(self.role());
        let mut changed = context.store.borrow_mut().take_changed();
        context.rollouts.borrow_mut().note_changed(&changed);
        if context.conditions.borrow_mut().note_silence(context.probes.borrow().is_policy_silent) {
            changed.extend(context.rollouts.borrow().states.keys().cloned());
        }
        changed.iter().for_each(|key| self.enqueue(key));
        if self.next_plan().is_some_and(|due| due <= Instant::now()) {
            self.plan_rollouts();
        }
        let next_copy_job = self.start_copy_jobs();
        while let Some((key, action)) = self.queue.start() {
            self.reconciles.push(reconcile(Task::start(context, key, action)).boxed_local());
        }
        self.report_load();
        [self.queue.next_due(), self.next_plan(), next_copy_job].into_iter().flatten().min()
    }

    /// Brings a workload's place in the queue, and its series in the metrics, up to date.
    fn enqueue(&mut self, key: &Key) {
        let (store, rollouts) = (self.context.store.borrow(), self.context.rollouts.borrow());
        let (watched, rollout) = (store.get(key), rollouts.get(key));
        let next_reset = self.context.conditions.borrow_mut().next_reset(key, watched, &rollouts, store.role);
        let due = watched.into_iter().flat_map(|watched| actions::due(watched, rollout, next_reset, store.role));
        self.queue.set(key, due, |grant| store.role == Role::Leader && rollout.is_some_and(|it| it.upholds(grant)));
        self.context.reporter.metrics.waiting.set(key, watched.and_then(|it| series::of(it, rollout, store.role)));
    }

    fn next_plan(&self) -> Option<Instant> {
        self.pacer.next_plan(&self.context.rollouts.borrow()).filter(|_| !self.context.options.dry_run)
    }

    fn plan_rollouts(&mut self) {
        let (Context { store, rollouts, reporter, .. }, unable) = (self.context, self.unable_to_release());
        let is_releasing = |key: &Key| self.queue.has_release(key);
        let name_replicas = |members: &mut [Member]| self.replicas.name_all(&store.borrow(), members);
        let plan = self.pacer.plan(&store.borrow(), &mut rollouts.borrow_mut(), is_releasing, unable, name_replicas);
        for (key, grant) in plan.releases {
            self.queue.add_release(&key, grant);
        }
        plan.concerned.iter().for_each(|key| self.enqueue(key));
        plan.events.into_iter().for_each(|event| reporter.report(event));
        reporter.metrics.halted.set(plan.halted_sources);
    }

    fn start_copy_jobs(&mut self) -> Option<Instant> {
        if self.context.options.copy_kinds.is_empty() || matches!(self.role(), Role::Follower | Role::DryRun) {
            return None;
        }
        let may_collect = |namespace: &str| self.informers.knows_all_workloads(namespace);
        loop {
            match self.context.copies.borrow_mut().start(may_collect) {
                Ok(job) => self.copy_jobs.push(reconcile_copies(self.context, job).boxed_local()),
                Err(next) => return next,
            }
        }
    }

    fn report_load(&self) {
        let Context { store, reporter, options, .. } = self.context;
        let (store, metrics) = (store.borrow(), &reporter.metrics);
        metrics.workloads.set(store.len() as u64);
        metrics.pending.set(store.pending as u64);
        metrics.retrying.set(store.retrying as u64);
        metrics.sources.set(self.informers.count_sources() as u64);
        metrics.ready.set(self.informers.is_ready().into());
        let has_checks_due = self.queue.has_checks_due(Instant::now() + options.settle);
        reporter.notifier.expect_more(has_checks_due);
        reporter.set_busy(self.reconciles.len() > 1 && has_checks_due);
    }

    fn role(&self) -> Role {
        let Some(leadership) = &self.context.leadership else { return Role::DryRun };
        match leadership.state() {
            _ if leadership.write_deadline().is_some() => Role::Leader,
            LeaseState::Following => Role::Follower,
            LeaseState::HeldElsewhere(theirs) => {
                let Options { lease_namespace, lease_name, .. } = &self.context.options;
                log::warn_once(&format!(
                    "the Lease {lease_namespace}/{lease_name} is held by a watcher of other namespaces ({theirs}), so \
                     this watcher cannot release paced changes; give it a --lease-name of its own"
                ));
                Role::Alone
            }
            LeaseState::Unknown | LeaseState::Held(_) | LeaseState::Failed(_) => Role::Alone,
        }
    }

    /// Why no paced change can go on, whoever's turn it is.
    fn unable_to_release(&self) -> Option<WaitCause> {
        match self.context.leadership.as_ref()?.state() {
            LeaseState::Failed(error) => Some(WaitCause::NoLease(error.to_string())),
            LeaseState::HeldElsewhere(_) => Some(WaitCause::NoLease("another watcher holds it".to_owned())),
            _ => self.informers.unlisted_workloads().map(WaitCause::Listing),
        }
    }

    fn discover_after(&mut self, delay: Duration) {
        let discovery = self.connection.discover();
        self.discoveries.push(sleep(delay).then(|()| discovery).boxed_local());
    }

    fn follow(&mut self, discovery: &Discovery) {
        discovery.errors.iter().for_each(|error| log::warn_once(error));
        for kind in &discovery.missing {
            log::warn_once(&format!("the cluster has no {kind}; looking again at each resync"));
        }
        if !discovery.errors.is_empty() {
            self.discover_after(DISCOVERY_RETRY);
        }
        let deleted = self.informers.follow(discovery);
        self.take_in(deleted);
    }

    fn resync(&mut self) {
        let Context { store, probes, reporter, .. } = self.context;
        reporter.metrics.resyncs.inc();
        probes.borrow_mut().resync(&mut store.borrow_mut(), &self.informers.watched_sources());
        self.informers.list_again();
        if self.discoveries.is_empty() {
            self.discover_after(Duration::ZERO);
        }
    }

    fn take_in(&mut self, events: Vec<InformerEvent>) {
        let context = self.context;
        for event in events {
            context.copies.borrow_mut().take_in(&event);
            match event {
                InformerEvent::CopyWritten { .. } | InformerEvent::CopyDeleted(_) => {}
                InformerEvent::SourceWritten { source, exists, written } => {
                    context.store.borrow_mut().source_written(&source, exists, written)
                }
                InformerEvent::WorkloadWritten { key, object, is_first_list } => {
                    context.workload_written(&key, &object, is_first_list)
                }
                InformerEvent::WorkloadDeleted { key, orphans_pods } => context.workload_deleted(&key, orphans_pods),
                InformerEvent::Listed { resource, sources } => {
                    info!(kind = resource.kind, "watching");
                    if let Some(scope) = sources {
                        context.store.borrow_mut().sources_listed(&scope);
                    }
                }
                InformerEvent::Failed(resource, error) => {
                    context.reporter.metrics.watch_errors.inc();
                    match error {
                        RequestError::NotFound => {
                            log::warn_once(&format!("the cluster has no {}; retrying", resource.plural))
                        }
                        _ => log::request_failed(&format!("cannot watch {}; retrying", resource.plural), &error),
                    }
                }
            }
        }
    }

    async fn drain(&mut self) {
        while self.reconciles.next().await.is_some() {}
        let end = Instant::now() + LAST_EVENTS;
        while let Ok(Some(events)) = timeout_at(end, self.informers.next()).await {
            self.take_in(events);
        }
    }
}
