//! A bad value is rolled back however it arrives: with an edit of the template, on a workload that has just
//! opted in, or under a disruption budget.

use std::{
    collections::BTreeSet,
    thread::sleep,
    time::{Duration, Instant},
};

use restamp_e2e::{
    cluster::{Kubectl, eventually},
    objects::{config_map, container},
};
use serde_json::{Value, json};

use super::{events, has_seen_the_bad_value, is_ready, scene, server, text};
use crate::{
    Scenario,
    harness::{Node, Scene, app},
    scenarios,
};

pub const SCENARIOS: &[Scenario] = scenarios![
    a_bad_value_that_comes_with_a_new_checksum_is_rolled_back,
    a_bad_value_that_comes_with_a_new_chart_label_is_rolled_back,
    the_first_change_after_an_opt_in_is_rolled_back,
    a_single_replica_under_a_budget_is_rolled_back,
];

const NAMES: [&str; 3] = ["app-0", "app-1", "app-2"];

/// From the bad value's write until every pod is back on the good one.
const LIMIT: Duration = Duration::from_secs(60);

fn paced(node: &Node) -> Scene<'_> {
    scene(node, json!({"pacing": {"enabled": true, "bake": "3s"}}))
}

fn pod_uids(kubectl: &Kubectl) -> BTreeSet<String> {
    app::pods(kubectl, "app").iter().map(|pod| text(&pod["metadata"]["uid"])).collect()
}

/// Whether there are so many pods, and each is ready and has started with the level `0`.
fn all_serve_the_good_value(kubectl: &Kubectl, count: usize) -> bool {
    let has_it = |pod: &Value| {
        kubectl.attempt(&["logs", &text(&pod["metadata"]["name"])], "").stdout == "started: variable=0 file=0\n"
    };
    let pods = app::pods(kubectl, "app");
    pods.len() == count && pods.iter().all(is_ready) && pods.iter().all(has_it)
}

/// The workloads that an Event says were rolled back.
fn rolled_back(kubectl: &Kubectl) -> BTreeSet<String> {
    events(kubectl, "RolledBack").iter().map(|line| line.split(':').next().unwrap().to_owned()).collect()
}

#[track_caller]
fn assert_is_halted(scene: &Scene) {
    assert_eq!(scene.kubectl.get("configmap/app")["data"]["level"], app::CRASH);
    let status = scene.restamp(&["status"]);
    assert!(status.code == Some(1) && status.stderr.contains("configmap/app is halted"), "{status:?}");
    eventually("an Event tells of the halt", || !events(&scene.kubectl, "RolloutHalted").is_empty());
}

fn a_bad_value_that_comes_with_a_new_checksum_is_rolled_back(node: &Node) {
    a_bad_value_in_a_chart_upgrade(
        node,
        |release| json!({"annotations": {"checksum/config": format!("{release:064}")}}),
    );
}

fn a_bad_value_that_comes_with_a_new_chart_label_is_rolled_back(node: &Node) {
    a_bad_value_in_a_chart_upgrade(node, |release| json!({"labels": {"helm.sh/chart": format!("app-1.0.{release}")}}));
}

/// `metadata_of` gives what a release of the chart puts on each pod template.
fn a_bad_value_in_a_chart_upgrade(node: &Node, metadata_of: fn(u32) -> Value) {
    let scene = paced(node);
    let kubectl = &scene.kubectl;
    let upgrade = |release: u32, level: &str| {
        let mut objects = vec![config_map("app", json!({"level": level}))];
        for name in NAMES {
            let mut workload = server(name, "StatefulSet", 1);
            json_patch::merge(&mut workload["spec"]["template"]["metadata"], &metadata_of(release));
            objects.push(workload);
        }
        kubectl.send(&["apply", "--server-side", "--force-conflicts"], &objects);
    };
    upgrade(1, "0");
    eventually("every pod serves", || all_serve_the_good_value(kubectl, 3));
    let first_pods = pod_uids(kubectl);

    upgrade(2, app::CRASH);
    let written = Instant::now();
    eventually("a workload is rolled back", || !rolled_back(kubectl).is_empty());
    eventually("every pod is new, and on the good value", || {
        pod_uids(kubectl).is_disjoint(&first_pods) && all_serve_the_good_value(kubectl, 3)
    });
    assert!(written.elapsed() < LIMIT, "{:?}", written.elapsed());
    assert_is_halted(&scene);
    for pod in app::pods(kubectl, "app") {
        let mut with_the_edit = pod["metadata"].clone();
        json_patch::merge(&mut with_the_edit, &metadata_of(2));
        assert_eq!(pod["metadata"], with_the_edit, "the rollback keeps the chart's edit");
    }
}

