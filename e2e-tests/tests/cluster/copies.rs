//! Copies under a cluster's own admission rules, and after a restore.

use restamp_e2e::{
    cluster::eventually,
    objects::{config_map, deployment},
};
use serde_json::{Value, json};

use crate::{
    Scenario,
    commands::assert_says,
    scenarios,
    scene::{Scene, Stage},
};

pub const SCENARIOS: &[Scenario] = scenarios![
    with_pinning_a_refused_copy_shows_in_status_until_it_inherits_the_label,
    with_pinning_an_unused_copy_goes_unless_it_was_restored
];

/// The rule quotes what it refuses.
fn require_a_team(scene: &Scene) {
    let name = format!("{}-team", scene.namespace);
    let object = |kind: &str, spec: Value| json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": name}, "spec": spec});
    let resources = ["configmaps", "secrets"];
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "resources": resources, "operations": ["CREATE"]});
    let selector = json!({"matchLabels": {"kubernetes.io/metadata.name": scene.namespace}});
    let policy = json!({
        "matchConstraints": {"resourceRules": [rule], "namespaceSelector": selector},
        "validations": [{
            "expression": "has(object.metadata.labels) && 'team' in object.metadata.labels",
            "messageExpression": "'no team owns ' + object.data['level' in object.data ? 'level' : 'password']",
        }],
    });
    let binding = json!({"policyName": name, "validationActions": ["Deny"]});
    scene
        .kubectl
        .apply(&[object("ValidatingAdmissionPolicy", policy), object("ValidatingAdmissionPolicyBinding", binding)]);
    let probe = config_map("probe", json!({"level": "0"})).to_string();
    eventually("the rule is in force", || {
        scene.kubectl.attempt(&["create", "--dry-run=server", "--filename=-"], &probe).stderr.contains("no team owns")
    });
}

fn with_pinning_a_refused_copy_shows_in_status_until_it_inherits_the_label(stage: &Stage) {
    let scene = stage.scene(json!({"pinning": {"enabled": true, "secrets": true, "inheritLabels": ["team", "tier"]}}));
    let kubectl = &scene.kubectl;
    require_a_team(&scene);
    let watcher = scene.watcher();
    let pinned = json!({"restamp/track": "true", "restamp/pin": "true, secret/db"});
    let mut web = deployment("web", pinned, &["configmap/app", "secret/db"]);
    web["spec"]["replicas"] = 0.into();
    kubectl.apply(&[web, deployment("unpinned", json!({"restamp/track": "true"}), &["configmap/app"])]);
    let status = |workload: &str| scene.restamp(kubectl, &["status", workload]);
    eventually("both refusals show", || status("deploy/web").stderr.matches("cannot copy").count() == 2);
    let refused = status("deploy/web");
    assert_eq!((refused.code, status("deploy/unpinned").code), (Some(1), Some(0)));
    assert_says(&refused, "denied request: no team owns 0");
    assert_says(&refused, &format!("secret/db: ValidatingAdmissionPolicy '{}-team'", scene.namespace));
    let everything = [refused.stderr, watcher.process.log(), kubectl.get("lease/restamp").to_string()].concat();
    // `hunter` in base64.
    assert!(!everything.contains("aHVudGVy") && !everything.contains("hunter"), "{everything}");

    kubectl.run(&["label", "configmap/app", "secret/db", "team=shop", "app.kubernetes.io/instance=shop"]);
    eventually("nothing needs attention", || status("deploy/web").code == Some(0));
    let copies = kubectl.run(&["get", "configmaps,secrets", "--selector=restamp/copy", "--output=json"]).json();
    let labels = Vec::from_iter(copies["items"].as_array().unwrap().iter().map(|copy| &copy["metadata"]["labels"]));
    assert_eq!(labels, [&json!({"restamp/copy": "true", "team": "shop"}); 2]);
}

/// Only a real API server shows what becomes of `managedFields`.
fn with_pinning_an_unused_copy_goes_unless_it_was_restored(stage: &Stage) {
    let scene = stage.scene(json!({"pinning": {"enabled": true}}));
    let (kubectl, _watcher) = (&scene.kubectl, scene.watcher());
    let copies = || {
        let arguments = ["get", "configmaps", "--selector=restamp/copy", "--show-managed-fields", "--output=json"];
        kubectl.run(&arguments).json()["items"].as_array().unwrap().clone()
    };
    let make_and_orphan_a_copy = |level: &str| {
        scene.set_level(level);
        kubectl.apply(&[deployment(
            "web",
            json!({"restamp/track": "true", "restamp/pin": "true"}),
            &["configmap/app"],
        )]);
        let find = || copies().into_iter().find(|copy| copy["data"]["level"] == level);
        eventually("the copy is made", || find().is_some());
        let copy = find().unwrap();
        kubectl.run(&["delete", "deployment/web"]);
        eventually("the copy is collected", || find().is_none());
        copy
    };
    let mut backup = make_and_orphan_a_copy("0");
    json_patch::merge(
        &mut backup,
        &json!({"metadata": {"uid": null, "resourceVersion": null, "creationTimestamp": null}}),
    );
    kubectl.send(&["create"], std::slice::from_ref(&backup));
    make_and_orphan_a_copy("1");
    assert_eq!(Vec::from_iter(copies().iter().map(|copy| &copy["data"])), [&backup["data"]]);
}
