//! Values that leave pods ready, beside the real Prometheus of `examples/prometheus.yaml`.

use std::{
    thread::sleep,
    time::{Duration, Instant},
};

use restamp_e2e::{
    cluster::{Kubectl, eventually},
    objects::container,
    project_root,
};
use serde_json::{Value, json};

use crate::{
    Scenario,
    harness::{Node, Scene, app},
    pacing::{deploy, wait_for_event},
    scenarios,
};

pub const SCENARIOS: &[Scenario] = scenarios![
    pods_that_exit_after_75_s_are_rolled_back_at_the_second_crash,
    a_crash_after_20_s_starts_the_bake_again,
    a_critical_alert_stops_the_value_at_the_first_workload,
    an_alert_that_fired_before_and_one_for_a_neighbour_stop_nothing,
    without_prometheus_a_change_waits_for_the_deadline,
];

const NAMES: [&str; 3] = ["api", "cart", "web"];

/// It reports errors for a level such as `broken-1`, and exits after 20 s for `exit-20`.
const SCRIPT: &str = r#"
echo "started: variable=$level file=$(cat /config/level)"
case "$level" in broken*) errors=1 ;; exit-*) lifetime=${level#exit-} ;; esac
echo "shop_errors ${errors:-0}" >/tmp/metrics.txt
httpd -p 8080 -h /tmp
sleep "${lifetime:-infinity}"
exit 1"#;

fn shop(name: &str) -> Value {
    let mut workload = app::with_script(name, SCRIPT);
    container(&mut workload)["ports"] = json!([{"name": "metrics", "containerPort": 8080}]);
    workload
}

/// Three paced and pinned workloads on this level, and a release that has the default check unless `values` name others.
fn scene<'a>(node: &'a Node, level: &str, values: Value) -> Scene<'a> {
    let scene = node.bare_scene();
    let kubectl = &scene.kubectl;
    kubectl.run(&["apply", "--filename", project_root().join("examples/prometheus.yaml").to_str().unwrap()]);
    app::wait_until_rolled_out(kubectl, "deployment/prometheus");
    let url = format!("http://{}:9090", kubectl.get("service/prometheus")["spec"]["clusterIP"].as_str().unwrap());
    let mut all = json!({
        "pacing": {"enabled": true},
        "pinning": {"enabled": true},
        "settings": {"pin": "configMaps"},
        "checks": {"prometheus": {"url": url}},
    });
    json_patch::merge(&mut all, &values);
    scene.upgrade(all);
    app::set_level(kubectl, level);
    deploy(&scene, NAMES.map(shop).into());
    scene
}

fn has_alert(scene: &Scene, name: &str) -> bool {
    let path = format!("/api/v1/namespaces/{}/services/prometheus:9090/proxy/api/v1/alerts", scene.namespace);
    scene.kubectl.run(&["get", "--raw", &path]).stdout.contains(&format!("\"pod\":\"{name}-"))
}

/// How many templates each workload has had.
fn revisions(kubectl: &Kubectl) -> [usize; 3] {
    let replica_sets = kubectl.run(&["get", "replicasets", "--output=name"]).stdout;
    NAMES.map(|name| replica_sets.matches(&format!("/{name}-")).count())
}

#[track_caller]
fn assert_only_the_first_has_had_it(scene: &Scene, level: &str, cause: &str) {
    let kubectl = &scene.kubectl;
    app::set_level(kubectl, level);
    app::wait_until_started_with(kubectl, "api", level);
    let gate = scene.restamp(&["rollout", "status", "configmap/app"]);
    assert!(gate.code == Some(1) && gate.stderr.contains("is halted") && gate.stderr.contains(cause), "{gate:?}");
    wait_for_event(kubectl, "api", "RolledBack");
    app::wait_until_started_with(kubectl, "api", "0");
    assert_eq!(revisions(kubectl), [2, 1, 1]);
}

fn a_critical_alert_stops_the_value_at_the_first_workload(node: &Node) {
    let cause = "the check alerts returns ShopErrors{namespace=\"scene-";
    assert_only_the_first_has_had_it(&scene(node, "0", json!({})), "broken", cause);
}

fn a_crash_after_20_s_starts_the_bake_again(node: &Node) {
    assert_only_the_first_has_had_it(&scene(node, "0", json!({})), "exit-20", "keeps crashing");
}

