//! The watcher notices when it cannot see or act, says so, and recovers.

use std::time::Duration;

use rstest::rstest;

use super::{
    api::address,
    model::{App, Setting::*},
    world::World,
};

#[tokio::test(start_paused = true)]
async fn a_list_with_no_answer_is_given_up_and_sent_again() {
    let mut world = World::new([App::immediate(&["a"])]);
    world.options.resync = Duration::from_secs(30);
    world = world.started().await;
    world.cluster().network.hung_lists.insert("configmaps");
    world.run(21).await;
    world.set("a", Good(1));
    world.run_until(35, |world| world.metric("ready") == 0).await;
    world.run(10).await;
    assert_eq!((world.rolled(), world.metric("ready"), world.metric("watch_errors_total")), (vec![0], 1, 1));
}

#[tokio::test(start_paused = true)]
async fn a_watch_that_goes_quiet_is_noticed_and_replaced() {
    let mut world = World::new([App::immediate(&["a"])]).started().await;
    world.cluster().network.request_delay = Duration::from_millis(500);
    world.cluster().storage.silence_watches("configmaps");
    world.set("a", Good(1));
    world.run_until(65, |world| world.metric("ready") == 0).await;
    world.run(10).await;
    assert_eq!((world.rolled(), world.metric("ready"), world.metric("watch_errors_total")), (vec![0], 1, 1));
}

#[tokio::test(start_paused = true)]
async fn a_second_watcher_for_other_namespaces_says_that_it_lacks_the_lease() {
    let mut world = World::new(["dev", "prod"].map(|namespace| App { namespace, ..App::paced(&["a"]) }));
    for namespace in ["dev", "prod"] {
        world.start_watcher(&[namespace]);
        world.run(5).await;
    }
    world.set("a", Good(1));
    world.run(70).await;
    assert_eq!(world.rolled(), [0]);
    assert!(world.has_event(1, "RestampWaiting", "does not have the Lease"), "{:?}", world.events(1, "RestampWaiting"));
}

#[rstest]
#[tokio::test(start_paused = true)]
async fn of_two_candidates_for_a_free_lease_one_leads(#[values(false, true)] was_held_before: bool) {
    let mut world = World::new(App::many(2));
    world.cluster().network.request_delay = Duration::from_millis(100);
    if was_held_before {
        world = world.started().await;
        world.stop_watcher(0);
        world.run(5).await;
    }
    (0..2).for_each(|_| world.start_watcher(&[]));
    let mut holders = Vec::new();
    for _ in 0..200 {
        world.run(0.15).await;
        let lease = world.cluster().storage.get(&address("leases", "restamp", "restamp")).cloned();
        holders.extend(lease.map(|lease| lease["spec"]["holderIdentity"].clone()).filter(|holder| holder != ""));
    }
    holders.dedup();
    world.set("a", Good(1));
    world.run(100).await;
    let mut releases = Vec::from_iter(world.watchers.iter().map(|watcher| watcher.metrics.rollouts.get()));
    releases.sort_unstable();
    assert_eq!((holders.len(), releases), (1, vec![0, 2]));
}

#[rstest]
#[case::after_a_clean_stop(World::stop_watcher, 5.0)]
#[case::after_a_kill(World::kill_watcher, 20.0)]
#[tokio::test(start_paused = true)]
async fn another_replica_takes_over(#[case] end: fn(&mut World, usize), #[case] within: f64) {
    let mut world = World::new(App::many(1)).started().await;
    world.start_watcher(&[]);
    world.run(5).await;
    end(&mut world, 0);
    world.set("a", Good(1));
    world.run(within).await;
    assert_eq!(world.rolled(), [0]);
}

#[tokio::test(start_paused = true)]
async fn a_deposed_leaders_release_does_not_land_after_the_next_leaders() {
    let mut world =
        World::changed([App { order: Some(0), ..App::paced(&["a"]) }, App::paced(&["a"])], Crashes(1)).await;
    world.cluster().network.release_delay = Some(Duration::from_secs(30));
    world.run_until(10, |world| world.cluster().network.release_delay.is_none()).await;
    world.restart_watcher();
    // The next leader now prefers the other workload.
    world.scale(0, 1);
    world.run(100).await;
    assert_eq!(world.rolled(), [1]);
}

#[tokio::test(start_paused = true)]
async fn a_kind_that_may_not_be_listed_holds_up_no_other() {
    let mut world = World::new(App::many(3));
    world.cluster().network.forbidden.insert("daemonsets");
    world = world.started().await;
    world.set("a", Good(1));
    world.run(60).await;
    assert_eq!((world.step_sizes(), world.metric("ready")), (vec![1, 2], 0));
}

#[tokio::test(start_paused = true)]
async fn a_deleted_namespace_holds_up_no_other() {
    let mut world = World::new(App::many(3));
    world.cluster().network.forbidden.insert("gone");
    world.start_watcher(&["gone", "shop"]);
    world.run(10).await;
    world.set("a", Good(1));
    world.run(60).await;
    assert_eq!((world.step_sizes(), world.metric("ready")), (vec![1, 2], 0));
}

#[rstest]
#[tokio::test(start_paused = true)]
async fn the_order_holds_when_the_policy_is_down_for_ninety_seconds(#[values(0, 1, 3, 5, 6)] down_after: u32) {
    let mut apps = vec![App { order: Some(10), ..App::paced(&["a"]) }; 8];
    apps[7].order = Some(0);
    let mut world = World::new(apps);
    world.options.rate = "2".parse().unwrap();
    world = world.started().await;
    world.set("a", Good(1));
    world.run(down_after).await;
    world.without_policy(90, |_| {}).await;
    world.run(250).await;
    assert_eq!((world.rolled()[0], world.behind()), (7, vec![]));
}

#[tokio::test(start_paused = true)]
async fn a_change_that_only_a_reapply_has_found_still_goes_in_order() {
    let first = App { namespace: "dev", order: Some(-1), ..App::paced(&["a"]) };
    let mut world = World::new([first, App::paced(&["a"])]).started().await;
    world.cluster().storage.silence_watches("configmaps");
    world.set("a", Good(1));
    world.patch(1, serde_json::json!({}));
    world.run(50).await;
    assert_eq!(world.steps(), [[0], [1]]);
}

#[tokio::test(start_paused = true)]
async fn the_first_answer_after_an_outage_ends_the_back_off_of_every_workload() {
    let other = App { reads: vec![("secret/db", &["a"])], ..App::immediate(&[]) };
    let mut world = World::new([App::immediate(&["a"]), other]).started().await;
    world.without_policy(70, |world| world.set("a", Good(1))).await;
    world.set_everywhere("secret/db", &[("a", Good(1))]);
    world.run(5).await;
    assert_eq!(world.rolled(), [1, 0]);
}
