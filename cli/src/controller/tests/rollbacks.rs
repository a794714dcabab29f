//! A bad value is rolled back however it arrives, and stays rejected. `rules` has a test for each rule behind that.

mod rules;

use std::time::Duration;

use rstest::rstest;
use serde_json::{Value, json};

use super::{
    model::{APP, App, Kind, Obstacle, Setting, Setting::*},
    now,
    world::World,
};

const SECRET: &str = "secret/db";
const UNDO: &str = "rollout undo configmap/app";

fn pinned(kind: Kind) -> App {
    App { kind, is_pinned: true, keeps_history: true, ..App::paced(&["a"]) }
}

fn deployments(count: usize) -> Vec<App> {
    vec![pinned(Kind::Deployment); count]
}

fn checksum(value: u32) -> Value {
    json!({"annotations": {"checksum/config": value.to_string()}})
}

/// Workload 0 has failed with `Crashes(1)`, and all run on `Good(0)`.
async fn rolled_back(apps: Vec<App>) -> World {
    let count = apps.len();
    let mut world = World::halted(apps).await;
    world.run(20).await;
    assert_eq!(world.running_on(Good(0)).len(), count);
    world
}

/// From now on, `reached_by` names only the workloads that get a value anew, or keep it.
fn forget_reads(world: &World) {
    world.cluster().workloads.iter_mut().for_each(|workload| workload.ever_read.clear());
}

async fn assert_that_a_fix_reaches_all(mut world: World) {
    let count = world.cluster().workloads.len();
    world.set("a", Good(9));
    world.run_until(200, |world| world.running_on(Good(9)).len() == count).await;
}

#[rstest]
#[case::a_checksum(checksum(1))]
#[case::a_charts_label(json!({"labels": {"helm.sh/chart": "app-2"}}))]
#[tokio::test(start_paused = true)]
async fn a_bad_value_that_comes_with_an_edit_of_metadata_is_rolled_back_within_a_minute(#[case] metadata: Value) {
    let mut world = World::changed(vec![pinned(Kind::StatefulSet); 3], Crashes(1)).await;
    (0..3).for_each(|index| world.edit_metadata(index, metadata.clone()));
    world.run(60).await;
    assert_eq!((world.reached_by(Crashes(1)), world.running_on(Good(0))), (vec![0, 1, 2], vec![0, 1, 2]));
    assert!(!world.blamed().is_empty() && world.metric("halted_changes") == 1);
    assert_eq!([0, 1, 2].map(|index| world.events(index, "RolledBack").len()), [1; 3]);
    assert_that_a_fix_reaches_all(world).await;
}

/// They ran before they had restamp's annotations, and so have no pins.
async fn opted_in(apps: Vec<App>) -> World {
    let count = apps.len();
    let plain = apps.into_iter().map(|app| App { extra: json!({"metadata": {"annotations": null}}), ..app });
    let mut world = World::new(plain).started().await;
    (0..count).for_each(|index| world.opt_in(index));
    world.run(60).await;
    world
}

#[tokio::test(start_paused = true)]
async fn adoption_makes_the_copy_and_restarts_nothing() {
    let world = opted_in(deployments(3)).await;
    assert_eq!((world.template_changes(), world.pods(0)), (vec![0; 3], vec![1, 2]));
    let cluster = world.cluster();
    let copies = cluster.storage.list("configmaps", None).filter(|it| it["metadata"]["name"] != "app");
    assert_eq!(Vec::from_iter(copies.map(|copy| &copy["data"]["a"])), ["Good(0)"]);
}

#[rstest]
#[tokio::test(start_paused = true)]
async fn at_the_first_halt_after_adoption_the_canary_returns_and_the_others_roll_once_onto_the_copy(
    #[values(Kind::Deployment, Kind::StatefulSet)] kind: Kind,
    #[values(3, 90)] a_pod_is_lost_after: u32,
) {
    let mut world = opted_in(vec![pinned(kind); 3]).await;
    world.set("a", Crashes(1));
    world.run(a_pod_is_lost_after).await;
    world.drain(1);
    world.run(200).await;
    assert_eq!((world.running_on(Good(0)), world.template_changes()), (vec![0, 1, 2], vec![2, 1, 1]));
    assert_that_a_fix_reaches_all(world).await;
}

