//! The command among other webhooks and policies.

use restamp_e2e::cluster::{eventually, metric};
use serde_json::{Value, json};

use crate::{
    Scenario, scenarios,
    scene::Stage,
    watcher::{deployment, lag_reason, wait_for_resyncs},
    webhook::{Order, Webhook},
    workload::{Kind, Workload},
};

pub const SCENARIOS: &[Scenario] = scenarios![
    a_webhook_ahead_of_the_policy_restarts_nothing,
    a_webhook_behind_the_policy_restarts_nothing,
    a_denial_is_named_and_retried_only_where_a_change_waits,
];

fn a_webhook_ahead_of_the_policy_restarts_nothing(stage: &Stage) {
    a_webhook_that_edits_templates_restarts_nothing(stage, Order::Ahead);
}

fn a_webhook_behind_the_policy_restarts_nothing(stage: &Stage) {
    a_webhook_that_edits_templates_restarts_nothing(stage, Order::Behind);
}

fn a_webhook_that_edits_templates_restarts_nothing(stage: &Stage, order: Order) {
    let mut scene = stage.bare_scene(json!({"watcher": {"resync": "5s", "settle": "0s"}}));
    let mut unadopted = Workload::running(&scene.kubectl, Kind::Deployment, "unadopted");
    scene.install();
    let tracked = Workload::running(&scene.kubectl, Kind::Deployment, "tracked");
    let untracked = deployment(&scene, "untracked", json!({}));
    let opted_out = Workload::running(&scene.kubectl, Kind::Deployment, "opted-out");
    scene.kubectl.run(&["annotate", "--overwrite", &opted_out.path, "restamp/track=false"]);
    let webhook = Webhook::editing_templates(&scene, order);
    let written =
        || Vec::from_iter(webhook.take_touches().into_iter().filter(|(_, is_dry)| !is_dry).map(|(name, _)| name));

    scene.restamp(&scene.kubectl, &["sync"]);
    let watchers = [scene.watcher(), scene.watcher()];
    scene.kubectl.run(&["label", "configmap/app", "owner=someone"]);
    wait_for_resyncs(&watchers[0], 2);
    assert_eq!(written(), [""; 0]);
    assert_eq!(lag_reason(&watchers[0], "unadopted").as_deref(), Some("otherAdmission"));
    assert_eq!(lag_reason(&watchers[0], "tracked"), None);
    assert!(watchers[0].process.log().contains("another webhook changes the pod template"));

    scene.set_level("1");
    tracked.wait_until_current();
    wait_for_resyncs(&watchers[0], 2);
    assert_eq!([&tracked, &untracked, &opted_out, &unadopted].map(Workload::revisions), [2, 1, 1, 1]);

    unadopted.set_image("app:2");
    unadopted.send(&["apply"]);
    eventually("its deploy has ended the wait", || lag_reason(&watchers[0], "unadopted").is_none());
    unadopted.assert_revisions(2);
}

fn a_denial_is_named_and_retried_only_where_a_change_waits(stage: &Stage) {
    let scene = stage.scene(json!({"watcher": {"settle": "0s"}}));
    let tracked = Workload::running(&scene.kubectl, Kind::Deployment, "tracked");
    deployment(&scene, "untracked", json!({}));
    let object = |kind: &str, spec: Value| json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": scene.namespace}, "spec": spec});
    let rule =
        json!({"apiGroups": ["apps"], "apiVersions": ["v1"], "resources": ["deployments"], "operations": ["UPDATE"]});
    let selector = json!({"matchLabels": {"kubernetes.io/metadata.name": scene.namespace}});
    let policy = json!({
        "matchConstraints": {"resourceRules": [rule], "namespaceSelector": selector},
        "validations": [{"expression": "false", "reason": "Forbidden", "message": "you cannot deploy during the freeze"}],
    });
    let binding = json!({"policyName": scene.namespace, "validationActions": ["Deny"]});
    let freeze = [object("ValidatingAdmissionPolicy", policy), object("ValidatingAdmissionPolicyBinding", binding)];
    scene.kubectl.apply(&freeze);
    let touch = ["patch", &tracked.path, "--type=merge", "--patch={}", "--dry-run=server"];
    eventually("the freeze is in force", || scene.kubectl.attempt(&touch, "").stderr.contains("freeze"));

    scene.restamp(&scene.kubectl, &["status"]).ok();
    scene.restamp(&scene.kubectl, &["sync"]).ok();
    let mut watcher = scene.watcher();
    assert_eq!(metric(watcher.port, "restamp_retrying_workloads"), Some(0));

    scene.set_level("1");
    eventually("the denial shows", || lag_reason(&watcher, "tracked").as_deref() == Some("denied"));
    for said in [watcher.process.log(), scene.restamp(&scene.kubectl, &["sync"]).stderr] {
        let names_cause = |line: &str| line.contains("deployment/tracked") && line.contains("during the freeze");
        assert!(said.lines().any(names_cause) && !said.contains("grant that permission"), "{said}");
    }
    scene.kubectl.send(&["delete"], &freeze);
    tracked.wait_until_current();
    watcher.wait_until_idle();
    assert_eq!((tracked.revisions(), lag_reason(&watcher, "tracked")), (2, None));
}
