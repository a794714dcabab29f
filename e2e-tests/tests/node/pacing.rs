//! Paced rollouts on containers that crash, collapse late, or cannot start.

use std::time::{Duration, Instant};

use restamp_e2e::{
    cluster::{Kubectl, eventually},
    objects::container,
};
use serde_json::{Value, json};

use crate::{
    Scenario,
    harness::{Node, Scene, app},
    scenarios,
};

pub const SCENARIOS: &[Scenario] = scenarios![
    a_second_crash_halts_the_change_and_names_the_pod,
    a_collapse_after_the_bake_halts_the_change,
    a_full_quota_is_no_evidence_and_the_next_workload_tries,
    a_fix_gets_past_a_stateful_sets_failed_pod,
    a_pod_of_the_old_revision_that_read_a_reverted_value_is_replaced,
];

/// Ready with any level but `stuck`, for as long as its file `ready` is not empty.
const PROBED: &str = r#"
echo "started: variable=$level file=$(cat /config/level)"
test "$level" = stuck || echo yes >/state/ready
while sleep 1; do :; done"#;

fn paced(bake: &str) -> Value {
    json!({"pacing": {"enabled": true, "bake": bake}, "watcher": {"settle": "0s"}})
}

fn probed(kind: &str, name: &str) -> Value {
    let mut workload = app::with_script(name, PROBED);
    workload["kind"] = kind.into();
    let container = container(&mut workload);
    container["readinessProbe"] = json!({"exec": {"command": ["test", "-s", "/state/ready"]}, "periodSeconds": 1});
    container["volumeMounts"].as_array_mut().unwrap().push(json!({"name": "state", "mountPath": "/state"}));
    workload["spec"]["template"]["spec"]["volumes"]
        .as_array_mut()
        .unwrap()
        .push(json!({"name": "state", "emptyDir": {}}));
    workload
}

/// Gives them the orders 0, 1, 2 and so on.
pub fn deploy(scene: &Scene, workloads: Vec<Value>) {
    for (order, mut workload) in workloads.into_iter().enumerate() {
        workload["metadata"]["annotations"]["restamp/order"] = order.to_string().into();
        let [kind, name] =
            [&workload["kind"], &workload["metadata"]["name"]].map(|text| text.as_str().unwrap().to_owned());
        scene.kubectl.apply(&[workload]);
        app::wait_until_rolled_out(&scene.kubectl, &format!("{kind}/{name}"));
    }
}

/// The message of the first Event with this reason on the workload.
#[track_caller]
pub fn wait_for_event(kubectl: &Kubectl, name: &str, reason: &str) -> String {
    let selector = format!("--field-selector=involvedObject.name={name},reason={reason}");
    let mut message = String::new();
    eventually(&format!("{name} has the Event {reason}"), || {
        message = kubectl.run(&["get", "events", &selector, "--output=jsonpath={.items[*].message}"]).stdout;
        !message.is_empty()
    });
    message
}

fn a_second_crash_halts_the_change_and_names_the_pod(node: &Node) {
    let scene = node.scene(json!({"pacing": {"enabled": true}}));
    let kubectl = &scene.kubectl;
    deploy(&scene, vec![app::deployment("canary"), app::deployment("web")]);
    let untouched = app::containers(kubectl, "web");

    app::set_level(kubectl, app::CRASH);
    let mut crashing = String::new();
    eventually("a container has been started for the second time", || {
        let has_restarted = |pod: &Value| pod["status"]["containerStatuses"][0]["restartCount"].as_u64() > Some(0);
        let pod = app::pods(kubectl, "app=canary").into_iter().find(has_restarted);
        pod.map(|pod| crashing = pod["metadata"]["name"].as_str().unwrap().to_owned()).is_some()
    });
    let second_crash = Instant::now();
    let halt = wait_for_event(kubectl, "canary", "RolloutHalted");
    assert!(second_crash.elapsed() < Duration::from_secs(30), "the manual promises 30 s");
    assert!(halt.contains(&format!("pod {crashing} keeps crashing")) && halt.contains("exit code 1"), "{halt}");
    assert_eq!(app::containers(kubectl, "web"), untouched);
}

