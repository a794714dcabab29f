//! Pinned workloads: rollbacks, and the copies that the watcher makes and collects.

use rstest::rstest;

use super::{
    api::address,
    model::{APP, App, Kind, Obstacle, Setting},
    world::World,
};

fn pinned(kind: Kind) -> App {
    App { kind, is_pinned: true, ..App::paced(&["a"]) }
}

fn copies(world: &World) -> Vec<String> {
    let cluster = world.cluster();
    let names = cluster.storage.list("configmaps", None).map(|it| it["metadata"]["name"].as_str().unwrap().to_owned());
    names.filter(|name| name != "app").collect()
}

/// Whether each workload has all its pods ready, and on this value.
fn all_run_on(world: &World, value: Setting) -> bool {
    let is_on_it = |pod: &super::model::Pod| pod.settings().eq([value]);
    world.cluster().workloads.iter().all(|workload| workload.is_complete() && workload.pods.iter().all(is_on_it))
}

#[tokio::test(start_paused = true)]
async fn a_failed_workload_of_any_kind_returns_to_its_last_good_version_and_gets_the_fix_first() {
    for kind in [Kind::Deployment, Kind::StatefulSet, Kind::Evicted, Kind::DaemonSet] {
        let apps = [App { order: Some(-1), ..pinned(kind) }, pinned(Kind::Deployment)];
        let mut world = World::changed(apps, Setting::Good(1)).await;
        world.run(100).await;
        world.set("a", Setting::Crashes(2));
        world.run(20).await;
        world.drain(1);
        world.run(40).await;
        assert!(all_run_on(&world, Setting::Good(1)), "{kind:?}");
        assert_eq!((world.blamed(), world.events(0, "RolledBack").len()), (vec![0], 1), "{kind:?}");

        // However long it then runs well, that says nothing of the bad value.
        world.run(700).await;
        assert!(all_run_on(&world, Setting::Good(1)), "{kind:?}");
        world.set("a", Setting::Good(3));
        world.run_until(120, |world| all_run_on(world, Setting::Good(3))).await;
    }
}

#[tokio::test(start_paused = true)]
async fn the_copy_exists_before_the_release_that_names_it() {
    let mut world = World::new([pinned(Kind::Deployment)]).started().await;
    world.cluster().network.workload_lag = std::time::Duration::from_millis(900);
    world.set("a", Setting::Good(1));
    world.run_until(30, |world| world.rolled() == [0]).await;
    assert_eq!(copies(&world).len(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_source_that_flaps_leaves_few_copies_and_a_deleted_workload_none() {
    let mut world = World::new([App { is_paced: false, ..pinned(Kind::Deployment) }]).started().await;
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
    let mut world = World::new([pinned(Kind::Deployment)]).started().await;
    let before = copies(&world);
    world.cluster().storage.delete(&address("configmaps", "shop", &before[0]));
    world.run(1).await;
    assert_eq!(copies(&world), before);
}

#[rstest]
#[case::a_better_value(Setting::Good(3))]
#[case::a_revert(Setting::Good(0))]
#[tokio::test(start_paused = true)]
async fn a_fix_of_one_source_lifts_the_halt_of_another_that_was_rolled_back_with_it(#[case] fix: Setting) {
    let both = App { reads: vec![(APP, &["a"]), ("secret/db", &["a"])], ..pinned(Kind::Deployment) };
    let mut world = World::changed(vec![both; 2], Setting::Crashes(1)).await;
    world.set_everywhere("secret/db", &[("a", Setting::Good(2))]);
    world.run(100).await;
    assert_eq!((world.rolled(), world.blamed()), (vec![0], vec![0]));
    world.set("a", fix);
    world.run(120).await;
    assert_eq!((world.rolled(), world.behind()), (vec![0, 0, 1], vec![]));
}

#[tokio::test(start_paused = true)]
async fn a_copy_that_a_silent_watch_has_not_shown_is_not_taken_for_lost() {
    let mut world = World::new([App { is_paced: false, ..pinned(Kind::Deployment) }]).started().await;
    world.cluster().workloads[0].obstacle = Some(Obstacle::SlowImage);
    world.set("a", Setting::Good(1));
    world.run(1).await;
    world.cluster().storage.silence_watches("configmaps");
    world.run(2).await;
    world.set("a", Setting::Good(2));
    world.run(20).await;
    assert_eq!(world.pods(0), [1, 2, 3]);
}

#[tokio::test(start_paused = true)]
async fn a_pass_after_a_rollback_lifts_the_halt_of_an_innocent_secret_in_another_namespace() {
    let secret = ("secret/db", &["a"][..]);
    let dev = App { namespace: "dev", order: Some(-1), reads: vec![(APP, &["a"]), secret], ..pinned(Kind::Deployment) };
    let prod = App { namespace: "prod", reads: vec![secret], ..pinned(Kind::Deployment) };
    let settings = serde_json::json!({"secretDigestKey": {"namespace": "restamp", "name": "digest", "key": "key"}});
    let mut world = World::with_settings([dev, prod], settings).started().await;
    world.set("a", Setting::Crashes(1));
    world.set_everywhere("secret/db", &[("a", Setting::Good(2))]);
    world.run(100).await;
    world.set("a", Setting::Good(3));
    world.run(120).await;
    assert_eq!((world.rolled(), world.behind()), (vec![0, 0, 1], vec![]));
}
