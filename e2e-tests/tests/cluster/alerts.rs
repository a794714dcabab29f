//! The watcher's notifications, to a receiver on loopback.

use std::{
    fs,
    net::TcpListener,
    sync::{Arc, Mutex},
};

use axum::{Router, http::StatusCode, routing::post};
use restamp_e2e::cluster::{eventually, http_get, metric, pods};
use serde_json::{Value, json};
use tempfile::NamedTempFile;
use tokio::runtime::{Builder, Runtime};

use crate::{
    Scenario,
    pacing::{deploy, paced, webs},
    scenarios,
    scene::{Scene, Stage, app},
    workload::{Kind, Workload},
};

pub const SCENARIOS: &[Scenario] = scenarios![
    one_change_to_200_workloads_is_one_message,
    a_paced_change_is_posted_as_it_starts_halts_recovers_and_arrives,
    a_halt_names_the_writer_the_changed_keys_and_the_next_command,
    a_failing_receiver_delays_no_rollout_and_its_url_is_never_shown,
];

/// The part of the URL that is the credential.
const TOKEN: &str = "T0-hunter2";

struct Receiver {
    url_file: NamedTempFile,
    bodies: Arc<Mutex<Vec<Value>>>,
    /// What it answers with. While there is none, requests hang.
    status: tokio::sync::watch::Sender<Option<StatusCode>>,
    _runtime: Runtime,
}

impl Receiver {
    fn start(status: Option<StatusCode>) -> Self {
        let (bodies, (status, answer)) = (Arc::<Mutex<Vec<Value>>>::default(), tokio::sync::watch::channel(status));
        let sink = bodies.clone();
        let receive = async move |body: String| {
            sink.lock().unwrap().push(serde_json::from_str(&body).unwrap());
            answer.clone().wait_for(Option::is_some).await.ok().and_then(|status| *status).unwrap_or_default()
        };
        let router = Router::new().route(&format!("/{TOKEN}"), post(receive));
        let (listener, url_file) = (TcpListener::bind("127.0.0.1:0").unwrap(), NamedTempFile::new().unwrap());
        fs::write(&url_file, format!("http://{}/{TOKEN}\n", listener.local_addr().unwrap())).unwrap();
        listener.set_nonblocking(true).unwrap();
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        runtime.spawn(async { axum::serve(tokio::net::TcpListener::from_std(listener).unwrap(), router).await });
        Self { url_file, bodies, status, _runtime: runtime }
    }

    /// A scene whose watcher posts here.
    fn scene<'a>(&self, stage: &'a Stage, format: &str, mut values: Value) -> Scene<'a> {
        let url_file = format!("--notify-url-file={}", self.url_file.path().display());
        values["watcher"]["extraArgs"] = json!([url_file, "--notify-title=prod", "--notify-format", format]);
        stage.scene(values)
    }

    /// The text at `field` of each body so far.
    fn texts(&self, field: &str) -> Vec<String> {
        self.bodies.lock().unwrap().iter().map(|body| body[field].as_str().unwrap().to_owned()).collect()
    }
}

fn one_change_to_200_workloads_is_one_message(stage: &Stage) {
    let receiver = Receiver::start(Some(StatusCode::OK));
    let scene = receiver.scene(stage, "json", json!({"watcher": {"rate": 0}}));
    let fleet =
        |number| Workload::new(&scene.kubectl, Kind::Fleet, &format!("f{number}"), json!({"restamp/track": "true"}));
    scene.kubectl.send(&["create"], &Vec::from_iter((0..200).map(|number| fleet(number).manifest)));
    let mut watcher = scene.watcher();
    scene.set_level("1");
    eventually("it is sent", || metric(watcher.port, "restamp_notifications_total{outcome=\"sent\"}") > Some(0));
    // This would post anything that is left.
    watcher.process.terminate();
    assert_eq!(receiver.texts("summary"), ["prod: rolling 200 workloads for configmap/app"]);
    assert_eq!(receiver.bodies.lock().unwrap()[0]["workloads"].as_array().unwrap().len(), 200);
}