fn the_first_change_after_an_opt_in_is_rolled_back(node: &Node) {
    let scene = paced(node);
    let kubectl = &scene.kubectl;
    let untracked = NAMES.map(|name| {
        // It reads its file only at the start, or the live source would end it before any rollout.
        let script = r#"
            echo "started: variable=$level file=$(cat /config/level)"
            test "$level" != oops || exit 42
            exec httpd -f -p 8080"#;
        let mut workload = server(name, "Deployment", 1);
        container(&mut workload)["command"][2] = script.into();
        workload["metadata"]["annotations"] = json!({});
        workload
    });
    kubectl.apply(&untracked);
    eventually("every pod serves", || all_serve_the_good_value(kubectl, 3));
    let first_pods = pod_uids(kubectl);

    kubectl.run(&["annotate", "deployments", "--all", "restamp/track=true", "restamp/pin=true"]);
    kubectl.run(&["annotate", "deployment/app-0", "restamp/order=-1"]);
    eventually("the good value has a copy", || {
        kubectl.run(&["get", "configmaps", "--selector=restamp/copy", "--output=jsonpath={..data.level}"]).stdout == "0"
    });
    // Start times have whole seconds, so a container that is any younger may have read the next value.
    sleep(Duration::from_secs(3));
    assert_eq!(pod_uids(kubectl), first_pods, "adoption restarts nothing");

    app::set_level(kubectl, app::CRASH);
    let written = Instant::now();
    eventually("the canary has the bad value", || app::pods(kubectl, "app=app-0").iter().any(has_seen_the_bad_value));
    kubectl.run(&["delete", "pods", "--selector=app=app-1", "--wait=false"]);
    eventually("the canary is rolled back", || rolled_back(kubectl).contains("app-0"));
    let is_on_the_copy = |pod: &Value| pod["spec"]["volumes"][0]["configMap"]["name"] != "app";
    eventually("every pod is on the copy of the good value", || {
        app::pods(kubectl, "app").iter().all(is_on_the_copy) && all_serve_the_good_value(kubectl, 3)
    });
    assert!(written.elapsed() < LIMIT, "{:?}", written.elapsed());
    assert_is_halted(&scene);
    let revision = &kubectl.get("deployment/app-2")["metadata"]["annotations"]["deployment.kubernetes.io/revision"];
    assert_eq!(revision, "2", "it rolls once");
}

fn a_single_replica_under_a_budget_is_rolled_back(node: &Node) {
    let scene = paced(node);
    let kubectl = &scene.kubectl;
    let budget = json!({
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": {"name": "db"},
        "spec": {"maxUnavailable": 1, "selector": {"matchLabels": {"app": "db"}}},
    });
    kubectl.apply(&[server("db", "StatefulSet", 1), budget]);
    eventually("the pod serves", || all_serve_the_good_value(kubectl, 1));

    app::set_level(kubectl, app::CRASH);
    let written = Instant::now();
    eventually("the pod has the bad value", || app::pods(kubectl, "app").iter().any(has_seen_the_bad_value));
    eventually("an Event says that it is rolled back", || rolled_back(kubectl).contains("db"));
    let pods = app::pods(kubectl, "app");
    assert!(!pods.iter().any(has_seen_the_bad_value), "that is said while the failed pod is there: {pods:?}");
    eventually("the pod is back on the good value", || all_serve_the_good_value(kubectl, 1));
    assert!(written.elapsed() < LIMIT, "{:?}", written.elapsed());
}
