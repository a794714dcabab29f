//! Failures that no value causes.

use std::time::Duration;

use rstest::rstest;

use super::{assert_that_all_get, assert_that_nothing_was_blamed, pinned};
use crate::controller::tests::{
    model::{App, Kind, Obstacle, Pod, Setting, Setting::*},
    world::World,
};

#[rstest]
#[tokio::test(start_paused = true)]
async fn after_a_resume_the_others_get_a_change_although_one_workload_always_fails(
    #[values(Kind::Deployment, Kind::StatefulSet)] kind: Kind,
) {
    let mut world = World::changed(vec![pinned(kind); 4], Good(1)).await;
    world.cluster().workloads[0].obstacle = Some(Obstacle::Crash);
    world.run(60).await;
    assert_eq!((world.rolled(), world.blamed()), (vec![0], vec![0]));
    world.restamp("rollout resume configmap/app").await;
    world.run(200).await;
    assert_eq!(world.running_on(Good(1)), [1, 2, 3]);
}

#[rstest]
#[case::as_the_canary_rolls(5)]
#[case::as_it_bakes(15)]
#[case::in_the_second_step(50)]
#[tokio::test(start_paused = true)]
async fn a_change_arrives_although_a_dependency_is_away_for_twenty_seconds(
    #[case] after: u32,
    #[values(pinned(Kind::Deployment), pinned(Kind::StatefulSet), App::paced(&["a"]))] app: App,
) {
    let mut world = World::changed(vec![app; 6], Good(1)).await;
    world.run(after).await;
    world.outage(0..6, 20);
    assert_that_all_get(&mut world, Good(1), 300).await;
}

#[tokio::test(start_paused = true)]
async fn a_canary_that_alone_was_unready_for_a_while_repeats_its_trial() {
    let mut world = World::changed(vec![pinned(Kind::Deployment); 3], Good(1)).await;
    world.run(15).await;
    world.outage([0], 14);
    assert_that_all_get(&mut world, Good(1), 200).await;
    assert_eq!(world.steps(), [vec![0], vec![0], vec![1, 2]]);
}

fn flaky(kind: Kind, replicas: usize) -> Vec<App> {
    vec![App { false_starts: 2, replicas, ..pinned(kind) }; 3]
}

#[rstest]
#[tokio::test(start_paused = true)]
async fn pods_that_restart_no_more_often_than_the_old_ones_did_have_not_failed(
    #[values(Kind::Deployment, Kind::StatefulSet)] kind: Kind,
    #[values(1, 2)] replicas: usize,
) {
    let mut world = World::changed(flaky(kind, replicas), Good(1)).await;
    assert_that_all_get(&mut world, Good(1), 300).await;
    assert_that_nothing_was_blamed(&world);
}

#[rstest]
#[tokio::test(start_paused = true)]
async fn pods_that_restart_more_often_than_the_old_ones_did_have_failed(
    #[values(Kind::Deployment, Kind::StatefulSet)] kind: Kind,
) {
    let mut world = World::changed(flaky(kind, 2), Crashes(1)).await;
    world.run(120).await;
    assert_eq!((world.blamed(), world.running_on(Good(0))), (vec![0], vec![0, 1, 2]));
    world.run(900).await;
    assert_eq!((world.reached_by(Crashes(1)), world.metric("halted_changes")), (vec![0], 1));
}

/// Two workloads whose one pod takes 90 s to start, under a `--progress-deadline` of 60 s.
async fn slow(app: App, value: Setting) -> World {
    let mut world = World::new(vec![App { startup: 90.0, replicas: 1, ..app }; 2]);
    world.options.limits.deadline = Duration::from_secs(60);
    world = world.started().await;
    world.set("a", value);
    world
}

#[rstest]
#[case::its_own_deadline(App { progress_deadline: 200, ..pinned(Kind::Deployment) })]
#[case::its_startup_probe(App { startup_probe: Some(200), ..pinned(Kind::StatefulSet) })]
#[case::both(App { progress_deadline: 200, startup_probe: Some(150), ..pinned(Kind::Deployment) })]
#[tokio::test(start_paused = true)]
async fn a_start_may_take_as_long_as_the_workload_allows_by(#[case] app: App) {
    let mut world = slow(app, Good(1)).await;
    assert_that_all_get(&mut world, Good(1), 300).await;
    assert_that_nothing_was_blamed(&world);
}

#[rstest]
#[case::its_own(App { progress_deadline: 200, ..pinned(Kind::Deployment) }, 200)]
#[case::the_watchers_if_it_has_the_default(pinned(Kind::Deployment), 60)]
#[tokio::test(start_paused = true)]
async fn a_pod_that_never_becomes_ready_fails_at_the_longer_deadline(#[case] app: App, #[case] deadline: u32) {
    let mut world = slow(app, Hangs(1)).await;
    world.run(deadline).await;
    assert_eq!(world.blamed(), [0; 0]);
    world.run(30).await;
    assert_eq!((world.blamed(), world.running_on(Good(0))), (vec![0], vec![0, 1]));
}

#[rstest]
#[case::before_the_pod_starts(|pod: &Pod| pod.read.is_none())]
#[case::while_it_starts(|pod: &Pod| pod.started.is_some())]
#[case::once_it_is_ready(|pod: &Pod| pod.is_ready)]
#[tokio::test(start_paused = true)]
async fn a_pod_on_a_lost_node_is_no_evidence(#[case] is_time: fn(&Pod) -> bool) {
    let mut world = World::changed(vec![pinned(Kind::DaemonSet); 2], Good(1)).await;
    world.run_until(30, |world| world.cluster().workloads[0].pods.iter().any(|it| it.serial == 4 && is_time(it))).await;
    world.lose_node(0, 3600);
    world.run(800).await;
    assert_that_nothing_was_blamed(&world);
    assert_eq!((world.pods(0), world.running_on(Good(1))), (vec![3, 4], vec![1]));
}

#[rstest]
#[tokio::test(start_paused = true)]
async fn an_old_member_of_a_stateful_set_that_is_briefly_unready_is_left_alone(
    #[values(false, true)] is_pinned: bool,
    #[values(1, 8, 18)] after: u32,
) {
    let app = App { replicas: 3, startup: 10.0, is_pinned, ..pinned(Kind::StatefulSet) };
    let mut world = World::changed([app], Good(1)).await;
    world.run(after).await;
    world.cluster().workloads[0].pods[0].unready_until = f64::from(after + 7);
    world.run(7).await;
    assert_eq!(world.pods(0)[0], 1);
    assert_that_all_get(&mut world, Good(1), 100).await;
    assert_that_nothing_was_blamed(&world);
}
