//! What is on trial, what is good, what stays rejected, and what each kind of edit does.

use rstest::rstest;

use super::{UNDO, assert_that_a_fix_reaches_all, checksum, deployments, forget_reads, pinned, rolled_back};
use crate::controller::tests::{
    model::{App, Kind, Obstacle, Setting::*},
    world::World,
};

#[rstest]
#[case::sync(Some("sync --now"))]
#[case::promote(Some("rollout promote configmap/app"))]
#[case::a_restart(None)]
#[tokio::test(start_paused = true)]
async fn a_value_is_on_trial_whichever_write_brought_it(#[case] command: Option<&str>) {
    let mut world = World::changed(deployments(3), Crashes(1)).await;
    world.run_until(10, |world| world.rolled() == [0]).await;
    match command {
        Some(command) => _ = world.restamp(command).await,
        None => (1..3).for_each(|index| world.kubectl_restart(index)),
    }
    world.run(60).await;
    assert_eq!((world.reached_by(Crashes(1)), world.running_on(Good(0))), (vec![0, 1, 2], vec![0, 1, 2]));
}

#[tokio::test(start_paused = true)]
async fn a_trial_stays_open_while_no_pod_can_start() {
    let mut world = World::changed(deployments(1), Crashes(1)).await;
    world.cluster().workloads[0].obstacle = Some(Obstacle::Quota);
    world.run(700).await;
    world.restart_watcher();
    world.run(60).await;
    world.cluster().workloads[0].obstacle = None;
    world.run(60).await;
    assert_eq!((world.blamed(), world.running_on(Good(0))), (vec![0], vec![0]));
}

#[rstest]
#[case::after_its_bake(100, 1)]
#[case::during_its_bake(15, 0)]
#[tokio::test(start_paused = true)]
async fn a_value_that_an_edit_brought_becomes_good_only_by_a_pass(#[case] after: u32, #[case] good: u32) {
    let mut world = World::changed(deployments(1), Good(1)).await;
    world.edit_metadata(0, checksum(1));
    world.run(after).await;
    world.set("a", Crashes(2));
    world.edit_metadata(0, checksum(2));
    world.run(60).await;
    assert_eq!((world.blamed(), world.running_on(Good(good))), (vec![0], vec![0]));
}

#[rstest]
#[case::sync("sync --now deployment/w01", vec![1])]
#[case::promote("rollout promote --force configmap/app", vec![1, 2])]
#[tokio::test(start_paused = true)]
async fn a_person_may_take_rejected_content_and_it_stays_rejected(#[case] command: &str, #[case] takers: Vec<usize>) {
    let mut world = rolled_back(deployments(3)).await;
    world.restamp(command).await;
    world.run(200).await;
    assert_eq!((&world.reached_by(Crashes(1))[1..], world.running_on(Good(0))), (&takers[..], vec![0, 1, 2]));
    forget_reads(&world);
    (0..3).for_each(|index| world.set_image(index, "app:2"));
    world.run(200).await;
    // Only those that have failed with the value try it with the new image.
    assert_eq!(world.reached_by(Crashes(1)), [&[0], &takers[..]].concat());
    assert_eq!(world.running_on(Good(0)), [0, 1, 2]);
    assert_that_a_fix_reaches_all(world).await;
}

#[tokio::test(start_paused = true)]
async fn a_pass_that_a_person_has_forced_does_not_end_an_undo_for_the_others() {
    let mut world = World::changed(deployments(3), Good(1)).await;
    world.run(20).await;
    assert_eq!(world.restamp(UNDO).await.0, 0);
    world.run(20).await;
    world.restamp("sync --now deployment/w01").await;
    world.run(200).await;
    assert_eq!((world.running_on(Good(1)), world.running_on(Good(0))), (vec![1], vec![0, 2]));
}

#[tokio::test(start_paused = true)]
async fn no_ordinary_write_takes_rejected_content_or_ends_its_rejection() {
    let mut world = rolled_back(deployments(2)).await;
    forget_reads(&world);
    assert_eq!(world.restamp("rollout promote configmap/app").await.0, 1);
    let writes: [fn(&World, usize); 5] = [
        |world, index| world.edit_metadata(index, checksum(1)),
        // A new image would give the workload that failed one more trial.
        |world, _| world.set_image(1, "app:2"),
        World::kubectl_restart,
        World::replace,
        |world, _| world.set("updatedAt", Good(1)),
    ];
    for write in writes {
        (0..2).for_each(|index| write(&world, index));
        world.run(100).await;
        assert_eq!((world.reached_by(Crashes(1)), world.metric("halted_changes")), (vec![], 1));
    }
}

