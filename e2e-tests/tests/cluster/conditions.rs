//! The conditions on paced workloads, beside Kubernetes' own controllers. None may outlive its cause.

mod argo_cd;
mod reach;
mod removal;

use std::{thread::sleep, time::Duration};

use restamp_e2e::cluster::{Kubectl, eventually, pods};
use serde_json::{Value, json};

use self::{argo_cd::*, reach::*, removal::*};
use crate::{
    Scenario,
    pacing::{deploy, paced, web},
    scenarios,
    scene::{Scene, Stage, Watcher, app},
    workload::{Kind, Workload},
};

pub const SCENARIOS: &[Scenario] = scenarios![
    a_failure_shows_until_its_fix_has_passed_or_the_workload_opts_out,
    a_hold_a_window_a_pause_and_anothers_halt_make_no_tool_wait,
    nor_does_a_lower_order_that_is_paused_in_another_namespace,
    nor_does_a_source_that_is_deleted_while_its_change_waits,
    they_go_while_the_policy_is_down_and_return_with_it,
    one_value_removes_them,
    the_runbooks_command_ends_the_wait_until_the_watcher_is_back,
    the_charts_hook_removes_them_once_the_watcher_and_the_webhook_have_gone,
    an_upgrade_that_takes_workloads_from_the_watcher_clears_them_and_no_others,
    exactly_the_records_with_something_to_tell_reach_the_server,
    a_deployments_change_costs_no_patch_and_afterwards_its_status_reaches_no_server,
    argo_cds_script_judges_as_kubectl_does_and_sees_the_conditions,
];

const KINDS: [Kind; 3] = [Kind::Deployment, Kind::StatefulSet, Kind::DaemonSet];

/// The reasons of a workload that has no condition.
const NONE: &str = "- -";

/// The reasons of `Reconciling` and `ConfigurationCurrent`, with a `!` before one that makes tools wait.
fn reasons(kubectl: &Kubectl, path: &str) -> String {
    let stored = kubectl.get(path);
    let reason = |name: &str| {
        let found = stored["status"]["conditions"].as_array()?.iter().find(|condition| condition["type"] == name)?;
        Some(format!("{}{}", if found["status"] == "True" { "!" } else { "" }, found["reason"].as_str()?))
    };
    ["Reconciling", "ConfigurationCurrent"].map(|name| reason(name).unwrap_or("-".to_owned())).join(" ")
}

#[track_caller]
fn wait_for(kubectl: &Kubectl, path: &str, expected: &str) {
    eventually(&format!("{path} has the conditions {expected}"), || reasons(kubectl, path) == expected);
}

#[track_caller]
fn wait_for_all(scene: &Scene, workloads: &[Workload], expected: &str) {
    workloads.iter().for_each(|workload| wait_for(&scene.kubectl, &workload.path, expected));
}

/// One of each kind, whose pods crash with the level `bad`.
fn each_kind(scene: &Scene) -> [Workload; 3] {
    let workloads = KINDS.map(|kind| {
        let name = format!("{kind:?}").to_lowercase();
        let mut workload = Workload::new(&scene.kubectl, kind, &name, json!({"restamp/track": "true"}));
        pods::fail_on(&mut workload.manifest, &[app("bad")]);
        workload.send(&["apply", "--server-side"]);
        workload
    });
    workloads.iter().for_each(|workload| drop(scene.kubectl.run(&["rollout", "status", &workload.path])));
    workloads
}

/// An edit has given each the change, and they bake for an hour.
fn all_baking<'a>(stage: &'a Stage, mode: &str) -> (Scene<'a>, [Workload; 3], Watcher) {
    let mut values = paced("1h", "10m");
    values["mode"] = mode.into();
    let scene = stage.scene(values);
    let mut workloads = each_kind(&scene);
    scene.set_level("1");
    for workload in &mut workloads {
        workload.manifest["spec"]["template"]["metadata"]["annotations"]["checksum/config"] = "1".into();
        workload.send(&["apply", "--server-side"]);
    }
    let watcher = scene.watcher();
    wait_for_all(&scene, &workloads, "!Baking -");
    (scene, workloads, watcher)
}

fn a_failure_shows_until_its_fix_has_passed_or_the_workload_opts_out(stage: &Stage) {
    let mut values = paced("3s", "10s");
    json_patch::merge(&mut values, &json!({"pinning": {"enabled": true}, "settings": {"pin": "configMaps"}}));
    let scene = stage.scene(values);
    let (kubectl, _watcher) = (&scene.kubectl, scene.watcher());
    let mut workloads = each_kind(&scene);
    eventually("the copy is made", || kubectl.run(&["get", "cm", "--selector=restamp/copy"]).stdout.contains("app-"));
    let mut upgrade = |level: &str| {
        scene.set_level(level);
        for workload in &mut workloads {
            workload.manifest["spec"]["template"]["metadata"]["annotations"]["checksum/config"] = level.into();
        }
        kubectl.send(&["apply", "--server-side"], &workloads.each_ref().map(|it| it.manifest.clone()));
        workloads.each_ref().map(|it| it.path.clone())
    };
    let paths = upgrade("bad");
    paths.iter().for_each(|path| wait_for(kubectl, path, "!Failed Failed"));

    kubectl.run(&["annotate", "--overwrite", &paths[1], "restamp/track=false"]);
    wait_for(kubectl, &paths[1], NONE);
    scene.set_level("1");
    for path in [&paths[0], &paths[2]] {
        wait_for(kubectl, path, NONE);
        assert_eq!(
            kubectl.get(path)["spec"]["template"]["metadata"]["annotations"]["checksum/configmap-app"],
            pods::digest(&app("1"))
        );
    }
}

