//! Values that leave pods ready, and are found by an alert.

use rstest::rstest;
use serde_json::json;

use super::{
    late_crashes::pinned,
    model::{Alerts, App, Kind, Setting, Setting::*},
    now, timestamp,
    world::World,
};

const FOR_EVER: f64 = 1e6;

async fn changed(apps: impl IntoIterator<Item = App>, value: Setting, prepare: impl FnOnce(&mut Alerts)) -> World {
    let mut world = World::new(apps).with_checks().started().await;
    prepare(&mut world.cluster().alerts);
    world.run(5).await;
    world.set("a", value);
    world
}

/// It brings a waiting value along, and is the reason why the workload is not rolled back.
fn deploy_new_image(world: &World, index: usize) {
    // The API server's time of the write, which the model leaves out.
    world.patch(index, json!({"metadata": {"managedFields": [{"time": timestamp(now())}]}}));
    world.set_image(index, "app:2");
}

fn assert_that_all_have_taken_it_once(world: &World, value: Setting) {
    let count = world.cluster().workloads.len();
    assert_eq!(world.running_on(value), Vec::from_iter(0..count));
    assert_eq!((world.template_changes(), world.blamed()), (vec![1; count], vec![]));
}

#[rstest]
#[tokio::test(start_paused = true)]
async fn an_alert_stops_the_value_at_the_first_workload(
    #[values(Kind::Deployment, Kind::StatefulSet, Kind::DaemonSet)] kind: Kind,
    #[values(false, true)] names_pods: bool,
    #[values(0.0, 27.0)] delay: f64,
) {
    let apps = pinned(3).into_iter().map(|app| App { kind, ..app });
    let mut world = changed(apps, Errs(1), |it| (it.names_pods, it.delay, it.lag) = (names_pods, delay, 300.0)).await;
    world.run(60).await;
    assert!(world.has_event(0, "RolloutHalted", "the check alerts returns Errors{namespace=\"shop\""));
    world.run(2000).await;
    assert_eq!((world.reached_by(Errs(1)), world.running_on(Good(0))), (vec![0], vec![0, 1, 2]));
    assert_eq!((world.template_changes(), world.metric("halted_changes")), (vec![2, 0, 0], 1));
    let queries = world.cluster().alerts.queries;
    world.run(300).await;
    assert_eq!(world.cluster().alerts.queries, queries);
}

#[tokio::test(start_paused = true)]
async fn a_workload_that_is_not_pinned_halts_the_change_until_it_is_fixed() {
    let mut world = changed(App::many(3), Errs(1), |_| {}).await;
    world.run(1000).await;
    world.restart_watcher();
    world.run(100).await;
    world.cluster().alerts.down_until = Some(now() + 1000.0);
    world.run(1100).await;
    assert_eq!((world.reached_by(Errs(1)), world.metric("halted_changes")), (vec![0], 1));
    world.set("a", Good(2));
    world.run(100).await;
    assert_eq!(world.running_on(Good(2)), [0, 1, 2]);
}

#[rstest]
#[tokio::test(start_paused = true)]
async fn a_slow_alert_halts_what_is_left_and_rolls_back_the_rest(#[values(false, true)] restarts: bool) {
    let mut apps = pinned(3);
    apps[2].windows = &[(8, 600)];
    let mut world = changed(apps, Errs(1), |it| (it.names_pods, it.delay) = (true, 300.0)).await;
    world.run(200).await;
    assert_eq!(world.running_on(Errs(1)), [0, 1]);
    if restarts {
        world.restart_watcher();
    }
    world.run(200).await;
    assert_eq!(world.running_on(Good(0)), [0, 1, 2]);
    world.run(2000).await;
    assert_eq!(world.template_changes(), [2, 2, 0]);
}

#[rstest]
#[case::of_the_namespace(|it: &mut Alerts| it.fire("Old", "shop", None, FOR_EVER))]
#[case::of_each_of_its_pods(|it: &mut Alerts| (it.names_pods, it.erring) = (true, vec![0, 1, 2]))]
#[tokio::test(start_paused = true)]
async fn an_alert_that_fired_before_does_not_count(#[case] prepare: fn(&mut Alerts)) {
    let mut world = changed(pinned(3), Good(1), prepare).await;
    world.run(15).await;
    world.restart_watcher();
    world.run(900).await;
    assert_that_all_have_taken_it_once(&world, Good(1));
}

#[rstest]
#[case::a_neighbours_pod("shop", Some("w00-api-bbbbbbbbc-bbbbf"), FOR_EVER)]
#[case::another_namespace("other", None, FOR_EVER)]
#[case::at_one_evaluation("shop", None, 9.0)]
#[tokio::test(start_paused = true)]
async fn a_new_alert_does_not_count_for(#[case] namespace: &str, #[case] pod: Option<&str>, #[case] seconds: f64) {
    let mut world = changed(pinned(3), Good(1), |_| {}).await;
    world.run(10).await;
    world.cluster().alerts.fire("New", namespace, pod, seconds);
    world.run(900).await;
    assert_that_all_have_taken_it_once(&world, Good(1));
}