fn pods_that_exit_after_75_s_are_rolled_back_at_the_second_crash(node: &Node) {
    let scene = scene(node, "0", json!({"pacing": {"bake": "3s"}}));
    let kubectl = &scene.kubectl;
    app::set_level(kubectl, "exit-75");
    scene.restamp(&["rollout", "status", "configmap/app"]).ok();
    scene.release_kubectl.run(&["delete", "pods", "--selector=app.kubernetes.io/component=watcher"]);
    let restarts = || app::pods(kubectl, "app=api")[0]["status"]["containerStatuses"][0]["restartCount"].as_u64();
    eventually("the first has crashed once", || restarts() == Some(1));
    let first_crash = Instant::now();
    sleep(Duration::from_secs(60));
    assert_eq!(app::outputs(kubectl, "api"), ["started: variable=exit-75 file=exit-75\n"]);

    assert!(wait_for_event(kubectl, "api", "RolloutHalted").contains("keeps crashing"));
    assert!(first_crash.elapsed() < Duration::from_secs(75 + 30), "the manual promises 30 s");
    for name in NAMES {
        app::wait_until_started_with(kubectl, name, "0");
    }
}

fn an_alert_that_fired_before_and_one_for_a_neighbour_stop_nothing(node: &Node) {
    let scene = scene(node, "broken-1", json!({}));
    let kubectl = &scene.kubectl;
    eventually("each has its alert", || NAMES.iter().all(|name| has_alert(&scene, name)));
    let by_order = ["annotate", "deployment/cart", "deployment/web", "restamp/order=1", "--overwrite"];
    kubectl.run(&by_order);
    app::set_level(kubectl, "broken-2");
    app::wait_until_started_with(kubectl, "api", "broken-2");
    let mut neighbour = shop("api-docs");
    neighbour["metadata"]["annotations"] = json!({});
    kubectl.apply(&[neighbour]);
    eventually("the neighbour has its alert", || has_alert(&scene, "api-docs"));

    scene.restamp(&["rollout", "status", "configmap/app"]).ok();
    assert!(NAMES.iter().all(|name| app::outputs(kubectl, name).concat().contains("variable=broken-2")));
    let reasons = kubectl.run(&["get", "events", "--output=jsonpath={.items[*].reason}"]).stdout;
    assert!(
        !["RolloutHalted", "RolloutUnchecked", "RolloutInconclusive"].iter().any(|it| reasons.contains(it)),
        "{reasons}"
    );
}

fn without_prometheus_a_change_waits_for_the_deadline(node: &Node) {
    let queries = json!({"errors": "shop_errors{pod=~\"$pods\"} > 0", "typo": "rate(shop_errors"});
    let values = json!({"pacing": {"bake": "3s", "progressDeadline": "40s"}, "checks": {"queries": queries}});
    let scene = scene(node, "0", values);
    let kubectl = &scene.kubectl;
    let log =
        || scene.release_kubectl.run(&["logs", "--selector=app.kubernetes.io/component=watcher", "--tail=-1"]).stdout;
    let has_line = |words: [&str; 2]| log().lines().any(|line| words.iter().all(|word| line.contains(word)));
    assert!(has_line(["\"errors\"", "accepts the check"]) && has_line(["\"typo\"", "parse error"]), "{}", log());
    let address = kubectl.get("service/prometheus")["spec"]["clusterIP"].as_str().unwrap().to_owned();
    kubectl.run(&["delete", "deployment/prometheus", "--cascade=foreground"]);

    let start = Instant::now();
    app::set_level(kubectl, "1");
    let cause = "has no answer: cannot reach Prometheus";
    eventually("the status names the cause", || scene.restamp(&["status"]).stderr.contains(cause));
    assert!(wait_for_event(kubectl, "api", "RestampWaiting").contains(cause));
    app::wait_until_started_with(kubectl, "cart", "1");
    assert!(start.elapsed() > Duration::from_secs(40));
    scene.restamp(&["rollout", "status", "configmap/app"]).ok();
    assert!(wait_for_event(kubectl, "web", "RolloutUnchecked").contains("has passed by its pods alone"));
    let events = kubectl.run(&["get", "events", "--output=jsonpath={.items[*].message}"]).stdout;
    assert!(!log().contains(&address) && !events.contains(&address));
}
