use rstest::rstest;
use serde_json::{Value, from_value};

use super::*;
use crate::workload::WorkloadId;

const BEFORE: &str = "1970-01-01T00:01:38Z";
const WITHIN_SKEW: &str = "1970-01-01T00:01:39Z";
const AFTER: &str = "1970-01-01T00:02:00Z";

fn status(phase: &str, field: &str, state: Value) -> Value {
    json!({"phase": phase, field: [{"state": state}]})
}

fn running(since: &str) -> Value {
    json!({"running": {"startedAt": since}})
}

fn waiting(reason: &str) -> Value {
    json!({"waiting": {"reason": reason}})
}

#[rstest]
#[case::older(status("Running", "containerStatuses", running(BEFORE)), false)]
#[case::node_a_second_behind(status("Running", "containerStatuses", running(WITHIN_SKEW)), true)]
#[case::newer(status("Running", "containerStatuses", running(AFTER)), true)]
#[case::init_container(status("Pending", "initContainerStatuses", json!({"terminated": {"startedAt": AFTER}})), true)]
#[case::pulling_its_image(status("Pending", "containerStatuses", waiting("ContainerCreating")), true)]
#[case::just_taken_by_a_node(json!({"phase": "Pending", "startTime": AFTER}), true)]
#[case::between_crashes(status("Running", "containerStatuses", waiting("CrashLoopBackOff")), true)]
#[case::unscheduled(json!({"phase": "Pending"}), false)]
#[case::no_time(status("Running", "containerStatuses", json!({"running": {}})), true)]
#[case::no_containers(json!({"phase": "Running"}), true)]
#[case::lost_node(status("Unknown", "containerStatuses", running(BEFORE)), true)]
fn a_pod_may_have_read_a_change_unless_all_its_containers_started_before(
    #[case] status: Value,
    #[case] expected: bool,
) {
    assert_eq!(Pod::of(from_value(json!({"status": status})).unwrap()).may_have_read_since(100), expected);
}

fn unready(since: &str, restarts: u8, state: Value) -> Value {
    let container = json!({"ready": false, "restartCount": restarts, "state": state});
    json!({"conditions": [{"type": "Ready", "status": "False", "lastTransitionTime": since}], "containerStatuses": [container]})
}

fn exited() -> Value {
    json!({"terminated": {"reason": "Error", "exitCode": 1}})
}

#[rstest]
#[case::not_ready_yet(unready(BEFORE, 0, running(AFTER)), "Starting")]
#[case::first_crash(unready(BEFORE, 0, exited()), "Starting")]
#[case::second_try(unready(BEFORE, 1, running(AFTER)), "Starting")]
#[case::second_crash(unready(BEFORE, 1, exited()), r#"Crashing("Error, exit code 1")"#)]
#[case::backing_off(unready(BEFORE, 1, waiting("CrashLoopBackOff")), r#"Crashing("CrashLoopBackOff")"#)]
#[case::fails_its_probe(unready(AFTER, 0, running(BEFORE)), "NoLongerReady")]
#[case::no_image(unready(BEFORE, 0, waiting("ImagePullBackOff")), "Blocked")]
#[case::no_node(json!({"conditions": [{"type": "PodScheduled", "status": "False"}]}), "Unscheduled")]
#[case::a_missing_key(unready(BEFORE, 0, waiting("CreateContainerConfigError")), "Starting")]
fn a_pods_state_tells_its_configuration_from_its_surroundings(#[case] status: Value, #[case] expected: &str) {
    let state = format!("{:?}", state(&from_value(status).unwrap()));
    assert!(state.starts_with(expected), "{state}");
}

#[test]
fn a_pod_on_a_lost_node_has_not_failed() {
    let mut status = unready(AFTER, 0, running(BEFORE));
    status["conditions"].as_array_mut().unwrap().push(json!({"type": "ContainersReady", "status": "True"}));
    assert!(matches!(state(&from_value(status).unwrap()), PodState::Blocked(_)));
}

#[rstest]
#[case("ReplicaSet", "web-5d8f", true)]
#[case("ReplicaSet", "web-canary-5d8f", false)]
#[case("Job", "web-migrate", false)]
fn a_pod_of_another_workload_may_match_the_selector(#[case] kind: &str, #[case] owner: &str, #[case] expected: bool) {
    let id = WorkloadId::for_tests("Deployment", "shop", "web");
    let workload = Stored::of(&id.resource, json!({"metadata": {"name": "web", "uid": "1"}}));
    let pod = from_value(json!({"ownerReferences": [{"kind": kind, "name": owner, "uid": "2"}]})).unwrap();
    assert_eq!(belongs_to(&pod, &workload), expected);
}
