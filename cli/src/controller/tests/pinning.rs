//! Pinned workloads and their rollbacks.

use rstest::rstest;

use super::{
    model::{APP, App, Kind, Setting},
    world::World,
};

fn pinned(kind: Kind) -> App {
    App { kind, is_pinned: true, ..App::paced(&["a"]) }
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
