//! Pinned workloads under a bad value and an undo, with programs that reread their file.

pub mod copies;
pub mod helm;
pub mod rollback;

use std::{
    collections::BTreeSet,
    sync::atomic::{AtomicBool, Ordering},
    thread::{scope, sleep},
    time::{Duration, Instant},
};

use restamp_e2e::{
    cluster::{
        Kubectl, eventually,
        manual::{blocks, lines, steps},
        run,
    },
    objects::container,
};
use serde_json::{Value, json};

use crate::{
    Scenario,
    harness::{Node, Scene, app},
    scenarios,
};

pub const SCENARIOS: &[Scenario] = scenarios![
    a_bad_value_takes_nothing_down_and_a_good_one_reaches_all,
    a_stateful_set_that_fails_loses_its_failed_pod,
    rollout_undo_brings_the_earlier_value_back,
];

/// It serves until its file holds the bad value, at the start or later.
const SERVER: &str = r#"
read -r file </config/level
echo "started: variable=$level file=$file"
test "$file" = oops || httpd -p 8080
until test "$file" = oops; do sleep 1; read -r file </config/level; done
exit 42"#;

/// `more` goes on top of a release that can pin.
fn pinning(more: Value) -> Value {
    let mut values = json!({"pinning": {"enabled": true}, "watcher": {"settle": "500ms"}});
    json_patch::merge(&mut values, &more);
    values
}

/// A scene whose rule for Pods is in force, and whose watcher holds the Lease.
fn scene(node: &Node, more: Value) -> Scene<'_> {
    let scene = node.scene(pinning(more));
    wait_for_watcher(&scene);
    scene
}

fn wait_for_watcher(scene: &Scene) {
    eventually("the policy finds a watcher that makes copies", || {
        let answer = scene.kubectl.send(&["create", "--dry-run=server"], &[pinned(app::deployment("probe"))]);
        answer.stderr.is_empty()
    });
}

fn pinned(mut workload: Value) -> Value {
    workload["metadata"]["annotations"]["restamp/pin"] = "true".into();
    workload
}

fn server(name: &str, kind: &str, replicas: u64) -> Value {
    let mut workload = pinned(app::with_script(name, SERVER));
    (workload["kind"], workload["spec"]["replicas"]) = (kind.into(), replicas.into());
    container(&mut workload)["readinessProbe"] = json!({"tcpSocket": {"port": 8080}, "periodSeconds": 1});
    workload
}

fn is_ready(pod: &Value) -> bool {
    pod["status"]["containerStatuses"][0]["ready"] == true && pod["metadata"]["deletionTimestamp"].is_null()
}

fn has_seen_the_bad_value(pod: &Value) -> bool {
    let container = &pod["status"]["containerStatuses"][0];
    ["state", "lastState"].iter().any(|state| container[state]["terminated"]["exitCode"] == 42)
}

fn text(value: &Value) -> String {
    value.as_str().unwrap().to_owned()
}

fn events(kubectl: &Kubectl, reason: &str) -> Vec<String> {
    let events =
        kubectl.run(&["get", "events", "--field-selector", &format!("reason={reason}"), "--output=json"]).json();
    let line = |event: &Value| format!("{}: {}", text(&event["involvedObject"]["name"]), text(&event["message"]));
    events["items"].as_array().unwrap().iter().map(line).collect()
}

/// Ends the threads of a scope, also when the scenario panics.
struct StopOnDrop<'a>(&'a AtomicBool);

impl Drop for StopOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

