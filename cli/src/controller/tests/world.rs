//! A cluster with watchers in it, and the passing of time. `people`, `deploys`, `commands` and `faults` have
//! what can be done to it, and `views` what can be seen.

mod commands;
mod deploys;
mod faults;
mod people;
mod views;

use std::{
    collections::BTreeSet,
    env, fmt,
    pin::Pin,
    rc::Rc,
    sync::{
        Arc, MutexGuard,
        atomic::{AtomicBool, Ordering},
    },
    task::Poll,
    time::Duration,
};

use futures::{FutureExt, future::poll_fn};
use jiff::SignedDuration;
use restamp_policy::source::Origin;
use serde_json::json;
use tokio::{
    sync::oneshot,
    time::{Instant, sleep_until},
};
use tracing::{Instrument, Level, info, info_span, subscriber::DefaultGuard};
use tracing_subscriber::{filter::Targets, fmt::format::Writer, prelude::*};

use super::{
    NOON,
    api::network,
    cluster::{Cluster, Shared},
    model::{App, Kind, Setting},
    now,
};
use crate::{
    checks::{Check, Checks},
    cluster::{clock, connection::Connection, discovery::KindChoice},
    controller::{self, Limits, Options},
    report::{Reporter, metrics::Metrics, notify::Notifier},
};

/// The world begins this many seconds before noon, so that a watcher leads and is at rest by then.
pub const WARM_UP: f64 = 10.0;

/// From a kill until another replica leads.
const TAKEOVER: f64 = 25.0;

pub struct Watcher {
    process: Pin<Box<dyn Future<Output = ()>>>,
    stop: Option<oneshot::Sender<()>>,
    is_cut: Arc<AtomicBool>,
    pub metrics: Metrics,
}

pub struct World {
    cluster: Shared,
    /// For the watchers that are yet to start.
    pub options: Options,
    pub watchers: Vec<Watcher>,
    next_tick: Instant,
    _trace: Option<DefaultGuard>,
}

impl World {
    /// With these workloads and their sources, the default flags, and no watcher yet.
    pub fn new(apps: impl IntoIterator<Item = App>) -> Self {
        Self::with_settings(apps, json!({}))
    }

    pub fn with_settings(apps: impl IntoIterator<Item = App>, mut settings: serde_json::Value) -> Self {
        clock::set(NOON - SignedDuration::from_secs_f64(WARM_UP));
        let options = Options {
            settle: Duration::from_secs(2),
            resync: Duration::from_secs(600),
            rate: "20".parse().unwrap(),
            source_kinds: vec![Origin::ConfigMap, Origin::Secret],
            copy_kinds: Vec::new(),
            inherit_labels: Vec::new(),
            dry_run: false,
            conditions: false,
            checks: None,
            limits: Limits {
                max_rolling: 10,
                bake: Duration::from_secs(30),
                observe: Duration::from_secs(600),
                deadline: Duration::from_secs(600),
            },
            lease_namespace: "restamp".to_owned(),
            lease_name: "restamp".to_owned(),
        };
        let next_tick = Instant::now() + Duration::from_millis(700);
        let mut world = Self { cluster: Shared::default(), options, watchers: Vec::new(), next_tick, _trace: trace() };
        let apps = Vec::from_iter(apps);
        if apps.iter().any(|app| app.is_pinned) {
            settings["pinning"] = json!({"leaseNamespace": "restamp", "leaseName": "restamp", "secrets": true});
            world.options.copy_kinds = world.options.source_kinds.clone();
        }
        let is_used = |kind: &Kind| apps.iter().any(|app| app.kind == *kind);
        let custom = Kind::ALL.into_iter().filter(|kind| kind.is_custom() && is_used(kind)).map(Kind::row);
        let custom = custom.map(|row| json!({"group": row.group, "kind": row.kind, "templatePath": "/spec/template"}));
        settings["workloads"] = custom.collect();
        world.cluster().admission.settings = settings;
        world.install(apps);
        world.cluster().tick();
        world
    }

    /// The watchers that are yet to start have the default check.
    pub fn with_checks(mut self) -> Self {
        self.options.checks = Some(Checks { prometheus: Rc::new(self.cluster.clone()), all: vec![Check::default()] });
        self.cluster().oracle.has_checks = true;
        self
    }

    /// At noon, with one watcher that leads.
    pub async fn started(mut self) -> Self {
        self.start_watcher(&[]);
        self.run(WARM_UP).await;
        let mut cluster = self.cluster();
        cluster.pin_first_pods();
        (cluster.patches, cluster.requests) = (Vec::new(), 0);
        drop(cluster);
        self
    }

    /// The key `a` has just been given this value.
    pub async fn changed(apps: impl IntoIterator<Item = App>, value: Setting) -> Self {
        let world = Self::new(apps).started().await;
        world.set("a", value);
        world
    }

