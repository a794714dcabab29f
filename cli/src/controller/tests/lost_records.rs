//! A workload that loses its record misses no change, and is not restarted for the loss.

use rstest::rstest;

use super::{
    model::{App, Kind, Setting::*},
    world::World,
};

fn of_kind(kind: Kind) -> App {
    App { kind, replicas: 3, ..App::immediate(&["a"]) }
}

#[rstest]
#[case::an_adopted_deployment(App { is_adopted: true, ..of_kind(Kind::Deployment) })]
#[case::on_delete(of_kind(Kind::Evicted))]
#[case::a_cron_job(of_kind(Kind::CronJob))]
#[tokio::test(start_paused = true)]
async fn a_waiting_change_outlives_a_replace_while_the_policy_is_down(#[case] app: App) {
    let mut world = World::changed([App { is_held: true, ..app }], Good(1)).await;
    world.run(10).await;
    world.cluster().workloads[0].app.is_held = false;
    world.without_policy(20, |world| world.replace(0)).await;
    assert_eq!(world.behind(), [0]);
    world.run(60).await;
    assert!(world.behind().is_empty());
}

#[tokio::test(start_paused = true)]
async fn evictions_go_on_after_an_operator_orphans_and_recreates_its_stateful_set() {
    let mut world = World::changed([of_kind(Kind::Evicted)], Good(1)).await;
    world.run_until(10, |world| world.pods(0) == [1, 2, 4]).await;
    world.orphan_and_recreate(0);
    world.run(60).await;
    assert_eq!((world.pods(0), world.behind()), (vec![4, 5, 6], vec![]));
}

#[rstest]
#[tokio::test(start_paused = true)]
async fn a_rollout_goes_on_after_a_replace_has_taken_the_template_back_to_that_of_the_old_pods(
    #[values(Kind::Deployment, Kind::Widget)] kind: Kind,
) {
    let app = App { is_adopted: true, startup: 4.0, ..of_kind(kind) };
    let mut world = World::changed([app], Good(1)).await;
    world.run(5).await;
    world.without_policy(20, |world| world.replace(0)).await;
    assert_eq!(world.behind(), [0]);
    world.run(60).await;
    assert!(world.behind().is_empty());
}

#[rstest]
#[case::before_the_replace(true, 0)]
#[case::after_the_replace(false, 1)]
#[tokio::test(start_paused = true)]
async fn a_change_during_an_outage_rolls_unless_a_replace_has_delivered_it(
    #[case] is_first: bool,
    #[case] rollouts: usize,
) {
    let mut world = World::new([of_kind(Kind::Deployment)]).started().await;
    world.without_policy(1, |world| world.set("a", Good(u32::from(is_first)))).await;
    world.without_policy(20, |world| world.replace(0)).await;
    world.without_policy(5, |world| world.set("a", Good(1))).await;
    world.run(90).await;
    assert_eq!((world.behind(), world.rolled().len()), (vec![], rollouts));
}

#[tokio::test(start_paused = true)]
async fn a_write_that_the_watch_shows_only_after_the_new_record_is_not_missed() {
    let mut world = World::new([of_kind(Kind::Deployment)]);
    world.cluster().network.source_lag = std::time::Duration::from_secs(3);
    world = world.started().await;
    world.without_policy(4, |world| world.replace(0)).await;
    world.set("a", Good(1));
    world.run(60).await;
    assert_eq!((world.rolled(), world.behind()), (vec![0], vec![]));
}

#[tokio::test(start_paused = true)]
async fn a_revert_after_a_replace_does_not_take_up_an_old_pod_that_has_read_the_bad_value() {
    let mut world = World::changed([App { replicas: 1, is_held: true, ..of_kind(Kind::Deployment) }], Hangs(1)).await;
    world.drain(0);
    world.run(5).await;
    world.cluster().workloads[0].app.is_held = false;
    world.without_policy(4, |world| world.replace(0)).await;
    world.run(30).await;
    world.set("a", Good(0));
    world.run(60).await;
    assert!(world.behind().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_pinned_stateful_set_that_is_made_again_still_gets_the_change_that_waited() {
    let app = App { is_pinned: true, is_paced: true, windows: &[(1, 600)], ..of_kind(Kind::Evicted) };
    let mut world = World::changed([app], Good(1)).await;
    world.run(10).await;
    world.orphan_and_recreate(0);
    world.run(40).await;
    assert_eq!(world.pods(0), [1, 2, 3], "its window is not open yet");
    world.run(60).await;
    assert_eq!((world.pods(0), world.behind()), (vec![4, 5, 6], vec![]));
}

#[tokio::test(start_paused = true)]
async fn a_watcher_that_has_yet_to_take_over_keeps_the_record_of_a_stateful_set_that_is_made_again() {
    let mut world = World::changed([App { is_held: true, ..of_kind(Kind::Evicted) }], Good(1)).await;
    world.run(10).await;
    world.restart_watcher();
    world.run(3).await;
    world.cluster().workloads[0].app.is_held = false;
    world.orphan_and_recreate(0);
    world.run(60).await;
    assert_eq!((world.pods(0), world.behind()), (vec![4, 5, 6], vec![]));
}