fn a_hold_a_window_a_pause_and_anothers_halt_make_no_tool_wait(stage: &Stage) {
    let scene = stage.scene(paced("1h", "10s"));
    let (kubectl, _watcher) = (&scene.kubectl, scene.watcher());
    let hour = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs() / 3600;
    let closed = format!("{0:02}:00-{0:02}:01", (hour + 12) % 24);
    let annotations = [
        ("canary", json!({"restamp/order": "-1"})),
        ("next", json!({})),
        ("held", json!({"restamp/hold": "true"})),
        ("nightly", json!({"restamp/window": closed})),
    ];
    deploy(&scene, &annotations.map(|(name, annotations)| web(name, annotations)));
    let wait_for = |name: &str, expected| wait_for(kubectl, &format!("deployment/{name}"), expected);
    scene.set_level("1");
    for (name, expected) in
        [("canary", "!Baking -"), ("next", "!Waiting Waiting"), ("held", "- Held"), ("nightly", "- Window")]
    {
        wait_for(name, expected);
    }
    scene.restamp(kubectl, &["rollout", "pause", "cm/app"]).ok();
    wait_for("next", "- Paused");
    scene.set_level("bad");
    wait_for("canary", "!Failed Failed");
    wait_for("next", "- Halted");

    // Helm finds nothing to wait for in the one, and tells of the failure in the other.
    let helm_waits_for = |name: &str, annotations: Value| {
        let mut helm = kubectl.command("helm");
        helm.args(["install", name, "--take-ownership", "--wait", "--timeout=10s", "--values=-"]);
        helm.arg(restamp_e2e::project_root().join("e2e-tests/tests/cluster/app-chart"));
        restamp_e2e::cluster::run(&mut helm, &json!({"objects": [web(name, annotations)]}).to_string())
    };
    helm_waits_for("next", json!({})).ok();
    let failed = helm_waits_for("canary", json!({"restamp/order": "-1"}));
    assert!(failed.code == Some(1) && failed.stderr.contains("configmap/app is halted"), "{failed:?}");
}

fn nor_does_a_lower_order_that_is_paused_in_another_namespace(stage: &Stage) {
    let mut values = paced("1h", "10m");
    values["namespaces"] = json!(["$NAMESPACE", "$NAMESPACE-prod"]);
    values["policy"] = json!({"namespaceSelector": {"matchLabels": null}});
    values["watcher"]["namespace"] = "".into();
    let dev = stage.scene(values);
    let prod = stage.plane.admin(&format!("{}-prod", dev.namespace));
    for (kubectl, order) in [(&dev.kubectl, "0"), (&prod, "1")] {
        kubectl.apply(&[app("0"), web("web", json!({"restamp/order": order}))]);
        kubectl.run(&["rollout", "status", "deployment/web"]);
        kubectl.apply(&[app("1")]);
        kubectl.merge("deployment/web", &json!({}));
    }
    dev.restamp(&dev.kubectl, &["rollout", "pause", "cm/app"]).ok();
    // Its own record does not show the pause.
    wait_for(&prod, "deployment/web", "!Waiting Waiting");
    let _watcher = dev.watcher();
    wait_for(&prod, "deployment/web", "Blocked Waiting");
    dev.restamp(&dev.kubectl, &["rollout", "resume", "cm/app"]).ok();
    wait_for(&prod, "deployment/web", "!Waiting Waiting");
}

/// The record goes on saying that the change waits for its turn.
fn nor_does_a_source_that_is_deleted_while_its_change_waits(stage: &Stage) {
    let scene = stage.scene(paced("1h", "10m"));
    let kubectl = &scene.kubectl;
    deploy(&scene, &[web("web", json!({}))]);
    scene.set_level("1");
    kubectl.merge("deployment/web", &json!({}));
    wait_for(kubectl, "deployment/web", "!Waiting Waiting");
    kubectl.run(&["delete", "configmap/app"]);
    let _watcher = scene.watcher();
    eventually("no tool waits", || !reasons(kubectl, "deployment/web").starts_with('!'));
    scene.set_level("1");
    wait_for(kubectl, "deployment/web", "!Baking -");
}

/// Long enough for a loop between the policy, the watcher and a controller to show.
#[track_caller]
fn assert_at_rest(workloads: &[Workload]) {
    let versions = || Vec::from_iter(workloads.iter().map(Workload::resource_version));
    eventually("nothing writes the workloads", || {
        let before = versions();
        sleep(Duration::from_secs(3));
        versions() == before
    });
}
