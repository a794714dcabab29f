//! Pods that a workload's status does not count.

use restamp_e2e::cluster::eventually;
use serde_json::json;

use super::restamp;
use crate::{
    commands::{assert_says, rows, started},
    pacing::record,
    scene::{Stage, db},
    workload::{Kind, Workload},
};

pub fn the_gate_waits_for_a_terminating_pod_from_before_the_opt_in(stage: &Stage) {
    let scene = stage.scene(json!({"pacing": {"bake": "1s"}}));
    let ways = [("immediate", "restamp/hold=false"), ("held", "restamp/hold=true"), ("paced", "restamp/rollout=paced")];
    let mut old_pods = Vec::new();
    for (name, annotation) in ways {
        let workload = started(Workload::new(&scene.kubectl, Kind::Deployment, name, json!({})), json!({}));
        scene.kubectl.run(&["annotate", &workload.path, "restamp/track=true", annotation]);
        // The pod is terminating for as long as it has a finalizer.
        let pod = format!("pod/{}", workload.pods()[0]["metadata"]["name"].as_str().unwrap());
        scene.kubectl.merge(&pod, &json!({"metadata": {"finalizers": ["example.com/slow"]}}));
        old_pods.push(pod);
    }
    scene.kubectl.apply(&[db("1")]);
    for (name, _) in ways {
        scene.kubectl.run(&["set", "image", &format!("deployment/{name}"), "app=app:2"]);
        scene.kubectl.run(&["rollout", "status", &format!("deployment/{name}"), "--timeout=2m"]);
    }
    let _watcher = scene.watcher();
    eventually("the bake is over", || record(&scene, "paced")["versions"]["secret/db"]["trial"]["verdict"] == "passed");

    let gate = restamp(&scene, "rollout status secret/db --timeout=2s");
    assert_eq!(gate.code, Some(1), "{gate:?}");
    assert_says(&gate, "has reached 0 of 3");
    assert!(old_pods.iter().all(|pod| gate.stdout.contains(pod)), "{gate:?}");
    let status = rows(&restamp(&scene, "status").ok());
    assert!(status.len() == 3 && status.iter().all(|row| row.contains(" rolling ")), "{status:?}");

    for pod in &old_pods {
        scene.kubectl.merge(pod, &json!({"metadata": {"finalizers": null}}));
    }
    restamp(&scene, "rollout status secret/db --timeout=2m").ok();
}
