//! What `status` and the gate say of a change is what the model's pods have. `costs` has what an answer takes.

mod costs;

use std::collections::HashSet;

use rstest::rstest;
use serde_json::{Value, json};

use super::{
    model::{APP, App, Kind, Obstacle, Setting, Setting::*},
    now,
    world::World,
};

const SECRET: &str = "secret/db";
const GATE: &str = "rollout status configmap/app --timeout=5m";
const GATE_NOW: &str = "rollout status configmap/app --watch=false";

/// The exit code, and the state of the first workload.
async fn state(world: &mut World, command: &str) -> (u8, String) {
    let (exit_code, output) = world.restamp(&format!("{command} -o json")).await;
    let json = serde_json::Deserializer::from_str(&output).into_iter::<Value>().next().unwrap().unwrap();
    let state = json.pointer("/workloads/0/state").or(json.pointer("/changes/0/workloads/0/state"));
    (exit_code, state.and_then(Value::as_str).unwrap_or(&output).to_owned())
}

async fn assert_that_both_say(world: &mut World, exit_code: u8, expected: &str) {
    for command in ["status", GATE_NOW] {
        assert_eq!(state(world, command).await, (exit_code, expected.to_owned()), "{command}");
    }
}

fn pods_on(world: &World, value: Setting) -> Vec<String> {
    let workload = &world.cluster().workloads[0];
    let pods = workload.pods.iter().filter(|pod| pod.settings().any(|it| it == value));
    pods.map(|pod| workload.pod_name(pod)).collect()
}

fn pinned() -> App {
    App { is_pinned: true, keeps_history: true, ..App::paced(&["a"]) }
}

#[rstest]
#[case::a_crash(Crashes(1), "stuck")]
#[case::never_ready(Hangs(1), "down")]
#[tokio::test(start_paused = true)]
async fn a_release_whose_only_pod_fails_needs_attention(
    #[case] value: Setting,
    #[case] expected: &str,
    #[values(Kind::StatefulSet, Kind::DaemonSet)] kind: Kind,
    #[values(false, true)] is_paced: bool,
) {
    let mut world = World::changed([App { kind, is_paced, replicas: 1, ..App::immediate(&["a"]) }], value).await;
    world.set_image(0, "app:2");
    world.run(90).await;
    assert_eq!((pods_on(&world, value).len(), world.running_on(value)), (1, vec![]));
    assert_that_both_say(&mut world, 1, expected).await;
    assert!(!world.restamp("explain -l app=w00").await.1.contains("restamp sync"));
}

#[tokio::test(start_paused = true)]
async fn a_crash_that_no_watcher_will_judge_needs_attention() {
    let mut world = World::new([App { replicas: 1, kind: Kind::StatefulSet, ..App::paced(&["a"]) }]);
    world.set("a", Crashes(1));
    world.edit_metadata(0, json!({"annotations": {"checksum/config": "1"}}));
    world.run(30).await;
    assert_that_both_say(&mut world, 1, "stuck").await;
}

#[tokio::test(start_paused = true)]
async fn a_broken_image_is_not_held_against_a_value_that_all_pods_run_on() {
    let mut world = World::changed([App::immediate(&["a"])], Good(1)).await;
    world.run(20).await;
    world.set_image(0, "broken:2");
    world.run(20).await;
    assert_that_both_say(&mut world, 0, "current").await;
}

#[rstest]
#[tokio::test(start_paused = true)]
async fn pods_from_before_the_opt_in_have_the_old_value(#[values(false, true)] is_held: bool) {
    let app = App { is_adopted: true, is_held, ..App::paced(&["a"]) };
    let mut world = World::changed([App { is_paced: !is_held, ..app }], Good(1)).await;
    world.cluster().workloads[0].obstacle = Some(Obstacle::NoNode);
    world.set_image(0, "app:2");
    world.run(20).await;
    assert_eq!(pods_on(&world, Good(0)).len(), 2);
    assert_eq!(state(&mut world, "status").await, (0, "rolling".to_owned()));
    assert_eq!(state(&mut world, GATE_NOW).await, (1, "rolling".to_owned()));
}

#[tokio::test(start_paused = true)]
async fn a_pod_that_missed_its_pin_and_runs_a_reverted_value_is_named_and_waited_for() {
    let mut world = World::changed([App { is_held: true, ..pinned() }], Good(1)).await;
    world.run(10).await;
    world.without_policy(10, |world| world.drain(0)).await;
    world.set("a", Good(0));
    world.run(60).await;
    let [pod] = &pods_on(&world, Good(1))[..] else { panic!("one pod has read the live source") };

    let (exit_code, output) = world.restamp("rollout status configmap/app --timeout=20s").await;
    assert!(exit_code == 1 && output.contains(pod) && output.contains("not arrived within 20s"), "{output}");
    assert_that_both_say(&mut world, 1, "waiting").await;
    assert!(!world.restamp("explain deployment/w00").await.1.contains("restamp sync"));

    world.cluster().workloads[0].drain(1);
    assert_eq!((world.restamp(GATE).await.0, pods_on(&world, Good(1)).len()), (0, 0));
}

#[tokio::test(start_paused = true)]
async fn a_pod_that_missed_its_pin_after_the_last_write_has_the_value() {
    let mut world = World::changed([pinned()], Good(1)).await;
    world.run(60).await;
    world.without_policy(10, |world| world.drain(0)).await;
    assert!(world.restamp("status").await.1.contains("started on the live configmap/app"));
    assert_that_both_say(&mut world, 0, "current").await;
}

