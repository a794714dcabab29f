//! Who need not wait for a turn, and who must wait longer.

use rstest::rstest;

use super::{assert_that_all_get, deployments, pinned};
use crate::controller::tests::{
    model::{App, Kind, Setting::*},
    world::World,
};

#[rstest]
#[tokio::test(start_paused = true)]
async fn a_value_that_comes_just_after_the_image_that_needs_it_is_released_at_once(
    #[values(Kind::Deployment, Kind::StatefulSet)] kind: Kind,
) {
    let app = App { replicas: 1, image: "needs:0".to_owned(), ..pinned(kind) };
    let mut world = World::new(vec![app; 3]).started().await;
    (0..3).for_each(|index| world.set_image(index, "needs:1"));
    world.run(3).await;
    world.set("a", Good(1));
    assert_that_all_get(&mut world, Good(1), 25).await;
}

#[rstest]
#[tokio::test(start_paused = true)]
async fn a_fix_for_workloads_that_are_down_is_released_at_once(#[values(10, 100)] after: u32) {
    let mut world = World::changed(vec![App { replicas: 1, ..pinned(Kind::StatefulSet) }; 3], Crashes(1)).await;
    // With a new image, the value is not rolled back.
    (0..3).for_each(|index| world.set_image(index, "app:2"));
    world.run(after).await;
    assert_eq!((world.reached_by(Crashes(1)), world.running_on(Good(0))), (vec![0, 1, 2], vec![]));
    world.set("a", Good(2));
    assert_that_all_get(&mut world, Good(2), 25).await;
}

#[rstest]
#[case::within_the_cap(10, &[6])]
#[case::beyond_it(2, &[2, 2, 2])]
#[tokio::test(start_paused = true)]
async fn a_return_to_the_version_that_was_good_before_needs_only_the_cap(
    #[case] cap: usize,
    #[case] sizes: &[usize],
    #[values(false, true)] is_pinned: bool,
) {
    let mut world = World::new((0..6).map(|order| App { order: Some(order), is_pinned, ..pinned(Kind::Deployment) }));
    world.options.limits.max_rolling = cap;
    world = world.started().await;
    // It returns errors, which no probe shows.
    world.set("a", Good(1));
    world.run(300).await;
    world.set("a", Good(0));
    assert_that_all_get(&mut world, Good(0), 30).await;
    assert_eq!(world.step_sizes()[6..], *sizes);
}

#[tokio::test(start_paused = true)]
async fn a_return_waits_for_a_hold_and_a_window() {
    let mut apps = deployments(3);
    apps[2].windows = &[(0, 2)];
    let mut world = World::changed(apps, Good(1)).await;
    world.run(200).await;
    world.hold(1, true);
    world.set("a", Good(0));
    world.run(100).await;
    assert_eq!((world.running_on(Good(0)), world.running_on(Good(1))), (vec![0], vec![1, 2]));
}

#[rstest]
#[tokio::test(start_paused = true)]
async fn a_workload_that_writes_its_own_source_is_slowed_down_and_status_names_the_loop(
    #[values(false, true)] is_pinned: bool,
) {
    let app = App { writes_its_source: true, replicas: 1, is_pinned, ..pinned(Kind::Deployment) };
    let mut world = World::changed([app], Good(1)).await;
    world.run(1500).await;
    let gaps = Vec::from_iter(world.rollout_times().windows(2).map(|pair| pair[1] - pair[0]));
    let least = [20.0, 40.0, 80.0, 160.0, 300.0, 300.0];
    assert!(gaps.len() >= 8 && gaps[2..].iter().zip(least).all(|(gap, least)| *gap >= least - 1.0), "{gaps:?}");
    let (_, output) = world.restamp("status").await;
    assert!(output.contains("loop"), "{output}");
}