#[tokio::test(start_paused = true)]
async fn a_rejection_ends_when_the_source_no_longer_holds_the_content() {
    let mut world = World::changed(deployments(2), Good(1)).await;
    world.run(100).await;
    assert_eq!(world.restamp(UNDO).await.0, 0);
    world.set("a", Good(0));
    world.run(60).await;
    assert_eq!(world.running_on(Good(0)), [0, 1]);
    world.set("a", Good(1));
    world.run(100).await;
    assert_eq!(world.running_on(Good(1)), [0, 1]);
}

#[tokio::test(start_paused = true)]
async fn after_a_resume_one_more_workload_tries_and_is_rolled_back() {
    let mut world = rolled_back(deployments(4)).await;
    assert_eq!(world.restamp("rollout resume configmap/app").await.0, 0);
    world.run(200).await;
    assert_eq!((world.reached_by(Crashes(1)), world.running_on(Good(0))), (vec![0, 1], vec![0, 1, 2, 3]));
}

#[tokio::test(start_paused = true)]
async fn a_failed_workload_returns_under_a_hold_and_outside_its_window() {
    let mut world = World::new([App { windows: &[(0, 1)], ..pinned(Kind::Deployment) }]).started().await;
    world.run(56).await;
    world.set("a", Crashes(1));
    world.run_until(4, |world| world.rolled() == [0]).await;
    world.hold(0, true);
    world.run(60).await;
    assert_eq!((world.reached_by(Crashes(1)), world.running_on(Good(0))), (vec![0], vec![0]));
}

#[rstest]
#[case::a_hold(App { is_held: true, ..pinned(Kind::Deployment) }, false, 0)]
#[case::a_window(App { windows: &[(120, 180)], ..pinned(Kind::Deployment) }, false, 0)]
#[case::a_pause(pinned(Kind::Deployment), true, 0)]
#[case::only_its_turn(pinned(Kind::Deployment), false, 1)]
#[tokio::test(start_paused = true)]
async fn an_edit_of_annotations_rolls_at_once_and_moves_no_pin_that_is_kept(
    #[case] app: App,
    #[case] is_paused: bool,
    #[case] value: u32,
) {
    let mut world = World::changed([pinned(Kind::Deployment), app], Good(1)).await;
    world.run(10).await;
    if is_paused {
        assert_eq!(world.restamp("rollout pause configmap/app").await.0, 0);
    }
    world.edit_metadata(1, checksum(1));
    world.run(10).await;
    assert_eq!(world.pods(1), [3, 4]);
    assert!(world.running_on(Good(value)).contains(&1));
    world.run(100).await;
    assert_eq!(world.pods(1), [3, 4]);
}

#[tokio::test(start_paused = true)]
async fn the_failure_of_a_new_image_is_reported_and_is_neither_rolled_back_nor_blamed_on_the_value() {
    let mut world = World::changed(deployments(3), Good(1)).await;
    world.set_image(0, "broken:2");
    world.run(200).await;
    assert_eq!((world.running_on(Good(1)), world.template_changes()), (vec![1, 2], vec![1; 3]));
    assert_eq!((world.events(0, "RolledBack").len(), world.metric("halted_changes")), (0, 0));
    let cluster = world.cluster();
    let mut events = cluster.storage.list("events", None).filter(|event| event["involvedObject"]["name"] == "w00");
    assert!(events.any(|event| event["type"] == "Warning" && event["message"].as_str().unwrap().contains("crashing")));
}

#[tokio::test(start_paused = true)]
async fn a_value_that_failed_with_a_new_image_is_not_the_version_that_an_undo_returns_to() {
    let mut world = World::changed(deployments(1), Crashes(1)).await;
    world.set_image(0, "app:2");
    world.run(100).await;
    assert_eq!(world.template_changes(), [1]);
    world.set("a", Good(2));
    world.run(100).await;
    assert_eq!((world.running_on(Good(2)), world.restamp(UNDO).await.0), (vec![0], 0));
    world.run(30).await;
    assert_eq!(world.running_on(Good(0)), [0]);
}
