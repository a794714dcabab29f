//! A rejection is about one value, with one program and the other sources of that time. It holds back no other source.

use rstest::rstest;

use super::{SECRET, assert_that_all_get, deployments, pinned, with_secret};
use crate::controller::tests::{
    model::{App, Kind, Setting, Setting::*},
    world::World,
};

#[rstest]
#[tokio::test(start_paused = true)]
async fn two_sources_that_must_match_arrive_although_they_are_written_apart(
    #[values(&[][..], &[SECRET][..])] live: &'static [&'static str],
    #[values(5, 60)] gap: u32,
) {
    let mut world = World::changed(vec![App { image: "pair:1".to_owned(), ..with_secret(live) }; 4], Good(1)).await;
    world.run(gap).await;
    world.set_everywhere(SECRET, &[("a", Good(1))]);
    assert_that_all_get(&mut world, Good(1), 200).await;
    assert_eq!(world.behind(), [0; 0]);
}

#[rstest]
#[tokio::test(start_paused = true)]
async fn a_value_that_the_old_program_failed_on_arrives_with_the_image_that_needs_it(
    #[values(Kind::Deployment, Kind::StatefulSet)] kind: Kind,
    #[values(1, 3)] count: usize,
) {
    let mut world = World::changed(vec![App { image: "needs:0".to_owned(), ..pinned(kind) }; count], Good(1)).await;
    world.run(25).await;
    assert_eq!(world.blamed(), [0]);
    (0..count).for_each(|index| world.set_image(index, "needs:1"));
    // Helm waits for five minutes.
    assert_that_all_get(&mut world, Good(1), 300).await;
}

#[tokio::test(start_paused = true)]
async fn a_new_image_gives_the_workload_that_failed_one_more_trial_and_stays_if_that_fails() {
    let mut world = World::halted(deployments(2)).await;
    world.cluster().workloads[0].ever_read.clear();
    (0..2).for_each(|index| world.set_image(index, "app:2"));
    world.run(900).await;
    assert_eq!((world.reached_by(Crashes(1)), world.running_on(Good(0))), (vec![0], vec![0, 1]));
    assert_eq!((world.template_changes(), world.metric("halted_changes")), (vec![4, 1], 1));
    assert_eq!(world.stored(0)["spec"]["template"]["spec"]["containers"][0]["image"], "app:2");
}

#[rstest]
#[tokio::test(start_paused = true)]
async fn another_source_gives_the_workload_that_failed_one_more_trial_and_stays_if_that_fails(
    #[values(&[][..], &[SECRET][..])] live: &'static [&'static str],
) {
    let mut world = World::halted([with_secret(live)]).await;
    world.cluster().workloads[0].ever_read.clear();
    world.set_everywhere(SECRET, &[("a", Good(2))]);
    world.run(900).await;
    assert_eq!((world.reached_by(Crashes(1)), world.template_changes()), (vec![0], vec![4]));
    assert_eq!((world.running_on(Good(0)), world.running_on(Good(2))), (vec![0], vec![0]));
}

#[tokio::test(start_paused = true)]
async fn after_an_undo_another_source_gives_no_more_trials() {
    let mut world = World::halted([with_secret(&[])]).await;
    assert_eq!(world.restamp("rollout undo configmap/app").await.0, 0);
    world.cluster().workloads[0].ever_read.clear();
    world.set_everywhere(SECRET, &[("a", Good(2))]);
    assert_that_all_get(&mut world, Good(2), 100).await;
    assert_eq!(world.reached_by(Crashes(1)), [0; 0]);
}

#[rstest]
#[case::a_halt(Crashes(1), None)]
#[case::a_pause(Good(1), Some("pause"))]
#[case::an_undo(Good(1), Some("undo"))]
#[tokio::test(start_paused = true)]
async fn a_renewed_secret_reaches_all_on_their_good_pin_despite(
    #[case] value: Setting,
    #[case] verb: Option<&str>,
    #[values(&[][..], &[SECRET][..])] live: &'static [&'static str],
) {
    let mut world = World::changed(vec![with_secret(live); 6], value).await;
    world.run(20).await;
    if let Some(verb) = verb {
        assert_eq!(world.restamp(&format!("rollout {verb} configmap/app")).await.0, 0);
    }
    world.run(40).await;
    world.set_everywhere(SECRET, &[("a", Good(2))]);
    assert_that_all_get(&mut world, Good(2), 300).await;
    assert_eq!(world.reached_by(value), [0]);
}

#[tokio::test(start_paused = true)]
async fn a_promoted_secret_rolls_all_although_their_config_map_is_halted() {
    let mut world = World::halted(vec![with_secret(&[SECRET]); 6]).await;
    world.set_everywhere(SECRET, &[("a", Good(2))]);
    world.run(4).await;
    let (exit_code, output) = world.restamp("rollout promote secret/db").await;
    assert_eq!(exit_code, 0, "{output}");
    assert_that_all_get(&mut world, Good(2), 30).await;
    assert_eq!(world.reached_by(Crashes(1)), [0]);
}
