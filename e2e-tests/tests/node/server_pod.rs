//! How the pod of a standalone policy server starts and stops.

use std::time::{Duration, Instant};

use restamp_e2e::cluster::eventually;
use serde_json::json;

use crate::{
    Scenario,
    harness::{Node, Scene, app, writers},
    scenarios,
};

pub const SCENARIOS: &[Scenario] =
    scenarios![a_replaced_pod_becomes_ready_while_the_registry_is_down, another_module_is_pulled_and_served,];

/// Other scenarios would stretch the time that it measures.
pub const ALONE: &[Scenario] = scenarios![a_deleted_pod_goes_within_15_seconds_and_loses_no_request];

fn server_name(scene: &Scene) -> String {
    scene.pods_of("policy-server")[0]["metadata"]["name"].as_str().unwrap().to_owned()
}

fn delete_and_wait(scene: &Scene, pod: &str) {
    scene.release_kubectl.run(&["delete", "pod", pod, "--wait=false"]);
    eventually("the pod has gone", || scene.pods_of("policy-server").iter().all(|it| it["metadata"]["name"] != pod));
}

fn a_replaced_pod_becomes_ready_while_the_registry_is_down(node: &Node) {
    let (mirror, address) = node.start_mirror();
    let scene = node.scene(json!({"global": {"imageRegistry": address}}));
    drop(mirror);
    delete_and_wait(&scene, &server_name(&scene));
    scene.kubectl.wait_for_policy();
    scene.assert_a_change_rolls("1");
}

fn another_module_is_pulled_and_served(node: &Node) {
    let repository = format!("{}/team/patched", node.registry);
    let published = format!("{}/restamp:v{}", node.registry, env!("CARGO_PKG_VERSION"));
    node.crane(&["copy", &published, &format!("{repository}:v9")]);
    let ca = std::fs::read_to_string(node.folder.join("ca.crt")).unwrap();
    let scene = node.scene(json!({"policy": {"repository": repository, "tag": "v9", "registryCA": ca}}));
    let log = scene.release_kubectl.run(&["logs", &server_name(&scene)]).stdout;
    assert!(log.contains("team/patched"), "{log}");
    scene.assert_a_change_rolls("1");
}

fn a_deleted_pod_goes_within_15_seconds_and_loses_no_request(node: &Node) {
    // Under `Fail`, a lost review is an error.
    let scene = node.scene(json!({"policy": {"failurePolicy": "Fail"}, "watcher": {"enabled": false}}));
    let (first, mut elapsed) = (server_name(&scene), Duration::ZERO);
    // They start while there is one pod, so that the API server's connections lead to the one that goes.
    let answers = writers::during(&scene, &app::deployment("web"), 3, Duration::ZERO, || {
        let server = format!("deployment/{}-policy-server", scene.release);
        scene.release_kubectl.run(&["scale", &server, "--replicas=2"]);
        app::wait_until_rolled_out(&scene.release_kubectl, &server);
        let start = Instant::now();
        delete_and_wait(&scene, &first);
        elapsed = start.elapsed();
    });
    let answers = answers.concat();
    let lost = Vec::from_iter(answers.iter().filter(|answer| !answer.contains("checksum/configmap-app")));
    assert!(answers.len() > 30 && lost.is_empty(), "of {} requests, these were lost: {lost:#?}", answers.len());
    assert!(elapsed < Duration::from_secs(15), "the pod went after {elapsed:?}");
}
