//! When a workload that is not paced is touched: the settle time, the rate, cooldowns and retries.

use std::time::Duration;

use rstest::rstest;
use serde_json::json;

use super::{
    api::admission::Policy,
    cluster::Cluster,
    model::{App, Kind, Setting::*},
    world::World,
};

async fn at_rest(settle: u64, app: App) -> World {
    let mut world = World::new([app]);
    world.options.settle = Duration::from_secs(settle);
    world.started().await
}

fn touch_times(world: &World) -> Vec<f64> {
    world.touches().into_iter().map(|(at, _)| at).collect()
}

async fn write_each_second(world: &mut World, values: std::ops::Range<u32>) {
    for value in values {
        world.set("a", Good(value));
        world.run(1).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_start_touches_each_workload_once_at_the_rate() {
    let mut world = World::new(vec![App::immediate(&["a"]); 3]);
    world.options.rate = "2".parse().unwrap();
    world.start_watcher(&[]);
    world.run(100).await;
    assert_eq!((touch_times(&world), world.metric("pending_touches")), (vec![-10.0, -9.5, -9.0], 0));
}

#[tokio::test(start_paused = true)]
async fn a_burst_is_one_touch_even_across_resyncs() {
    let mut world = World::new([App::immediate(&["a"])]);
    world.options.resync = Duration::from_secs(15);
    world = world.started().await;
    write_each_second(&mut world, 1..11).await;
    world.run(9).await;
    assert_eq!(touch_times(&world), [11.0]);
}

#[tokio::test(start_paused = true)]
async fn endless_writes_put_a_touch_off_for_thirty_seconds_at_most() {
    let mut world = at_rest(2, App::immediate(&["a"])).await;
    write_each_second(&mut world, 1..41).await;
    assert_eq!(world.rollout_times(), [30.0]);
}

#[tokio::test(start_paused = true)]
async fn a_write_to_another_source_touches_nothing() {
    let mut world = at_rest(0, App::immediate(&["a"])).await;
    for (namespace, source) in [("shop", "configmap/other"), ("bank", "configmap/app"), ("shop", "secret/app")] {
        world.set_in(&[namespace], source, &[("a", Good(1))]);
    }
    world.run(100).await;
    assert_eq!(world.touches(), []);
}

#[tokio::test(start_paused = true)]
async fn a_flapping_source_is_slowed_down_ends_on_its_last_content_and_is_forgiven() {
    let mut world = at_rest(0, App::immediate(&["a"])).await;
    write_each_second(&mut world, 1..901).await;
    world.run(1100).await;
    let seconds = Vec::from_iter(world.rollout_times().into_iter().map(f64::floor));
    assert_eq!(seconds, [0.0, 1.0, 6.0, 16.0, 36.0, 76.0, 156.0, 316.0, 616.0, 916.0]);
    write_each_second(&mut world, 1..3).await;
    assert_eq!(world.rollout_times()[10..], [2000.0, 2001.0]);
}

#[tokio::test(start_paused = true)]
async fn an_opt_out_ends_a_run_of_rollouts() {
    let mut world = at_rest(0, App::immediate(&["a"])).await;
    write_each_second(&mut world, 1..3).await;
    for is_tracked in ["false", "true"] {
        world.patch(0, json!({"metadata": {"annotations": {"restamp/track": is_tracked}}}));
        world.run(0.5).await;
    }
    write_each_second(&mut world, 3..4).await;
    assert_eq!(world.rollout_times(), [0.0, 1.0, 3.0]);
}

#[rstest]
#[case::with_one_watcher(|_: &mut World| {})]
#[case::across_a_restart(World::restart_watcher)]
#[case::with_two_replicas(|world: &mut World| world.start_watcher(&[]))]
#[tokio::test(start_paused = true)]
async fn a_name_and_its_password_roll_together_a_pause_period_after_the_first(#[case] meanwhile: fn(&mut World)) {
    let mut world = at_rest(2, App { pause_period: Some(120), ..App::immediate(&["user", "password"]) }).await;
    for value in [1, 2] {
        world.set("user", Good(value));
        world.run(30).await;
        meanwhile(&mut world);
        world.run(30).await;
        world.set("password", Good(value));
        world.run(140).await;
    }
    assert_eq!((world.rollout_times(), world.behind()), (vec![120.0, 320.0], vec![]));
    assert!(world.stored(0)["spec"]["paused"].is_null());
}

#[rstest]
#[case::unanswered(|cluster: &mut Cluster| cluster.admission.policy = Policy::Down, 123.0)]
#[case::failed(|cluster: &mut Cluster| cluster.network.fails_patches = true, 123.0)]
#[case::denied(|cluster: &mut Cluster| _ = cluster.admission.denied.insert("w00".to_owned()), 127.0)]
#[case::unreadable(|cluster: &mut Cluster| cluster.admission.cannot_read = true, 127.0)]
#[tokio::test(start_paused = true)]
async fn an_unconfirmed_touch_is_retried_with_back_off(#[case] fault: fn(&mut Cluster), #[case] last: f64) {
    let mut world = at_rest(0, App::immediate(&["a"])).await;
    fault(&mut world.cluster());
    world.set("a", Good(1));
    world.run(100).await;
    assert_eq!(world.metric("retrying_workloads"), 1);
    {
        let Cluster { admission, network, .. } = &mut *world.cluster();
        (admission.policy, admission.cannot_read, network.fails_patches) = (Policy::Up, false, false);
        admission.denied.clear();
    }
    world.run(400).await;
    assert_eq!(touch_times(&world), [0.0, 1.0, 3.0, 7.0, 15.0, 31.0, 63.0, last]);
    assert_eq!((world.rollout_times(), world.metric("retrying_workloads")), (vec![last], 0));
}

#[rstest]
#[case::its_status(|world: &World| world.drain(0), &[])]
#[case::an_edit(|world: &World| world.patch(0, json!({"metadata": {"labels": {"team": "b"}}})), &[2.0])]
#[case::a_recreation(|world: &World| world.orphan_and_recreate(0), &[2.0])]
#[tokio::test(start_paused = true)]
async fn a_workloads_own_write_may_have_raced_with_a_change(#[case] write: fn(&World), #[case] expected: &[f64]) {
    let mut world = at_rest(2, App::immediate(&["a"])).await;
    write(&world);
    world.run(100).await;
    assert_eq!(touch_times(&world), expected);
}

#[tokio::test(start_paused = true)]
async fn a_workload_that_is_gone_is_forgotten() {
    let mut world = World::changed([App::immediate(&["a"])], Good(1)).await;
    world.run(1).await;
    world.delete(0);
    world.run(100).await;
    assert_eq!((world.touches(), world.metric("workloads"), world.metric("pending_touches")), (vec![], 0, 0));
}

#[rstest]
#[tokio::test(start_paused = true)]
async fn a_change_that_is_undone_just_before_its_pause_period_ends_restarts_nothing(#[values(1, 2)] replicas: usize) {
    let mut world = World::new([App { pause_period: Some(20), ..App::immediate(&["a"]) }]);
    (1..replicas).for_each(|_| world.start_watcher(&[]));
    world = world.started().await;
    world.set("a", Good(1));
    world.run(19).await;
    world.set("a", Good(0));
    world.run(60).await;
    assert_eq!(world.rolled(), [0; 0]);
}

#[tokio::test(start_paused = true)]
async fn the_end_of_a_restart_does_not_roll_a_newer_change_within_its_pause_period() {
    let app = App { kind: Kind::Evicted, replicas: 1, pause_period: Some(20), ..App::immediate(&["a"]) };
    let mut world = World::changed([app], Good(1)).await;
    world.run_until(30, |world| world.pods(0) == [2] && world.cluster().workloads[0].is_complete()).await;
    world.set("a", Good(2));
    world.run(15).await;
    assert_eq!(world.rolled(), [0]);
}
