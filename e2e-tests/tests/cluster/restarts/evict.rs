//! `restamp/restart: evict`.

use std::{
    thread,
    time::{SystemTime, UNIX_EPOCH},
};

use restamp_e2e::{
    cluster::{eventually, pods},
    objects::config_map,
};
use serde_json::{Value, json};

use super::{assert_waits, pod_log::PodLog, wait_for_event, wait_until_nothing_is_owed};
use crate::{
    scene::{Scene, Stage, app, db},
    workload::{Kind, Workload},
};

fn evicting() -> Value {
    json!({"restarts": {"evict": true}, "watcher": {"settle": "0s"}})
}

/// An `OnDelete` StatefulSet whose pods crash on the level `bad`.
fn stateful_set(scene: &Scene, replicas: usize) -> (Workload, PodLog) {
    let annotations = json!({"restamp/track": "true", "restamp/restart": "evict"});
    let mut web = Workload::new(&scene.kubectl, Kind::StatefulSet, "web", annotations);
    web.manifest["spec"]["replicas"] = replicas.into();
    web.manifest["spec"]["updateStrategy"] = json!({"type": "OnDelete"});
    web.manifest["spec"]["template"]["metadata"]["annotations"] = json!({pods::START_DELAY: "1s"});
    pods::fail_on(&mut web.manifest, &[app("bad")]);
    web.send(&["apply"]);
    (web, PodLog::start(scene, replicas))
}

fn set_budget(scene: &Scene, max_unavailable: u8) {
    scene.kubectl.apply(&[json!({
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": {"name": "web"},
        "spec": {"maxUnavailable": max_unavailable, "selector": {"matchLabels": {"app": "web"}}},
    })]);
}

#[track_caller]
fn assert_pods_have(workload: &Workload, level: &str) {
    for pod in workload.pods() {
        assert_eq!(pod["metadata"]["annotations"]["checksum/configmap-app"], pods::digest(&app(level)));
    }
}

pub fn five_pods_are_evicted_once_each_through_a_kill_and_beside_a_sync(stage: &Stage) {
    let scene = stage.scene(evicting());
    let (web, log) = stateful_set(&scene, 5);
    set_budget(&scene, 1);
    let mut watchers = [scene.watcher(), scene.watcher()];
    scene.set_level("1");
    eventually("the first pod goes", || !log.deleted().is_empty());
    watchers.iter_mut().for_each(|watcher| watcher.process.restart());
    // Unlike the watchers, these share no Lease.
    let (kubectl, scene) = (&scene.kubectl, &scene);
    thread::scope(|scope| drop([(); 2].map(|()| scope.spawn(|| scene.restamp(kubectl, &["sync"]).ok()))));

    wait_until_nothing_is_owed(scene);
    log.wait_for(5);
    assert_eq!(log.deleted(), ["web-4", "web-3", "web-2", "web-1", "web-0"]);
    assert_eq!(log.most_down(), 1);
    assert_pods_have(&web, "1");
}

pub fn a_staged_image_is_never_put_out(stage: &Stage) {
    let scene = stage.scene(evicting());
    let (mut web, log) = stateful_set(&scene, 5);
    set_budget(&scene, 1);
    let _watcher = scene.watcher();
    web.set_image("app:2");
    web.send(&["apply"]);
    scene.set_level("1");
    wait_for_event(&scene, &web.path, "RestartStopped", "would also roll out an edit");
    assert_waits(&scene, &["status"], "would also roll out an edit");
    assert_waits(&scene, &["sync"], "would also roll out an edit");
    assert_eq!(log.deleted(), [""; 0]);

    web.set_image("app:1");
    web.send(&["apply"]);
    log.wait_for(5);
    assert_pods_have(&web, "1");
    assert!(web.pods().iter().all(|pod| pod["spec"]["containers"][0]["image"] == "app:1"));
}

