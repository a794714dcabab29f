//! What people do to a workload every day, for each kind, with no watcher. The chart is in
//! standalone mode, so its own webhook, certificate and files carry every request.

use serde_json::json;

use crate::{
    ScenarioOfKind, scenarios,
    scene::{Stage, app, db},
    workload::{Kind, Workload},
};

pub const SCENARIOS: &[ScenarioOfKind] = scenarios![
    a_change_rolls_once_whichever_command_brings_it,
    undo_and_restart_keep_the_stamps_current,
    helm_upgrade_rolls_once,
    adoption_a_deleted_source_and_a_hold_restart_nothing,
];

fn a_change_rolls_once_whichever_command_brings_it(stage: &Stage, kind: Kind) {
    let scene = stage.scene(json!({"mode": "standalone"}));
    let mut web = Workload::running(&scene.kubectl, kind, "web");
    let stamps = web.stored()["spec"]["template"]["metadata"]["annotations"].take();
    assert_eq!(Vec::from_iter(stamps.as_object().unwrap().keys()), ["checksum/configmap-app", "checksum/secret-db"]);

    scene.set_level("1");
    web.send(&["apply"]);
    web.assert_revisions(1);
    assert_eq!(web.touch().stderr, "Warning: restamp: rolling: configmap/app changed\n");
    assert_eq!(web.touch().stderr, "");
    web.assert_current_at(2);

    web.set_image("app:2");
    scene.kubectl.apply(&[app("2"), web.manifest.clone()]);
    web.assert_current_at(3);

    for (revisions, verb) in [(3, &["apply", "--server-side"][..]), (4, &["replace"])] {
        web.send(verb);
        web.assert_current_at(revisions);
        scene.kubectl.apply(&[db(&revisions.to_string())]);
        web.send(verb);
        web.assert_current_at(revisions + 1);
    }
}

fn undo_and_restart_keep_the_stamps_current(stage: &Stage, kind: Kind) {
    let scene = stage.scene(json!({"mode": "standalone", "settings": {"stamp": "env", "envToken": "readable"}}));
    let mut web = Workload::running(&scene.kubectl, kind, "web");
    // kubectl's rollout verbs do not know custom resources, so send what they would.
    let mut history = vec![web.stored()];
    let undo = |web: &Workload, history: &[serde_json::Value], revision: usize| match kind {
        Kind::Fleet => {
            let old = &history[revision - 1];
            scene.kubectl.merge(
                &web.path,
                &json!({"metadata": {"annotations": old["metadata"]["annotations"]}, "spec": old["spec"]}),
            )
        }
        _ => scene.kubectl.run(&["rollout", "undo", &web.path, &format!("--to-revision={revision}")]),
    };
    web.set_image("app:2");
    web.send(&["apply"]);
    web.assert_revisions(2);
    history.push(web.stored());
    scene.set_level("1");
    web.touch();
    web.assert_revisions(3);

    undo(&web, &history, 2);
    web.assert_current_at(3);
    undo(&web, &history, 1);
    web.assert_current_at(4);
    let container = web.stored()["spec"]["template"]["spec"]["containers"][0].take();
    assert_eq!(container["image"], "app:1");
    assert_eq!(container["env"][0], json!({"name": "FABRIC8_APP_CONFIGMAP", "value": "level=1"}));

    scene.set_level("2");
    match kind {
        Kind::Fleet => scene
            .kubectl
            .merge(&web.path, &json!({"spec": {"template": {"metadata": {"annotations": {"restartedAt": "now"}}}}})),
        _ => scene.kubectl.run(&["rollout", "restart", &web.path]),
    };
    web.assert_current_at(5);
}

fn helm_upgrade_rolls_once(stage: &Stage, kind: Kind) {
    let scene = stage.scene(json!({"mode": "standalone", "settings": {"stamp": "combined"}}));
    let mut web = Workload::new(&scene.kubectl, kind, "web", json!({"restamp/track": "true"}));
    scene.kubectl.run(&["delete", "configmap/app"]);
    for (level, image, revisions) in [("0", "app:1", 1), ("0", "app:1", 1), ("1", "app:1", 2), ("2", "app:2", 3)] {
        web.set_image(image);
        scene.helm_upgrade(&[app(level), web.manifest.clone()]);
        web.assert_current_at(revisions);
    }
}

fn adoption_a_deleted_source_and_a_hold_restart_nothing(stage: &Stage, kind: Kind) {
    let mut scene = stage.bare_scene(json!({"mode": "standalone"}));
    let web = Workload::running(&scene.kubectl, kind, "web");
    scene.install();
    assert!(web.touch().stderr.contains("recorded without a restart"));
    web.assert_current_at(1);

    scene.kubectl.run(&["delete", "secret/db"]);
    assert!(web.touch().stderr.contains("required and missing: secret/db"));
    scene.kubectl.apply(&[db("0")]);
    web.touch();
    web.assert_current_at(1);

    scene.kubectl.run(&["annotate", &web.path, "restamp/hold=true"]);
    scene.set_level("1");
    assert!(web.touch().stderr.contains("waiting: configmap/app changed, but restamp/hold is on"));
    web.assert_revisions(1);
    scene.kubectl.run(&["annotate", &web.path, "restamp/hold-"]);
    web.assert_current_at(2);
}
