//! Annotations and settings that narrow what counts as a change.

use restamp_e2e::objects::{annotated, config_map};
use serde_json::{Value, json};

use crate::{
    scene::{Stage, db},
    workload::{Kind, Workload},
};

pub fn only_chosen_keys_count_and_a_new_choice_restarts_nothing(stage: &Stage) {
    let scene = stage.scene(json!({}));
    let annotations = json!({"restamp/track": "true", "restamp/keys": "configmap/app:level; secret/db:password"});
    let narrow = Workload::new(&scene.kubectl, Kind::Deployment, "narrow", annotations);
    narrow.send(&["apply"]);
    let whole = Workload::running(&scene.kubectl, Kind::Deployment, "whole");
    let after = |[level, port, built]: [&str; 3], ignored: &str, expected: [u64; 2]| {
        let source = config_map("app", json!({"level": level, "port": port, "built": built}));
        scene.kubectl.apply(&[annotated(source, json!({"restamp/ignore-keys": ignored}))]);
        scene.restamp(&scene.kubectl, &["sync"]).ok();
        assert_eq!([narrow.revisions(), whole.revisions()], expected, "at {level} {port} {built}, but {ignored:?}");
    };
    after(["0", "80", "Monday"], "", [1, 2]);
    after(["1", "80", "Monday"], "", [2, 3]);
    after(["1", "80", "Monday"], "built", [2, 3]);
    after(["1", "80", "Tuesday"], "built", [2, 3]);
    after(["1", "81", "Tuesday"], "built", [2, 4]);

    scene.kubectl.run(&["annotate", "--overwrite", &narrow.path, "restamp/keys=configmap/app:port"]);
    after(["1", "81", "Tuesday"], "", [2, 4]);
    after(["2", "81", "Tuesday"], "", [2, 5]);
    after(["2", "82", "Tuesday"], "", [3, 6]);
}

pub fn creation_deletion_and_unselected_sources_can_be_left_out(stage: &Stage) {
    let settings =
        json!({"onSourceCreated": "ignore", "onSourceDeleted": "ignore", "sourceSelector": "reload in (yes)"});
    let scene = stage.scene(json!({"settings": settings, "watcher": {"settle": "0s"}}));
    let annotations = json!({"restamp/track": "true", "restamp/also": "configmap/flags"});
    let web = Workload::new(&scene.kubectl, Kind::Deployment, "web", annotations);
    web.send(&["apply"]);
    let mut watcher = scene.watcher();
    let mut after = |verb: &str, source: Value, revisions: u64| {
        scene.kubectl.send(&[verb], &[source]);
        watcher.wait_until_idle();
        web.touch();
        web.assert_revisions(revisions);
    };
    let selected = |mut source: Value| {
        source["metadata"]["labels"] = json!({"reload": "yes"});
        source
    };
    let flags = |value: &str| selected(config_map("flags", json!({"beta": value})));
    after("apply", flags("on"), 1);
    after("apply", flags("off"), 2);
    after("delete", flags("off"), 2);

    after("apply", db("1"), 2);
    after("apply", selected(db("1")), 2);
    after("apply", selected(db("2")), 3);
}
