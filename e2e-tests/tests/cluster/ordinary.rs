//! Situations whose right answer rests on what the real API server, controllers and kubectl do.

use restamp_e2e::cluster::eventually;
use serde_json::json;

use crate::{
    Scenario, scenarios,
    scene::{Stage, db},
    workload::{Kind, Workload},
};

pub const SCENARIOS: &[Scenario] = scenarios![
    a_secret_that_arrives_after_its_workload_rolls_it_only_if_it_was_rewritten,
    a_stateful_set_that_is_created_again_over_its_orphans_restarts_none,
    an_undo_names_the_source_to_revert_and_the_hold_that_returns,
    a_change_waits_for_an_untracked_secret_and_the_watcher_sees_it_return,
];

fn a_secret_that_arrives_after_its_workload_rolls_it_only_if_it_was_rewritten(stage: &Stage) {
    let scene = stage.scene(json!({}));
    scene.kubectl.run(&["delete", "secret/db"]);
    let [early, late] = ["early", "late"].map(|name| Workload::running(&scene.kubectl, Kind::Deployment, name));
    scene.kubectl.apply(&[db("1")]);
    assert_eq!(early.touch().stderr, "");
    early.assert_revisions(1);

    let mut version = 1;
    eventually("the Secret is written in a later second", || {
        version += 1;
        scene.kubectl.apply(&[db(&version.to_string())]);
        let stored = scene.kubectl.run(&["get", "secret/db", "--show-managed-fields", "--output=json"]).json();
        stored["metadata"]["managedFields"][0]["time"].as_str() > stored["metadata"]["creationTimestamp"].as_str()
    });
    for workload in [early, late] {
        workload.touch();
        workload.assert_revisions(2);
    }
}

fn a_stateful_set_that_is_created_again_over_its_orphans_restarts_none(stage: &Stage) {
    let scene = stage.scene(json!({}));
    let set = Workload::new(&scene.kubectl, Kind::StatefulSet, "set", json!({}));
    set.send(&["create"]);
    set.wait_for_ready_pods(1);
    scene.kubectl.run(&["annotate", &set.path, "restamp/track=true"]);
    let (mut exported, pod) = (set.stored(), set.pods()[0]["metadata"]["uid"].take());
    scene.kubectl.run(&["delete", &set.path, "--cascade=orphan"]);
    exported["metadata"]["resourceVersion"].take();
    scene.kubectl.send(&["create"], std::slice::from_ref(&exported));
    assert_eq!(set.stored()["spec"]["template"], exported["spec"]["template"]);
    assert_eq!(set.pods()[0]["metadata"]["uid"], pod);
}

fn an_undo_names_the_source_to_revert_and_the_hold_that_returns(stage: &Stage) {
    let scene = stage.scene(json!({}));
    let web = Workload::running(&scene.kubectl, Kind::Deployment, "web");
    scene.kubectl.run(&["annotate", &web.path, "restamp/hold=true"]);
    scene.set_level("bad");
    web.touch();
    web.assert_revisions(1);
    scene.kubectl.run(&["annotate", &web.path, "restamp/hold-"]);
    web.assert_revisions(2);
    let warnings = scene.kubectl.run(&["rollout", "undo", &web.path]).stderr;
    assert!(warnings.contains("not rolled back with a revision; revert configmap/app itself"), "{warnings}");
    assert!(warnings.contains("brings back old annotations, so restamp/hold is on again"), "{warnings}");
    web.assert_revisions(2);
}

fn a_change_waits_for_an_untracked_secret_and_the_watcher_sees_it_return(stage: &Stage) {
    let scene = stage.scene(json!({}));
    let web = Workload::new(&scene.kubectl, Kind::Deployment, "web", json!({"restamp/also": "configmap/app"}));
    web.send(&["apply"]);
    let mut watcher = scene.watcher();
    watcher.wait_until_idle();
    scene.kubectl.run(&["delete", "secret/db"]);
    scene.set_level("1");
    eventually("the change waits", || web.stored()["metadata"]["annotations"].to_string().contains("waiting"));
    watcher.wait_until_idle();
    web.assert_revisions(1);
    scene.kubectl.apply(&[db("1")]);
    eventually("it rolls", || web.revisions() == 2);
}
