//! `restamp rollout pause`, `resume`, `promote`, `undo` and `history`.

use restamp_e2e::{
    cluster::{eventually, http_get, pods},
    objects::{container, deployment, secret},
};
use serde_json::json;

use super::{from_the_page, halted, restamp, users_of_db};
use crate::{
    commands::{assert_says, rows},
    pacing::{deploy, events, paced, record, web, webs},
    questions::{ask, explained, fields, viewer},
    scene::{Stage, app, db},
    webhook::Webhook,
};

pub fn a_pause_outlasts_the_watcher_and_stops_no_other_change(stage: &Stage) {
    let scene = stage.scene(paced("1s", "10m"));
    let mut rollouts = deploy(&scene, &[webs(2), users_of_db(2)].concat());
    assert_eq!(restamp(&scene, "rollout pause cm/app").code, Some(1), "nothing waits yet");
    scene.set_level("1");
    let paused = ["deployment/web-0 paused", "deployment/web-1 paused"];
    assert_eq!(rows(&restamp(&scene, "rollout pause cm/app --dry-run").ok()), paused);
    assert!(record(&scene, "web-0")["wait"].is_null() && events(&scene, "RolloutPaused").is_empty());
    assert_eq!(rows(&from_the_page(&scene, "rollout pause").ok()), paused);
    assert_eq!(events(&scene, "RolloutPaused").len(), 2);

    let watcher = scene.watcher();
    scene.kubectl.send(&["apply", "--server-side"], &webs(2));
    scene.kubectl.apply(&[db("1")]);
    restamp(&scene, "rollout status secret/db --timeout=2m").ok();
    assert_eq!(rollouts.started(), ["db-0", "db-1"]);
    assert_says(&restamp(&scene, "rollout status cm/app --watch=false"), "configmap/app is paused");
    assert!(http_get(watcher.port, "/metrics").unwrap().contains(r#"name="web-0",reason="paused""#));
    let remedy = format!("restamp rollout resume -n {} configmap/app", scene.namespace);
    assert_eq!(explained(&scene.kubectl, "deploy/web-0")["remedies"], json!([remedy]));

    restamp(&scene, remedy.trim_start_matches("restamp ")).ok();
    restamp(&scene, "rollout status cm/app --timeout=2m").ok();
    assert_eq!(rollouts.started()[2..], ["web-0", "web-1"]);

    drop(watcher);
    scene.set_level("2");
    restamp(&scene, "rollout pause cm/app").ok();
    scene.set_level("3");
    assert!(!restamp(&scene, "status").stderr.contains("paused"), "a pause ends with its content");
}

pub fn a_halt_and_a_pause_outlast_a_second_invocation_of_the_policy(stage: &Stage) {
    let scene = stage.scene(paced("1s", "10s"));
    let _webhook = Webhook::noting_writes(&scene);
    let (mut watcher, mut rollouts) = halted(&scene, &webs(2));
    assert_eq!(watcher.process.terminate(), Some(0));
    scene.set_level("1");
    restamp(&scene, "rollout pause cm/app").ok();
    assert_eq!(record(&scene, "web-1")["versions"]["configmap/app"]["waiting"]["paused"], true);
    assert_eq!(rollouts.started(), ["web-0"]);
}

pub fn resume_goes_on_without_the_workload_that_failed(stage: &Stage) {
    let scene = stage.scene(paced("1s", "10s"));
    let mut webs = webs(3);
    for sound in &mut webs[1..] {
        pods::fail_on(sound, &[app("worse")]);
    }
    let (mut watcher, mut rollouts) = halted(&scene, &webs);
    assert_eq!(watcher.process.terminate(), Some(0));
    let resume = from_the_page(&scene, "rollout resume").ok();
    let expected = [
        "deployment/web-0 exempt its failure no longer halts the change",
        "deployment/web-1 resumed",
        "deployment/web-2 resumed",
    ];
    assert_eq!(rows(&resume), expected);
    assert_says(&resume, "overriding the halt of configmap/app");
    assert!(events(&scene, "RolloutResumed").iter().any(|event| event.contains("restamp rollout resume, although")));

    let _watcher = scene.watcher();
    eventually("the last has passed", || {
        record(&scene, "web-2")["versions"]["configmap/app"]["trial"]["verdict"] == "passed"
    });
    assert_eq!(rollouts.started(), ["web-0", "web-1", "web-2"]);
    assert!(!restamp(&scene, "status").stderr.contains("halted"));
}

pub fn promote_needs_force_for_a_halt_and_no_watcher(stage: &Stage) {
    let scene = stage.scene(paced("1s", "10s"));
    let held = web("z-held", json!({"restamp/hold": "true"}));
    let (mut watcher, mut rollouts) = halted(&scene, &[webs(3), vec![held]].concat());
    assert_eq!(watcher.process.terminate(), Some(0));
    scene.kubectl.apply(&users_of_db(1));
    scene.kubectl.run(&["rollout", "status", "deployment/db-0", "--timeout=2m"]);
    scene.kubectl.apply(&[db("1")]);

    let refused = restamp(&scene, "rollout promote cm/app");
    assert_eq!((refused.code, &*refused.stdout), (Some(1), ""));
    ["configmap/app is halted", "--force"].iter().for_each(|text| assert_says(&refused, text));
    restamp(&scene, "rollout promote cm/app --force --dry-run").ok();
    let promoted = from_the_page(&scene, "rollout promote").ok();
    assert_eq!(rows(&promoted)[0], "deployment/db-0 rolled");
    assert_says(&promoted, "secret/db has arrived: 1 of 1");
    eventually("only that has rolled", || rollouts.started() == ["web-0", "db-0"]);

    let forced = rows(&restamp(&scene, "rollout promote cm/app --force").ok());
    assert_eq!(forced[..2], ["deployment/web-1 rolled", "deployment/web-2 rolled"]);
    assert!(forced[2].starts_with("deployment/z-held promoted it is held"), "{forced:?}");
    eventually("all but the held one have it", || rollouts.stamped_with(&pods::digest(&app("bad"))) == 3);
    assert_eq!(events(&scene, "RolloutPromoted").len(), 4);
    assert_says(&restamp(&scene, "status"), "configmap/app is halted");
}

pub fn undo_and_history_need_pins_and_show_no_secret(stage: &Stage) {
    let scene = stage.scene(json!({"pinning": {"enabled": true, "secrets": true}, "watcher": {"settle": "0s"}}));
    let _watcher = scene.watcher();
    let set = |user: &str, password: &str| {
        scene.kubectl.apply(&[secret("db", json!({"user": user, "password": password}))]);
        restamp(&scene, "rollout status secret/db --timeout=2m")
    };
    set("hunter2-ann", "hunter2-0");
    let [pinned, mut user_only] = ["pinned", "user-only"]
        .map(|name| deployment(name, json!({"restamp/track": "true", "restamp/pin": "secret/db"}), &["secret/db"]));
    let variable = json!({"name": "U", "valueFrom": {"secretKeyRef": {"name": "db", "key": "user"}}});
    *container(&mut user_only) = json!({"name": "app", "image": "app:1", "env": [variable]});
    deploy(&scene, &[pinned, user_only, users_of_db(1).remove(0), web("web", json!({}))]);
    assert_says(&restamp(&scene, "rollout history cm/app").ok(), "no copies of configmap/app are kept");
    let stamp = |name: &str| {
        scene.kubectl.get(&format!("deployment/{name}"))["spec"]["template"]["metadata"]["annotations"]["checksum/secret-db"].take()
    };
    set("hunter2-bob", "hunter2-0").ok();
    let before = ["pinned", "user-only"].map(stamp);
    set("hunter2-bob", "hunter2-1").ok();

    let history = restamp(&scene, "rollout history secret/db --diff -o json").ok().json();
    let expected = ["false null []", "false [user] [deployment/user-only]", "true [password] [deployment/pinned]"];
    assert_eq!(fields(&history["versions"], &["current", "changedKeys", "workloads"]), expected);
    assert!(restamp(&scene, "rollout history secret/db --diff").ok().stdout.ends_with("key password changed\n"));

    let results = |flags: &str| {
        let undo = restamp(&scene, &format!("rollout undo secret/db -o json{flags}"));
        assert_eq!(undo.code, Some(1), "{undo:?}");
        fields(&undo.json()["workloads"], &["name", "result"])
    };
    let expected = ["db-0 skipped", "pinned undone", "user-only unaffected"];
    assert_eq!(results(" --dry-run"), expected);
    assert_ne!(stamp("pinned"), before[0]);
    assert_eq!(results(""), expected);
    assert_eq!(results("")[1..], ["pinned kept", "user-only unaffected"]);
    assert_eq!(["pinned", "user-only"].map(stamp), before);
    assert!(!events(&scene, "RolloutUndone").is_empty());
}

pub fn a_halt_shows_in_another_namespace_and_sync_now_does_not_lift_it(stage: &Stage) {
    let mut values = paced("1s", "10s");
    let selector = json!({"matchLabels": null, "matchExpressions": [{"key": "kubernetes.io/metadata.name", "operator": "In", "values": ["$NAMESPACE", "$NAMESPACE-prod"]}]});
    json_patch::merge(&mut values, &json!({"watcher": {"extraArgs": ["--namespace=$NAMESPACE-prod"]}}));
    values["policy"]["namespaceSelector"] = selector;
    let dev = stage.scene(values);
    let prod = dev.neighbour("prod");
    let accounts = format!("--group=system:serviceaccounts:{}", dev.namespace);
    prod.kubectl.run(&["create", "rolebinding", "watcher", "--clusterrole=cluster-admin", &accounts]);
    prod.kubectl.run(&["annotate", "namespace", &prod.namespace, "restamp/order=1"]);
    let mut in_prod = deploy(&prod, &webs(1));
    deploy(&dev, &webs(1));
    [&dev, &prod].iter().for_each(|scene| scene.set_level("bad"));
    let mut watcher = dev.watcher();

    let (viewer, halt) =
        (viewer(&prod), format!("configmap/app is halted: {}/deployment/web-0 failed with it", dev.namespace));
    let gate = ask(&viewer, "rollout status cm/app --timeout=2m", "");
    assert_eq!(gate.code, Some(1));
    assert_says(&gate, &halt);
    assert_says(&ask(&viewer, "status", ""), &halt);
    let page = explained(&viewer, "deploy/web-0");
    assert!(page["reasons"].to_string().contains(&halt) && !page.to_string().contains("--now"), "{page}");

    // The watcher may stop before it has written a halt.
    assert_eq!(watcher.process.terminate(), Some(0));
    let mut without_halt = record(&prod, "web-0");
    without_halt["versions"]["configmap/app"]["rejected"].take();
    let instruction = json!({"check": {"restore": {"record": without_halt.to_string()}}}).to_string();
    let patch = json!({"metadata": {"labels": {"restamp/touch": instruction}}}).to_string();
    prod.kubectl.run(&[
        "patch",
        "deployment/web-0",
        "--type=merge",
        "--field-manager=restamp:touch",
        "--patch",
        &patch,
    ]);
    assert!(record(&prod, "web-0")["versions"]["configmap/app"]["rejected"].is_null());
    dev.set_level("0");
    dev.kubectl.run(&["label", "deployment/web-0", "stage=dev"]);
    restamp(&dev, &format!("sync --now -n {},{} -l stage=dev", dev.namespace, prod.namespace));
    assert_eq!(record(&dev, "web-0")["versions"]["configmap/app"]["trial"]["verdict"], "exempt");
    assert_says(&ask(&viewer, "status", ""), &halt);
    assert!(in_prod.started().is_empty());
}
