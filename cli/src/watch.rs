//! `restamp watch`: touches workloads as their sources are written.
//!
//! One loop owns all state. `streams` turns watches into updates, the `planner` turns those into
//! touches that are due, and this module sends them and hands back their results.

mod events;
mod index;
mod pacing;
mod planner;
mod queue;
mod streams;
mod summary;
mod telemetry;
mod versions;

use std::{net::SocketAddr, time::Duration};

use anyhow::{Result, anyhow, ensure};
use futures::{FutureExt, StreamExt, future::LocalBoxFuture, stream::FuturesUnordered};
use restamp_policy::{receipt::Finding, source::SourceKind};
use tokio::{
    signal::unix::{SignalKind, signal},
    time::{Instant, MissedTickBehavior, interval_at, sleep, sleep_until, timeout},
};
use tracing::{debug, info, warn};

use self::{
    events::Events,
    planner::{MAX_SETTLE, Planner},
    streams::Streams,
    summary::Outcome,
    telemetry::{LogOptions, Telemetry},
};
use crate::{
    connection::{ClusterOptions, Connection},
    failure::Failure,
    kinds::{Discovery, discover},
    rate::Rate,
    touch::{Knock, Touched, WorkloadId},
};

const DISCOVERY_RETRY: Duration = Duration::from_secs(5);

/// Well within the 30 s that a pod gets to stop.
const STOP_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub(crate) struct WatchOptions {
    /// The quiet time after a source's last write; a touch waits 30s at most
    #[arg(long, value_name = "DURATION", default_value = "2s", value_parser = settle)]
    settle: Duration,
    /// The time between touches of every workload
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = resync)]
    resync: Duration,
    /// Touches a second, or 0 for no limit
    #[arg(long, default_value = "20")]
    rate: Rate,
    /// The kinds of source to watch
    #[arg(long, value_name = "KINDS", default_value = "ConfigMap,Secret", value_delimiter = ',', value_parser = source_kind)]
    source_kinds: Vec<SourceKind>,
    /// Serve /healthz, /readyz and /metrics here, such as 127.0.0.1:8080
    #[arg(long, value_name = "ADDRESS", value_parser = address)]
    listen: Option<SocketAddr>,
    #[command(flatten)]
    log: LogOptions,
    #[command(flatten)]
    cluster: ClusterOptions,
}

fn settle(text: &str) -> Result<Duration> {
    let duration = humantime::parse_duration(text)?;
    ensure!(duration <= MAX_SETTLE, "the limit is {MAX_SETTLE:?}");
    Ok(duration)
}

fn resync(text: &str) -> Result<Duration> {
    let duration = humantime::parse_duration(text)?;
    ensure!((1..=365 * 24 * 3600).contains(&duration.as_secs()), "expected between 1s and a year");
    Ok(duration)
}

fn source_kind(text: &str) -> Result<SourceKind> {
    let word = text.trim().to_lowercase();
    let found = SourceKind::ALL.into_iter().find(|kind| kind.word() == word.trim_end_matches('s'));
    found.ok_or_else(|| anyhow!("expected ConfigMap or Secret"))
}

/// `:8080` means every address, as it does to the tools around a cluster.
fn address(text: &str) -> Result<SocketAddr> {
    Ok([if text.starts_with(':') { "0.0.0.0" } else { "" }, text].concat().parse()?)
}

type TouchResult = (WorkloadId, Result<Touched, Failure>);

struct Watcher {
    connection: Connection,
    planner: Planner,
    streams: Streams,
    touches: FuturesUnordered<LocalBoxFuture<'static, TouchResult>>,
    events: Events,
    telemetry: Telemetry,
}

