//! A failure is seen soon, and only a real one.

use std::time::Duration;

use rstest::rstest;
use serde_json::{Value, json};

use super::{
    model::{App, Kind, Obstacle, Setting, Setting::*},
    world::World,
};

fn of_kind(kind: Kind, count: usize) -> Vec<App> {
    vec![App { kind, ..App::paced(&["a"]) }; count]
}

#[rstest]
#[tokio::test(start_paused = true)]
async fn crashes_halt_within_thirty_seconds_and_the_halt_names_the_pod(
    #[values(Kind::Deployment, Kind::StatefulSet, Kind::Evicted, Kind::DaemonSet, Kind::CloneSet)] kind: Kind,
) {
    let mut world = World::changed(of_kind(kind, 3), Crashes(1)).await;
    world.run(30).await;
    let pod = {
        let workload = &world.cluster().workloads[0];
        workload.pod_name(workload.pods.last().unwrap())
    };
    let cause = format!("pod {pod} keeps crashing (CrashLoopBackOff: Error, exit code 1)");
    assert!(world.has_event(0, "RolloutHalted", &cause), "{:?}", world.events(0, "RolloutHalted"));
    assert_eq!((world.rolled(), world.metric("halted_changes")), (vec![0], 1));
}

#[tokio::test(start_paused = true)]
async fn a_pod_that_never_becomes_ready_halts_at_the_deadline() {
    let mut world = World::changed(App::many(2), Hangs(1)).await;
    world.run(600).await;
    assert!(world.blamed().is_empty());
    world.run(10).await;
    assert!(world.has_event(0, "RolloutHalted", "no progress for 10m: pod w00-bbbbbbbbc-bbbbf is not ready"));
}

#[tokio::test(start_paused = true)]
async fn a_collapse_after_the_bake_halts_a_change_that_is_still_going_out() {
    let mut world = World::changed(App::many(10), CollapsesAfter(45)).await;
    world.run(300).await;
    assert_eq!(world.step_sizes(), [1, 2]);
    assert!(world.has_event(0, "RolloutHalted", "degraded after its bake"), "{:?}", world.events(0, "RolloutHalted"));
}

#[rstest]
#[case::within_a_bake_of_the_last(70, vec![0])]
#[case::later(120, vec![])]
#[tokio::test(start_paused = true)]
async fn those_that_passed_are_watched_until_one_bake_after_the_last(#[case] after: u32, #[case] blamed: Vec<usize>) {
    let mut world = World::new(App::many(2));
    world.options.limits.observe = std::time::Duration::ZERO;
    world = world.started().await;
    world.set("a", CollapsesAfter(after));
    world.run(300).await;
    assert_eq!((world.rolled(), world.blamed()), (vec![0, 1], blamed));
}

#[rstest]
#[case(Obstacle::Quota, "exceeded quota")]
#[case(Obstacle::BadImage, "cannot pull its image")]
#[tokio::test(start_paused = true)]
async fn a_workload_that_cannot_start_pods_gives_no_evidence(#[case] obstacle: Obstacle, #[case] cause: &str) {
    let mut world = World::changed(App::many(12), Good(1)).await;
    world.cluster().workloads[0].obstacle = Some(obstacle);
    world.run(200).await;
    assert_eq!((world.step_sizes(), world.blamed()), (vec![1, 1, 2, 4, 4], vec![]));
    assert!(world.has_event(0, "RolloutInconclusive", cause), "{:?}", world.events(0, "RolloutInconclusive"));
}

#[rstest]
#[tokio::test(start_paused = true)]
async fn steady_progress_may_outlast_the_deadline(
    #[values(Kind::Deployment, Kind::StatefulSet, Kind::DaemonSet)] kind: Kind,
) {
    let mut world = World::new(vec![App { kind, replicas: 6, startup: 40.0, ..App::paced(&["a"]) }; 2]);
    world.options.limits.deadline = Duration::from_secs(60);
    world = world.started().await;
    world.set("a", Good(1));
    world.run(270).await;
    assert_eq!(world.rolled(), [0]);
    world.run(30).await;
    assert_eq!((world.rolled(), world.blamed()), (vec![0, 1], vec![]));
}

#[tokio::test(start_paused = true)]
async fn a_node_that_joins_while_a_daemon_set_bakes_halts_nothing() {
    let mut world = World::changed(of_kind(Kind::DaemonSet, 2), Good(1)).await;
    world.run(15).await;
    world.cluster().workloads[0].obstacle = Some(Obstacle::SlowImage);
    world.scale(0, 3);
    world.run(40).await;
    assert_eq!((world.rolled(), world.blamed()), (vec![0, 1], vec![]));
}

