//! `restamp rollout status`, and what the other commands say while a change is paced or halted.

mod arrival;
mod steering;

use restamp_e2e::{
    cluster::{Finished, Rollouts, eventually, manual::commands, pods, run},
    objects::deployment,
};
use serde_json::{Value, json};

use self::{arrival::*, steering::*};
use crate::{
    Scenario,
    commands::{assert_says, rows, settings_flag, started, tracked},
    pacing::{deploy, paced, record, web, webs},
    questions::{ask, explained, fields, viewer},
    scenarios,
    scene::{Scene, Stage, Watcher, app, db, shell},
    workload::{Kind, Workload},
};

pub const SCENARIOS: &[Scenario] = scenarios![
    the_gate_ends_when_the_last_pod_of_an_immediate_workload_has_the_change,
    the_gate_waits_for_a_terminating_pod_from_before_the_opt_in,
    the_order_that_uses_and_the_gate_show_is_the_one_that_happens,
    a_halt_is_said_once_and_its_remedy_is_never_now,
    a_workload_that_bakes_is_not_current,
    sync_waits_for_paced_workloads_and_fails_at_a_halt,
    a_pause_outlasts_the_watcher_and_stops_no_other_change,
    resume_goes_on_without_the_workload_that_failed,
    promote_needs_force_for_a_halt_and_no_watcher,
    a_halt_and_a_pause_outlast_a_second_invocation_of_the_policy,
    undo_and_history_need_pins_and_show_no_secret,
    a_halt_shows_in_another_namespace_and_sync_now_does_not_lift_it,
];

#[track_caller]
fn restamp(scene: &Scene, line: &str) -> Finished {
    ask(&scene.kubectl, line, "")
}

/// Runs the block of `docs/on-call.md` that has `text`, in the scene's namespace.
#[track_caller]
fn from_the_page(scene: &Scene, text: &str) -> Finished {
    let script = commands("on-call", text).replace("-n shop", &format!("-n {}", scene.namespace));
    run(&mut shell(&scene.stage.plane.admin("default"), &script), "")
}

/// `web-0` has failed with the level `bad`, and the others wait behind it.
fn halted(scene: &Scene, workloads: &[Value]) -> (Watcher, Rollouts) {
    let (watcher, rollouts) = (scene.watcher(), deploy(scene, workloads));
    scene.set_level("bad");
    let gate = restamp(scene, "rollout status cm/app --timeout=2m");
    assert_eq!(gate.code, Some(1), "{gate:?}");
    assert_says(&gate, &format!("configmap/app is halted: {}/deployment/web-0 failed with it", scene.namespace));
    eventually("each has the halt on record", || {
        let has_halt = |name: &str| record(scene, name)["versions"]["configmap/app"]["rejected"]["halt"].is_object();
        workloads[1..].iter().all(|workload| has_halt(workload["metadata"]["name"].as_str().unwrap()))
    });
    (watcher, rollouts)
}

fn the_gate_ends_when_the_last_pod_of_an_immediate_workload_has_the_change(stage: &Stage) {
    // The pods are told by a Secret's digest when to fail.
    let scene = stage.scene(json!({"watcher": {"settle": "3s"}, "settings": {"secretDigest": "plain"}}));
    let slow = json!({"replicas": 2, "template": {"metadata": {"annotations": {pods::START_DELAY: "2s"}}}});
    let mut web = tracked(&scene, Kind::Deployment, "web");
    pods::fail_on(&mut web.manifest, &[db("bad")]);
    let web = started(web, slow);
    started(Workload::new(&scene.kubectl, Kind::Deployment, "plain", json!({})), json!({}));
    scene.kubectl.apply(&[db("1")]);
    let early = restamp(&scene, "rollout status secret/db --timeout=1s");
    assert!(early.code == Some(1) && rows(&early)[0].starts_with("deployment/web stale"), "{early:?}");
    assert_says(&early, "has not arrived within 1s");
    assert_eq!(rows(&restamp(&scene, "rollout status").ok()), ["progressing 0 of 1"]);
    restamp(&scene, "rollout status cm/app --watch=false").ok();
    assert_eq!(ask(&viewer(&scene), "rollout status secret/db", "").code, Some(2), "it cannot tell");

    let _watcher = scene.watcher();
    scene.kubectl.apply(&[db("2")]);
    let gate = restamp(&scene, "rollout status secret db --timeout=2m").ok();
    let has_it = |pod: &Value| pod["metadata"]["annotations"]["checksum/secret-db"] == pods::digest(&db("2"));
    assert!(web.pods().iter().all(|pod| has_it(pod) && pods::is_ready(pod)), "{:?}", web.pods());
    ["secret/db has arrived: 1 of 1", "deployment/plain"].iter().for_each(|text| assert_says(&gate, text));
    assert_says(&restamp(&scene, "rollout status").ok(), "no change is under way");
    assert_eq!(restamp(&scene, "rollout status secret/bd").code, Some(2), "a typing error passes no gate");

    scene.kubectl.merge(&web.path, &json!({"spec": {"progressDeadlineSeconds": 5}}));
    scene.kubectl.apply(&[db("bad")]);
    let failed = restamp(&scene, "rollout status secret/db --timeout=2m -o json");
    assert_eq!((failed.code, &failed.json()["changes"][0]["state"]), (Some(1), &json!("stuck")));
}

