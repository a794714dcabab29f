//! The undo of an Argo Rollout and of a DeploymentConfig, as the requests that their commands send.
//! Their controllers do not run here, so the scenario keeps the earlier revision. `node/pinning.rs` has Kubernetes' own kinds.

use restamp_e2e::{
    cluster::{Finished, eventually},
    objects::{container, deployment},
};
use serde_json::{Value, json};

use crate::{
    Scenario, scenarios,
    scene::{Scene, Stage},
    workload::definition,
};

pub const SCENARIOS: &[Scenario] = scenarios![a_rollout_and_a_deployment_config_return_to_the_earlier_value];

/// On a cluster of its own, since every scene's commands would find the kinds.
fn a_rollout_and_a_deployment_config_return_to_the_earlier_value(shared: &Stage) {
    let stage = Stage::start(shared.server);
    stage.define(definition("argoproj.io/v1alpha1", "Rollout", "rollouts"));
    stage.define(definition("apps.openshift.io/v1", "DeploymentConfig", "deploymentconfigs"));
    let values = json!({"pinning": {"enabled": true}, "settings": {"pin": "configMaps"}, "watcher": {"settle": "0s"}});
    let scene = stage.scene(values);
    let (kubectl, mut watcher) = (&scene.kubectl, scene.watcher());
    eventually("the watcher holds the Lease", || kubectl.attempt(&["get", "lease/restamp"], "").code == Some(0));
    // With many fields that have a default.
    let manifests =
        [("argoproj.io/v1alpha1", "Rollout"), ("apps.openshift.io/v1", "DeploymentConfig")].map(|(version, kind)| {
            let mut workload = deployment("web", json!({"restamp/track": "true"}), &["configmap/app"]);
            (workload["apiVersion"], workload["kind"]) = (version.into(), kind.into());
            json_patch::merge(
                container(&mut workload),
                &json!({
                    "ports": [{"containerPort": 80}],
                    "readinessProbe": {"httpGet": {"port": 80}},
                    "livenessProbe": {"grpc": {"port": 81}},
                    "env": [{"name": "POD", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}],
                }),
            );
            json_patch::merge(
                &mut workload["spec"]["template"]["spec"],
                &json!({
                    "serviceAccountName": "default",
                    "volumes": [
                        {"name": "token", "projected": {"sources": [{"serviceAccountToken": {"path": "token"}}]}},
                        {"name": "logs", "hostPath": {"path": "/var/log"}},
                    ],
                }),
            );
            workload
        });
    let templates = || ["rollout/web", "deploymentconfig/web"].map(|path| kubectl.get(path)["spec"]["template"].take());
    let levels = || templates().map(|template| level_of_a_new_pod(&scene, template));
    kubectl.apply(&manifests);
    eventually("both are pinned", || levels() == ["0", "0"]);
    let [rollout, config] = templates();
    let selector = json!({"matchLabels": {"app": "web"}});
    kubectl.apply(&[json!({
        "apiVersion": "apps/v1",
        "kind": "ReplicaSet",
        "metadata": {"name": "web-1"},
        "spec": {"replicas": 0, "selector": selector, "template": rollout},
    })]);
    scene.set_level("1");
    eventually("both have rolled", || levels() == ["1", "1"]);

    for answer in [undo_rollout(&scene), undo_deployment_config(&scene, config)] {
        assert!(answer.stderr.contains("restamp: behind: configmap/app"), "{answer:?}");
    }
    assert_eq!(levels(), ["0", "0"]);
    let stamps = || templates().map(|mut template| template["metadata"]["annotations"].take());
    let undone = stamps();
    kubectl.apply(&manifests);
    watcher.process.restart();
    watcher.wait_until_idle();
    assert_eq!(stamps(), undone, "a re-apply, which drops the defaults, is no edit");

    scene.set_level("2");
    eventually("both have moved on", || levels() == ["2", "2"]);
}

/// `kubectl argo rollouts undo` patches in a ReplicaSet's template, which has the API server's defaults.
fn undo_rollout(scene: &Scene) -> Finished {
    let template = scene.kubectl.get("replicaset/web-1")["spec"]["template"].take();
    let patch = json!([{"op": "replace", "path": "/spec/template", "value": template}]).to_string();
    scene.kubectl.run(&["patch", "rollout/web", "--type=json", "--field-manager=", "--patch", &patch])
}

/// `oc rollout undo` writes the whole object back with the earlier template. It names no field manager either.
fn undo_deployment_config(scene: &Scene, template: Value) -> Finished {
    let mut config = scene.kubectl.get("deploymentconfig/web");
    config["spec"]["template"] = template;
    config["metadata"].as_object_mut().unwrap().remove("resourceVersion");
    scene.kubectl.send(&["replace", "--field-manager="], &[config])
}

/// What a pod of this template would read, or nothing while it would not start on a copy.
fn level_of_a_new_pod(scene: &Scene, mut pod: Value) -> String {
    (pod["apiVersion"], pod["kind"], pod["metadata"]["name"]) = ("v1".into(), "Pod".into(), "web".into());
    let admitted =
        scene.kubectl.send(&["create", "--dry-run=server", "--output=jsonpath={..configMapRef.name}"], &[pod]);
    let copy = format!("--field-selector=metadata.name={},metadata.name!=app", admitted.stdout);
    scene.kubectl.run(&["get", "configmaps", &copy, "--output=jsonpath={..data.level}"]).stdout
}
