//! `restamp/restart: restartAt`, on a Rollout that no controller acts on.

use restamp_e2e::{cluster::eventually, objects::deployment};
use serde_json::{Value, json};

use super::{assert_waits, wait_until_nothing_is_owed};
use crate::{scene::Stage, workload::definition};

/// On a cluster of its own, since every scene's commands would find the kind.
pub fn restart_at_is_set_once_and_the_template_is_left_alone(shared: &Stage) {
    let stage = Stage::start(shared.server);
    stage.define(definition("argoproj.io/v1alpha1", "Rollout", "rollouts"));
    let scene = stage.scene(json!({"watcher": {"settle": "0s"}}));
    let rollout = |name: &str, annotations: Value| {
        let mut rollout = deployment(name, annotations, &["configmap/app"]);
        (rollout["apiVersion"], rollout["kind"]) = ("argoproj.io/v1alpha1".into(), "Rollout".into());
        rollout
    };
    let reloaders = json!({"reloader.stakater.com/auto": "true", "reloader.stakater.com/rollout-strategy": "restart"});
    let manifests = [
        rollout("native", json!({"restamp/track": "true", "restamp/restart": "restartAt"})),
        rollout("reloaders", reloaders),
    ];
    scene.kubectl.apply(&manifests);
    let fields =
        |field: &str| ["rollout/native", "rollout/reloaders"].map(|path| scene.kubectl.get(path)["spec"][field].take());
    let templates = fields("template");
    let mut watcher = scene.watcher();
    assert_eq!(fields("restartAt"), [Value::Null, Value::Null]);

    // Argo restarts only pods whose creationTimestamp is before restartAt. Both are RFC 3339 in UTC.
    scene.kubectl.run(&["run", "older", "--image=app:1"]);
    scene.set_level("1");
    eventually("restartAt is set", || fields("restartAt").iter().all(Value::is_string));
    let (first, pod) = (fields("restartAt"), scene.kubectl.get("pod/older"));
    assert!(first.iter().all(|time| time.as_str() > pod["metadata"]["creationTimestamp"].as_str()), "{first:?}");

    for verb in [&["apply"][..], &["apply", "--server-side"], &["replace"]] {
        scene.kubectl.send(verb, &manifests);
    }
    watcher.process.restart();
    watcher.wait_until_idle();
    wait_until_nothing_is_owed(&scene);
    assert_eq!(fields("restartAt"), first);

    drop(watcher);
    scene.kubectl.run(&["annotate", "rollout/native", "restamp/hold=true"]);
    scene.set_level("2");
    assert_waits(&scene, &["sync"], "hold");
    let second = fields("restartAt");
    assert!(second[0] == first[0] && second[1].as_str() > first[1].as_str(), "{first:?} {second:?}");
    assert_eq!(fields("template"), templates);
}
