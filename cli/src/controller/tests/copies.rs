//! The copies that the watcher makes and collects.

use rstest::rstest;
use serde_json::{Value, json};

use super::{
    api::address,
    model::{App, Kind, Obstacle, Setting},
    now, timestamp,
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
        world.patch(0, json!({}));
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

#[rstest]
#[case::as_velero_does(None)]
#[case::as_kubectl_create_does(Some("kubectl-create"))]
#[tokio::test(start_paused = true)]
async fn a_restored_copy_waits_an_hour_for_its_workload_whichever_watcher_runs(#[case] new_manager: Option<&str>) {
    let mut world = World::new([immediate()]).started().await;
    let name = copies(&world).remove(0);
    let place = address("configmaps", "shop", &name);
    let mut backup = world.cluster().storage.get(&place).unwrap().clone();
    world.delete(0);
    world.restart_watcher();
    world.run(60).await;
    assert_eq!(copies(&world), [""; 0], "the copy of an earlier watcher is not spared");

    backup["metadata"]["creationTimestamp"] = timestamp(now()).into();
    if let Some(manager) = new_manager {
        backup["metadata"]["managedFields"] = json!([{"manager": manager, "time": timestamp(now())}]);
    }
    world.cluster().storage.put(&place, backup);
    world.run(1800).await;
    world.restart_watcher();
    world.run(1790).await;
    assert_eq!(copies(&world), [name]);
    world.run(700).await;
    assert_eq!(copies(&world), [""; 0]);
}

#[rstest]
#[case::dropped(Value::Null)]
#[case::changed(json!({"checksum/configmap-restamp_pins": "configmap/app=0123456789abcdef"}))]
#[tokio::test(start_paused = true)]
async fn a_copy_stays_while_a_pods_spec_names_it_whatever_its_annotation_says(#[case] annotations: Value) {
    let mut world = World::changed([immediate()], Setting::Good(1)).await;
    world.run(60).await;
    let orphans = world.cluster().workloads[0].pods.clone();
    let spec = orphans[0].spec.to_string();
    let mounted = Vec::from_iter(copies(&world).into_iter().filter(|name| spec.contains(name)));
    world.delete(0);
    // A pod of the model has the annotations of its template.
    world.cluster().workloads[0].templates[orphans[0].revision]["metadata"]["annotations"] = annotations;
    world.cluster().workloads[0].pods = orphans;
    world.run(700).await;
    assert_eq!((mounted.len(), copies(&world)), (1, mounted));
}

#[rstest]
#[tokio::test(start_paused = true)]
async fn no_copy_is_deleted_while_a_kind_that_may_name_it_cannot_be_listed(
    #[values("cronjobs", "replicasets", "controllerrevisions", "jobs", "replicationcontrollers", "pods")]
    kind: &'static str,
) {
    let mut world = World::new([immediate()]);
    world.cluster().network.forbidden.insert(kind);
    world = world.started().await;
    world.delete(0);
    world.run(100).await;
    assert_eq!(copies(&world).len(), 1);
    world.cluster().network.forbidden.clear();
    world.run(700).await;
    assert_eq!(copies(&world), [""; 0]);
}

/// The bytes of ReplicaSets that are listed while so many workloads, with five old revisions each, take three changes.
async fn listed_for(count: usize) -> usize {
    let mut world = World::new(vec![App { replicas: 1, ..immediate() }; count]);
    world.options.rate = "2".parse().unwrap();
    world = world.started().await;
    for (index, revision) in (0..count).flat_map(|index| (0..5).map(move |revision| (index, revision))) {
        let name = format!("w{index:03}-{revision}");
        let spec = json!({"selector": {}, "template": world.stored(index)["spec"]["template"]});
        let object = json!({"metadata": {"name": name}, "spec": spec});
        world.cluster().storage.put(&address("replicasets", "shop", &name), object);
    }
    let first = copies(&world).remove(0);
    // The oracle expects a rollout sooner than this rate allows.
    world.cluster().oracle.disturb(1000.0);
    for value in 1..=3 {
        world.set("a", Setting::Good(value));
        world.run(count as f64 / 2.0 + 10.0).await;
    }
    world.run(100).await;
    assert_eq!((world.behind(), copies(&world).contains(&first)), (vec![], true));
    world.cluster().network.traffic["replicasets"]
}

#[tokio::test(start_paused = true)]
async fn the_sweeps_traffic_grows_no_faster_than_the_workloads() {
    let (few, many) = (listed_for(10).await, listed_for(80).await);
    assert!(many <= 8 * few, "{few} bytes for 10 workloads, and {many} for 80");
}

#[tokio::test(start_paused = true)]
async fn a_pod_that_waits_for_a_lost_copy_is_deleted_although_evictions_and_revisions_are_refused() {
    let mut world = World::new([immediate()]).started().await;
    let first = copies(&world);
    world.cluster().network.forbidden.extend(["eviction", "replicasets"]);
    world.cluster().workloads[0].obstacle = Some(Obstacle::NoNode);
    world.set("a", Setting::Good(1));
    world.run(10).await;
    assert_eq!(world.pods(0), [1, 2, 3]);

    // With its copy lost, the pod's successor can only start on the live source.
    world.cluster().oracle.disturb(100.0);
    world.hold(0, true);
    world.set("a", Setting::Good(2));
    delete_copy(&world, &copies(&world).into_iter().find(|name| !first.contains(name)).unwrap());
    world.run(30).await;
    assert_eq!(world.pods(0), [1, 2, 4]);
}

#[tokio::test(start_paused = true)]
async fn a_pod_that_failed_on_a_copy_is_deleted_although_evictions_are_refused() {
    let mut world = World::new([App { kind: Kind::StatefulSet, replicas: 1, ..paced() }]).started().await;
    world.cluster().network.forbidden.insert("eviction");
    world.set("a", Setting::Crashes(1));
    world.run(60).await;
    assert_eq!(world.pods(0), [3]);
    assert!(world.cluster().workloads[0].is_complete() && world.has_event(0, "Restarting", "deleted pod w00-0"));
}