fn a_collapse_after_the_bake_halts_the_change(node: &Node) {
    let scene = node.scene(paced("1s"));
    let kubectl = &scene.kubectl;
    // The change stays with this one, which does not become ready with it.
    let mut slow = probed("Deployment", "slow");
    container(&mut slow)["command"][2] = PROBED.replace("stuck", "leaky").into();
    deploy(&scene, vec![probed("Deployment", "canary"), slow, probed("Deployment", "last")]);
    let untouched = app::containers(kubectl, "last");

    app::set_level(kubectl, "leaky");
    eventually("the second has it", || app::outputs(kubectl, "slow").concat().contains("variable=leaky"));
    kubectl.run(&["exec", "deployment/canary", "--", "sh", "-c", ": >/state/ready"]);
    let halt = wait_for_event(kubectl, "canary", "RolloutHalted");
    assert!(halt.contains("degraded after its bake") && halt.contains("is no longer ready"), "{halt}");
    assert_eq!(app::containers(kubectl, "last"), untouched);
}

fn a_full_quota_is_no_evidence_and_the_next_workload_tries(node: &Node) {
    let scene = node.scene(paced("1s"));
    let kubectl = &scene.kubectl;
    let mut full = app::deployment("full");
    // Only this workload's pods are in the quota's scope.
    container(&mut full)["resources"] = json!({"requests": {"memory": "1Mi"}});
    deploy(&scene, vec![full, app::deployment("web")]);
    kubectl.run(&["create", "quota", "full", "--hard=pods=1", "--scopes=NotBestEffort"]);
    eventually("the quota is full", || kubectl.get("quota/full")["status"]["used"]["pods"] == "1");

    app::set_level(kubectl, "1");
    app::wait_until_started_with(kubectl, "web", "1");
    assert!(wait_for_event(kubectl, "full", "RolloutInconclusive").contains("exceeded quota"));
    assert!(app::outputs(kubectl, "full").concat().starts_with("started: variable=0"));
}

fn a_fix_gets_past_a_stateful_sets_failed_pod(node: &Node) {
    let mut values = paced("1s");
    values["pacing"]["progressDeadline"] = "15s".into();
    let scene = node.scene(values.clone());
    let kubectl = &scene.kubectl;
    deploy(&scene, vec![probed("StatefulSet", "db"), probed("Deployment", "web")]);
    let fail_and_fix = |fixed: &str| {
        kubectl.run(&["delete", "events", "--all"]);
        app::set_level(kubectl, "stuck");
        assert!(wait_for_event(kubectl, "db", "RolloutHalted").contains("pod db-0 is not ready"));
        app::set_level(kubectl, fixed);
        app::wait_until_started_with(kubectl, "web", fixed);
    };

    // With no permission to evict, it names the pod and lets another workload try.
    fail_and_fix("1");
    let remedy = format!("kubectl delete pod -n {} db-0", scene.namespace);
    assert!(wait_for_event(kubectl, "db", "RolloutInconclusive").contains(&remedy));
    kubectl.run(&["delete", "pod", "db-0", "--wait=false"]);
    app::wait_until_started_with(kubectl, "db", "1");
    app::wait_until_rolled_out(kubectl, "statefulset/db");

    values["restarts"] = json!({"evict": true});
    scene.upgrade(values);
    fail_and_fix("2");
    assert_eq!(app::outputs(kubectl, "db"), ["started: variable=2 file=2\n"]);
}

fn a_pod_of_the_old_revision_that_read_a_reverted_value_is_replaced(node: &Node) {
    let scene = node.scene(json!({"watcher": {"settle": "0s"}}));
    let kubectl = &scene.kubectl;
    kubectl.apply(&[probed("Deployment", "web")]);
    app::wait_until_rolled_out(kubectl, "deployment/web");
    let old_pod = app::pods(kubectl, "app=web").remove(0);
    let with_the_wrong_value = || app::outputs(kubectl, "web").concat().matches("variable=stuck").count();

    app::set_level(kubectl, "stuck");
    eventually("the new revision's pod runs", || with_the_wrong_value() == 1);
    kubectl.run(&["delete", "pod", old_pod["metadata"]["name"].as_str().unwrap()]);
    eventually("the old revision's new pod has read the wrong value too", || with_the_wrong_value() == 2);
    app::set_level(kubectl, "0");
    app::wait_until_started_with(kubectl, "web", "0");
}