fn a_bad_value_takes_nothing_down_and_a_good_one_reaches_all(node: &Node) {
    let scene = scene(node, json!({"pacing": {"enabled": true, "bake": "3s"}}));
    let kubectl = &scene.kubectl;
    let names = Vec::from_iter((0..10).map(|index| format!("web-{index}")));
    let mut manifests = Vec::from_iter(names.iter().map(|name| server(name, "Deployment", 1)));
    manifests.push(server("db", "StatefulSet", 1));
    manifests.iter_mut().for_each(|it| _ = it["spec"].as_object_mut().unwrap().remove("replicas"));
    kubectl.send(&["apply", "--server-side"], &manifests);
    kubectl.run(&["scale", "--replicas=2", "deployment/web-0", "deployment/web-1"]);
    let are_ready = |count: usize| {
        let pods = app::pods(kubectl, "app");
        pods.len() == count && pods.iter().all(is_ready)
    };
    eventually("every pod is ready", || are_ready(13));
    let first_pods = BTreeSet::from_iter(app::pods(kubectl, "app").iter().map(|pod| text(&pod["metadata"]["name"])));

    let stop = AtomicBool::new(false);
    let (down, readers) = scope(|threads| {
        let stopper = StopOnDrop(&stop);
        threads.spawn(|| {
            while !stop.load(Ordering::Relaxed) {
                kubectl.send(&["apply", "--server-side"], &manifests);
                sleep(Duration::from_secs(2));
            }
        });
        let observer = threads.spawn(|| {
            let (mut down, mut readers) = (BTreeSet::new(), BTreeSet::new());
            while !stop.load(Ordering::Relaxed) {
                let pods = app::pods(kubectl, "app");
                let serves =
                    |name: &str| pods.iter().any(|pod| pod["metadata"]["labels"]["app"] == name && is_ready(pod));
                down.extend(names.iter().filter(|name| !serves(name)).cloned());
                readers.extend(
                    pods.iter().filter(|pod| has_seen_the_bad_value(pod)).map(|pod| text(&pod["metadata"]["name"])),
                );
                sleep(Duration::from_millis(300));
            }
            (down, readers)
        });

        app::set_level(kubectl, app::CRASH);
        let written = Instant::now();
        kubectl.run(&["scale", "--replicas=2", "deployment/web-2"]);
        let drained = text(&app::pods(kubectl, "app=web-1")[0]["metadata"]["name"]);
        let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": drained}});
        let path = format!("/api/v1/namespaces/{}/pods/{drained}/eviction", scene.namespace);
        kubectl.attempt(&["create", "--raw", &path, "--filename=-"], &eviction.to_string()).ok();

        eventually("a workload is rolled back", || !events(kubectl, "RolledBack").is_empty());
        eventually("every pod is ready again", || are_ready(14));
        println!("Every pod was on the old value {} s after the bad one was written.", written.elapsed().as_secs());
        assert!(written.elapsed() < Duration::from_secs(60), "{:?}", written.elapsed());
        drop(stopper);
        observer.join().unwrap()
    });
    assert_eq!(down, BTreeSet::new(), "these lost their last ready pod");
    assert!(
        !readers.is_empty() && readers.iter().all(|pod| pod.starts_with("web-0-") && !first_pods.contains(pod)),
        "{readers:?}"
    );
    let all = || names.iter().map(String::as_str).chain(["db"]);
    all().for_each(|name| app::wait_until_started_with(kubectl, name, "0"));
    assert!(app::pods(kubectl, "app=web-0").iter().all(|pod| first_pods.contains(&text(&pod["metadata"]["name"]))));
    assert_eq!(events(kubectl, "RolledBack"), ["web-0: rolled back to an earlier version of configmap/app"]);
    assert_eq!(kubectl.get("configmap/app")["data"]["level"], app::CRASH);
    let status = scene.restamp(&["status"]);
    let said = format!("{}{}", status.stdout, status.stderr);
    assert!(said.contains("halted") && said.contains("rolled back"), "{said}");
    assert_prints_the_readmes_first_example(&scene);

    app::set_level(kubectl, "1");
    all().for_each(|name| app::wait_until_started_with(kubectl, name, "1"));
}

