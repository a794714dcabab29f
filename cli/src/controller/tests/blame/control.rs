//! What pods on the good version say about a failure of those on the new one.

use rstest::rstest;

use super::{SECRET, assert_that_all_get, assert_that_nothing_was_blamed, deployments, pinned, with_secret};
use crate::controller::tests::{
    model::{App, Kind, Obstacle, Setting, Setting::*},
    world::World,
};

/// Its window opens in two hours.
fn closed(app: App) -> App {
    App { windows: &[(120, 180)], ..app }
}

#[tokio::test(start_paused = true)]
async fn a_value_passes_if_the_pods_on_both_versions_are_healthy() {
    let mut world = World::changed(deployments(3), Good(1)).await;
    assert_that_all_get(&mut world, Good(1), 60).await;
    assert_eq!(world.step_sizes(), [1, 2]);
    assert_that_nothing_was_blamed(&world);
}

#[rstest]
#[case::a_crash_at_once(Crashes(1), 1)]
#[case::a_hang_at_once(Hangs(1), 1)]
#[case::a_collapse_after_one_more_trial(CollapsesAfter(10), 2)]
#[tokio::test(start_paused = true)]
async fn a_value_is_rejected_if_only_the_pods_on_it_fail(#[case] bad: Setting, #[case] trials: usize) {
    let mut world = World::changed(deployments(3), bad).await;
    world.run(1500).await;
    assert_eq!((world.running_on(Good(0)), world.metric("halted_changes")), (vec![0, 1, 2], 1));
    assert_eq!((world.reached_by(bad), world.rolled()), (vec![0], vec![0; trials]));
}

#[rstest]
#[case::its_own_old_pods(vec![App { replicas: 4, ..pinned(Kind::Deployment) }], 9)]
#[case::those_of_the_workloads_that_wait(deployments(3), 16)]
#[tokio::test(start_paused = true)]
async fn a_trial_stays_open_while_pods_on_the_good_version_fail_too(#[case] apps: Vec<App>, #[case] after: u32) {
    let count = apps.len();
    let mut world = World::changed(apps, Good(1)).await;
    world.run(after).await;
    world.outage(0..count, 100);
    assert_that_all_get(&mut world, Good(1), 250).await;
    assert_that_nothing_was_blamed(&world);
}

#[rstest]
#[tokio::test(start_paused = true)]
async fn a_trial_is_repeated_if_the_good_version_fails_after_the_rollback(
    #[values(Good(1), Crashes(1))] value: Setting,
) {
    let mut world = World::changed(vec![App { replicas: 1, ..pinned(Kind::StatefulSet) }; 3], value).await;
    world.cluster().workloads[0].obstacle = Some(Obstacle::Crash);
    world.run(60).await;
    assert_eq!((world.template_changes(), world.metric("halted_changes")), (vec![2, 0, 0], 0));
    world.cluster().workloads[0].obstacle = None;
    world.run(900).await;
    if value == Good(1) {
        assert_eq!((world.steps(), world.running_on(value)), (vec![vec![0], vec![0], vec![1, 2]], vec![0, 1, 2]));
    } else {
        assert_eq!((world.rolled(), world.running_on(Good(0))), (vec![0, 0], vec![0, 1, 2]));
    }
}

#[rstest]
#[tokio::test(start_paused = true)]
async fn an_outage_does_not_spread_a_bad_value(
    #[values(Crashes(1), Hangs(1))] bad: Setting,
    #[values(0, 4, 40)] after: u32,
) {
    let mut world = World::changed(deployments(4), bad).await;
    world.run(f64::from(after) + 1.5).await;
    world.outage(0..4, 100);
    world.run(1500).await;
    assert_eq!((world.reached_by(bad), world.running_on(Good(0))), (vec![0], vec![0, 1, 2, 3]));
}

#[rstest]
#[case::its_turn(App { order: Some(1), ..pinned(Kind::Deployment) }, true)]
#[case::its_window(closed(pinned(Kind::Deployment)), true)]
#[case::but_for_a_hold(App { is_held: true, ..pinned(Kind::Deployment) }, false)]
#[tokio::test(start_paused = true)]
async fn a_workload_with_no_ready_pod_does_not_wait_for(#[case] app: App, #[case] is_released: bool) {
    let mut world = World::new([pinned(Kind::Deployment), app]).started().await;
    world.outage([1], 100);
    world.run(20).await;
    world.set("a", Good(1));
    world.run(10).await;
    assert_eq!(world.template_changes(), [1, usize::from(is_released)]);
}

#[tokio::test(start_paused = true)]
async fn a_workload_that_goes_down_after_the_write_gets_the_change_once_another_is_ready_on_it() {
    let apps = [App { startup: 40.0, replicas: 1, ..pinned(Kind::Deployment) }, closed(pinned(Kind::Deployment))];
    let mut world = World::changed(apps, Good(1)).await;
    world.run(5).await;
    world.outage([1], 200);
    world.run(35).await;
    assert_eq!(world.rolled(), [0]);
    world.run(20).await;
    assert_eq!(world.rolled(), [0, 1]);
}

#[tokio::test(start_paused = true)]
async fn a_workload_whose_pods_are_merely_starting_waits_for_its_window() {
    let slow = App { replicas: 1, startup: 20.0, ..pinned(Kind::Deployment) };
    let mut world = World::new([pinned(Kind::Deployment), closed(slow)]).started().await;
    world.drain(1);
    world.set("a", Good(1));
    world.run(100).await;
    assert_eq!(world.rolled(), [0]);
}

#[tokio::test(start_paused = true)]
async fn a_workload_with_no_ready_pod_gets_no_rejected_value() {
    let mut world = World::halted(deployments(3)).await;
    world.outage([1], 100);
    world.run(200).await;
    assert_eq!((world.reached_by(Crashes(1)), world.running_on(Good(0))), (vec![0], vec![0, 1, 2]));
}

#[rstest]
#[case::its_turn(App { order: Some(1), ..with_secret(&[SECRET]) })]
#[case::its_window(closed(with_secret(&[SECRET])))]
#[tokio::test(start_paused = true)]
async fn a_workload_whose_new_pod_crashes_on_a_mixed_pair_does_not_wait_for(#[case] app: App) {
    let apps = [with_secret(&[SECRET]), with_secret(&[SECRET]), app];
    let mut world = World::changed(apps.map(|app| App { image: "pair:1".to_owned(), ..app }), Good(1)).await;
    world.set_everywhere(SECRET, &[("a", Good(1))]);
    world.run(5).await;
    world.drain(2);
    world.run(30).await;
    assert_eq!((world.running_on(Good(1)), world.blamed()), (vec![0, 2], vec![]));
    assert_that_all_get(&mut world, Good(1), 100).await;
}
