//! Every wait has a bound and a name.

use std::time::Duration;

use super::{
    model::{APP, App, Kind, Setting::*},
    world::World,
};

#[tokio::test(start_paused = true)]
async fn an_autoscaler_does_not_draw_the_bake_out() {
    let mut world = World::changed(App::many(4), Good(1)).await;
    for replicas in [3, 2].repeat(6) {
        world.run(10).await;
        world.scale(0, replicas);
    }
    assert_eq!((world.step_sizes(), world.blamed()), (vec![1, 2, 1], vec![]));
}

#[tokio::test(start_paused = true)]
async fn a_source_that_changes_more_often_than_the_bake_does_not_starve_another_sources_change() {
    let both = App { reads: vec![(APP, &["a"]), ("secret/db", &["a"])], ..App::paced(&[]) };
    let mut world = World::new(vec![both; 5]).started().await;
    world.set_everywhere("secret/db", &[("a", Good(1))]);
    for value in 1..=60 {
        world.set("a", Good(value));
        world.run(6).await;
    }
    let rollouts = world.rollouts();
    assert!((0..5).all(|index| world.rolled().contains(&index)), "{rollouts:?}");
    assert!(rollouts.iter().filter(|(at, index)| *at < 120.0 && *index == 0).count() <= 4, "{rollouts:?}");
}

#[tokio::test(start_paused = true)]
async fn writes_that_change_nothing_it_reads_do_not_cost_a_workload_its_turn() {
    let mut world = World::changed(App::many(7), Good(1)).await;
    world.run(5).await;
    for value in 0..80 {
        world.set("updatedAt", Good(value));
        world.run(1).await;
    }
    assert_eq!(world.steps(), [vec![0], vec![1, 2], vec![3, 4, 5, 6]]);
}

#[tokio::test(start_paused = true)]
async fn a_stale_reading_does_not_cost_a_workload_its_turn() {
    let mut world = World::new([App { order: Some(-1), ..App::paced(&["a"]) }, App::paced(&["a"])]);
    world.cluster().network.workload_lag = Duration::from_secs(4);
    world = world.started().await;
    world.set("a", Good(1));
    world.drain(0);
    world.run(100).await;
    assert_eq!(world.steps(), [[0], [1]]);
}

#[tokio::test(start_paused = true)]
async fn a_workload_that_waits_for_a_minute_names_the_one_in_its_way() {
    let mut world = World::changed(App::many(2), Hangs(1)).await;
    world.run(70).await;
    assert!(world.has_event(1, "RestampWaiting", "shop/deployment/w00 is rolling out or baking"));
    assert_eq!(world.reasons()[1].as_deref(), Some("paced"));
}

#[tokio::test(start_paused = true)]
async fn a_canary_whose_evictions_wait_for_a_newer_value_gets_that_soon_and_keeps_its_order() {
    let first = App { kind: Kind::Evicted, replicas: 3, order: Some(-1), ..App::paced(&["a"]) };
    let mut world = World::changed([first, App::paced(&["a"])], Good(1)).await;
    world.run_until(10, |world| world.pods(0) == [1, 2, 4]).await;
    world.set("a", Good(2));
    world.run_until(30, |world| world.rolled() == [0, 0]).await;
    world.run(60).await;
    assert_eq!((world.rolled(), world.behind()), (vec![0, 0, 1], vec![]));
}
