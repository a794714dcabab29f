//! The copies that the watcher makes and collects.

use super::{
    api::address,
    model::{App, Obstacle, Setting},
    world::World,
};

fn paced() -> App {
    App { is_pinned: true, ..App::paced(&["a"]) }
}

fn immediate() -> App {
    App { is_paced: false, ..paced() }
}

fn copies(world: &World) -> Vec<String> {
    let cluster = world.cluster();
    let names = cluster.storage.list("configmaps", None).map(|it| it["metadata"]["name"].as_str().unwrap().to_owned());
    names.filter(|name| name != "app").collect()
}

fn delete_copy(world: &World, name: &str) {
    world.cluster().storage.delete(&address("configmaps", "shop", name));
}

#[tokio::test(start_paused = true)]
async fn the_copy_exists_before_the_release_that_names_it() {
    let mut world = World::new([paced()]).started().await;
    world.cluster().network.workload_lag = std::time::Duration::from_millis(900);
    world.set("a", Setting::Good(1));
    world.run_until(30, |world| world.rolled() == [0]).await;
    assert_eq!(copies(&world).len(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_source_that_flaps_leaves_few_copies_and_a_deleted_workload_none() {
    let mut world = World::new([immediate()]).started().await;
    for value in 1..=50 {
        world.set("a", Setting::Good(value));
        world.patch(0, serde_json::json!({}));
        world.run(3).await;
        assert!(copies(&world).len() <= 8, "{:?}", copies(&world));
    }
    world.run(60).await;
    assert_eq!(copies(&world).len(), 2, "the present version, and the one to return to");
    world.delete(0);
    world.run(15).await;
    assert_eq!(copies(&world), [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn a_deleted_copy_is_made_again() {
    let mut world = World::new([paced()]).started().await;
    let before = copies(&world);
    world.cluster().storage.delete(&address("configmaps", "shop", &before[0]));
    world.run(1).await;
    assert_eq!(copies(&world), before);
}

#[tokio::test(start_paused = true)]
async fn a_copy_that_a_silent_watch_has_not_shown_is_not_taken_for_lost() {
    let mut world = World::new([immediate()]).started().await;
    world.cluster().workloads[0].obstacle = Some(Obstacle::SlowImage);
    world.set("a", Setting::Good(1));
    world.run(1).await;
    world.cluster().storage.silence_watches("configmaps");
    world.run(2).await;
    world.set("a", Setting::Good(2));
    world.run(20).await;
    assert_eq!(world.pods(0), [1, 2, 3]);
}

/// A held workload on the value 1, and the copy of the value 0, which only its record names.
async fn with_a_kept_copy() -> (World, String) {
    let mut world = World::new([immediate()]).started().await;
    let kept = copies(&world).remove(0);
    world.set("a", Setting::Good(1));
    world.run(60).await;
    world.hold(0, true);
    (world, kept)
}

#[tokio::test(start_paused = true)]
async fn a_copy_that_only_a_record_names_is_made() {
    let (mut world, kept) = with_a_kept_copy().await;
    world.kill_watcher(0);
    world.set("a", Setting::Good(0));
    delete_copy(&world, &kept);
    world.start_watcher(&[]);
    world.run(30).await;
    assert!(copies(&world).contains(&kept));
}

#[tokio::test(start_paused = true)]
async fn a_lost_version_that_only_a_record_names_costs_no_request_until_its_source_is_written() {
    let (mut world, kept) = with_a_kept_copy().await;
    delete_copy(&world, &kept);
    world.run(30).await;
    let requests = world.cluster().requests;
    world.run(400).await;
    assert_eq!(world.cluster().requests, requests);
    world.set("a", Setting::Good(0));
    world.run(1).await;
    assert!(copies(&world).contains(&kept));
}
