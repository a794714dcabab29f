//! Helm 4 learns from the conditions what became of a paced change.

use std::fs;

use restamp_e2e::{
    cluster::{eventually, run},
    objects::config_map,
    project_root,
};
use serde_json::{Value, json};

use super::{is_ready, scene, server};
use crate::{
    Scenario,
    harness::{Node, Scene, app},
    scenarios,
};

pub const SCENARIOS: &[Scenario] = scenarios![
    helm_waits_for_a_change_and_undoes_a_bad_one,
    helm_does_so_too_with_the_charts_own_checksum,
    an_uninstall_of_restamp_leaves_no_condition,
];

/// Helm knows of no failure but its time running out. This is enough for a crash, its verdict and the rollback.
const TIME_TO_FAIL: &str = "--timeout=60s";
const TIME_TO_PASS: &str = "--timeout=140s";

fn helm_waits_for_a_change_and_undoes_a_bad_one(node: &Node) {
    upgrade_a_release(node, false);
}

fn helm_does_so_too_with_the_charts_own_checksum(node: &Node) {
    upgrade_a_release(node, true);
}

fn upgrade_a_release(node: &Node, has_checksum: bool) {
    const NAMES: [&str; 2] = ["api", "web"];
    let scene = scene(node, json!({"pacing": {"enabled": true, "bake": "3s"}}));
    let kubectl = &scene.kubectl;
    kubectl.run(&["delete", "configmap/app"]);
    let upgrade = |level: &str, flags: &str| {
        let mut objects = vec![config_map("app", json!({"level": level}))];
        for mut workload in NAMES.map(|name| server(name, "Deployment", 1)) {
            if has_checksum {
                workload["spec"]["template"]["metadata"]["annotations"]["checksum/config"] = level.into();
            }
            objects.push(workload);
        }
        let script = format!("helm upgrade --install shop e2e-tests/tests/cluster/app-chart --values=- {flags}");
        run(node.shell(kubectl, &script).current_dir(project_root()), &json!({"objects": objects}).to_string())
    };
    // With no waiting, since Helm has done that. Like Helm, it leaves out a pod that is being deleted.
    let assert_all_serve = |level: &str| {
        for name in NAMES {
            let pods = app::pods(kubectl, &format!("app={name}"));
            let [pod] = Vec::from_iter(pods.iter().filter(|pod| pod["metadata"]["deletionTimestamp"].is_null()))[..]
            else {
                panic!("{name} has not one pod: {pods:?}");
            };
            let output = kubectl.run(&["logs", pod["metadata"]["name"].as_str().unwrap()]).stdout;
            assert_eq!((is_ready(pod), output), (true, format!("started: variable={level} file={level}\n")), "{name}");
        }
    };
    let level = || kubectl.get("configmap/app")["data"]["level"].take();
    for good in ["0", "1"] {
        upgrade(good, &format!("--wait {TIME_TO_PASS}")).ok();
        assert_all_serve(good);
    }

    let failed = upgrade(app::CRASH, &format!("--wait {TIME_TO_FAIL}"));
    assert!(failed.code == Some(1) && failed.stderr.contains("configmap/app is rolled back"), "{failed:?}");
    assert_all_serve("1");
    assert_eq!(level(), app::CRASH);
    upgrade("2", &format!("--wait {TIME_TO_PASS}")).ok();
    assert_all_serve("2");

    let undone = upgrade(app::CRASH, &format!("--rollback-on-failure {TIME_TO_FAIL}"));
    let says = |words: &str| undone.stderr.contains(words);
    assert!(undone.code == Some(1) && says("has been rolled back") && says("configmap/app"), "{undone:?}");
    assert_all_serve("2");
    assert_eq!(level(), "2");
    upgrade("3", &format!("--rollback-on-failure {TIME_TO_PASS}")).ok();
    assert_all_serve("3");
}

fn an_uninstall_of_restamp_leaves_no_condition(node: &Node) {
    let recommended = fs::read(project_root().join("examples/recommended-values.yaml")).unwrap();
    let mut values: Value = yaml_serde::from_slice(&recommended).unwrap();
    values["pacing"]["bake"] = "1h".into();
    let scene = scene(node, values);
    scene.kubectl.apply(&[server("web", "Deployment", 1), server("db", "StatefulSet", 1)]);
    ["web", "db"].iter().for_each(|name| app::wait_until_started_with(&scene.kubectl, name, "0"));
    app::set_level(&scene.kubectl, "1");
    eventually("one bakes and the other waits", || conditions(&scene) == "Baking Waiting Waiting ");

    scene.deploy("helm uninstall $RELEASE", json!({})).ok();
    assert_eq!(conditions(&scene), "");
    let hooks = ["get", "jobs,serviceaccounts,roles,rolebindings", "--all-namespaces", "--output=name", "--selector"];
    let selector = format!("app.kubernetes.io/instance={}", scene.release);
    assert_eq!(scene.kubectl.run(&[&hooks[..], &[&selector]].concat()).stdout, "");
}

/// The reasons of restamp's conditions.
fn conditions(scene: &Scene) -> String {
    let is_ours = r#"or (eq .type "Reconciling") (eq .type "ConfigurationCurrent")"#;
    let template = "{{range .items}}{{range .status.conditions}}{{if OURS}}{{.reason}} {{end}}{{end}}{{end}}";
    scene.kubectl.run(&["get", "deployments,statefulsets", "--template", &template.replace("OURS", is_ours)]).stdout
}