/// The README's lines are those of one run in the namespace `shop`, so the failed pod's name differs.
/// The watcher may also have seen its crash before the kubelet called it a back-off.
fn assert_prints_the_readmes_first_example(scene: &Scene) {
    let example = blocks("README.md", "console").remove(0);
    assert!(example.lines().count() <= 10, "{example}");
    let transcript = String::from_iter(steps(&example).map(|(command, _)| {
        let printed = run(&mut scene.node.shell(&scene.kubectl, &format!("exec 2>&1; {command}")), "").stdout;
        format!("$ {command}\n{}", printed.replace(&scene.namespace, "shop"))
    }));
    let comparable = |text: &str| {
        let pod = text.split_whitespace().find(|word| word.starts_with("web-0-"));
        lines(&pod.map_or(text.to_owned(), |pod| text.replace(pod, "POD")).replace("CrashLoopBackOff: ", ""))
    };
    assert_eq!(comparable(&transcript), comparable(&example), "the commands printed:\n{transcript}");
}

fn a_stateful_set_that_fails_loses_its_failed_pod(node: &Node) {
    let scene = scene(node, json!({"pacing": {"enabled": true, "bake": "1s"}}));
    let kubectl = &scene.kubectl;
    let mut web = server("web", "Deployment", 1);
    web["metadata"]["annotations"]["restamp/order"] = "1".into();
    kubectl.apply(&[server("db", "StatefulSet", 2), web]);
    ["statefulset/db", "deployment/web"].iter().for_each(|workload| app::wait_until_rolled_out(kubectl, workload));
    let untouched = app::containers(kubectl, "web");

    app::set_level(kubectl, app::CRASH);
    eventually("the StatefulSet is rolled back", || !events(kubectl, "RolledBack").is_empty());
    eventually("all its pods are ready", || {
        app::pods(kubectl, "app=db").iter().filter(|pod| is_ready(pod)).count() == 2
    });
    app::wait_until_started_with(kubectl, "db", "0");

    // A revert then has nothing to restart.
    let rolled_back = app::containers(kubectl, "db");
    app::set_level(kubectl, "0");
    eventually("nothing waits", || scene.restamp(&["status"]).code == Some(0));
    assert_eq!((app::containers(kubectl, "db"), app::containers(kubectl, "web")), (rolled_back, untouched));
}

fn rollout_undo_brings_the_earlier_value_back(node: &Node) {
    let scene = scene(node, json!({}));
    let kubectl = &scene.kubectl;
    let kinds = [("web", "Deployment"), ("db", "StatefulSet"), ("agent", "DaemonSet")];
    let manifests = kinds.map(|(name, kind)| {
        let mut workload = pinned(app::deployment(name));
        workload["kind"] = kind.into();
        workload
    });
    let wait_for = |level: &str| kinds.iter().for_each(|(name, _)| app::wait_until_started_with(kubectl, name, level));
    let containers = || kinds.map(|(name, _)| app::containers(kubectl, name));
    let undo = || {
        for (name, kind) in kinds {
            let undone = kubectl.run(&["rollout", "undo", &format!("{kind}/{name}")]);
            assert!(undone.stderr.contains("restamp: behind: configmap/app was undone"), "{undone:?}");
        }
    };
    kubectl.apply(&manifests);
    wait_for("0");
    app::set_level(kubectl, "1");
    wait_for("1");

    undo();
    wait_for("0");
    let undone = containers();
    kubectl.apply(&manifests);
    kubectl.send(&["apply", "--server-side"], &manifests);
    scene.restamp(&["sync"]);
    let status = scene.restamp(&["status"]);
    assert!(status.code == Some(1) && format!("{}{}", status.stdout, status.stderr).contains("behind"), "{status:?}");
    assert_eq!(containers(), undone);
    let revisions = kubectl.get("replicasets")["items"].as_array().unwrap().len();
    assert_eq!(revisions, 2, "the undo takes up the first ReplicaSet");

    app::set_level(kubectl, "2");
    wait_for("2");
    undo();
    wait_for("0");
    scene.restamp(&["sync", "--now"]).ok();
    wait_for("2");
}
