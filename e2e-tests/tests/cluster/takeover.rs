//! Other tools' workloads, live settings, missing rights and the audit.

use restamp_e2e::{
    cluster::ReviewClient,
    objects::{config_map, container, creation, secret},
};
use serde_json::{Value, json};

use crate::{
    Scenario, scenarios,
    scene::{Stage, db},
    workload::{Kind, Workload},
};

pub const SCENARIOS: &[Scenario] = scenarios![
    a_reloader_workload_is_adopted_without_a_rollout,
    a_freeze_is_set_and_lifted_through_the_config_map,
    a_server_that_may_not_read_secrets_says_so_and_rolls_for_the_rest,
    a_keyed_digest_and_a_shared_namespace_work_under_the_charts_rights,
    the_audit_finds_a_stale_workload,
];

fn a_reloader_workload_is_adopted_without_a_rollout(stage: &Stage) {
    let mut scene = stage.bare_scene(json!({}));
    let annotations =
        json!({"reloader.stakater.com/auto": "true", "configmap.reloader.stakater.com/reload": "feature-.*"});
    let mut web = Workload::new(&scene.kubectl, Kind::Deployment, "web", annotations);
    let leftover = json!([{"name": "STAKATER_APP_CONFIGMAP", "value": "3c9a892aeaedc759abc3df9884a37b8be5680382"}]);
    container(&mut web.manifest)["env"] = leftover.clone();
    web.send(&["apply"]);
    scene.install();
    let mut watcher = scene.watcher();
    assert!(web.stored()["metadata"]["annotations"]["restamp/record"].is_string());
    web.assert_current_at(1);

    for (revisions, source) in [(2, db("1")), (3, config_map("feature-x", json!({})))] {
        scene.kubectl.apply(&[source]);
        watcher.wait_until_idle();
        web.assert_current_at(revisions);
    }
    assert_eq!(container(&mut web.stored())["env"], leftover);
}

fn a_freeze_is_set_and_lifted_through_the_config_map(stage: &Stage) {
    let scene = stage.scene(json!({"settings": {"settingsFrom": {"namespace": "$NAMESPACE", "name": "restamp"}}}));
    let web = Workload::running(&scene.kubectl, Kind::Deployment, "web");
    let mut watcher = scene.watcher();
    scene.kubectl.apply(&[config_map("restamp", json!({"hold": "true"}))]);
    scene.set_level("1");
    watcher.wait_until_idle();
    assert!(web.touch().stderr.contains("waiting: configmap/app changed, but the hold setting is on"));
    web.assert_revisions(1);
    scene.kubectl.apply(&[config_map("restamp", json!({"config": "hold: false"}))]);
    watcher.wait_until_idle();
    web.assert_current_at(2);
}

fn a_server_that_may_not_read_secrets_says_so_and_rolls_for_the_rest(stage: &Stage) {
    let mut scene = stage.bare_scene(json!({}));
    scene.chart.object_mut("ClusterRole")["rules"][0]["resources"] = json!(["configmaps"]);
    scene.chart.grant(&stage.plane);
    scene.install();
    let annotations = json!({"restamp/track": "true", "secret.reloader.stakater.com/reload": "tls-.*"});
    let web = Workload::new(&scene.kubectl, Kind::Deployment, "web", annotations);
    assert_eq!(
        web.send(&["apply"]).stderr,
        "Warning: restamp: cannot read secret/db: secretDigestKey cannot be read: let the policy server's service account get secrets\n\
         Warning: restamp: cannot list secrets to match patterns: let the policy server's service account get secrets\n"
    );
    web.assert_revisions(1);
    scene.set_level("1");
    web.touch();
    web.assert_revisions(2);
}

fn a_keyed_digest_and_a_shared_namespace_work_under_the_charts_rights(stage: &Stage) {
    let key = json!({"namespace": "default", "name": "digest-key", "key": "key"});
    let scene = stage.scene(json!({"settings": {"secretDigestKey": key, "sharedNamespaces": ["default"]}}));
    let shared = stage.plane.admin("default");
    shared.apply(&[secret("digest-key", json!({"key": "0123456789abcdef"})), secret("ca", json!({"crt": "1"}))]);
    let web = Workload::new(
        &scene.kubectl,
        Kind::Deployment,
        "web",
        json!({"restamp/track": "true", "restamp/also": "default/secret/ca"}),
    );
    assert_eq!(web.send(&["apply"]).stderr, "");
    assert!(web.stored()["metadata"]["annotations"]["restamp/record"].as_str().unwrap().contains("hmac:"));
    web.assert_revisions(1);
    shared.apply(&[secret("ca", json!({"crt": "2"}))]);
    web.touch();
    web.assert_current_at(2);
}

fn the_audit_finds_a_stale_workload(stage: &Stage) {
    let mut scene = stage.scene(json!({}));
    let web = Workload::running(&scene.kubectl, Kind::Deployment, "web");
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let server = runtime.block_on(ReviewClient::connect(&stage.plane, scene.server())).unwrap();
    let audit = || -> Value {
        let request = creation(&scene.namespace, web.stored());
        let review = runtime.block_on(server.post("/audit/restamp", &request.to_string())).unwrap();
        serde_json::from_str::<Value>(&review).unwrap()["response"].take()
    };
    assert_eq!(audit()["allowed"], true);
    scene.set_level("1");
    let response = audit();
    assert_eq!(response["allowed"], false);
    assert_eq!(
        response["status"]["message"],
        "restamp: runs on stale configuration: configmap/app changed; run restamp sync, or restamp explain to see why it waits"
    );
}
