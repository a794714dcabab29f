//! The manual's commands as they are written, after the plain install.

use std::{
    fs,
    net::TcpListener,
    sync::{Arc, Mutex},
};

use axum::{Router, routing::post};
use restamp_e2e::{
    cluster::{eventually, manual::commands},
    objects::{container, secret},
};
use serde_json::json;
use tokio::runtime::Runtime;

use crate::{
    Scenario,
    harness::{Node, Reader, app},
    scenarios,
};

pub const SCENARIOS: &[Scenario] = scenarios![
    the_plain_install_rolls_a_change_and_an_upgrade_and_the_removal_restart_nothing,
    the_commands_of_the_other_pages_do_what_those_say,
];

/// Waits until the policy has admitted `web`, which the watcher brings about.
fn wait_until_adopted(reader: &Reader) {
    eventually("the watcher has adopted the app", || {
        reader.kubectl.get("deployment/web")["metadata"]["annotations"]["restamp/record"].is_string()
    });
}

fn the_plain_install_rolls_a_change_and_an_upgrade_and_the_removal_restart_nothing(node: &Node) {
    let reader = node.reader_in_shop();
    let kubectl = &reader.kubectl;
    // A new template shows at once, and its container only later.
    let state = || (kubectl.get("deployment/web")["spec"]["template"].take(), app::containers(kubectl, "web"));
    app::set_level(kubectl, "0");
    kubectl.apply(&[app::deployment("web")]);
    app::wait_until_rolled_out(kubectl, "deployment/web");
    let before = state();
    reader.install();
    wait_until_adopted(&reader);
    assert_eq!(state(), before, "the install");

    app::set_level(kubectl, "1");
    app::wait_until_started_with(kubectl, "web", "1");
    app::wait_until_rolled_out(kubectl, "deployment/web");
    let before = state();
    let upgrade = "helm upgrade restamp oci://registry.example.com/restamp-chart/restamp -n restamp --reuse-values";
    reader.run(&format!("{upgrade} --set settings.stamp=null,settings.envToken=digest,watcher.settle=1s")).ok();
    reader.wait_for_release();
    reader.run("restamp sync").ok();
    assert_eq!(state(), before, "the upgrade");

    reader.run(&commands("install", "helm uninstall")).ok();
    eventually("the release's pods have gone", || reader.run("kubectl -n restamp get pods").ok().stdout.is_empty());
    kubectl.send(&["apply", "--server-side"], &[app::deployment("web")]);
    assert_eq!(state(), before, "the removal");
}

fn the_commands_of_the_other_pages_do_what_those_say(node: &Node) {
    let reader = node.reader_in_shop();
    let kubectl = &reader.kubectl;
    let (_receiver, url, messages) = start_receiver(node);
    fs::write(reader.folder.path().join("webhook-url.txt"), url + "\n").unwrap();
    reader.install();
    let mut web = app::deployment("web");
    container(&mut web)["envFrom"].as_array_mut().unwrap().push(json!({"secretRef": {"name": "db"}}));
    app::set_level(kubectl, "0");
    kubectl.apply(&[secret("db", json!({"password": "hunter2"})), web]);
    app::wait_until_started_with(kubectl, "web", "0");
    let stamp =
        || kubectl.get("deployment/web")["spec"]["template"]["metadata"]["annotations"]["checksum/secret-db"].take();
    let under_the_uid = stamp();

    for (page, text) in [("notifications", "secretName"), ("security", "digest-key"), ("settings", "settingsFrom")] {
        reader.run(&commands(page, text)).ok();
    }
    reader.wait_for_release();

    let freeze_and_end = commands("settings", "hold=true");
    let (freeze, end) = freeze_and_end.split_once('\n').unwrap();
    reader.run(freeze).ok();
    app::set_level(kubectl, "1");
    app::wait_for_output(kubectl, "web", "reread: file=1");
    let held = reader.run("restamp sync");
    assert!(held.code == Some(1) && held.stdout.contains("waiting"), "{held:?}");
    assert_eq!(app::outputs(kubectl, "web"), ["started: variable=0 file=0\nreread: file=1\n"]);
    reader.run(end).ok();
    app::wait_until_started_with(kubectl, "web", "1");
    assert!(under_the_uid.is_string() && stamp().is_string() && stamp() != under_the_uid, "another key");
    eventually("the rollout is posted", || messages.lock().unwrap().contains("shop/deployment/web"));

    reader.run(&commands("pacing", "pacing.enabled")).ok();
    reader.run("kubectl -n restamp rollout status deployment --timeout=140s").ok();
    let uses = reader.run("restamp uses configmap/app");
    assert!(uses.stdout.contains("it is paced"), "{uses:?}");
    app::set_level(kubectl, "2");
    app::wait_until_started_with(kubectl, "web", "2");
}

/// A chat's webhook, which answers until the runtime is dropped. Gives its URL and all that was posted to it.
pub fn start_receiver(node: &Node) -> (Runtime, String, Arc<Mutex<String>>) {
    let (runtime, listener) = (Runtime::new().unwrap(), TcpListener::bind((node.address(), 0)).unwrap());
    let (url, messages) = (format!("http://{}/", listener.local_addr().unwrap()), Arc::new(Mutex::new(String::new())));
    let posted = messages.clone();
    let router = Router::new().route("/", post(async move |body: String| posted.lock().unwrap().push_str(&body)));
    listener.set_nonblocking(true).unwrap();
    runtime.spawn(async { axum::serve(tokio::net::TcpListener::from_std(listener)?, router).await });
    (runtime, url, messages)
}
