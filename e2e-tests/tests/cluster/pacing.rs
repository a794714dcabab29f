//! Paced rollouts, on pods that become ready or crash. `make bench` has the same at full size.

use std::{thread::sleep, time::Duration};

use restamp_e2e::{
    cluster::{Rollouts, eventually, metric, pods},
    objects::{container, deployment},
};
use serde_json::{Value, json};

use crate::{
    Scenario, scenarios,
    scene::{Scene, Stage, Watcher, app},
};

pub const SCENARIOS: &[Scenario] = scenarios![
    a_bad_value_reaches_one_workload_through_kills_and_its_undoing_restarts_two,
    two_replicas_roll_a_good_value_once_each_in_order_and_within_the_cap,
    a_good_value_after_a_bad_one_starts_at_the_workload_that_degraded,
    a_namespaces_order_is_the_default_and_no_release_leaves_a_trace,
    a_window_and_a_hold_wait_and_block_no_other,
    a_promotion_that_races_with_the_watcher_is_no_error,
    without_the_new_rights_immediate_workloads_roll_and_paced_ones_wait,
];

const HALTED: &str = "restamp_halted_changes";

pub fn paced(bake: &str, deadline: &str) -> Value {
    json!({
        "pacing": {"enabled": true, "maxRolling": 3, "bake": bake, "progressDeadline": deadline},
        "watcher": {"settle": "0s"},
    })
}

/// A Deployment whose pods take a second to start, and crash with the level `bad`.
pub fn web(name: &str, mut annotations: Value) -> Value {
    annotations["restamp/track"] = "true".into();
    let mut web = deployment(name, annotations, &["configmap/app"]);
    pods::fail_on(&mut web, &[app("bad")]);
    web["spec"]["template"]["metadata"]["annotations"][pods::START_DELAY] = "1s".into();
    web
}

pub fn webs(count: usize) -> Vec<Value> {
    (0..count).map(|number| web(&format!("web-{number}"), json!({}))).collect()
}

pub fn deploy(scene: &Scene, deployments: &[Value]) -> Rollouts {
    scene.kubectl.send(&["apply", "--server-side"], deployments);
    let rollouts = Rollouts::watch(&scene.kubectl, &scene.namespace, deployments.len(), deployments.len());
    // Start times have whole seconds, so a container that is any younger may have read the next value.
    sleep(Duration::from_secs(3));
    rollouts
}

pub fn record(scene: &Scene, name: &str) -> Value {
    let stored = scene.kubectl.get(&format!("deployment/{name}"));
    serde_json::from_str(stored["metadata"]["annotations"]["restamp/record"].as_str().unwrap()).unwrap()
}

fn status(scene: &Scene) -> String {
    let status = scene.restamp(&scene.kubectl, &["status"]);
    status.stdout + &status.stderr
}

pub fn events(scene: &Scene, reason: &str) -> Vec<String> {
    let selector = format!("--field-selector=reason={reason}");
    let list = scene.kubectl.run(&["get", "events", &selector, "--output=json"]).json();
    list["items"].as_array().unwrap().iter().map(|event| event["message"].as_str().unwrap().to_owned()).collect()
}

fn wait_for_log(watcher: &mut Watcher, text: &str, count: usize) {
    watcher.process.wait_until(&format!("{text} is logged"), |process| process.log().matches(text).count() >= count);
}

fn a_bad_value_reaches_one_workload_through_kills_and_its_undoing_restarts_two(stage: &Stage) {
    let scene = stage.scene(paced("1s", "10s"));
    let mut watcher = scene.watcher();
    let webs = webs(5);
    let mut rollouts = deploy(&scene, &webs);
    let reapply = || scene.kubectl.send(&["apply", "--server-side"], &webs);
    scene.set_level("bad");
    eventually("one has the value, and the others' waits are dated", || {
        reapply();
        let is_dated = |number| record(&scene, &format!("web-{number}"))["wait"]["since"].is_u64();
        !rollouts.started().is_empty() && (1..5).all(is_dated)
    });
    for kills in 1..=2 {
        watcher.process.restart();
        eventually("the new watcher leads, and knows of the halt", || {
            reapply();
            watcher.process.log().matches("\"leading\"").count() > kills && metric(watcher.port, HALTED) == Some(1)
        });
        eventually("status shows the halt", || status(&scene).contains("is halted"));
    }
    wait_for_log(&mut watcher, "still halted", 1);
    assert_eq!(rollouts.started(), ["web-0"]);
    let halt = format!("configmap/app is halted: {}/deployment/web-0 failed with it", scene.namespace);
    assert!(status(&scene).contains(&format!("{halt}; 4 workloads wait")), "{}", status(&scene));
    let announced = events(&scene, "RolloutHalted");
    assert!(announced.len() == 1 && announced[0].starts_with(&halt), "{announced:?}");

    scene.kubectl.run(&["scale", "deployment/web-3", "--replicas=2"]);
    eventually("the new pod runs", || scene.kubectl.get("deployment/web-3")["status"]["readyReplicas"] == 2);
    scene.set_level("0");
    eventually("nothing waits", || (0..5).all(|number| record(&scene, &format!("web-{number}"))["wait"].is_null()));
    eventually("two have rolled", || rollouts.have_finished(3));
    assert_eq!(rollouts.started(), ["web-0", "web-0", "web-3"]);
    assert_eq!(rollouts.stamped_with(&pods::digest(&app("0"))), 5);
    eventually("the halt is over", || metric(watcher.port, HALTED) == Some(0));
    eventually("an Event says so", || !events(&scene, "RolloutResumed").is_empty());
}

