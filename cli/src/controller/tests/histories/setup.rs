//! A random cluster: its workloads, its flags and its delays.

use std::time::Duration;

use fastrand::Rng;
use serde_json::json;
use tracing::info;

use crate::controller::{
    Limits,
    tests::{
        model::{APP, App, Kind},
        world::World,
    },
};

pub const SECRET: &str = "secret/db";

const KEYS: [&[&str]; 6] = [&["a"], &["a"], &["b"], &["a", "b"], &["a", "c"], &[]];
const WINDOWS: [&[(u32, u32)]; 2] = [&[(1, 600)], &[(0, 1), (3, 600)]];

pub async fn world(rng: &mut Rng, has_pins: bool, has_checks: bool) -> World {
    let namespaces = &["dev", "prod"][..rng.usize(1..=2)];
    let (has_orders, has_secret) = (rng.bool(), rng.u8(..3) == 0);
    let apps = Vec::from_iter((0..rng.usize(2..=5)).map(|_| app(rng, namespaces, has_orders, has_secret)));
    let apps = Vec::from_iter(apps.into_iter().map(|app| App { is_pinned: has_pins && rng.u8(..4) > 0, ..app }));
    let digest_key = json!({"secretDigestKey": {"namespace": "restamp", "name": "digest", "key": "key"}});
    let has_digest_key = has_secret && rng.bool();
    let mut world = World::with_settings(apps.clone(), if has_digest_key { digest_key } else { json!({}) });
    for (index, app) in apps.iter().enumerate() {
        info!("{index}: {app:?}");
    }
    if has_orders && rng.bool() {
        info!("the Namespace {} has the order 1", apps[0].namespace);
        world.order_namespace(apps[0].namespace, 1);
    }
    let [bake, deadline] = [rng.u64(5..15), 60].map(Duration::from_secs);
    world.options.limits =
        Limits { max_rolling: rng.choice([1, 2, 10]).unwrap(), bake, observe: deadline * 2, deadline };
    world.options.rate = rng.choice(["20", "20", "5"]).unwrap().parse().unwrap();
    info!(has_digest_key, "{:?}", world.options.limits);
    {
        let network = &mut world.cluster().network;
        let mut delay = |longest| Duration::from_millis(if rng.bool() { 0 } else { rng.u64(..longest) });
        (network.request_delay, network.response_delay) = (delay(40), delay(40));
        (network.source_lag, network.workload_lag) = (delay(500), delay(500));
        // No history has a workload of this kind.
        network.forbidden.extend((rng.u8(..10) == 0).then_some("rollouts"));
    }
    if has_checks {
        world = world.with_checks();
        let alerts = &mut world.cluster().alerts;
        (alerts.names_pods, alerts.hangs) = (rng.bool(), rng.bool());
        (alerts.delay, alerts.lag) = (rng.choice([0.0, 2.0, 40.0]).unwrap(), rng.choice([0.0, 20.0]).unwrap());
        info!(alerts.names_pods, alerts.hangs, alerts.delay, alerts.lag, "it has checks");
    }
    if rng.u8(..4) == 0 {
        world.start_watcher(&[]);
    }
    world.started().await
}

fn app(rng: &mut Rng, namespaces: &[&'static str], has_orders: bool, has_secret: bool) -> App {
    let others = [Kind::StatefulSet, Kind::Evicted, Kind::DaemonSet, Kind::CronJob, Kind::CloneSet, Kind::Widget];
    let is_paced = rng.u8(..5) > 0;
    let sources = if has_secret { rng.choice([&[APP][..], &[SECRET], &[APP, SECRET]]).unwrap() } else { &[APP] };
    App {
        kind: if rng.bool() { Kind::Deployment } else { rng.choice(others).unwrap() },
        namespace: namespaces[rng.usize(..namespaces.len())],
        replicas: rng.usize(1..=3),
        reads: sources.iter().map(|source| (*source, rng.choice(KEYS).unwrap())).collect(),
        is_paced,
        order: (is_paced && has_orders && rng.bool()).then(|| rng.i32(-1..=2)),
        windows: if is_paced && rng.u8(..8) == 0 { rng.choice(WINDOWS).unwrap() } else { &[] },
        pause_period: (rng.u8(..8) == 0).then_some(20),
        startup: rng.choice([1.0, 1.0, 4.0]).unwrap(),
        is_adopted: rng.u8(..5) == 0,
        ..App::immediate(&[])
    }
}