    /// Workload 0 has failed with a bad value of `a`, and the others wait.
    pub async fn halted(apps: impl IntoIterator<Item = App>) -> Self {
        let mut world = Self::changed(apps, Setting::Crashes(1)).await;
        world.run(40).await;
        assert_eq!((world.rolled(), world.blamed()), (vec![0], vec![0]));
        world
    }

    pub fn cluster(&self) -> MutexGuard<'_, Cluster> {
        self.cluster.lock()
    }

    /// With no namespaces it watches all.
    pub fn start_watcher(&mut self, namespaces: &[&str]) {
        info!("a watcher starts");
        let (is_cut, (stop, stopped)) = (Arc::new(AtomicBool::new(false)), oneshot::channel());
        let client = network::client(self.cluster.clone(), true, is_cut.clone());
        let reporter = Reporter::new(&client, Notifier::default(), self.options.dry_run);
        let mut extra_kinds = KindChoice::default();
        for row in Kind::ALL.into_iter().filter(|kind| kind.is_custom()).map(Kind::row) {
            extra_kinds.add(row.group, row.kind);
        }
        let namespaces = Vec::from_iter(BTreeSet::from_iter(namespaces.iter().map(ToString::to_string)));
        let metrics = reporter.metrics.clone();
        let run = controller::run(
            Connection { client, namespaces, extra_kinds },
            self.options.clone(),
            reporter,
            stopped.map(drop),
        );
        let process = Box::pin(run.instrument(info_span!("watcher", number = self.watchers.len())));
        self.watchers.push(Watcher { process, stop: Some(stop), is_cut, metrics });
        let oracle = &mut self.cluster().oracle;
        oracle.limits = Some(self.options.limits);
        oracle.disturb(if oracle.kills == 0 { 0.0 } else { TAKEOVER });
    }

    pub fn kill_watcher(&mut self, index: usize) {
        info!("watcher {index} is killed");
        self.watchers.remove(index).is_cut.store(true, Ordering::Relaxed);
        let oracle = &mut self.cluster().oracle;
        oracle.kills += 1;
        oracle.disturb(TAKEOVER);
    }

    /// As with SIGTERM.
    pub fn stop_watcher(&mut self, index: usize) {
        info!("watcher {index} is told to stop");
        self.watchers[index].stop.take();
        self.cluster().oracle.disturb(TAKEOVER);
    }

    /// Kills the oldest watcher, and starts another.
    pub fn restart_watcher(&mut self) {
        self.kill_watcher(0);
        self.start_watcher(&[]);
    }

    /// Lets time pass, and fails if the oracle has found a promise broken.
    pub async fn run(&mut self, seconds: impl Into<f64>) {
        let end = Instant::now() + Duration::from_secs_f64(seconds.into());
        let (cluster, next_tick) = (&self.cluster, &mut self.next_tick);
        let is_unwatched = self.watchers.is_empty();
        let ticks = async {
            while *next_tick <= end {
                sleep_until(*next_tick).await;
                *next_tick += Duration::from_secs(1);
                let mut cluster = cluster.lock();
                if is_unwatched {
                    cluster.oracle.disturb(TAKEOVER);
                }
                cluster.tick();
                assert!(cluster.oracle.violations.is_empty(), "{}", cluster.oracle.violations.join("\n"));
            }
            sleep_until(end).await;
        };
        let watchers = poll_fn(|context| {
            self.watchers.retain_mut(|watcher| watcher.process.as_mut().poll(context).is_pending());
            Poll::<()>::Pending
        });
        tokio::select! {
            biased;
            () = ticks => {}
            () = watchers => {}
        }
    }

    /// Lets time pass until this holds, which it must within that many seconds.
    pub async fn run_until(&mut self, limit: u32, holds: impl Fn(&Self) -> bool) {
        for _ in 0..limit * 10 {
            if holds(self) {
                return;
            }
            self.run(0.1).await;
        }
        panic!("it has not happened within {limit} s; the rollouts were {:?}", self.rollouts());
    }
}

/// With `RESTAMP_TRACE` set to `info`, `debug` or `trace`, prints the watchers' log and the model's.
fn trace() -> Option<DefaultGuard> {
    let level: Level = env::var("RESTAMP_TRACE").ok()?.parse().unwrap();
    let timer: fn(&mut Writer) -> fmt::Result = |writer| write!(writer, "{:7.2}", now());
    let lines =
        tracing_subscriber::fmt::layer().with_timer(timer).with_target(false).with_level(false).with_test_writer();
    let ours = Targets::new().with_target(env!("CARGO_CRATE_NAME"), level);
    Some(tracing_subscriber::registry().with(lines.with_filter(ours)).set_default())
}