fn two_replicas_roll_a_good_value_once_each_in_order_and_within_the_cap(stage: &Stage) {
    let scene = stage.scene(paced("1s", "10m"));
    let mut watchers = [scene.watcher(), scene.watcher()];
    let ends = [web("a-last", json!({"restamp/order": "10"})), web("z-first", json!({"restamp/order": "-1"}))];
    let mut rollouts = deploy(&scene, &[webs(9), ends.into()].concat());
    scene.set_level("1");
    eventually("the second step has begun", || rollouts.started().len() >= 2);
    // A line starts with its time, so the greatest is the last.
    let last_term = |watcher: &&mut Watcher| {
        watcher.process.log().lines().rfind(|line| line.contains("\"leading\"")).map(String::from)
    };
    assert_eq!(watchers.iter_mut().max_by_key(last_term).unwrap().process.terminate(), Some(0));

    eventually("all have rolled", || rollouts.have_finished(11));
    let started = rollouts.started();
    assert_eq!((started.len(), &*started[0], &*started[10]), (11, "z-first", "a-last"), "{started:?}");
    assert_eq!(rollouts.stamped_with(&pods::digest(&app("1"))), 11);
    assert!((2..=3).contains(&rollouts.peak()), "{} rolled at once", rollouts.peak());
}

fn a_good_value_after_a_bad_one_starts_at_the_workload_that_degraded(stage: &Stage) {
    let mut scene = stage.scene(paced("1h", "10m"));
    let mut watcher = scene.watcher();
    let mut rollouts = deploy(&scene, &webs(3));
    scene.kubectl.run(&["annotate", "deployment/web-0", "restamp/hold=true"]);
    scene.set_level("leaky");
    eventually("the first has finished", || rollouts.have_finished(1));
    // It flaps, since nothing shows when the watcher has seen it healthy.
    watcher.process.wait_until("the change is halted", |process| {
        for mark in ["-", "=1"] {
            scene.kubectl.run(&["annotate", "pods", "--selector=app=web-1", &format!("{}{mark}", pods::BROKEN)]);
            sleep(Duration::from_secs(4));
        }
        process.log().contains("degraded while baking")
    });
    assert_eq!(watcher.process.terminate(), Some(0));
    let arguments = container(scene.chart.object_mut("Deployment"))["args"].as_array_mut().unwrap();
    *arguments.iter_mut().find(|argument| *argument == "--bake=1h").unwrap() = "--bake=1s".into();
    let _watcher = scene.watcher();
    scene.kubectl.run(&["annotate", "deployment/web-0", "restamp/hold-"]);

    scene.set_level("1");
    eventually("all have rolled", || rollouts.have_finished(4));
    let mut started = rollouts.started();
    started[2..].sort();
    assert_eq!(started, ["web-1", "web-1", "web-0", "web-2"]);
    assert_eq!(rollouts.stamped_with(&pods::digest(&app("1"))), 3);
}