pub(crate) async fn run(options: WatchOptions) -> Result<()> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    options.log.install();
    let connection = options.cluster.connect().await?;
    let mut watcher = Watcher {
        planner: Planner::new(options.settle, options.rate),
        streams: Streams::new(&connection, &options.source_kinds),
        touches: FuturesUnordered::new(),
        events: Events::new(connection.client.clone()),
        telemetry: Telemetry::serve(options.listen).await?,
        connection,
    };
    info!(version = env!("CARGO_PKG_VERSION"), namespace = watcher.connection.namespace, "starting");

    let mut resync = interval_at(Instant::now() + options.resync, options.resync);
    resync.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut discoveries = FuturesUnordered::from_iter([watcher.discover_after(Duration::ZERO)]);
    loop {
        watcher.start_what_is_due();
        let wake = watcher.planner.next_due();
        tokio::select! {
            _ = terminate.recv() => break,
            _ = interrupt.recv() => break,
            Some(update) = watcher.streams.next(&mut watcher.telemetry) => watcher.planner.apply(update),
            Some(result) = watcher.touches.next() => watcher.finish(result),
            Some(result) = watcher.events.next() => watcher.telemetry.event_sent(&result),
            Some(discovery) = discoveries.next() => {
                if !discovery.errors.is_empty() {
                    discoveries.push(watcher.discover_after(DISCOVERY_RETRY));
                }
                watcher.follow(&discovery);
            }
            _ = resync.tick() => {
                watcher.planner.resync();
                if discoveries.is_empty() {
                    discoveries.push(watcher.discover_after(Duration::ZERO));
                }
            }
            () = sleep_until(wake.unwrap_or_else(Instant::now)), if wake.is_some() => {}
        }
    }
    // Whatever is cut short here is found by the next start's touches.
    let is_drained = timeout(STOP_TIMEOUT, watcher.drain()).await.is_ok();
    info!(is_drained, "stopped");
    Ok(())
}

impl Watcher {
    fn discover_after(&self, delay: Duration) -> LocalBoxFuture<'static, Discovery> {
        let Connection { client, extra_kinds, .. } = self.connection.clone();
        sleep(delay).then(async move |()| discover(&client, &extra_kinds).await).boxed_local()
    }

    fn follow(&mut self, discovery: &Discovery) {
        for error in &discovery.errors {
            self.telemetry.warn_once(error);
        }
        for kind in &discovery.lacking {
            self.telemetry.warn_once(&format!("the cluster has no {kind}; looking again at each resync"));
        }
        for resource in self.streams.follow(&self.connection, discovery) {
            self.planner.forget_kind(&resource);
        }
    }

    fn start_what_is_due(&mut self) {
        while let Some((workload, _)) = self.planner.start_touch() {
            let client = self.connection.client.clone();
            self.touches.push(Box::pin(async move {
                let result = Knock::new(&client, &workload).send().await;
                (workload, result)
            }));
        }
        // An Event can wait, so a wide fan-out gets the API server to itself.
        if self.touches.len() < 2 {
            self.events.send_some();
        }
        self.telemetry.show(self.planner.counts(), self.streams.are_ready());
    }

    fn finish(&mut self, (workload, result): TouchResult) {
        let outcome = Outcome::of(&workload, &result);
        self.telemetry.count_touch(outcome.word());
        debug!(%workload, outcome = outcome.word(), "touched");
        let retry = self.planner.finish_touch(&workload, &outcome);
        let touched = result.as_ref().ok();
        let warnings = touched.map(|touched| touched.warnings.join("; ")).filter(|text| !text.is_empty());
        let receipt = touched.and_then(|touched| touched.receipt.as_ref());
        if let Some((touched, sources)) = touched.zip(receipt.and_then(|receipt| receipt.sources(Finding::Rolled))) {
            info!(%workload, sources = sources.join(","), warnings, "rolled");
            self.telemetry.rollouts.inc();
            self.events.add(&workload, &touched.metadata, sources);
        } else if receipt.is_some_and(|receipt| receipt.sources(Finding::Waiting).is_some()) {
            info!(%workload, warnings, "waiting");
        }
        // One line for a run of failures, and none for a workload that the policy may not cover.
        let is_news = retry.is_some_and(|failures| failures == 1);
        match (&result, &outcome) {
            (Err(failure @ Failure::MissingRight { .. }), _) => self.telemetry.warn_once(&failure.to_string()),
            (Err(error), _) if is_news => warn!(%workload, %error, "the touch failed; retrying"),
            (_, Outcome::Unanswered(summary)) if is_news && summary.has_record => {
                warn!(%workload, "the policy is not answering; retrying");
            }
            (_, Outcome::Unreadable(_)) if is_news => warn!(%workload, warnings, "a source cannot be read; retrying"),
            _ => {}
        }
    }

    async fn drain(&mut self) {
        while let Some(result) = self.touches.next().await {
            self.finish(result);
        }
        self.events.send_some();
        while let Some(result) = self.events.next().await {
            self.telemetry.event_sent(&result);
            self.events.send_some();
        }
    }
}