#[tokio::test(start_paused = true)]
async fn a_hold_and_a_window_delay_the_rollout_onto_the_copy() {
    let mut apps = deployments(3);
    (apps[1].is_held, apps[2].windows) = (true, &[(5, 600)]);
    let mut world = opted_in(apps).await;
    world.set("a", Crashes(1));
    world.run(200).await;
    assert_eq!(world.template_changes(), [2, 0, 0]);
    world.hold(1, false);
    world.run(100).await;
    assert_eq!((world.running_on(Good(0)), world.template_changes()), (vec![0, 1, 2], vec![2, 1, 1]));
}

fn lone_replica_under_a_budget() -> App {
    App { replicas: 1, has_budget: true, ..pinned(Kind::StatefulSet) }
}

#[tokio::test(start_paused = true)]
async fn a_failed_pod_that_its_budget_keeps_from_eviction_is_deleted() {
    let mut world = World::changed([lone_replica_under_a_budget()], Crashes(1)).await;
    world.run(60).await;
    assert_eq!((world.reached_by(Crashes(1)), world.running_on(Good(0))), (vec![0], vec![0]));
    assert_eq!(world.events(0, "RolledBack").len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_failed_pod_that_is_not_pinned_is_left_to_its_budget() {
    let mut world = World::changed([App { is_pinned: false, ..lone_replica_under_a_budget() }], Hangs(1)).await;
    world.run(700).await;
    world.set("a", Good(2));
    world.run(200).await;
    assert_eq!((world.blamed(), world.pods(0)), (vec![0], vec![2]));
}

#[tokio::test(start_paused = true)]
async fn rolled_back_is_said_once_the_pods_are_back() {
    let mut world = World::changed([App { startup: 15.0, ..pinned(Kind::StatefulSet) }], Crashes(1)).await;
    world.run_until(120, |world| !world.events(0, "RolledBack").is_empty()).await;
    assert_eq!(world.running_on(Good(0)), [0]);
}

#[tokio::test(start_paused = true)]
async fn a_workload_whose_failed_pod_cannot_be_removed_is_called_neither_rolled_back_nor_healthy() {
    let mut world = World::changed([lone_replica_under_a_budget()], Crashes(1)).await;
    world.cluster().network.forbidden.insert("deletion");
    world.run(100).await;
    world.set("a", Good(0));
    world.run(100).await;
    assert_eq!((world.blamed(), world.running_on(Good(0))), (vec![0], vec![]));
    assert_eq!(world.events(0, "RolledBack"), [""; 0]);
    assert!(!world.has_event(0, "RolloutResumed", "is healthy"));
}

#[rstest]
#[tokio::test(start_paused = true)]
async fn kubectls_undo_of_a_rollback_gives_the_value_to_that_workload_alone(
    #[values(Kind::Deployment, Kind::StatefulSet)] kind: Kind,
) {
    let mut world = rolled_back(vec![pinned(kind); 5]).await;
    forget_reads(&world);
    world.kubectl_undo(0);
    world.run(300).await;
    assert_eq!((world.reached_by(Crashes(1)), world.metric("halted_changes")), (vec![0], 1));
    assert_that_a_fix_reaches_all(world).await;
}

#[rstest]
#[case::during_a_halt(Crashes(1), 60)]
#[case::on_its_way(Good(1), 20)]
#[case::after_it_has_arrived(Good(1), 200)]
#[tokio::test(start_paused = true)]
async fn after_an_undo_neither_a_restart_nor_a_new_image_takes_the_value(
    #[case] value: Setting,
    #[case] after: u32,
    #[values(false, true)] is_new_image: bool,
) {
    let mut world = World::changed(deployments(4), value).await;
    world.run(after).await;
    assert_eq!(world.restamp(UNDO).await.0, 0);
    world.run(30).await;
    forget_reads(&world);
    for index in 0..4 {
        if is_new_image { world.set_image(index, "app:2") } else { world.kubectl_restart(index) }
    }
    world.run(200).await;
    assert_eq!((world.reached_by(value), world.running_on(Good(0))), (vec![], vec![0, 1, 2, 3]));
    assert_that_a_fix_reaches_all(world).await;
}

#[rstest]
#[tokio::test(start_paused = true)]
async fn an_optional_source_that_is_created_with_a_bad_value_is_rolled_back_to_its_absence(
    #[values(Kind::Deployment, Kind::StatefulSet)] kind: Kind,
) {
    const EXTRA: &str = "configmap/extra";
    let app = App { reads: vec![(APP, &["a"]), (EXTRA, &[])], optional: &[EXTRA], ..pinned(kind) };
    let mut world = World::new(vec![app; 4]).started().await;
    world.set_in(&["shop"], EXTRA, &[("a", Crashes(1))]);
    world.run(100).await;
    assert_eq!((world.reached_by(Crashes(1)), world.running_on(Good(0))), (vec![0], vec![0, 1, 2, 3]));
    assert_eq!(world.events(0, "RolledBack").len(), 1);
    (0..4).for_each(|index| world.drain(index));
    world.run(30).await;
    assert_eq!(world.running_on(Good(0)), [0, 1, 2, 3], "a new pod does not get the source either");
    world.set_in(&["shop"], EXTRA, &[("a", Good(2))]);
    world.run_until(200, |world| world.running_on(Good(2)).len() == 4).await;
}

#[tokio::test(start_paused = true)]
async fn a_canary_whose_pod_waits_for_a_node_is_judged_when_it_starts() {
    let mut world = World::changed(deployments(4), Crashes(1)).await;
    for _ in 0..300 {
        for workload in &mut world.cluster().workloads {
            let has_node = workload.pods.iter().any(|pod| pod.read.is_none() && pod.created + 45.0 < now());
            workload.obstacle = (!has_node).then_some(Obstacle::NoNode);
        }
        world.run(1).await;
    }
    assert_eq!((world.reached_by(Crashes(1)), world.blamed()), (vec![0], vec![0]));
    assert_eq!(world.running_on(Good(0)), [0, 1, 2, 3]);
}

#[tokio::test(start_paused = true)]
async fn another_workload_tries_once_the_canary_has_waited_the_deadline_for_a_node() {
    let mut world = World::changed(deployments(2), Good(1)).await;
    world.cluster().workloads[0].obstacle = Some(Obstacle::NoNode);
    world.run(590).await;
    assert_eq!(world.rolled(), [0]);
    world.run(40).await;
    assert_eq!((world.rolled(), world.blamed()), (vec![0, 1], vec![]));
    assert!(world.has_event(0, "RolloutInconclusive", "cannot be scheduled"));
}

#[rstest]
#[tokio::test(start_paused = true)]
async fn a_pod_that_starts_on_a_rejected_value_while_the_policy_is_down_is_replaced_and_is_no_evidence(
    #[values(Crashes(1), Hangs(1))] bad: Setting,
    #[values(false, true)] is_reverted: bool,
) {
    let mut world = World::new(deployments(2));
    world.options.limits.deadline = Duration::from_secs(40);
    world = world.started().await;
    world.set("a", bad);
    world.run(80).await;
    world.without_policy(10, |world| world.drain(1)).await;
    assert_eq!(world.reached_by(bad), [0, 1]);
    if is_reverted {
        world.set("a", Good(0));
    }
    let (astray, changes) = (*world.pods(1).last().unwrap(), world.template_changes());
    world.run(120).await;
    // A container that crashes reads a reverted source by itself.
    assert!(!world.pods(1).contains(&astray) || (is_reverted && bad == Crashes(1)));
    assert_eq!((world.running_on(Good(0)), world.blamed(), world.template_changes()), (vec![0, 1], vec![0], changes));
}

#[rstest]
#[tokio::test(start_paused = true)]
async fn the_pods_of_a_backup_from_during_a_halt_stay_when_it_is_restored(
    #[values(Kind::Deployment, Kind::StatefulSet)] kind: Kind,
    #[values(false, true)] is_new_watcher: bool,
) {
    let mut world = rolled_back(vec![pinned(kind); 2]).await;
    if is_new_watcher {
        world.kill_watcher(0);
    }
    forget_reads(&world);
    world.restore().await;
    if is_new_watcher {
        world.start_watcher(&[]);
    }
    let restored = [0, 1].map(|index| world.pods(index));
    world.run(200).await;
    assert_eq!((world.reached_by(Crashes(1)), world.running_on(Good(0))), (vec![], vec![0, 1]));
    assert_eq!([0, 1].map(|index| world.pods(index)), restored);
    assert_that_a_fix_reaches_all(world).await;
}

#[rstest]
#[tokio::test(start_paused = true)]
async fn an_undo_of_one_key_leaves_an_earlier_change_of_another(
    #[values(Good(2), Crashes(2))] value: Setting,
    #[values(false, true)] is_restarted_since: bool,
) {
    let other = App { reads: vec![(APP, &["b"])], ..pinned(Kind::Deployment) };
    let mut world = World::new([pinned(Kind::Deployment), other]).started().await;
    world.set("b", Good(1));
    world.run(100).await;
    world.set("a", value);
    world.run(100).await;
    if is_restarted_since {
        world.kubectl_restart(1);
        world.run(100).await;
    }
    let pods = world.pods(1);
    world.restamp(UNDO).await;
    world.run(60).await;
    assert_eq!((world.running_on(Good(0)), world.running_on(Good(1)), world.pods(1)), (vec![0], vec![1], pods));
}

#[tokio::test(start_paused = true)]
async fn an_undo_to_a_version_that_has_no_copy_restarts_nothing_and_says_why() {
    let mut world = World::new(deployments(1));
    world.deny_copies(true);
    world = world.started().await;
    world.set("a", Good(1));
    world.deny_copies(false);
    world.run(100).await;
    let pods = world.pods(0);
    let (exit_code, output) = world.restamp(UNDO).await;
    world.run(60).await;
    assert_eq!((exit_code, world.pods(0), world.running_on(Good(1))), (1, pods, vec![0]), "{output}");
    assert!(output.contains("copy"), "{output}");
}

/// A workload in each namespace reads all of that namespace's Secret, whose fingerprints differ from the other's.
async fn secrets_in(namespaces: [&'static str; 2]) -> World {
    let apps = namespaces.map(|namespace| App { namespace, reads: vec![(SECRET, &[])], ..App::paced(&[]) });
    let key = json!({"secretDigestKey": {"namespace": "restamp", "name": "digest", "key": "key"}});
    World::with_settings(apps, key).started().await
}

#[tokio::test(start_paused = true)]
async fn one_tenants_secret_does_not_halt_anothers_that_has_its_name_and_other_content() {
    let mut world = secrets_in(["ann", "bob"]).await;
    world.set_in(&["ann"], SECRET, &[("a", Crashes(1))]);
    world.set_in(&["bob"], SECRET, &[("a", Good(2))]);
    world.run(100).await;
    assert_eq!((world.blamed(), world.running_on(Good(2))), (vec![0], vec![1]));
}

#[tokio::test(start_paused = true)]
async fn removing_a_bad_key_in_dev_does_not_release_it_to_prod() {
    let mut world = secrets_in(["dev", "prod"]).await;
    world.set_everywhere(SECRET, &[("a", Good(1)), ("b", Crashes(1))]);
    world.run(100).await;
    world.remove_key("dev", SECRET, "b");
    world.run(200).await;
    assert_eq!((world.reached_by(Crashes(1)), world.running_on(Good(1))), (vec![0], vec![0]));
    assert_eq!(world.reasons()[1].as_deref(), Some("halted"));
}
