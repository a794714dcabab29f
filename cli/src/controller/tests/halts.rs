//! What keeps a halt and what ends it, and that a fix gets through.

use rstest::rstest;
use serde_json::json;

use super::{
    model::{APP, App, Kind, Obstacle, Setting, Setting::*},
    world::World,
};

const OTHER: &str = "configmap/other";

fn reading(sources: &[&'static str]) -> App {
    App { reads: sources.iter().map(|source| (*source, &["a"][..])).collect(), ..App::paced(&[]) }
}

#[rstest]
#[tokio::test(start_paused = true)]
async fn a_halt_outlasts_kills_and_writes(#[values(4, 10, 60)] first_kill: u32) {
    let mut world = World::changed(App::many(6), Crashes(1)).await;
    world.run(first_kill).await;
    for _ in 0..2 {
        world.restart_watcher();
        (0..6).for_each(|index| world.replace(index));
        world.run(100).await;
    }
    assert_eq!((world.rolled(), world.blamed()), (vec![0], vec![0]));
    assert_eq!(world.reasons()[1..], vec![Some("halted".to_owned()); 5]);
}

#[rstest]
#[case::deleted(|world: &World| world.delete(0))]
#[case::scaled_to_nothing(|world: &World| world.scale(0, 0))]
#[case::opted_out(|world: &World| world.patch(0, json!({"metadata": {"annotations": {"restamp/track": "false"}}})))]
#[tokio::test(start_paused = true)]
async fn a_halt_stands_whatever_becomes_of_the_failed_workload(#[case] fate: fn(&World)) {
    let mut world = World::halted(App::many(3)).await;
    fate(&world);
    world.run(200).await;
    assert_eq!((world.rolled(), world.metric("halted_changes")), (vec![0], 1));
}

#[tokio::test(start_paused = true)]
async fn a_replica_that_does_not_lead_counts_halts_too() {
    let mut world = World::halted(App::many(2)).await;
    world.start_watcher(&[]);
    world.run(10).await;
    assert_eq!((world.metric("halted_changes"), world.metric("rollouts_total")), (1, 0));
}

#[tokio::test(start_paused = true)]
async fn a_halt_stops_no_other_change() {
    let mut apps = [reading(&[APP]), reading(&[APP, OTHER]), reading(&[OTHER])];
    (apps[1].order, apps[2].order) = (Some(1), Some(2));
    let mut world = World::new(apps);
    world.options.limits.max_rolling = 1;
    world = world.started().await;
    for (source, value) in [(APP, Crashes(1)), (OTHER, Good(2))] {
        world.set_everywhere(source, &[("a", value)]);
        world.run(100).await;
    }
    assert_eq!(world.rolled(), [0, 2]);
}

#[tokio::test(start_paused = true)]
async fn the_failed_workload_takes_another_change_and_keeps_its_halt() {
    let mut world = World::halted([reading(&[APP, OTHER]), reading(&[APP]), reading(&[OTHER])]).await;
    world.set_everywhere(OTHER, &[("a", Good(2))]);
    world.run(200).await;
    assert_eq!((world.rolled(), world.blamed(), world.metric("halted_changes")), (vec![0, 2, 0], vec![0], 1));
}

#[tokio::test(start_paused = true)]
async fn a_failed_workload_that_stays_healthy_for_a_bake_lets_the_change_go_on() {
    let mut world = World::changed(App::many(3), CollapsesAfter(10)).await;
    world.run(60).await;
    assert_eq!((world.rolled(), world.blamed()), (vec![0], vec![0]));
    // What made its pods collapse was outside them, and has been mended.
    for pod in &mut world.cluster().workloads[0].pods {
        pod.read = Some((0.0, Vec::new()));
    }
    world.run(25).await;
    assert_eq!(world.rolled(), [0]);
    world.run(10).await;
    assert_eq!(world.step_sizes(), [1, 2]);
    assert!(world.has_event(0, "RolloutResumed", "is healthy"));
}

#[rstest]
#[tokio::test(start_paused = true)]
async fn a_new_value_starts_at_the_one_that_has_the_bad_one(
    #[values(Crashes(1), Hangs(1))] bad: Setting,
    #[values(20, 700)] after: u32,
    #[values(1, 10)] cap: usize,
) {
    let mut apps = App::many(3);
    apps[0].is_held = true;
    let mut world = World::new(apps);
    world.options.limits.max_rolling = cap;
    world = world.started().await;
    world.set("a", bad);
    world.run(after).await;
    world.set("a", Good(2));
    world.hold(0, false);
    world.run(20).await;
    assert_eq!(world.rolled(), [1, 1]);
    world.run(100).await;
    assert_eq!((world.rolled().len(), world.behind()), (4, vec![]));
}

async fn stateful_set_on_a_bad_value(kind: Kind, after: u32) -> World {
    let first = App { kind, replicas: 3, order: Some(-1), ..App::paced(&["a"]) };
    let mut world = World::changed([vec![first], App::many(2)].concat(), Hangs(1)).await;
    world.run(after).await;
    world
}

#[rstest]
#[tokio::test(start_paused = true)]
async fn a_stateful_sets_pod_that_never_became_ready_makes_way_for_the_fix(
    #[values(Kind::StatefulSet, Kind::Evicted)] kind: Kind,
    #[values(Good(0), Good(2))] fix: Setting,
    #[values(30, 700)] after: u32,
) {
    let mut world = stateful_set_on_a_bad_value(kind, after).await;
    world.set("a", fix);
    world.run(120).await;
    assert!(world.cluster().workloads[0].is_complete());
    assert_eq!((world.behind(), world.metric("halted_changes")), (vec![], 0));
}

#[tokio::test(start_paused = true)]
async fn without_permission_to_evict_it_names_the_pod_and_another_workload_tries_the_fix() {
    let mut world = stateful_set_on_a_bad_value(Kind::StatefulSet, 700).await;
    world.cluster().network.forbidden.insert("eviction");
    world.set("a", Good(2));
    world.run(120).await;
    assert!(world.has_event(0, "RolloutInconclusive", "kubectl delete pod -n shop w00-2"));
    assert_eq!((world.rolled(), world.behind()), (vec![0, 0, 1, 2], vec![0]));
}

#[tokio::test(start_paused = true)]
async fn a_canary_that_has_recovered_halts_the_readers_of_the_next_bad_key() {
    let canary = App { order: Some(-1), ..App::paced(&["a", "b", "c"]) };
    let mut world = World::halted([canary, App { order: Some(-1), replicas: 1, ..App::paced(&["a", "c"]) }]).await;
    world.set("a", Good(0));
    world.run(15).await;
    world.set("c", Crashes(2));
    world.run(100).await;
    assert_eq!(world.rolled(), [0, 0, 0]);
}

#[tokio::test(start_paused = true)]
async fn a_workload_that_has_halted_others_is_judged_on_a_fix_although_it_has_long_been_unhealthy() {
    let apps = [App { order: Some(-1), ..App::paced(&["a", "b"]) }, App::paced(&["b"])];
    let mut world = World::changed(apps, Crashes(1)).await;
    world.set("b", Good(1));
    world.run(40).await;
    world.cluster().workloads[0].obstacle = Some(Obstacle::NoNode);
    world.set("a", Good(2));
    world.run(100).await;
    world.set("a", Good(3));
    world.run(10).await;
    assert_eq!(world.reasons()[1].as_deref(), Some("halted"));
    world.cluster().workloads[0].obstacle = None;
    world.run(100).await;
    assert_eq!(world.behind(), [0; 0]);
}

#[tokio::test(start_paused = true)]
async fn the_metrics_name_the_namespace_and_the_source() {
    let mut world = World::halted(["dev", "prod"].map(|namespace| App { namespace, ..App::paced(&["a"]) })).await;
    assert_eq!(world.metric(r#"source_halted{namespace="dev",source="configmap/app"}"#), 1);
    let age = world.metric(r#"change_waiting_seconds{namespace="prod",source="configmap/app"}"#);
    assert!((38..=42).contains(&age), "it was written 40 s ago: {age}");
    world.set("a", Good(2));
    world.run(100).await;
    assert!(!world.metrics().contains("source=\""), "{}", world.metrics());
}