#[tokio::test(start_paused = true)]
async fn the_deadline_leaves_out_an_argo_pause() {
    let mut world = World::changed(of_kind(Kind::ArgoRollout, 2), Good(1)).await;
    world.run(5).await;
    world.cluster().workloads[0].stopped_with = Some(json!({"phase": "Paused"}));
    world.run(1500).await;
    assert_eq!(world.rolled(), [0]);
    world.cluster().workloads[0].stopped_with = None;
    world.run(40).await;
    assert_eq!((world.rolled(), world.blamed()), (vec![0, 1], vec![]));
}

#[rstest]
#[case::knative(Kind::KnativeService, json!({"type": "Ready", "status": "False"}))]
#[case::cancelled(Kind::DeploymentConfig, json!({"type": "Progressing", "reason": "RolloutCancelled"}))]
#[tokio::test(start_paused = true)]
async fn a_controller_that_gives_up_halts_the_change(#[case] kind: Kind, #[case] condition: Value) {
    let mut world = World::changed(of_kind(kind, 2), Hangs(1)).await;
    world.run(20).await;
    world.cluster().workloads[0].stopped_with = Some(json!({"conditions": [condition]}));
    world.run(10).await;
    assert_eq!((world.rolled(), world.blamed()), (vec![0], vec![0]));
}

#[rstest]
#[case::a_bad_value(Crashes(1), 1)]
#[case::a_good_value(Good(1), 6)]
#[tokio::test(start_paused = true)]
async fn evictions_are_evidence(#[case] value: Setting, #[case] reached: usize) {
    let apps = (0..6).map(|order| App { kind: Kind::Evicted, order: Some(order), ..App::paced(&["a"]) });
    let mut world = World::changed(apps, value).await;
    world.run(300).await;
    assert_eq!(world.steps(), Vec::from_iter((0..reached).map(|index| vec![index])));
    assert!(world.rollout_times().windows(2).all(|pair| pair[1] - pair[0] > 30.0));
}

#[tokio::test(start_paused = true)]
async fn a_workload_that_cannot_start_pods_is_not_blamed_when_its_source_changes_again() {
    let mut world = World::changed(App::many(2), Good(1)).await;
    world.cluster().workloads[0].obstacle = Some(Obstacle::BadImage);
    world.run(20).await;
    world.set("a", Good(2));
    world.run(100).await;
    assert!(world.blamed().is_empty() && world.rolled().contains(&1));
}

#[tokio::test(start_paused = true)]
async fn a_canary_that_is_orphaned_and_made_again_still_goes_first() {
    let mut world = World::changed(of_kind(Kind::Evicted, 2), Hangs(1)).await;
    world.run(20).await;
    world.orphan_and_recreate(0);
    world.run(700).await;
    assert_eq!((world.rolled(), world.blamed()), (vec![0], vec![0]));
}

#[tokio::test(start_paused = true)]
async fn a_hold_on_a_canary_does_not_hide_the_failure_of_a_pod_that_was_evicted() {
    let mut world = World::changed(of_kind(Kind::Evicted, 2), Hangs(1)).await;
    world.run(20).await;
    world.hold(0, true);
    world.run(700).await;
    assert_eq!((world.rolled(), world.blamed()), (vec![0], vec![0]));
}

#[rstest]
#[case::evictions_wait_for_the_policy(Kind::Evicted, None)]
#[case::a_node_comes_meanwhile(Kind::Deployment, Some(Obstacle::NoNode))]
#[tokio::test(start_paused = true)]
async fn a_canary_that_starts_late_during_an_outage_still_gives_its_verdict(
    #[case] kind: Kind,
    #[case] obstacle: Option<Obstacle>,
) {
    let mut world = World::changed(of_kind(kind, 2), Crashes(1)).await;
    world.cluster().workloads[0].obstacle = obstacle;
    world.run_until(10, |world| world.rolled() == [0]).await;
    world.without_policy(50, |_| {}).await;
    world.without_policy(20, |world| world.cluster().workloads[0].obstacle = None).await;
    world.run(120).await;
    assert_eq!((world.rolled(), world.blamed()), (vec![0], vec![0]));
    assert_eq!(world.events(0, "RolloutInconclusive"), [""; 0]);
}
