//! `restamp watch`: knocks at workloads as their sources are written.
//!
//! One loop owns all state, and each change travels through the same steps:
//!
//! 1. `look`: lists and watches show what was written.
//! 2. `decide`: which workload to knock at, and when.
//! 3. `write`: send the knock. The policy rolls the workload, or records that its change waits.
//! 4. `gate`: release what waits for its turn, and carry out restarts that a stamp cannot.
//! 5. `observe`: the log, Events, notices and metrics.

mod decide;
mod dry_run;
mod gate;
mod look;
mod observe;
mod options;
mod write;

use std::time::Duration;

use anyhow::Result;
use futures::{
    FutureExt, StreamExt,
    future::{LocalBoxFuture, OptionFuture},
    stream::FuturesUnordered,
};
use kube::api::ObjectMeta;
use tokio::{
    signal::unix::{SignalKind, signal},
    time::{Instant, MissedTickBehavior, interval, interval_at, sleep, sleep_until, timeout, timeout_at},
};
use tracing::info;

pub(crate) use self::options::WatchOptions;
use self::{
    decide::{Agenda, Ending, Footing, Interests, Outline, PAUSE_PERIOD},
    dry_run::DryRuns,
    gate::Gate,
    look::{Happening, Key, Lookout, Via},
    observe::Observer,
    write::{Knocked, Knocks},
};
use crate::{connection::Connection, kinds::Discovery, touch::record_of};

const DISCOVERY_RETRY: Duration = Duration::from_secs(5);

/// Well within the 30 s that a pod gets to stop.
const STOP_TIMEOUT: Duration = Duration::from_secs(5);

/// For the watch to show the last rollouts, so that they get their Events.
const LAST_LOOK: Duration = Duration::from_millis(300);

/// The gate has no signal for a new holder of the Lease, or for a window that closes.
const GATE_CHECK: Duration = Duration::from_secs(1);

struct Watcher {
    lookout: Lookout,
    agenda: Agenda,
    knocks: Knocks,
    /// `--dry-run` has the second of these in place of the first.
    gate: Option<Gate>,
    dry_runs: Option<DryRuns>,
    observer: Observer,
}

pub(crate) async fn run(options: WatchOptions) -> Result<()> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let WatchOptions { dry_run, .. } = options;
    options.log.install();
    let connection = options.cluster.connect().await?;
    let observer = Observer::start(connection.client.clone(), &options.notify, options.listen, dry_run).await?;
    let mut watcher = Watcher {
        lookout: Lookout::new(connection.clone(), &options.source_kinds),
        agenda: Agenda::new(options.settle, options.rate, dry_run),
        knocks: Knocks::new(connection.client.clone(), dry_run),
        gate: (!dry_run).then(|| Gate::start(&connection, &options.pace, options.rate)),
        dry_runs: dry_run.then(DryRuns::default),
        observer,
    };
    let namespace = Some(connection.namespaces.join(",")).filter(|names| !names.is_empty());
    info!(version = env!("CARGO_PKG_VERSION"), namespace, dry_run, "starting");

    let mut resync = interval_at(Instant::now() + options.resync, options.resync);
    resync.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut gate_check = interval(GATE_CHECK);
    gate_check.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut discoveries = FuturesUnordered::from_iter([discover_after(&connection, Duration::ZERO)]);
    loop {
        watcher.start_what_is_due();
        watcher.show_state();
        let wake = watcher.agenda.next_due();
        tokio::select! {
            _ = terminate.recv() => break,
            _ = interrupt.recv() => break,
            Some(happenings) = watcher.lookout.next() => watcher.take_in(happenings),
            Some(knocked) = watcher.knocks.next() => watcher.finish(knocked),
            Some(bulletin) = OptionFuture::from(watcher.gate.as_mut().map(Gate::next)) => watcher.observer.hear(bulletin),
            _ = gate_check.tick() => watcher.gate.iter().for_each(|gate| watcher.observer.look_at(gate)),
            Some(()) = watcher.observer.event_sent() => {}
            Some(discovery) = discoveries.next() => {
                if !discovery.errors.is_empty() {
                    discoveries.push(discover_after(&connection, DISCOVERY_RETRY));
                }
                watcher.follow(&discovery);
            }
            _ = resync.tick() => {
                watcher.resync();
                if discoveries.is_empty() {
                    discoveries.push(discover_after(&connection, Duration::ZERO));
                }
            }
            () = sleep_until(wake.unwrap_or_else(Instant::now)), if wake.is_some() => {}
        }
    }
    // Whatever is cut short here is found by the next start's knocks.
    let is_drained = timeout(STOP_TIMEOUT, watcher.drain()).await.is_ok();
    info!(is_drained, "stopped");
    Ok(())
}

fn discover_after(connection: &Connection, delay: Duration) -> LocalBoxFuture<'static, Discovery> {
    let discovery = connection.discover();
    sleep(delay).then(|()| discovery).boxed_local()
}