fn a_namespaces_order_is_the_default_and_no_release_leaves_a_trace(stage: &Stage) {
    let scene = stage.scene(paced("0s", "10m"));
    scene.kubectl.run(&["annotate", "namespace", &scene.namespace, "restamp/order=5"]);
    let _watcher = scene.watcher();
    let orders = [
        ("a-default", json!({})),
        ("b-last", json!({"restamp/order": "6"})),
        ("c-first", json!({"restamp/order": "0"})),
    ];
    let mut rollouts = deploy(&scene, &orders.map(|(name, annotations)| web(name, annotations)));
    scene.set_level("1");
    eventually("all have rolled", || rollouts.have_finished(3));
    assert_eq!(rollouts.started(), ["c-first", "a-default", "b-last"]);

    let list = scene.kubectl.run(&["get", "deployments", "--show-managed-fields", "--output=json"]).stdout;
    assert!(!list.contains("restamp/touch") && !list.contains(r#""manager": "restamp"#), "{list}");
}

fn a_window_and_a_hold_wait_and_block_no_other(stage: &Stage) {
    let scene = stage.scene(json!({"pacing": {"bake": "0s"}, "watcher": {"settle": "0s"}}));
    let mut watcher = scene.watcher();
    let hour = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs() / 3600;
    // Tokyo is nine hours ahead of UTC all year.
    let window = |from: u64| format!("{}:00-{}:00 Asia/Tokyo", (hour + 9 + from) % 24, (hour + 11 + from) % 24);
    let mut rollouts = deploy(
        &scene,
        &[
            web("closed", json!({"restamp/window": window(12)})),
            web("held", json!({"restamp/hold": "true"})),
            web("misspelt", json!({"restamp/window": "00:00-24:00 Asia/Tokio"})),
            web("open", json!({"restamp/window": window(0), "restamp/order": "5"})),
        ],
    );
    scene.set_level("1");
    eventually("one has rolled", || rollouts.have_finished(1));
    eventually("the held wait is dated", || record(&scene, "held")["wait"]["since"].is_u64());
    assert_eq!(rollouts.started(), ["open"]);

    scene.set_level("0");
    eventually("the undone change is forgotten", || {
        ["closed", "held"].iter().all(|name| record(&scene, name)["wait"].is_null())
    });
    scene.kubectl.run(&["annotate", "deployment/held", "restamp/hold-"]);
    eventually("the one has rolled back", || rollouts.have_finished(2));
    assert_eq!(rollouts.started(), ["open", "open"]);

    assert_eq!(watcher.process.terminate(), Some(0));
    scene.kubectl.run(&["delete", "deployment/held", "deployment/misspelt"]);
    scene.set_level("2");
    scene.restamp(&scene.kubectl, &["sync"]);
    assert!(status(&scene).contains("no watcher is running"), "{}", status(&scene));
    assert_eq!(rollouts.started().len(), 2);
    scene.restamp(&scene.kubectl, &["sync", "--now"]).ok();
    eventually("both have rolled", || rollouts.stamped_with(&pods::digest(&app("2"))) == 2);
}

fn without_the_new_rights_immediate_workloads_roll_and_paced_ones_wait(stage: &Stage) {
    let scene = stage.scene(json!({"watcher": {"settle": "0s"}}));
    let bindings = scene.kubectl.run(&["get", "rolebindings", "--output=name"]).stdout;
    scene.kubectl.run(&["delete", bindings.lines().find(|name| name.ends_with("-lease")).unwrap()]);
    let mut watcher = scene.watcher();
    let mut rollouts = deploy(&scene, &[web("immediate", json!({}))]);
    scene.set_level("1");
    eventually("it has rolled", || rollouts.have_finished(1));
    assert!(!watcher.process.log().contains("WARN"), "{}", watcher.process.log());

    scene.kubectl.apply(&[web("paced", json!({"restamp/rollout": "paced"}))]);
    scene.set_level("2");
    wait_for_log(&mut watcher, "not allowed to get leases.coordination.k8s.io", 1);
    eventually("it has rolled again", || rollouts.have_finished(2));
    assert_eq!(rollouts.started(), ["immediate", "immediate"]);
}

/// The watcher checks the workloads a second after the write, and then releases the canary.
fn a_promotion_that_races_with_the_watcher_is_no_error(stage: &Stage) {
    let mut values = paced("1s", "10m");
    values["watcher"]["settle"] = "1s".into();
    let scene = stage.scene(values);
    let _watcher = scene.watcher();
    let mut rollouts = deploy(&scene, &webs(3));
    for round in 1..=6 {
        scene.set_level(&round.to_string());
        sleep(Duration::from_millis(200 * round));
        let answer = scene.restamp(&scene.kubectl, &["rollout", "promote", "configmap/app"]);
        assert!(answer.code == Some(0) && !answer.stdout.contains("failure"), "round {round}: {answer:?}");
        eventually("each has rolled once", || rollouts.have_finished(3 * round as usize));
    }
}