#[rstest]
#[tokio::test(start_paused = true)]
async fn an_alert_that_outlasts_the_rollback_was_not_the_values(#[values(false, true)] restarts: bool) {
    let mut world = changed(pinned(3), Good(1), |_| {}).await;
    world.run(10).await;
    world.cluster().alerts.fire("Unrelated", "shop", None, FOR_EVER);
    world.run(100).await;
    if restarts {
        world.restart_watcher();
    }
    world.run(500).await;
    assert_eq!((world.running_on(Good(0)), world.metric("halted_changes")), (vec![0, 1, 2], 1));
    world.run(300).await;
    assert_eq!((world.running_on(Good(1)), world.metric("halted_changes")), (vec![0, 1, 2], 0));
    assert!(world.has_event(0, "RolloutInconclusive", "on its good version too: the check alerts returns Unrelated"));
}

#[rstest]
#[case::before_the_canary(3)]
#[case::after_the_canary(8)]
#[tokio::test(start_paused = true)]
async fn an_alert_that_another_workload_keeps_going_still_counts_against_the_value(#[case] seconds: u32) {
    let mut world = changed(pinned(3), Errs(1), |it| it.delay = 10.0).await;
    world.run(seconds).await;
    deploy_new_image(&world, 1);
    world.run(2000).await;
    assert_eq!((world.running_on(Errs(1)), world.template_changes()), (vec![1], vec![2, 1, 0]));
}

#[tokio::test(start_paused = true)]
async fn after_a_resume_the_alert_that_halted_the_change_is_not_new() {
    let mut world = changed(App::many(3), Good(1), |_| {}).await;
    world.run(10).await;
    world.cluster().alerts.fire("Unrelated", "shop", None, FOR_EVER);
    world.run(90).await;
    assert_eq!(world.metric("halted_changes"), 1);
    assert_eq!(world.restamp("rollout resume configmap/app").await.0, 0);
    world.run(200).await;
    assert_eq!((world.running_on(Good(1)), world.metric("halted_changes")), (vec![0, 1, 2], 0));
}

#[tokio::test(start_paused = true)]
async fn a_resume_gets_a_good_value_past_a_neighbours_alert() {
    let mut world = changed(pinned(3), Good(1), |_| {}).await;
    world.run(3).await;
    deploy_new_image(&world, 1);
    world.run(10).await;
    world.cluster().alerts.fire("BadImage", "shop", None, FOR_EVER);
    world.run(900).await;
    assert_eq!((world.running_on(Good(1)), world.metric("halted_changes")), (vec![1], 1));
    assert_eq!(world.restamp("rollout resume configmap/app").await.0, 0);
    world.run(900).await;
    assert_eq!(world.running_on(Good(1)), [0, 1, 2]);
}

#[rstest]
#[tokio::test(start_paused = true)]
async fn without_prometheus_a_change_waits_for_one_deadline(#[values(false, true)] hangs: bool) {
    let mut world = changed(pinned(7), Good(1), |it| (it.down_until, it.hangs) = (Some(FOR_EVER), hangs)).await;
    world.run(60).await;
    assert!(world.has_event(0, "RestampWaiting", "the check alerts has no answer: cannot reach Prometheus"));
    world.run(530).await;
    assert_eq!(world.rolled(), [0]);
    world.run(200).await;
    assert_that_all_have_taken_it_once(&world, Good(1));
    assert!((0..7).all(|index| world.has_event(index, "RolloutUnchecked", "has passed by its pods alone")));
}

#[rstest]
#[tokio::test(start_paused = true)]
async fn the_verdict_comes_when_prometheus_is_back(#[values(Good(1), Errs(1))] value: Setting) {
    let mut world = changed(pinned(3), value, |it| it.down_until = Some(200.0)).await;
    world.run(190).await;
    assert_eq!(world.template_changes(), [1, 0, 0]);
    world.run(40).await;
    assert_eq!(world.template_changes(), if value == Good(1) { [1, 1, 1] } else { [2, 0, 0] });
    assert!(world.events(0, "RolloutUnchecked").is_empty());
}

#[tokio::test(start_paused = true)]
async fn checks_delay_no_step_by_more_than_their_answer() {
    let mut plain = World::changed(pinned(7), Good(1)).await;
    plain.run(200).await;
    let length = |world: &World| world.rollout_times()[6] - world.rollout_times()[0];
    let without = length(&plain);
    drop(plain);
    let mut checked = changed(pinned(7), Good(1), |_| {}).await;
    checked.run(200).await;
    assert!(length(&checked) <= without + 2.0, "{} s against {without} s", length(&checked));
}

#[tokio::test(start_paused = true)]
async fn queries_grow_with_the_workloads_under_observation_and_end_with_it() {
    let mut counts = Vec::new();
    for idle in [0, 30] {
        let others = vec![App { namespace: "other", ..App::paced(&["b"]) }; idle];
        let mut world = changed([App::many(3), others].concat(), Good(1), |_| {}).await;
        world.run(700).await;
        counts.push(world.cluster().alerts.queries);
        world.run(700).await;
        assert_eq!(counts.last(), Some(&world.cluster().alerts.queries));
    }
    // They share one query, every 10 s of a bake and every 30 s after that. Each alone would make it 75.
    assert!(counts[0] == counts[1] && (20..60).contains(&counts[0]), "{counts:?}");
}
