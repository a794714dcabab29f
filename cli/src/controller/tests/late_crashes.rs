//! Values on which pods get ready, and then crash. A workload is observed for that after it has passed.

use std::time::Duration;

use rstest::rstest;
use serde_json::json;

use super::{
    model::{App, Setting::*},
    world::World,
};

pub fn pinned(count: usize) -> Vec<App> {
    vec![App { is_pinned: true, keeps_history: true, ..App::paced(&["a"]) }; count]
}

#[rstest]
#[tokio::test(start_paused = true)]
async fn a_crash_starts_the_bake_again(
    #[values(5, 20, 29)] seconds: u32,
    #[values(1, 3)] replicas: usize,
    #[values(true, false)] is_pinned: bool,
) {
    let apps = pinned(3).into_iter().map(|app| App { replicas, is_pinned, ..app });
    let mut world = World::changed(apps, ExitsAfter(seconds)).await;
    world.run(1500).await;
    assert_eq!((world.reached_by(ExitsAfter(seconds)), world.metric("halted_changes")), (vec![0], 1));
    assert_eq!(world.running_on(Good(0)).contains(&0), is_pinned);
    assert!(world.has_event(0, "RolloutHalted", "keeps crashing"));
}

#[tokio::test(start_paused = true)]
async fn one_crash_only_delays_the_next_step() {
    let mut world = World::changed(pinned(2).into_iter().map(|app| App { replicas: 1, ..app }), Good(1)).await;
    world.run(15).await;
    world.cluster().workloads[0].lifetime = Some(12);
    world.run(6).await;
    world.cluster().workloads[0].lifetime = None;
    world.run(100).await;
    let times = world.rollout_times();
    assert!((12.0 + 30.0..12.0 + 36.0).contains(&(times[1] - times[0])), "{times:?}");
    assert_eq!((world.running_on(Good(1)), world.blamed()), (vec![0, 1], vec![]));
}

#[rstest]
#[tokio::test(start_paused = true)]
async fn a_workload_that_has_passed_is_rolled_back_at_the_second_crash(
    #[values(None, Some(70), Some(100))] restart_at: Option<u32>,
    #[values(1, 3)] replicas: usize,
) {
    let mut world = World::changed(pinned(3).into_iter().map(|app| App { replicas, ..app }), ExitsAfter(75)).await;
    world.run(restart_at.unwrap_or(0)).await;
    restart_at.into_iter().for_each(|_| world.restart_watcher());
    world.run(150 - restart_at.unwrap_or(0)).await;
    assert_eq!((world.step_sizes(), world.template_changes()), (vec![1, 2], vec![1; 3]));
    world.run(15).await;
    assert_eq!(world.template_changes(), [2, 1, 1]);
    world.run(1000).await;
    assert_eq!((world.running_on(Good(0)), world.template_changes()), (vec![0, 1, 2], vec![2; 3]));
}

#[tokio::test(start_paused = true)]
async fn a_workload_that_is_not_pinned_does_not_pass_between_its_crashes() {
    let late = App { windows: &[(5, 600)], ..App::paced(&["a"]) };
    let mut world = World::changed([App::paced(&["a"]), late], ExitsAfter(75)).await;
    world.run(3000).await;
    assert_eq!((world.reached_by(ExitsAfter(75)), world.events(0, "RolloutResumed")), (vec![0], vec![]));
}

#[tokio::test(start_paused = true)]
async fn a_workload_that_crashes_anyway_does_not_blame_the_value() {
    let mut world = World::new(pinned(2)).started().await;
    world.cluster().workloads[0].pods.iter_mut().for_each(|pod| (pod.created, pod.started) = (-3600.0, Some(0.0)));
    world.cluster().workloads[0].lifetime = Some(120);
    world.run(300).await;
    world.set("a", Good(1));
    world.run(900).await;
    assert_eq!((world.template_changes(), world.blamed()), (vec![1, 1], vec![]));
}

#[rstest]
#[case::in_time(600, true)]
#[case::too_late(100, false)]
#[case::never(0, false)]
#[tokio::test(start_paused = true)]
async fn the_observation_lasts_as_long_as_the_flag_says(#[case] seconds: u64, #[case] is_rolled_back: bool) {
    let mut world = World::new(pinned(1));
    world.options.limits.observe = Duration::from_secs(seconds);
    world = world.started().await;
    world.set("a", ExitsAfter(75));
    world.run(900).await;
    assert_eq!(world.template_changes(), [1 + usize::from(is_rolled_back)]);
}

#[tokio::test(start_paused = true)]
async fn an_edit_ends_the_observation_for_the_next_watcher_too() {
    let mut world = World::changed(pinned(1), Good(1)).await;
    world.run(60).await;
    let container = App { image: "broken:2".to_owned(), ..pinned(1).remove(0) }.container();
    world.patch(0, json!({"spec": {"template": {"spec": {"containers": [container]}}}}));
    world.restart_watcher();
    world.run(900).await;
    assert_eq!((world.template_changes(), world.blamed()), (vec![2], vec![]));
}

#[rstest]
#[case::one_pod(1, false)]
#[case::most_pods(2, true)]
#[tokio::test(start_paused = true)]
async fn after_a_pass_unready_pods_count_only_if_they_are_half(#[case] count: usize, #[case] fails: bool) {
    let mut world = World::changed([App { replicas: 3, ..pinned(1).remove(0) }], Good(1)).await;
    world.run(200).await;
    world.cluster().workloads[0].pods[..count].iter_mut().for_each(|pod| pod.unready_until = 260.0);
    world.run(30).await;
    assert_eq!(world.template_changes(), [1 + usize::from(fails)]);
}
