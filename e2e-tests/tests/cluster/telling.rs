//! What the watcher tells: Events, metrics, and all that a dry run would do.

use std::time::SystemTime;

use restamp_e2e::cluster::{eventually, metric};
use serde_json::{Value, json};

use crate::{
    Scenario, scenarios,
    scene::{Scene, Stage, db},
    watcher::{deployment, lag, lag_reason, wait_for_resyncs},
    workload::{Kind, Workload},
};

pub const SCENARIOS: &[Scenario] = scenarios![
    each_rollout_for_configuration_gets_one_event_whoever_wrote_the_workload,
    a_wait_gets_one_event_and_a_series_until_it_ends,
    a_dry_run_tells_of_each_rollout_once_and_writes_nothing,
];

const OLDEST: &str = "restamp_oldest_waiting_change_seconds";

/// The messages of restamp's Events with this reason, sorted.
fn events(scene: &Scene, reason: &str) -> Vec<String> {
    let list =
        scene.kubectl.run(&["get", "events", "--output=json", &format!("--field-selector=reason={reason}")]).json();
    let line = |event: &Value| format!("{}: {}", event["involvedObject"]["name"], event["message"]).replace('"', "");
    let mut lines = Vec::from_iter(list["items"].as_array().unwrap().iter().map(line));
    lines.sort();
    lines
}

fn each_rollout_for_configuration_gets_one_event_whoever_wrote_the_workload(stage: &Stage) {
    // The watchers see no Secret, so each rollout for one is another writer's.
    let mut scene = stage.scene(json!({"watcher": {"settle": "0s"}}));
    let arguments = &mut scene.chart.object_mut("Deployment")["spec"]["template"]["spec"]["containers"][0]["args"];
    *arguments = serde_json::from_str(&arguments.to_string().replace("ConfigMap,Secret", "ConfigMap")).unwrap();
    let mut web = Workload::running(&scene.kubectl, Kind::Deployment, "web");
    let mut watchers = [scene.watcher(), scene.watcher()];
    let mut wait_for_events = |count: usize| {
        eventually("there is an Event", || events(&scene, "Restamped").len() >= count);
        watchers.iter_mut().for_each(|watcher| watcher.wait_until_idle());
    };

    scene.kubectl.apply(&[db("1")]);
    web.send(&["apply", "--server-side"]);
    wait_for_events(1);
    web.set_image("app:2");
    web.send(&["apply", "--server-side"]);
    wait_for_events(1);
    scene.kubectl.apply(&[db("2")]);
    scene.restamp(&scene.kubectl, &["sync"]).ok();
    wait_for_events(2);
    scene.set_level("1");
    wait_for_events(3);

    assert_eq!(watchers.each_mut().map(|watcher| watcher.process.terminate()), [Some(0); 2]);
    web.assert_revisions(5);
    let [app, db] = ["configmap/app", "secret/db"].map(|source| format!("web: Rolling: {source} changed"));
    assert_eq!(events(&scene, "Restamped"), [app, db.clone(), db]);
}

fn a_wait_gets_one_event_and_a_series_until_it_ends(stage: &Stage) {
    let scene = stage.scene(json!({"watcher": {"resync": "5s", "settle": "0s"}}));
    let held = deployment(&scene, "held", json!({"restamp/track": "true", "restamp/hold": "true"}));
    let web = Workload::running(&scene.kubectl, Kind::Deployment, "web");
    let watchers = [scene.watcher(), scene.watcher()];
    let watcher = &watchers[0];
    assert_eq!((lag(watcher, "held"), metric(watcher.port, OLDEST)), (None, Some(0)));

    let now = || SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs();
    let before = now();
    scene.set_level("1");
    web.wait_until_current();
    eventually("the wait shows", || lag_reason(watcher, "held").as_deref() == Some("hold"));
    wait_for_resyncs(watcher, 2);
    let (_, since) = lag(watcher, "held").unwrap();
    assert!((before - 2..=now()).contains(&since), "{since} is not the time of the change, {before}");
    assert!(metric(watcher.port, OLDEST).is_some_and(|age| (1..=now() - since).contains(&age)));
    assert_eq!(lag(watcher, "web"), None);
    eventually("there is an Event", || !events(&scene, "RestampWaiting").is_empty());
    assert_eq!(
        events(&scene, "RestampWaiting"),
        ["held: Waiting: configmap/app changed, but restamp/hold is on; remove that annotation when the pods may roll"]
    );

    scene.kubectl.run(&["annotate", &held.path, "restamp/hold-"]);
    eventually("the series has gone", || lag(watcher, "held").is_none());
    assert_eq!(metric(watcher.port, OLDEST), Some(0));
    eventually("the rollout has its Event", || events(&scene, "Restamped").len() == 2);
    assert_eq!(events(&scene, "Restamped")[0], "held: Rolling: configmap/app changed");
}

fn a_dry_run_tells_of_each_rollout_once_and_writes_nothing(stage: &Stage) {
    let mut scene = stage.bare_scene(json!({"watcher": {"dryRun": true, "resync": "5s", "settle": "0s"}}));
    let unadopted = Workload::running(&scene.kubectl, Kind::Deployment, "unadopted");
    scene.install();
    let web = Workload::running(&scene.kubectl, Kind::Deployment, "web");
    let held = deployment(&scene, "held", json!({"restamp/track": "true", "restamp/hold": "true"}));
    let paced = deployment(&scene, "paced", json!({"restamp/track": "true", "restamp/rollout": "paced"}));
    let generations =
        || [&unadopted, &web, &held, &paced].map(|workload| workload.stored()["metadata"]["generation"].take());
    let before = generations();
    let mut watcher = scene.watcher();

    for (level, total) in [("1", 3), ("2", 6)] {
        scene.set_level(level);
        eventually("they are counted", || metric(watcher.port, "restamp_dry_run_rollouts_total") >= Some(total));
        scene.kubectl.run(&["label", "--overwrite", "configmap/app", &format!("rewritten={level}")]);
        wait_for_resyncs(&watcher, 2);
        assert_eq!(metric(watcher.port, "restamp_dry_run_rollouts_total"), Some(total));
    }
    assert_eq!(
        (metric(watcher.port, "restamp_rollouts_total"), lag_reason(&watcher, "web")),
        (Some(0), Some("dryRun".into()))
    );
    watcher.process.terminate();
    let log = watcher.process.log();
    let told = |name: &str| {
        let is_told = |line: &&str| {
            ["would roll", "configmap/app", &format!("deployment/{name}")].iter().all(|word| line.contains(word))
        };
        log.lines().filter(is_told).count()
    };
    assert_eq!(["unadopted", "web", "paced", "held"].map(told), [2, 2, 2, 0], "{log}");
    assert_eq!(generations(), before);
    assert_eq!([events(&scene, "Restamped"), events(&scene, "RestampWaiting")].concat(), [""; 0]);
    assert_eq!(scene.kubectl.get("leases")["items"], json!([]));
}