fn a_paced_change_is_posted_as_it_starts_halts_recovers_and_arrives(stage: &Stage) {
    let receiver = Receiver::start(Some(StatusCode::OK));
    let scene =
        receiver.scene(stage, "slack", json!({"pacing": {"enabled": true, "bake": "1s", "progressDeadline": "10s"}}));
    for (name, order) in [("canary", "0"), ("web", "1")] {
        let annotations = json!({"restamp/track": "true", "restamp/order": order});
        let mut workload = Workload::new(&scene.kubectl, Kind::Deployment, name, annotations);
        pods::fail_on(&mut workload.manifest, &[app("bad")]);
        workload.send(&["apply"]);
        scene.kubectl.run(&["rollout", "status", &workload.path, "--timeout=2m"]);
    }
    let _watcher = scene.watcher();
    let about_canary = |verb: &str| format!("prod: {verb} {}/deployment/canary for configmap/app", scene.namespace);
    scene.set_level("bad");
    eventually("the halt is posted", || receiver.texts("text").len() > 1);
    let [start, arrival] =
        ["rolling", "finished rolling"].map(|verb| format!("prod: {verb} 2 workloads for configmap/app"));
    assert_eq!(receiver.texts("text"), [start.clone(), about_canary("halted at")]);

    scene.set_level("good");
    eventually("the arrival is posted", || receiver.texts("text").contains(&arrival));
    let mut later = receiver.texts("text").split_off(2);
    later[..2].sort();
    assert_eq!(later, [about_canary("no longer halted at"), start, arrival]);
}

fn a_halt_names_the_writer_the_changed_keys_and_the_next_command(stage: &Stage) {
    let receiver = Receiver::start(Some(StatusCode::OK));
    let mut values = paced("1s", "10s");
    (values["pinning"], values["settings"]) = (json!({"enabled": true}), json!({"pin": "configMaps"}));
    let scene = receiver.scene(stage, "json", values);
    let _watcher = scene.watcher();
    deploy(&scene, &webs(2));
    scene.kubectl.send(&["apply", "--server-side", "--force-conflicts", "--field-manager=ann"], &[app("bad")]);
    let halt = || receiver.bodies.lock().unwrap().iter().find(|body| body["event"] == "halt").cloned();
    eventually("the halt is posted", || halt().is_some());
    let workload = halt().unwrap()["workloads"][0].take();
    assert_eq!(workload["writes"], json!([{"source": "configmap/app", "writer": "ann", "changedKeys": ["level"]}]));
    assert_eq!(workload["next"], format!("restamp rollout status -n {} configmap/app", scene.namespace));
}

fn a_failing_receiver_delays_no_rollout_and_its_url_is_never_shown(stage: &Stage) {
    let receiver = Receiver::start(None);
    let scene = receiver.scene(stage, "google-chat", json!({"watcher": {"logLevel": "debug", "settle": "0s"}}));
    let web = Workload::running(&scene.kubectl, Kind::Deployment, "web");
    let watcher = scene.watcher();
    let count = |outcome: &str| metric(watcher.port, &format!("restamp_notifications_total{{outcome=\"{outcome}\"}}"));
    scene.set_level("1");
    eventually("a post hangs", || !receiver.texts("text").is_empty());
    scene.set_level("2");
    web.wait_until_current();
    assert_eq!([count("sent"), count("failed")], [Some(0); 2], "the first message is still on its way");

    receiver.status.send_replace(Some(StatusCode::SERVICE_UNAVAILABLE));
    eventually("it is retried", || count("retried") > Some(0));
    receiver.status.send_replace(Some(StatusCode::NOT_FOUND));
    eventually("both are given up", || count("failed") == Some(2));
    let shown = watcher.process.log() + &http_get(watcher.port, "/metrics").unwrap();
    assert!(shown.contains("the receiver answered 404") && !shown.contains(TOKEN), "{shown}");
}
