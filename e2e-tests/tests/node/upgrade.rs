//! Upgrades under each way of deploying the chart, above all from the previous release.

use std::{fs, sync::Once, time::Duration};

use restamp_e2e::{
    cluster::{eventually, manual::commands, run},
    project_root,
};
use serde_json::{Value, json};

use crate::{
    Scenario,
    harness::{CHART, Node, app, server_image, writers},
    scenarios,
};

pub const SCENARIOS: &[Scenario] = scenarios![
    in_mid_change_with_helm_4,
    in_mid_change_with_helm_3,
    in_mid_change_with_a_render_and_a_client_side_apply,
    in_mid_change_with_a_render_and_a_server_side_apply,
    a_render_that_turns_pinning_on_pins,
];

const HELM_4: &str = "helm upgrade --install $RELEASE CHART --values=-";
const HELM_3: &str = "helm3 upgrade --install $RELEASE CHART --values=-";
const RENDER: &str = "helm template $RELEASE CHART --namespace $RELEASE --values=- | kubectl apply --filename=-";

/// Where `scripts/previous-release` has left it.
const PREVIOUS: &str = "target/previous";

fn in_mid_change_with_helm_4(node: &Node) {
    upgrade_in_mid_change(node, HELM_4, "");
}

fn in_mid_change_with_helm_3(node: &Node) {
    upgrade_in_mid_change(node, HELM_3, "");
}

fn in_mid_change_with_a_render_and_a_client_side_apply(node: &Node) {
    upgrade_in_mid_change(node, RENDER, &commands("install", "last-applied-configuration"));
}

fn in_mid_change_with_a_render_and_a_server_side_apply(node: &Node) {
    upgrade_in_mid_change(node, &format!("{RENDER} --server-side"), &commands("install", "last-applied-configuration"));
}

/// Gives the values that name what it pushed.
fn publish_previous(node: &Node) -> Value {
    static PUBLISHED: Once = Once::new();
    let repository = format!("{}/previous/restamp", node.registry);
    PUBLISHED.call_once(|| {
        let script =
            format!("scripts/publish {PREVIOUS}/annotated-policy.wasm {PREVIOUS}/chart.tgz {PREVIOUS}/*/restamp");
        let mut publish = node.shell(&node.admin("default"), &script);
        publish.envs([("REPOSITORY", &*repository), ("TAG", "v0.2.0"), ("CA_BUNDLE", "/dev/null")]);
        run(publish.current_dir(project_root()), "").ok();
    });
    json!({
        "mode": "standalone",
        "policy": {"repository": repository},
        "policyServer": {"image": server_image()},
        "watcher": {"enabled": true, "repository": format!("{repository}-cli")},
    })
}

/// The Secret has changed, and `first` bakes while `second` waits for its turn.
fn upgrade_in_mid_change(node: &Node, tool: &str, preparation: &str) {
    let scene = node.bare_scene();
    let kubectl = &scene.kubectl;
    let deploy = |chart: &str, bake: &str, mut values: Value| {
        // Under `Fail`, a lost review is an error.
        json_patch::merge(&mut values, &json!({"policy": {"failurePolicy": "Fail"}, "pacing": {"bake": bake}}));
        json_patch::merge(&mut values, &recommended_values());
        scene.deploy(&tool.replace("CHART", chart), values).ok();
        scene.wait_for_release();
    };
    deploy("oci://registry.example.com/previous/restamp-chart/restamp", "1h", publish_previous(node));
    app::set_password(kubectl, "old");
    for (order, name) in ["first", "second"].into_iter().enumerate() {
        let mut workload = app::with_password(name);
        workload["metadata"]["annotations"]["restamp/order"] = order.to_string().into();
        kubectl.apply(&[workload]);
        app::wait_until_rolled_out(kubectl, &format!("deployment/{name}"));
    }
    app::set_password(kubectl, "new");
    app::wait_for_output(kubectl, "first", "password=new");
    let stored = |name: &str| kubectl.get(&format!("deployment/{name}"));
    // A new template shows at once, and its container only later.
    let state = |name: &str| (stored(name)["spec"]["template"].take(), app::containers(kubectl, name));
    let has_plain_digest = |name: &str| {
        let record = stored(name)["metadata"]["annotations"]["restamp/record"].to_string();
        ["old", "new"].iter().any(|password| record.contains(&app::plain_digest(password)[..10]))
    };
    let before = ["first", "second"].map(state);
    assert!(has_plain_digest("first") && has_plain_digest("second"));

    let answers = writers::during(&scene, &app::with_password("probe"), 1, Duration::from_millis(100), || {
        let name = format!("mutatingwebhookconfiguration {}", scene.release);
        scene.deploy(&preparation.replace("mutatingwebhookconfiguration restamp", &name), json!({})).ok();
        deploy(CHART, "1h", json!({}));
        eventually("no record has a plain digest", || !has_plain_digest("first") && !has_plain_digest("second"));
        assert_eq!(["first", "second"].map(state), before, "the upgrade");

        // The next upgrade must keep the token, and its short bake lets the change go on.
        deploy(CHART, "1s", json!({}));
        app::wait_for_output(kubectl, "second", "password=new");
    });
    assert_eq!(state("first"), before[0]);
    assert_eq!(stored("second")["metadata"]["annotations"]["deployment.kubernetes.io/revision"], "2");
    assert_one_handover_and_no_gap(&answers[0]);

    app::set_password(kubectl, "newer");
    ["first", "second"].iter().for_each(|name| app::wait_for_output(kubectl, name, "password=newer"));
}

fn recommended_values() -> Value {
    yaml_serde::from_slice(&fs::read(project_root().join("examples/recommended-values.yaml")).unwrap()).unwrap()
}

/// Only the previous release stamps a Secret with its plain digest.
#[track_caller]
fn assert_one_handover_and_no_gap(answers: &[String]) {
    let lost = Vec::from_iter(answers.iter().filter(|answer| !answer.contains("checksum/secret-db")));
    assert!(lost.is_empty(), "of {} requests, {} were lost, first: {}", answers.len(), lost.len(), lost[0]);
    let mut is_from_previous = Vec::from_iter(answers.iter().map(|answer| answer.contains(&app::plain_digest("new"))));
    is_from_previous.dedup();
    assert_eq!(is_from_previous, [true, false]);
}

/// As under Argo CD, where every render is revision 1.
fn a_render_that_turns_pinning_on_pins(node: &Node) {
    let scene = node.bare_scene();
    for values in [json!({}), recommended_values()] {
        scene.deploy(&RENDER.replace("CHART", CHART), values).ok();
        scene.wait_for_release();
    }
    scene.kubectl.apply(&[app::deployment("web")]);
    app::wait_until_started_with(&scene.kubectl, "web", "0");
    let pod = app::pods(&scene.kubectl, "app=web").remove(0);
    let source = pod["spec"]["volumes"][0]["configMap"]["name"].as_str().unwrap();
    assert!(source.starts_with("app-restamp-"), "{source}");
}
