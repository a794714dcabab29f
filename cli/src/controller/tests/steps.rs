//! Who goes when in a paced change that is good.

use std::time::Duration;

use rstest::rstest;
use serde_json::json;

use super::{
    model::{App, Kind, Obstacle, Setting::*},
    world::World,
};

fn reading(source: &'static str) -> App {
    App { reads: vec![(source, &["a"])], ..App::paced(&[]) }
}

#[tokio::test(start_paused = true)]
async fn steps_double_up_to_the_cap_and_each_follows_a_rollout_and_a_bake() {
    let mut world = World::new(App::many(40));
    // A rollout is then over only when its whole step is out.
    world.options.rate = "0".parse().unwrap();
    world = world.started().await;
    world.set("a", Good(1));
    world.run(300).await;
    assert_eq!(world.step_sizes(), [1, 2, 4, 8, 10, 10, 5]);
    let mut times = world.rollout_times();
    times.dedup_by(|next, one| *next - *one < 2.0);
    // Two pods take three seconds each.
    assert!(times.windows(2).all(|pair| (36.0..38.0).contains(&(pair[1] - pair[0]))), "{times:?}");
}

#[tokio::test(start_paused = true)]
async fn a_slow_workload_keeps_the_next_step_waiting() {
    let mut apps = App::many(7);
    apps[2].startup = 50.0;
    let mut world = World::changed(apps, Good(1)).await;
    world.run(170).await;
    assert_eq!(world.step_sizes(), [1, 2]);
    world.run(10).await;
    assert_eq!(world.step_sizes(), [1, 2, 4]);
}

#[tokio::test(start_paused = true)]
async fn the_cap_is_shared_by_all_changes() {
    let sources = ["configmap/a", "configmap/b", "configmap/c", "configmap/d", "configmap/e"];
    let mut world = World::new(sources.map(reading));
    world.options.limits.max_rolling = 2;
    world = world.started().await;
    sources.into_iter().for_each(|source| world.set_everywhere(source, &[("a", Good(1))]));
    world.run(30).await;
    assert_eq!(world.step_sizes(), [2, 2, 1]);
}

#[rstest]
#[case::replica_counts(Kind::CloneSet, &[1, 2, 2, 2, 1])]
#[case::no_status(Kind::Widget, &[2, 2, 2, 2])]
#[tokio::test(start_paused = true)]
async fn kinds_with_no_ready_condition_obey_the_cap(#[case] kind: Kind, #[case] sizes: &[usize]) {
    let mut world = World::new(vec![App { kind, ..App::paced(&["a"]) }; 8]);
    world.options.limits.max_rolling = 2;
    world = world.started().await;
    world.set("a", Good(1));
    world.run(200).await;
    assert_eq!(world.step_sizes(), sizes);
}

#[tokio::test(start_paused = true)]
async fn a_long_change_does_not_starve_a_later_one() {
    let mut world = World::new([App::many(20), vec![reading("configmap/other")]].concat());
    (world.options.limits.max_rolling, world.options.limits.bake) = (1, Duration::ZERO);
    world = world.started().await;
    world.set("a", Good(1));
    world.run(20).await;
    world.set_everywhere("configmap/other", &[("a", Good(1))]);
    world.run(20).await;
    assert!(world.rolled().len() < 10 && world.rolled().contains(&20), "{:?}", world.rolled());
}

#[rstest]
#[tokio::test(start_paused = true)]
async fn a_lower_order_goes_first_even_if_it_is_checked_last(#[values(false, true)] is_killed_among_checks: bool) {
    let mut apps = App::many(20);
    (apps[19].order, apps[0].order) = (Some(-5), Some(10));
    let mut world = World::new(apps);
    world.options.rate = "5".parse().unwrap();
    world = world.started().await;
    world.set("a", Good(1));
    world.run(3).await;
    if is_killed_among_checks {
        world.restart_watcher();
    }
    world.run(300).await;
    let steps = world.steps();
    assert_eq!((&steps[0], steps.last().unwrap()), (&vec![19], &vec![0]));
}

