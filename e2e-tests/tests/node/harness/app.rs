//! A tracked busybox app whose output shows what it read.
//!
//! It takes `level` from the ConfigMap `app`, as a variable and as a file. It prints
//! `started: variable=L file=L`, and then `reread: file=L` whenever the file changes.
//! If the variable is [`CRASH`], it exits after the first line.

use std::collections::BTreeSet;

use restamp_e2e::{
    cluster::{Kubectl, eventually},
    objects::{self, config_map, container, secret},
};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

pub const CRASH: &str = "oops";

const SCRIPT: &str = r#"
file=$(cat /config/level)
echo "started: variable=$level file=$file"
test "$level" != oops || exit 1
while sleep 1; do
  now=$(cat /config/level)
  test "$now" = "$file" || { file=$now; echo "reread: file=$file"; }
done"#;

pub fn set_level(kubectl: &Kubectl, level: &str) {
    kubectl.apply(&[config_map("app", json!({"level": level}))]);
}

pub fn set_password(kubectl: &Kubectl, password: &str) {
    kubectl.apply(&[secret("db", json!({"password": password}))]);
}

/// What anyone can compute from a guess at that Secret, as docs/stamps.md has it.
pub fn plain_digest(password: &str) -> String {
    Sha256::digest(format!("password: {password}\n")).iter().map(|byte| format!("{byte:02x}")).collect()
}

/// The Deployment with the Secret `db` too. After its first line it prints `password=P`.
pub fn with_password(name: &str) -> Value {
    let mut workload =
        with_script(name, &SCRIPT.replace("\ntest \"$level\"", "\necho password=$password\ntest \"$level\""));
    container(&mut workload)["envFrom"].as_array_mut().unwrap().push(json!({"secretRef": {"name": "db"}}));
    workload
}

/// Its pods have the label `app=NAME`.
pub fn deployment(name: &str) -> Value {
    with_script(name, SCRIPT)
}

pub fn stateful_set(name: &str) -> Value {
    let mut workload = deployment(name);
    workload["kind"] = "StatefulSet".into();
    workload
}

/// The Deployment with another program, which has the same variable and file.
pub fn with_script(name: &str, script: &str) -> Value {
    let mut workload = objects::deployment(name, json!({"restamp/track": "true"}), &["configmap/app"]);
    let mounts = json!([{"name": "config", "mountPath": "/config"}]);
    let program = json!({"image": "busybox:1.37", "command": ["sh", "-c", script], "volumeMounts": mounts});
    json_patch::merge(container(&mut workload), &program);
    let pod =
        json!({"terminationGracePeriodSeconds": 1, "volumes": [{"name": "config", "configMap": {"name": "app"}}]});
    json_patch::merge(&mut workload["spec"]["template"]["spec"], &pod);
    workload
}

pub fn pods(kubectl: &Kubectl, selector: &str) -> Vec<Value> {
    let mut list = kubectl.run(&["get", "pods", "--selector", selector, "--output=json"]).json();
    serde_json::from_value(list["items"].take()).unwrap()
}

/// What the latest container of each of the workload's pods has printed, by the pods' names.
pub fn outputs(kubectl: &Kubectl, name: &str) -> Vec<String> {
    let logs = |pod: &Value| kubectl.attempt(&["logs", pod["metadata"]["name"].as_str().unwrap()], "").stdout;
    pods(kubectl, &format!("app={name}")).iter().map(logs).collect()
}

/// The ids of the workload's containers. Any restart changes them.
pub fn containers(kubectl: &Kubectl, name: &str) -> BTreeSet<String> {
    let id = |pod: &Value| pod["status"]["containerStatuses"][0]["containerID"].to_string();
    pods(kubectl, &format!("app={name}")).iter().map(id).collect()
}

/// Waits until the workload has pods, and each has started with this level in both variable and file.
#[track_caller]
pub fn wait_until_started_with(kubectl: &Kubectl, name: &str, level: &str) {
    let line = format!("started: variable={level} file={level}\n");
    eventually(&format!("every pod of {name} has started with the level {level}"), || {
        let outputs = outputs(kubectl, name);
        !outputs.is_empty() && outputs.iter().all(|output| output.starts_with(&line))
    });
}

/// Waits until each of the workload's pods has printed `text`.
#[track_caller]
pub fn wait_for_output(kubectl: &Kubectl, name: &str, text: &str) {
    eventually(&format!("every pod of {name} has printed {text:?}"), || {
        let outputs = outputs(kubectl, name);
        !outputs.is_empty() && outputs.iter().all(|output| output.contains(text))
    });
}

/// `workload` is such as `deployment/web`.
#[track_caller]
pub fn wait_until_rolled_out(kubectl: &Kubectl, workload: &str) {
    kubectl.run(&["rollout", "status", workload, "--timeout=140s"]);
}
