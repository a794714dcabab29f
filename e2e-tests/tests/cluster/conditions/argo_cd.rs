//! The health script of `examples/argocd-cm.yaml`, on Lua 5.1, which is the version that Argo CD embeds.

use std::process::Command;

use restamp_e2e::{
    cluster::{manual::commands, run},
    objects::config_map,
    project_root,
};

use super::*;
use crate::scene::shell;

/// Argo CD gives a script the object, and none of the libraries for strings and numbers.
const RUNNER: &str = r#"
local script = assert(loadstring(SCRIPT))
getmetatable("").__index = nil
local health = setfenv(script, {obj = OBJECT, ipairs = ipairs, pairs = pairs, table = table})()
print(health.status .. ": " .. (health.message or ""))"#;

fn lua(value: &Value) -> String {
    let table = |entries: Vec<String>| format!("{{{}}}", entries.join(", "));
    match value {
        Value::Null => "nil".to_owned(),
        Value::String(text) => format!("[====[{text}]====]"),
        Value::Array(items) => table(items.iter().map(lua).collect()),
        Value::Object(fields) => {
            table(fields.iter().map(|(name, it)| format!("[ [====[{name}]====] ] = {}", lua(it))).collect())
        }
        Value::Bool(_) | Value::Number(_) => value.to_string(),
    }
}

pub fn argo_cds_script_judges_as_kubectl_does_and_sees_the_conditions(stage: &Stage) {
    let scene = stage.scene(paced("1h", "10s"));
    let kubectl = &scene.kubectl;
    kubectl.apply(&[config_map("argocd-cm", json!({}))]);
    let install = commands("deployment-tools", "argocd-cm").replace("-n argocd ", "");
    run(shell(kubectl, &install).current_dir(project_root()), "").ok();
    let scripts = kubectl.get("configmap/argocd-cm")["data"].take();
    let health = |workload: &Workload| {
        let stored = workload.stored();
        let script = &scripts[format!("resource.customizations.health.apps_{}", stored["kind"].as_str().unwrap())];
        let program = format!("local SCRIPT, OBJECT = {}, {}{RUNNER}", lua(script), lua(&stored));
        run(Command::new("lua").arg("-"), &program).ok().stdout
    };
    let wait_until = |workload: &Workload, words: &str| {
        eventually(&format!("{} is {words}", workload.path), || health(workload).starts_with(words));
    };
    let assert_agrees_with_kubectl = |workloads: &[Workload], is_complete: bool| {
        assert_at_rest(workloads);
        for workload in workloads {
            let theirs = kubectl.run(&["rollout", "status", "--watch=false", &workload.path]).stdout;
            assert_eq!(!theirs.starts_with("Waiting"), is_complete, "{theirs}");
            assert!(health(workload).starts_with(if is_complete { "Healthy" } else { "Progressing" }), "{theirs}");
        }
    };

    let workloads = each_kind(&scene);
    assert_agrees_with_kubectl(&workloads, true);
    for workload in &workloads {
        kubectl
            .merge(&workload.path, &json!({"spec": {"template": {"metadata": {"annotations": {pods::BROKEN: ""}}}}}));
    }
    assert_agrees_with_kubectl(&workloads, false);
    kubectl.merge(&workloads[0].path, &json!({"spec": {"progressDeadlineSeconds": 1}}));
    wait_until(&workloads[0], "Degraded");
    kubectl.run(&["rollout", "pause", &workloads[0].path]);
    wait_until(&workloads[0], "Suspended");
    workloads.iter().for_each(|workload| drop(workload.send(&["delete"])));

    let _watcher = scene.watcher();
    let [first, second] = [("first", "0"), ("second", "1")].map(|(name, order)| {
        let mut workload = Workload::new(kubectl, Kind::Deployment, name, json!({}));
        workload.manifest = web(name, json!({"restamp/order": order}));
        workload.send(&["apply"]);
        wait_until(&workload, "Healthy");
        workload
    });
    scene.set_level("1");
    wait_until(&second, "Progressing: restamp: the change of configmap/app waits");
    scene.set_level("bad");
    wait_until(&first, "Degraded: restamp: configmap/app is halted");
    wait_until(&second, "Healthy: restamp: configmap/app is halted");
}