impl Watcher {
    fn follow(&mut self, discovery: &Discovery) {
        discovery.errors.iter().for_each(|error| self.observer.log.warn_once(error));
        for kind in &discovery.lacking {
            self.observer.log.warn_once(&format!("the cluster has no {kind}; looking again at each resync"));
        }
        let gone = self.lookout.follow(discovery);
        self.take_in(gone);
    }

    fn resync(&mut self) {
        self.observer.metrics.resyncs.inc();
        self.agenda.resync(&self.lookout.reach());
        self.lookout.list_again();
    }

    fn take_in(&mut self, happenings: Vec<Happening>) {
        for happening in happenings {
            match happening {
                Happening::Source { source, exists, written } => {
                    let concerned = self.agenda.source_written(&source, exists);
                    self.gate.iter_mut().for_each(|gate| gate.source_written(&source, written, &concerned));
                }
                Happening::Workload { workload, metadata, via } => self.see(&workload, &metadata, via),
                Happening::WorkloadGone(workload) => {
                    self.agenda.workload_gone(&workload);
                    self.gate.iter_mut().for_each(|gate| gate.pacer.forget(&workload));
                    self.dry_runs.iter_mut().for_each(|dry_runs| dry_runs.forget(&workload));
                    self.observer.workload_gone(&workload);
                }
                Happening::Listed { resource, sources } => {
                    info!(kind = resource.kind, "watching");
                    sources.iter().for_each(|reach| self.agenda.sources_listed(reach));
                }
                Happening::Failed(resource, failure) => self.observer.watch_failed(&resource, &failure),
            }
        }
    }

    fn see(&mut self, workload: &Key, metadata: &ObjectMeta, via: Via) {
        let outline = Outline::of(workload, metadata);
        if outline.pause_period.is_none() {
            self.observer
                .log
                .warn_once(&format!("{workload}: ignoring {PAUSE_PERIOD}; expected a duration such as 5m"));
        }
        self.agenda.workload_seen(workload, &outline, via);
        self.gate.iter_mut().for_each(|gate| gate.see(workload, metadata));
        self.observer.workload_seen(workload, metadata);
    }

    fn start_what_is_due(&mut self) {
        while let Some(visit) = self.agenda.start() {
            self.knocks.send(visit);
        }
        // An Event can wait, so a wide fan-out gets the API server to itself.
        if self.knocks.count() < 2 {
            self.observer.send_events();
        }
    }

    fn finish(&mut self, (visit, result): Knocked) {
        let workload = &visit.workload;
        let footing = self.agenda.finish(workload, &Ending::of(workload, &result));
        self.observer.knocked(workload, &result, footing);
        if let Some(gate) = self.gate.as_mut().filter(|_| footing != Footing::Gone) {
            result
                .iter()
                .filter(|touched| touched.was_written())
                .for_each(|touched| gate.see(workload, &touched.metadata));
            if !matches!(footing, Footing::Unanswered | Footing::Failed) && !self.agenda.is_settling(workload) {
                gate.pacer.checked(workload);
            }
        }
        if let (Some(dry_runs), Ok(touched), true) = (&mut self.dry_runs, &result, footing.is_an_answer()) {
            self.agenda.follow(workload, &Interests::of(workload, &record_of(&touched.metadata).unwrap_or_default()));
            dry_runs
                .new_rollout(&visit, touched)
                .iter()
                .for_each(|sources| self.observer.would_roll(workload, sources));
        }
    }

    fn show_state(&mut self) {
        let (counts, metrics) = (self.agenda.counts(), &self.observer.metrics);
        metrics.sources.set(self.lookout.count_sources() as u64);
        metrics.workloads.set(counts.workloads as u64);
        metrics.pending.set(counts.pending as u64);
        metrics.retrying.set(counts.retrying as u64);
        metrics.ready.set(self.lookout.is_ready().into());
        self.gate.iter_mut().for_each(|gate| gate.pacer.set_ready(self.lookout.has_listed_workloads()));
        let is_travelling = self.gate.as_ref().is_some_and(|gate| gate.pacer.is_travelling());
        self.observer.notifier.expect_more(self.agenda.is_busy() || is_travelling);
    }

    async fn drain(&mut self) {
        OptionFuture::from(self.gate.as_mut().map(|gate| gate.pacer.stop())).await;
        while let Some(knocked) = self.knocks.next().await {
            self.finish(knocked);
        }
        let end = Instant::now() + LAST_LOOK;
        while let Ok(Some(happenings)) = timeout_at(end, self.lookout.next()).await {
            self.take_in(happenings);
        }
        self.observer.send_events();
        while self.observer.event_sent().await.is_some() {
            self.observer.send_events();
        }
        self.observer.notifier.close().await;
    }
}
