//! Which requests reach the policy.

use restamp_e2e::{cluster::eventually, objects::deployment};
use serde_json::{Value, json};

use crate::{
    Scenario, scenarios,
    scene::{Scene, Stage},
    workload::{Kind, Workload},
};

pub const SCENARIOS: &[Scenario] = scenarios![
    only_workloads_that_concern_restamp_reach_the_webhook,
    every_touch_reaches_it,
    of_jobs_only_an_annotated_one_with_no_owner_does,
    whoever_creates_a_job_from_a_cron_job_that_is_behind_is_warned,
    selectors_and_excluded_kinds_narrow_it,
    under_track_all_a_workload_needs_no_annotation,
    in_monitor_mode_nothing_is_stamped,
];

/// A scene in which every request that reaches the webhook fails.
fn with_server_down(stage: &Stage, mut values: Value) -> Scene<'_> {
    values["policy"]["failurePolicy"] = "Fail".into();
    let mut scene = stage.scene(values);
    scene.server().process.kill();
    scene
}

#[track_caller]
fn reaches_webhook(scene: &Scene, arguments: &[&str], input: &Value) -> bool {
    let result = scene.kubectl.attempt(&[arguments, &["--dry-run=server"]].concat(), &input.to_string());
    result.stderr.contains("failed calling webhook") || result.ok().code != Some(0)
}

#[track_caller]
fn creation_reaches_webhook(scene: &Scene, object: &Value) -> bool {
    reaches_webhook(scene, &["create", "--filename=-"], object)
}

fn only_workloads_that_concern_restamp_reach_the_webhook(stage: &Stage) {
    let mut scene = stage.bare_scene(json!({"policy": {"failurePolicy": "Fail"}}));
    let unlabelled = deployment("full", json!(null), &[]);
    let mut labelled = unlabelled.clone();
    labelled["metadata"]["labels"] = json!({"restamp/summary": "x"});
    scene.kubectl.send(&["create"], std::slice::from_ref(&labelled));
    scene.install();
    let mut web = Workload::running(&scene.kubectl, Kind::Deployment, "web");
    scene.server().process.kill();
    let keys = [
        ("restamp/also", true),
        ("restamp/window", true),
        ("Restamp/track", true),
        ("configmap.fabric8.io/update-on-change", true),
        ("secret.reloader.stakater.com/reload", true),
        ("secretproviderclass.reloader.stakater.com/auto", true),
        ("deployment.reloader.stakater.com/pause-period", true),
        ("wave.pusher.com/update-on-config-change", true),
        ("example.com/restamp", false),
    ];
    for (key, expected) in keys {
        assert_eq!(creation_reaches_webhook(&scene, &deployment("new", json!({key: "x"}), &[])), expected, "{key}");
        let mut on_template = deployment("new", json!(null), &[]);
        on_template["spec"]["template"]["metadata"]["annotations"] = json!({key: "x"});
        assert_eq!(creation_reaches_webhook(&scene, &on_template), expected, "{key} on the template");
    }
    for spec in
        [json!(null), json!("text"), json!({"template": null}), json!({"template": {"metadata": {"annotations": []}}})]
    {
        let fleet = json!({"apiVersion": "example.com/v1", "kind": "Fleet", "metadata": {"name": "odd"}, "spec": spec});
        assert!(!creation_reaches_webhook(&scene, &fleet), "{fleet}");
    }
    web.manifest["metadata"]["annotations"] = Value::Null;
    assert!(reaches_webhook(&scene, &["replace", "--filename=-"], &web.manifest));
    assert!(reaches_webhook(&scene, &["replace", "--filename=-"], &unlabelled));
    labelled["metadata"]["name"] = "new".into();
    assert!(creation_reaches_webhook(&scene, &labelled));
}

fn every_touch_reaches_it(stage: &Stage) {
    let scene = with_server_down(stage, json!({}));
    scene.kubectl.apply(&[deployment("plain", json!(null), &[])]);
    for (manager, expected) in
        [("restamp", true), ("restamp:now:1", true), ("restamper", false), ("not-restamp", false)]
    {
        let touch = ["patch", "deployment/plain", "--type=merge", "--patch={}", "--field-manager", manager];
        assert_eq!(reaches_webhook(&scene, &touch, &Value::Null), expected, "{manager}");
    }
}