/// Only `restamp/roll` tells its pods from those that replace them.
#[tokio::test(start_paused = true)]
async fn a_pod_that_read_a_value_before_its_revert_is_waited_for() {
    let mut world = World::changed([App { is_held: true, ..App::immediate(&["a"]) }], Good(1)).await;
    world.run(10).await;
    world.drain(0);
    world.run(10).await;
    world.set("a", Good(0));
    world.cluster().workloads[0].stopped_with = Some(json!({"conditions": [
        {"type": "Progressing", "reason": "ProgressDeadlineExceeded"},
    ]}));
    world.hold(0, false);
    world.run(10).await;
    assert_eq!(pods_on(&world, Good(1)).len(), 1);
    assert_that_both_say(&mut world, 1, "stuck").await;
}

#[rstest]
#[case::no_node(Obstacle::NoNode, Kind::Deployment)]
#[case::no_node_for_a_member(Obstacle::NoNode, Kind::StatefulSet)]
#[case::no_image(Obstacle::BadImage, Kind::DaemonSet)]
#[case::no_quota(Obstacle::Quota, Kind::Deployment)]
#[tokio::test(start_paused = true)]
async fn a_value_has_arrived_although_a_further_pod_cannot_start(
    #[case] obstacle: Obstacle,
    #[case] kind: Kind,
    #[values(false, true)] is_paced: bool,
) {
    let mut world = World::changed([App { kind, is_paced, ..App::immediate(&["a"]) }], Good(1)).await;
    world.run(15).await;
    assert_eq!(world.running_on(Good(1)), [0]);
    world.cluster().workloads[0].obstacle = Some(obstacle);
    world.scale(0, 3);
    world.run(3).await;
    let (exit_code, output) = world.restamp(GATE).await;
    assert!(exit_code == 0 && now() < 60.0, "at {} s: {output}", now());
    assert_that_both_say(&mut world, 0, "current").await;
}

#[tokio::test(start_paused = true)]
async fn a_value_that_no_pod_runs_on_has_not_arrived() {
    let app = App { kind: Kind::StatefulSet, replicas: 1, ..App::immediate(&["a"]) };
    let mut world = World::changed([app], Good(1)).await;
    world.cluster().workloads[0].obstacle = Some(Obstacle::NoNode);
    world.run(15).await;
    assert_eq!(state(&mut world, GATE_NOW).await, (1, "rolling".to_owned()));
}

/// Workload 0 has failed with a bad value of [`APP`] and a good one of [`SECRET`].
async fn halted_together(is_pinned: bool) -> World {
    let app = App { reads: vec![(APP, &["a"]), (SECRET, &["a"])], is_pinned, ..pinned() };
    let mut world = World::changed(vec![app; 3], Crashes(1)).await;
    world.set_everywhere(SECRET, &[("a", Good(2))]);
    world.run(100).await;
    assert_eq!(world.blamed(), [0]);
    world
}

#[rstest]
#[tokio::test(start_paused = true)]
async fn the_gate_follows_two_halted_sources_once_one_is_fixed(
    #[values(APP, SECRET)] followed: &str,
    #[values(Good(0), Good(3))] fix: Setting,
    #[values(false, true)] is_pinned: bool,
) {
    let mut world = halted_together(is_pinned).await;
    let gate = format!("rollout status {followed} --timeout=5m");
    let (exit_code, output) = world.restamp(&gate).await;
    assert!(exit_code == 1 && output.contains("is halted") && now() < 101.0, "{output}");
    world.set("a", fix);
    let (exit_code, output) = world.restamp(&gate).await;
    let value = if followed == APP { fix } else { Good(2) };
    let cluster = world.cluster();
    let reads = cluster.workloads.iter().flat_map(|it| &it.pods).flat_map(|pod| &pod.read).flat_map(|(_, read)| read);
    let values = HashSet::<_>::from_iter(reads.filter(|(source, ..)| *source == followed).map(|(.., value)| *value));
    assert_eq!((exit_code, values), (0, HashSet::from([value])), "{output}");
}

#[rstest]
#[tokio::test(start_paused = true)]
async fn the_gate_ends_at_the_halt_if_the_wrong_source_is_fixed(#[values(false, true)] is_pinned: bool) {
    let mut world = halted_together(is_pinned).await;
    world.set_everywhere(SECRET, &[("a", Good(3))]);
    let (exit_code, output) = world.restamp(GATE).await;
    assert!(exit_code == 1 && output.contains("configmap/app is halted") && now() < 200.0, "at {} s: {output}", now());
}

#[tokio::test(start_paused = true)]
async fn the_halt_of_a_pinned_source_does_not_fail_the_gate_of_another() {
    let app = App { reads: vec![(APP, &["a"]), (SECRET, &["a"])], ..pinned() };
    let mut world = World::halted(vec![app; 3]).await;
    world.set_everywhere(SECRET, &[("a", Good(2))]);
    let (exit_code, output) = world.restamp("rollout status secret/db --timeout=10m").await;
    assert_eq!((exit_code, world.running_on(Good(2))), (0, vec![0, 1, 2]), "{output}");
}

#[rstest]
#[tokio::test(start_paused = true)]
async fn nothing_advises_a_restart_that_would_take_a_waiting_value(#[values(Crashes(1), Good(1))] value: Setting) {
    let mut world = World::new([pinned(), App { is_adopted: true, order: Some(1), ..pinned() }]).started().await;
    assert!(world.restamp("status").await.1.contains("kubectl rollout restart"), "nothing waits yet");
    world.hold(1, matches!(value, Crashes(_)));
    world.set("a", value);
    world.run(20).await;
    for command in ["status", "sync", "explain deployment/w01", GATE_NOW] {
        let (_, output) = world.restamp(command).await;
        assert!(!output.contains("rollout restart") && !output.contains("--now"), "{command}: {output}");
    }
    assert!(world.restamp("status").await.1.contains("not pinned yet"));
}