fn the_order_that_uses_and_the_gate_show_is_the_one_that_happens(stage: &Stage) {
    let scene = stage.scene(paced("2s", "10m"));
    let _watcher = scene.watcher();
    scene.kubectl.run(&["annotate", "namespace", &scene.namespace, "restamp/order=5"]);
    let mut rollouts = deploy(&scene, &[webs(3), vec![web("z-first", json!({"restamp/order": "1"}))]].concat());
    let (settings, _file) = settings_flag(json!({"rollout": "paced"}));
    // A step has one workload more than have passed.
    let steps = ["z-first 1", "web-0 2", "web-1 2", "web-2 3"];
    for (line, input) in [("uses cm/app", String::new()), ("plan", app("1").to_string())] {
        let answer = ask(&scene.kubectl, &format!("{line} {settings} -o json"), &input);
        assert_eq!(fields(&answer.json()["workloads"], &["name", "step"]), steps, "{answer:?}");
        assert_says(&answer, "pacing takes 3 steps: about 6s to bake at 2s a step");
    }

    scene.set_level("1");
    let gate = restamp(&scene, "rollout status cm/app --timeout=2m -o json").ok();
    assert!(rollouts.have_finished(4));
    let mut started = rollouts.started();
    started[1..3].sort();
    assert_eq!(started, ["z-first", "web-0", "web-1", "web-2"]);
    assert_eq!(fields(&gate.json()["changes"][0]["workloads"], &["name", "step"]), steps);
    for text in ["is at step 1 of 3", "is at step 3 of 3", &format!("next: {}/deployment/web-2", scene.namespace)] {
        assert_says(&gate, text);
    }
}

fn a_halt_is_said_once_and_its_remedy_is_never_now(stage: &Stage) {
    let scene = stage.scene(paced("1s", "10s"));
    let mut webs = webs(4);
    webs[3]["spec"]["template"]["metadata"]["annotations"]["checksum/config"] = "1".into();
    let (_watcher, mut rollouts) = halted(&scene, &webs);
    scene.kubectl.run(&["annotate", "pods", "--selector=app=web-1", &format!("{}=1", pods::BROKEN)]);
    eventually("one that waits is down", || {
        rows(&restamp(&scene, "status"))[0] == "deployment/web-1 down configmap/app"
    });
    let status = restamp(&scene, "status");
    let lines = Vec::from_iter(status.stderr.lines());
    assert!(lines.len() == 3 && lines[0].ends_with("3 workloads wait; revert or fix the source"), "{status:?}");
    assert!(lines[1].contains("deployment/web-0: ") && lines[2] == "1 down, 1 stuck, 2 waiting", "{status:?}");
    let page = explained(&scene.kubectl, "deploy/web-2");
    assert!(
        page["remedies"] == json!(["revert or fix configmap/app"]) && !page.to_string().contains("--now"),
        "{page}"
    );
    let list = restamp(&scene, "rollout status");
    assert_eq!((list.code, rows(&list)), (Some(1), vec!["halted 0 of 4 1".to_owned()]));

    let touch = scene.kubectl.merge("deployment/web-2", &json!({}));
    assert!(touch.stderr.contains("it is halted: ") && !touch.stderr.contains("--now"), "{touch:?}");
    webs[3]["spec"]["template"]["metadata"]["annotations"]["checksum/config"] = "2".into();
    let edit = scene.kubectl.send(&["apply", "--server-side", "--dry-run=server"], &webs[3..]);
    ["overrides the halt of configmap/app", "own annotation \"checksum/config\""]
        .iter()
        .for_each(|it| assert_says(&edit, it));
    let now = restamp(&scene, "sync --now deploy/web-2");
    assert_says(
        &now,
        &format!("halt of configmap/app: new pods get the value that {}/deployment/web-0", scene.namespace),
    );

    scene.kubectl.run(&["annotate", "pods", "--selector=app=web-1", &format!("{}-", pods::BROKEN)]);
    scene.set_level("1");
    restamp(&scene, "rollout status cm/app --timeout=2m").ok();
    assert_eq!(rollouts.stamped_with(&pods::digest(&app("1"))), 4);
}

fn a_workload_that_bakes_is_not_current(stage: &Stage) {
    let scene = stage.scene(paced("1h", "10m"));
    let _watcher = scene.watcher();
    deploy(&scene, &webs(2));
    scene.set_level("1");
    let expected = ["deployment/web-1 waiting configmap/app", "deployment/web-0 baking configmap/app"];
    eventually("the first bakes", || rows(&restamp(&scene, "status")) == expected);
    let gate = restamp(&scene, "rollout status cm/app --watch=false");
    let (rows, first) = (rows(&gate), format!("{}/deployment/web-0", scene.namespace));
    assert!(
        gate.code == Some(1)
            && rows[0].starts_with("deployment/web-0 baking 1 healthy for ")
            && rows[0].ends_with(" of 1h"),
        "{gate:?}"
    );
    assert_eq!(rows[1], format!("deployment/web-1 waiting 2 {first} is rolling out or baking"));
    assert!(explained(&scene.kubectl, "deploy/web-1")["reasons"].to_string().contains(&first));
}

fn sync_waits_for_paced_workloads_and_fails_at_a_halt(stage: &Stage) {
    let scene = stage.scene(paced("1s", "10s"));
    let _watcher = scene.watcher();
    let mut rollouts = deploy(&scene, &webs(3));
    scene.set_level("1");
    let sync = restamp(&scene, "sync --wait --timeout=2m").ok();
    assert!(rollouts.have_finished(3) && rows(&sync).iter().all(|row| row.contains(" rolled ")), "{sync:?}");
    scene.set_level("bad");
    let sync = restamp(&scene, "sync --wait --timeout=2m");
    assert_eq!((sync.code, rollouts.started().len()), (Some(1), 4), "{sync:?}");
    assert_says(&sync, "configmap/app is halted");
}

/// Tracked Deployments that use only `secret/db`.
fn users_of_db(count: usize) -> Vec<Value> {
    let user = |number| deployment(&format!("db-{number}"), json!({"restamp/track": "true"}), &["secret/db"]);
    (0..count).map(user).collect()
}