fn job(annotations: Value) -> Value {
    let pod = json!({"restartPolicy": "Never", "containers": [{"name": "app", "image": "app:1"}]});
    let metadata = json!({"name": "migrate", "annotations": annotations});
    json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": {"template": {"spec": pod}}})
}

fn of_jobs_only_an_annotated_one_with_no_owner_does(stage: &Stage) {
    for track in ["annotated", "all"] {
        let scene = with_server_down(stage, json!({"settings": {"track": track}}));
        let mut annotated = job(json!({"reloader.stakater.com/auto": "true"}));
        assert!(creation_reaches_webhook(&scene, &annotated), "{track}");
        assert!(!creation_reaches_webhook(&scene, &job(json!(null))), "{track}");
        annotated["metadata"]["ownerReferences"] =
            json!([{"apiVersion": "batch/v1", "kind": "CronJob", "name": "nightly", "uid": "1", "controller": true}]);
        assert!(!creation_reaches_webhook(&scene, &annotated), "{track}");
    }
}

fn whoever_creates_a_job_from_a_cron_job_that_is_behind_is_warned(stage: &Stage) {
    const WARNING: &str = "this Job gets an earlier version of configmap/app";
    for mode in ["kubewarden", "standalone"] {
        let policy = json!({"failurePolicy": "Fail"});
        let mut scene = stage.scene(json!({"mode": mode, "pinning": {"enabled": true}, "policy": policy}));
        let annotations = json!({"restamp/track": "true", "restamp/pin": "true", "restamp/hold": "true"});
        let mut template = deployment("nightly", json!(null), &["configmap/app"])["spec"]["template"].take();
        template["spec"]["restartPolicy"] = "Never".into();
        let metadata = json!({"name": "nightly", "annotations": annotations});
        let spec = json!({"schedule": "@yearly", "jobTemplate": {"spec": {"template": template}}});
        scene
            .kubectl
            .apply(&[json!({"apiVersion": "batch/v1", "kind": "CronJob", "metadata": metadata, "spec": spec})]);
        let watcher = scene.watcher();
        let copies = || scene.kubectl.run(&["get", "configmaps", "--selector=restamp/copy", "--output=name"]).stdout;
        eventually("the copy is made", || !copies().is_empty());
        drop(watcher);
        let create =
            |scene: &Scene, name: &str| scene.kubectl.run(&["create", "job", name, "--from=cronjob/nightly"]).stderr;
        assert_eq!(create(&scene, "current"), "", "{mode}");
        scene.set_level("1");
        assert!(create(&scene, "behind").contains(WARNING), "{mode}");
        scene.server().process.kill();
        assert_eq!(create(&scene, "unchecked"), "", "it is not refused while the server is down: {mode}");
    }
}

fn selectors_and_excluded_kinds_narrow_it(stage: &Stage) {
    let unlabelled = json!({"matchExpressions": [{"key": "legacy", "operator": "DoesNotExist"}]});
    let tracked = json!({"restamp/track": "true"});
    for mode in ["kubewarden", "standalone"] {
        let values =
            json!({"mode": mode, "excludedWorkloads": ["DaemonSet", "Job"], "policy": {"objectSelector": unlabelled}});
        let scene = with_server_down(stage, values);
        let workload = |kind| Workload::new(&scene.kubectl, kind, "web", tracked.clone()).manifest;
        let mut web = workload(Kind::Deployment);
        assert!(creation_reaches_webhook(&scene, &web), "{mode}");
        assert!(!creation_reaches_webhook(&scene, &workload(Kind::DaemonSet)), "{mode}");
        assert!(!creation_reaches_webhook(&scene, &job(tracked.clone())), "{mode}");
        // The scene selects its namespace by matchLabels.
        assert!(!reaches_webhook(&scene, &["create", "--namespace=default", "--filename=-"], &web), "{mode}");
        web["metadata"]["labels"] = json!({"legacy": "yes"});
        assert!(!creation_reaches_webhook(&scene, &web), "{mode}");
    }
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

fn in_monitor_mode_nothing_is_stamped(stage: &Stage) {
    for mode in ["kubewarden", "standalone"] {
        let scene = stage.scene(json!({"mode": mode, "policy": {"mode": "monitor"}}));
        let stored = Workload::running(&scene.kubectl, Kind::Deployment, "web").stored();
        assert_eq!(stored["spec"]["template"]["metadata"]["annotations"], Value::Null, "{mode}");
    }
}