pub fn a_crashing_pod_stops_the_evictions_until_the_value_is_mended(stage: &Stage) {
    let scene = stage.scene(evicting());
    let (web, log) = stateful_set(&scene, 3);
    let _watcher = scene.watcher();
    scene.set_level("bad");
    let why = "pod web-2 does not become ready (CrashLoopBackOff)";
    wait_for_event(&scene, &web.path, "RestartStopped", why);
    assert_waits(&scene, &["status"], why);
    assert_eq!(log.deleted(), ["web-2"]);

    scene.set_level("good");
    wait_for_event(&scene, &web.path, "RestartResumed", "");
    wait_for_event(&scene, &web.path, "Restarted", "");
    log.wait_for(4);
    assert_eq!(log.deleted(), ["web-2", "web-2", "web-1", "web-0"]);
    assert_eq!(log.most_down(), 1);
    assert_pods_have(&web, "good");
}

pub fn a_budget_a_freeze_a_missing_source_and_a_window_each_keep_the_pods(stage: &Stage) {
    let scene = stage.scene(json!({
        "restarts": {"evict": true},
        "pacing": {"progressDeadline": "2s"},
        "settings": {"settingsFrom": {"namespace": "$NAMESPACE", "name": "restamp"}},
        // So the record does not show the freeze yet when the budget goes.
        "watcher": {"settle": "30s"},
    }));
    let (web, log) = stateful_set(&scene, 2);
    set_budget(&scene, 0);
    let watcher = scene.watcher();
    scene.set_level("1");
    web.touch();
    wait_for_event(&scene, &web.path, "RestartStopped", "disruption budget");

    scene.kubectl.apply(&[config_map("restamp", json!({"hold": "true"}))]);
    wait_for_event(&scene, &web.path, "RestartWaiting", "hold");
    drop(watcher);
    set_budget(&scene, 2);
    assert_waits(&scene, &["sync"], "hold");

    scene.kubectl.run(&["delete", "secret/db", "configmap/restamp"]);
    assert_waits(&scene, &["sync"], "missing");

    let hour = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs() / 3600;
    let window = format!("{:02}:00-{:02}:30", (hour + 12) % 24, (hour + 12) % 24);
    scene.kubectl.run(&["annotate", &web.path, &format!("restamp/window={window}")]);
    scene.kubectl.apply(&[db("0")]);
    assert_waits(&scene, &["sync"], &window);

    scene.kubectl.run(&["annotate", &web.path, "restamp/hold=true"]);
    assert_waits(&scene, &["sync", "--now"], "hold");
    assert_eq!(log.deleted(), [""; 0]);
    scene.kubectl.run(&["annotate", &web.path, "restamp/hold-"]);
    scene.restamp(&scene.kubectl, &["sync", "--now"]).ok();
    log.wait_for(2);
    assert_eq!((log.deleted(), log.most_down()), (vec!["web-1".to_owned(), "web-0".to_owned()], 1));
}

pub fn a_paced_daemon_set_is_evicted_by_its_kinds_default(stage: &Stage) {
    let settings = json!({"restart": {"DaemonSet": "evict"}});
    let scene = stage.scene(json!({"settings": settings, "pacing": {"enabled": true, "bake": "1s"}}));
    let mut agent = Workload::new(&scene.kubectl, Kind::DaemonSet, "agent", json!({"restamp/track": "true"}));
    agent.manifest["spec"]["updateStrategy"] = json!({"type": "OnDelete"});
    agent.manifest["spec"]["minReadySeconds"] = 1.into();
    agent.manifest["spec"]["template"]["metadata"]["annotations"] = json!({pods::START_DELAY: "2s"});
    agent.send(&["apply"]);
    let log = PodLog::start(&scene, pods::NODES);
    scene.set_level("1");
    assert_waits(&scene, &["sync"], "waiting");
    assert_eq!(log.deleted(), [""; 0]);

    let _watcher = scene.watcher();
    wait_for_event(&scene, &agent.path, "Restarted", "");
    log.wait_for(pods::NODES);
    assert_eq!((log.deleted().len(), log.most_down()), (pods::NODES, 1));
    assert_pods_have(&agent, "1");
}

pub fn a_missing_right_to_evict_is_named(stage: &Stage) {
    let scene = stage.scene(json!({}));
    let (web, _) = stateful_set(&scene, 1);
    let _watcher = scene.watcher();
    scene.set_level("1");
    wait_for_event(&scene, &web.path, "RestartStopped", "not allowed to list controllerrevisions.apps");
}