#[tokio::test(start_paused = true)]
async fn a_namespaces_order_is_the_default_for_its_workloads() {
    let mut apps = ["prod", "prod", "test", "test"].map(|namespace| App { namespace, ..App::paced(&["a"]) });
    apps[1].order = Some(-1);
    let mut world = World::new(apps).started().await;
    world.order_namespace("prod", 1);
    world.set("a", Good(1));
    world.run(150).await;
    assert_eq!(world.steps(), [vec![1], vec![2, 3], vec![0]]);
}

#[tokio::test(start_paused = true)]
async fn the_first_workload_has_several_replicas_and_keeps_its_old_pods() {
    let mut apps = App::many(5);
    (apps[0].kind, apps[1].kind, apps[2].replicas) = (Kind::DaemonSet, Kind::StatefulSet, 1);
    apps[3].extra = json!({"spec": {"strategy": {"type": "Recreate"}}});
    let mut world = World::changed(apps, Good(1)).await;
    world.run(10).await;
    assert_eq!(world.rolled(), [4]);
}

#[tokio::test(start_paused = true)]
async fn those_that_return_to_the_value_before_go_in_one_step() {
    let mut world = World::changed(App::many(7), Good(1)).await;
    world.run(200).await;
    world.set("a", Good(2));
    world.run(55).await;
    world.set("a", Good(1));
    world.run(200).await;
    assert_eq!(world.step_sizes(), [1, 2, 4, 1, 2, 3]);
}

#[tokio::test(start_paused = true)]
async fn a_value_that_passed_long_ago_starts_at_one_again() {
    let mut world = World::changed(App::many(7), Good(1)).await;
    world.run(200).await;
    for value in [2, 3, 1] {
        world.set("a", Good(value));
        world.run(200).await;
    }
    assert_eq!(world.step_sizes(), [1, 2, 4].repeat(4));
}

#[rstest]
#[case::a_cron_job(Kind::CronJob)]
#[case::unhealthy(Kind::Deployment)]
#[tokio::test(start_paused = true)]
async fn a_workload_without_evidence_goes_last_and_never_halts(#[case] kind: Kind) {
    let mut world = World::new([vec![App { kind, order: Some(-1), ..App::paced(&["a"]) }], App::many(3)].concat());
    world.cluster().workloads[0].obstacle = Some(Obstacle::BadImage);
    world.drain(0);
    world = world.started().await;
    world.set("a", Good(1));
    world.run(100).await;
    world.restart_watcher();
    world.run(700).await;
    assert_eq!((world.steps(), world.blamed()), (vec![vec![1], vec![2, 3], vec![0]], vec![]));
}

#[tokio::test(start_paused = true)]
async fn a_hold_or_a_closed_window_blocks_no_other() {
    let mut apps = App::many(4);
    (apps[0].is_held, apps[1].windows, apps[3].order) = (true, &[(5, 60)], Some(1));
    apps[2].order = Some(1);
    apps[2].extra = json!({"metadata": {"annotations": {"restamp/window": "soon"}}});
    let mut world = World::changed(apps, Good(1)).await;
    world.run(299).await;
    assert_eq!(world.rolled(), [3]);
    assert_eq!(world.reasons(), [Some("hold"), Some("window"), Some("doubt"), None].map(|it| it.map(String::from)));
    world.run(3).await;
    assert_eq!(world.rolled(), [3, 1]);
}

#[tokio::test(start_paused = true)]
async fn a_workload_whose_writes_are_denied_holds_up_no_other() {
    let mut world = World::new(App::many(3)).started().await;
    world.set("a", Good(1));
    world.run(2.5).await;
    world.cluster().admission.denied.insert("w00".to_owned());
    world.run(200).await;
    assert_eq!((world.rolled(), world.reasons()[0].as_deref()), (vec![1, 2], Some("denied")));
    world.cluster().admission.denied.clear();
    world.run(100).await;
    assert_eq!(world.rolled(), [1, 2, 0]);
}

#[tokio::test(start_paused = true)]
async fn a_slow_release_does_not_shorten_the_turn_of_a_workload_that_gives_no_evidence() {
    let mut world = World::new(vec![App { kind: Kind::Widget, ..App::paced(&["a"]) }; 2]);
    world.options.limits.max_rolling = 1;
    world = world.started().await;
    world.cluster().network.release_delay = Some(std::time::Duration::from_secs(8));
    world.set("a", Good(1));
    world.run(100).await;
    let times = world.rollout_times();
    assert!(times[1] - times[0] >= 30.0, "{times:?}");
}
