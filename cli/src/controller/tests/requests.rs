//! What a change costs in requests, and that no other webhook's edit is stored without a rollout.

use rstest::rstest;

use super::{
    api::admission::Policy,
    model::{App, Setting::*},
    world::World,
};

fn stored(world: &World) -> Vec<bool> {
    world.cluster().patches.iter().map(|patch| patch.is_stored).collect()
}

#[tokio::test(start_paused = true)]
async fn an_immediate_rollout_takes_one_patch() {
    let mut world = World::changed(vec![App::immediate(&["a"]); 3], Good(1)).await;
    world.run(100).await;
    assert_eq!((world.rolled(), stored(&world)), (vec![0, 1, 2], vec![true; 3]));
    assert_eq!(world.cluster().requests, 3);
}

#[rstest]
#[tokio::test(start_paused = true)]
async fn a_write_to_an_unread_key_takes_one_request_and_stores_nothing(#[values(false, true)] is_paced: bool) {
    let mut world = World::new([App { is_paced, ..App::immediate(&["a"]) }]).started().await;
    world.set("updatedAt", Good(1));
    world.run(100).await;
    assert_eq!(stored(&world), [false]);
    assert_eq!(world.cluster().requests, 1);
}

#[rstest]
#[tokio::test(start_paused = true)]
async fn another_webhooks_edit_is_not_stored_without_a_rollout(
    #[values(Policy::Up, Policy::Down, Policy::OtherVersion)] policy: Policy,
    #[values(("updatedAt", false), ("a", true))] (key, is_held): (&'static str, bool),
) {
    let mut world = World::new([App { is_held, ..App::immediate(&["a"]) }]).started().await;
    let before = world.stored(0);
    world.cluster().admission.policy = policy;
    world.cluster().admission.injects_sidecar = true;
    world.set(key, Good(1));
    world.run(700).await;
    assert!(!world.touches().is_empty());
    assert_eq!(world.stored(0), before);
}

#[tokio::test(start_paused = true)]
async fn a_rollout_goes_through_with_another_webhooks_edit() {
    let mut world = World::new([App::immediate(&["a"])]).started().await;
    world.cluster().admission.injects_sidecar = true;
    world.set("a", Good(1));
    world.run(20).await;
    assert_eq!((world.rollout_times(), world.behind()), (vec![2.0], vec![]));
}

#[tokio::test(start_paused = true)]
async fn a_change_waits_for_a_policy_of_the_same_version() {
    let mut world = World::new([App::immediate(&["a"])]).started().await;
    world.cluster().admission.policy = Policy::OtherVersion;
    world.set("a", Good(1));
    world.run(30).await;
    assert!(world.rolled().is_empty() && !world.touches().is_empty());
    world.cluster().admission.policy = Policy::Up;
    world.run(100).await;
    assert_eq!((world.rolled(), world.behind()), (vec![0], vec![]));
}

#[tokio::test(start_paused = true)]
async fn a_halt_is_written_although_a_later_webhook_has_the_policy_asked_twice() {
    let mut world = World::new(App::many(3)).started().await;
    world.cluster().admission.notes_writes = true;
    world.set("a", Crashes(1));
    world.run(200).await;
    assert_eq!((world.rolled(), world.blamed()), (vec![0], vec![0]));
    assert!(world.stored(1).to_string().contains(r#"\"halt\":"#));
    world.set("a", Good(2));
    world.run(200).await;
    assert_eq!(world.steps(), [vec![0], vec![0], vec![1, 2]]);
}

#[tokio::test(start_paused = true)]
async fn nothing_is_requested_once_a_paced_change_is_over() {
    let mut world = World::changed(App::many(3), Good(1)).await;
    world.run(120).await;
    let requests = world.cluster().requests;
    world.run(400).await;
    assert_eq!(world.rolled().len(), 3);
    assert_eq!(world.cluster().requests, requests);
}

#[tokio::test(start_paused = true)]
async fn a_watcher_that_writes_nothing_does_not_try_again() {
    let mut world = World::new([App::immediate(&["a"])]);
    world.options.dry_run = true;
    world = world.started().await;
    world.set("a", Good(1));
    world.run(500).await;
    assert_eq!((world.touches(), stored(&world)), (vec![(2.0, 0)], vec![false]));
    assert_eq!(world.metric("dry_run_rollouts_total"), 1);
}
