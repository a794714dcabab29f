//! No pod stays on old content, and nothing is done twice.

use rstest::rstest;
use serde_json::json;

use super::{
    model::{APP, App, Kind, Obstacle, Setting::*},
    world::World,
};

fn of_kind(kind: Kind) -> App {
    App { kind, replicas: 3, ..App::immediate(&["a"]) }
}

#[rstest]
#[tokio::test(start_paused = true)]
async fn a_revert_replaces_a_pod_of_the_old_replica_set_that_read_the_wrong_value(
    #[values(false, true)] is_paced: bool,
) {
    let mut world = World::changed([App { is_paced, ..of_kind(Kind::Deployment) }], Hangs(1)).await;
    world.run(20).await;
    world.drain(0);
    world.run(20).await;
    world.set("a", Good(0));
    world.run(100).await;
    assert!(world.cluster().workloads[0].is_complete());
    assert_eq!((world.behind(), world.metric("halted_changes")), (vec![], 0));
}

#[rstest]
#[tokio::test(start_paused = true)]
async fn a_revert_keeps_the_old_pods_if_none_read_the_wrong_value(#[values(false, true)] is_paced: bool) {
    let mut world = World::changed([App { is_paced, ..of_kind(Kind::Deployment) }], Hangs(1)).await;
    world.run(40).await;
    world.set("a", Good(0));
    world.run(100).await;
    assert_eq!((world.rolled(), world.pods(0)), (vec![0, 0], vec![1, 2, 3]));
}

#[tokio::test(start_paused = true)]
async fn a_pod_that_is_down_is_evicted_although_a_scale_down_waits_for_it() {
    let mut world = World::changed([of_kind(Kind::Evicted)], CollapsesAfter(20)).await;
    world.run(60).await;
    world.scale(0, 2);
    world.set("a", Good(2));
    world.run(60).await;
    assert_eq!((world.pods(0).len(), world.behind()), (2, vec![]));
}

#[tokio::test(start_paused = true)]
async fn a_pod_that_is_pulling_its_image_has_read_an_undone_change() {
    let mut world = World::changed(vec![App { is_held: true, ..App::immediate(&["a"]) }; 2], Good(1)).await;
    world.run(10).await;
    world.cluster().workloads[1].obstacle = Some(Obstacle::SlowImage);
    world.drain(1);
    world.run(10).await;
    world.set("a", Good(0));
    world.run(10).await;
    assert_eq!(world.reasons(), [None, Some("hold".to_owned())]);
    world.cluster().workloads[1].obstacle = None;
    (0..2).for_each(|index| world.hold(index, false));
    world.run(30).await;
    assert_eq!((world.pods(0), world.behind()), (vec![1, 2], vec![]));
}

#[tokio::test(start_paused = true)]
async fn an_undone_change_rolls_only_where_a_container_started() {
    let mut world = World::halted(App::many(10)).await;
    world.drain(7);
    world.restart_watcher();
    world.run(30).await;
    world.set("a", Good(0));
    world.run(200).await;
    assert_eq!((world.rolled(), world.reasons()), (vec![0, 0, 7], vec![None; 10]));
}

#[tokio::test(start_paused = true)]
async fn an_undone_change_whose_start_no_watcher_saw_rolls() {
    let mut world = World::new([App { windows: &[(2, 60)], ..App::paced(&["a"]) }]);
    world.set("a", Good(1));
    world = world.started().await;
    world.set("a", Good(0));
    world.run(150).await;
    assert_eq!(world.rolled(), [0]);
}

fn jobs(world: &World) -> Vec<usize> {
    world.cluster().workloads.iter().map(|workload| workload.jobs.len()).collect()
}

#[rstest]
#[tokio::test(start_paused = true)]
async fn sixty_cron_jobs_whose_jobs_vanish_get_sixty_jobs(#[values(1, 2)] replicas: usize) {
    let mut world = World::new(vec![of_kind(Kind::CronJob); 60]);
    (1..replicas).for_each(|_| world.start_watcher(&[]));
    world = world.started().await;
    world.set("a", Good(1));
    world.run(100).await;
    assert_eq!(jobs(&world), [1; 60]);
}

#[tokio::test(start_paused = true)]
async fn a_job_is_not_made_again_while_writes_fail_for_fifteen_seconds() {
    let mut world = World::new([of_kind(Kind::CronJob)]).started().await;
    world.cluster().network.response_delay = std::time::Duration::from_millis(200);
    world.set("a", Good(1));
    world.run_until(10, |world| jobs(world) == [1]).await;
    world.cluster().network.fails_patches = true;
    world.run(15).await;
    assert_eq!(world.reasons(), [Some("restarting".to_owned())]);
    world.cluster().network.fails_patches = false;
    world.run(100).await;
    assert_eq!((jobs(&world), world.reasons()), (vec![1], vec![None]));
}

#[tokio::test(start_paused = true)]
async fn a_watcher_that_is_told_to_stop_first_records_the_job_that_it_has_created() {
    let mut world = World::new([of_kind(Kind::CronJob)]).started().await;
    world.cluster().network.response_delay = std::time::Duration::from_millis(200);
    world.set("a", Good(1));
    world.run_until(10, |world| jobs(world) == [1]).await;
    world.start_watcher(&[]);
    world.stop_watcher(0);
    world.run(60).await;
    assert_eq!(jobs(&world), [1]);
}

#[tokio::test(start_paused = true)]
async fn a_kill_between_a_job_and_its_record_gives_a_second_job_rather_than_none() {
    let mut world = World::new([of_kind(Kind::CronJob)]).started().await;
    world.cluster().network.response_delay = std::time::Duration::from_millis(200);
    world.set("a", Good(1));
    world.run_until(10, |world| jobs(world) == [1]).await;
    world.restart_watcher();
    world.run(100).await;
    assert_eq!(jobs(&world), [2]);
}

#[tokio::test(start_paused = true)]
async fn an_indexed_cron_job_with_a_name_of_45_characters_gets_its_job() {
    let extra = json!({"spec": {"jobTemplate": {"spec": {"completionMode": "Indexed", "completions": 12}}}});
    let mut world = World::changed([App { name: "n".repeat(45), extra, ..of_kind(Kind::CronJob) }], Good(1)).await;
    world.run(20).await;
    assert_eq!(jobs(&world), [1]);
}

#[tokio::test(start_paused = true)]
async fn a_source_that_is_written_during_a_check_gets_another_check() {
    let mut world = World::changed([App::immediate(&["a"])], Good(1)).await;
    world.cluster().network.response_delay = std::time::Duration::from_secs(5);
    world.run(3).await;
    world.set_everywhere(APP, &[("a", Good(2))]);
    world.run(30).await;
    assert_eq!((world.rolled(), world.behind()), (vec![0, 0], vec![]));
}

#[tokio::test(start_paused = true)]
async fn a_source_that_is_written_during_an_adoption_is_not_missed() {
    let mut world = World::new([App::immediate(&["a"])]).started().await;
    world.cluster().network.workload_lag = std::time::Duration::from_secs(3);
    world.cluster().network.response_delay = std::time::Duration::from_secs(1);
    world.create(App { is_adopted: true, ..App::immediate(&["a"]) });
    world.run_until(20, |world| world.cluster().patches.iter().any(|patch| patch.is_stored)).await;
    world.set("a", Good(1));
    world.run(30).await;
    assert_eq!((world.rolled().len(), world.behind()), (2, vec![]));
}
