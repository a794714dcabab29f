//! The chart's match conditions, its pod, and the values that it refuses.

use std::process::Command;

use restamp_e2e::{
    cluster::{Installation, run},
    objects::deployment,
    project_root,
};
use serde_json::{Value, json};

use crate::{
    Scenario, scenarios,
    scene::Stage,
    workload::{Kind, Workload},
};

pub const SCENARIOS: &[Scenario] = scenarios![
    only_workloads_that_concern_restamp_reach_the_webhook,
    under_track_all_a_workload_needs_no_annotation,
    the_watchers_pod_meets_the_restricted_standard,
    the_servers_account_may_read_sources_and_nothing_more,
    the_default_rules_are_the_modules,
    wrong_values_are_refused_by_name,
];

fn only_workloads_that_concern_restamp_reach_the_webhook(stage: &Stage) {
    let mut scene = stage.scene(json!({"policy": {"failurePolicy": "Fail"}}));
    let mut web = Workload::running(&scene.kubectl, Kind::Deployment, "web");
    scene.server().process.kill();
    let reaches_webhook = |verb: &str, object: &Value| {
        let result = scene.kubectl.attempt(&[verb, "--dry-run=server", "--filename=-"], &object.to_string());
        result.stderr.contains("failed calling webhook") || result.ok().code != Some(0)
    };
    let keys = [
        ("restamp/also", true),
        ("Restamp/track", true),
        ("configmap.fabric8.io/update-on-change", true),
        ("secret.reloader.stakater.com/reload", true),
        ("wave.pusher.com/update-on-config-change", true),
        ("example.com/restamp", false),
    ];
    for (key, expected) in keys {
        assert_eq!(reaches_webhook("create", &deployment("new", json!({key: "x"}), &[])), expected, "{key}");
        let mut on_template = deployment("new", json!(null), &[]);
        on_template["spec"]["template"]["metadata"]["annotations"] = json!({key: "x"});
        assert_eq!(reaches_webhook("create", &on_template), expected, "{key} on the template");
    }
    for spec in
        [json!(null), json!("text"), json!({"template": null}), json!({"template": {"metadata": {"annotations": []}}})]
    {
        let fleet = json!({"apiVersion": "example.com/v1", "kind": "Fleet", "metadata": {"name": "odd"}, "spec": spec});
        assert!(!reaches_webhook("create", &fleet), "{fleet}");
    }
    web.manifest["metadata"]["annotations"] = Value::Null;
    assert!(reaches_webhook("replace", &web.manifest));
}

fn under_track_all_a_workload_needs_no_annotation(stage: &Stage) {
    let scene = stage.scene(json!({"settings": {"track": "all"}}));
    let web = Workload::new(&scene.kubectl, Kind::Deployment, "web", json!(null));
    web.send(&["apply"]);
    web.assert_revisions(1);
    scene.set_level("1");
    web.touch();
    web.assert_current_at(2);
}

fn the_watchers_pod_meets_the_restricted_standard(stage: &Stage) {
    let scene =
        stage.bare_scene(json!({"watcher": {"nodeSelector": {"disk": "ssd"}, "podAnnotations": {"a": "b: c"}}}));
    scene.kubectl.run(&["label", "namespace", &scene.namespace, "pod-security.kubernetes.io/warn=restricted"]);
    let warnings =
        |object: &Value| scene.kubectl.send(&["create", "--dry-run=server"], std::slice::from_ref(object)).stderr;
    assert!(warnings(&deployment("lax", json!({}), &[])).contains("would violate PodSecurity"));
    assert_eq!(warnings(scene.chart.object("Deployment")), "");
}

fn the_servers_account_may_read_sources_and_nothing_more(_: &Stage) {
    let rules = |settings: Value| {
        Installation::render("a", &json!({"settings": settings})).object("ClusterRole")["rules"].clone()
    };
    let rule = |resources: &[&str], verbs: &[&str]| json!({"apiGroups": [""], "resources": resources, "verbs": verbs});
    assert_eq!(rules(json!({})), json!([rule(&["configmaps", "secrets"], &["get", "list", "watch"])]));
    assert_eq!(rules(json!({"dialects": [], "sourceKinds": ["ConfigMap"]})), json!([rule(&["configmaps"], &["get"])]));
    let live = rules(json!({"sourceKinds": ["Secret"], "settingsFrom": {"namespace": "a", "name": "live"}}));
    assert_eq!(
        live[1],
        json!({"apiGroups": [""], "resources": ["configmaps"], "resourceNames": ["live"], "verbs": ["get"]})
    );
}

fn the_default_rules_are_the_modules(_: &Stage) {
    let metadata: Value = yaml_serde::from_slice(&std::fs::read(project_root().join("metadata.yml")).unwrap()).unwrap();
    let chart = Installation::render("a", &json!({}));
    for field in ["rules", "contextAwareResources", "mutating", "backgroundAudit"] {
        assert_eq!(chart.object("ClusterAdmissionPolicy")["spec"][field], metadata[field], "{field}");
    }
}

fn wrong_values_are_refused_by_name(_: &Stage) {
    let cases = [
        (json!({"settings": {"stamp": "label"}}), "stamp"),
        (json!({"settings": {"workloads": [{"kind": "A"}]}}), "top-level value `workloads`"),
        (json!({"policy": {"timeoutSeconds": 31}}), "timeoutSeconds"),
        (json!({"watcher": {"settle": "2s\n- --rate=0"}}), "settle"),
        (json!({"watchr": {}}), "watchr"),
    ];
    for (values, culprit) in cases {
        let result = run(
            Command::new("helm").args(["template", "--values=-"]).arg(project_root().join("charts/restamp")),
            &values.to_string(),
        );
        assert!(result.code == Some(1) && result.stderr.contains(culprit), "{result:?}");
    }
}
