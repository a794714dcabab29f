//! When restamp is down, turned off or removed.

use std::process::Command;

use restamp_e2e::{
    cluster::{Installation, Process, manual::commands, run},
    workspace_binary,
};

use super::*;
use crate::scene::shell;

pub fn they_go_while_the_policy_is_down_and_return_with_it(stage: &Stage) {
    let (mut scene, workloads, _watcher) = all_baking(stage, "kubewarden");
    assert_at_rest(&workloads);
    scene.server().process.kill();
    scene.set_level("2");
    wait_for_all(&scene, &workloads, NONE);
    scene.server().restart();
    for workload in &workloads {
        eventually("the new change shows", || reasons(&scene.kubectl, &workload.path).starts_with('!'));
    }
}

pub fn one_value_removes_them(stage: &Stage) {
    let (mut scene, workloads, watcher) = all_baking(stage, "kubewarden");
    drop(watcher);
    let values = json!({
        "pacing": {"enabled": true, "bake": "1h", "conditions": false},
        "policy": {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": scene.namespace}}},
        "watcher": {"namespace": scene.namespace},
    });
    scene.chart = Installation::render(&scene.namespace, &values);
    scene.chart.grant(&stage.plane);
    // The new watcher starts before the rule has gone.
    let _watcher = scene.watcher();
    scene.install();
    wait_for_all(&scene, &workloads, NONE);
    scene.kubectl.run(&["scale", "--replicas=2", &workloads[0].path, &workloads[1].path]);
    assert_at_rest(&workloads);
    wait_for_all(&scene, &workloads, NONE);
    assert!(workloads[0].stored().to_string().contains(r#"\"verdict\":\"pending\""#), "the change is still under way");
}

pub fn the_runbooks_command_ends_the_wait_until_the_watcher_is_back(stage: &Stage) {
    let (mut scene, workloads, watcher) = all_baking(stage, "standalone");
    let script = commands("on-call", "--subresource=status").replace("-n shop", &format!("-n {}", scene.namespace));
    let clear =
        |path: &str| run(&mut shell(&stage.plane.admin("default"), &script.replace("deployment/web", path)), "");
    drop(watcher);
    workloads.iter().for_each(|workload| drop(clear(&workload.path).ok()));
    scene.kubectl.run(&["scale", "--replicas=2", &workloads[0].path, &workloads[1].path]);
    assert_at_rest(&workloads);
    assert_eq!(workloads.each_ref().map(|it| reasons(&scene.kubectl, &it.path)), ["Dismissed -"; 3]);

    let watcher = scene.watcher();
    wait_for_all(&scene, &workloads, "!Baking -");
    drop(watcher);
    scene.server().process.kill();
    for workload in &workloads {
        clear(&workload.path).ok();
        assert_eq!(reasons(&scene.kubectl, &workload.path), "Dismissed -");
    }
}

pub fn the_charts_hook_removes_them_once_the_watcher_and_the_webhook_have_gone(stage: &Stage) {
    let (scene, workloads, watcher) = all_baking(stage, "kubewarden");
    drop(watcher);
    let job = scene.chart.part("cleanup", "Job");
    assert_eq!(job["metadata"]["annotations"]["helm.sh/hook"], "post-delete");
    let hook = || command_of(job, stage);
    let installed = [scene.chart.part("watcher", "Deployment").clone()];
    scene.kubectl.apply(&installed);
    assert!(run(&mut hook(), "").ok().stderr.contains("the conditions stay"), "as when a render is applied");
    scene.kubectl.send(&["delete"], &installed);

    // Kubewarden's controller is slow to remove the webhook.
    let _hook = Process::start(hook());
    assert_at_rest(&workloads);
    wait_for_all(&scene, &workloads, "!Baking -");
    scene.kubectl.run(&["delete", "mutatingwebhookconfiguration", &scene.namespace]);
    wait_for_all(&scene, &workloads, NONE);
    run(&mut hook(), "").ok();
}

pub fn an_upgrade_that_takes_workloads_from_the_watcher_clears_them_and_no_others(stage: &Stage) {
    let admin = stage.plane.admin("narrowing-server");
    let stale = json!({"status": {"conditions": [
        {"type": "Reconciling", "status": "True", "reason": "Waiting", "message": "restamp: it waits"},
    ]}});
    // Were they the whole cluster's, the hook would clear other scenarios' workloads.
    let [east, west, gone] = ["narrowing-east", "narrowing-west", "narrowing-gone"];
    for namespace in [east, west, gone] {
        admin.run(&["create", "namespace", namespace]);
    }
    let workloads =
        [(east, Kind::Deployment), (east, Kind::DaemonSet), (west, Kind::Deployment)].map(|(namespace, kind)| {
            let kubectl = stage.plane.admin(namespace);
            let workload = Workload::new(&kubectl, kind, "web", json!({}));
            workload.send(&["apply", "--server-side"]);
            assert_at_rest(std::slice::from_ref(&workload));
            (kubectl, workload.path)
        });
    let hook_of = |mut values: Value| {
        values["mode"] = "standalone".into();
        values["policy"] = json!({"namespaceSelector": {"matchLabels": {"no": "where"}}});
        let upgrade = ["upgrade", "--install", "--create-namespace", "--no-hooks"];
        Installation::helm(admin.command("helm").args(upgrade), "narrowing", &values).ok();
        let hooks = run(admin.command("helm").args(["get", "hooks", "narrowing"]), "").ok().stdout;
        let of_upgrades = hooks.split("\n---\n").filter(|hook| hook.contains("post-upgrade"));
        Some(Vec::from_iter(of_upgrades).join("\n---\n")).filter(|hooks| !hooks.is_empty())
    };
    let left_after = |values: Value| {
        for (kubectl, path) in &workloads {
            kubectl.run(&["patch", path, "--subresource=status", "--patch", &stale.to_string()]);
        }
        if let Some(hook) = hook_of(values).map(|hook| Installation::of_manifest(&hook)) {
            let (jobs, rights): (Vec<_>, Vec<_>) = hook.objects().iter().cloned().partition(|it| it["kind"] == "Job");
            stage.plane.admin("default").send(&["apply", "--server-side"], &rights);
            run(&mut command_of(&jobs[0], stage), "").ok();
        }
        workloads.each_ref().map(|(kubectl, path)| reasons(kubectl, path) != NONE)
    };

    let both = json!({"namespaces": [east, west]});
    assert_eq!(hook_of(json!({"namespaces": [east, west, gone]})), None);
    admin.run(&["delete", "namespace", gone, "--wait=false"]);
    for (values, left) in [
        (json!({"namespaces": [east]}), [true, true, false]),
        (json!({"namespaces": [east, west], "excludedWorkloads": ["DaemonSet"]}), [true, false, true]),
        (json!({"namespaces": [east, west], "watcher": {"enabled": false}}), [false; 3]),
        (json!({"namespaces": [east, west], "watcher": {"dryRun": true}}), [false; 3]),
    ] {
        assert_eq!(left_after(values.clone()), left, "{values}");
        assert_eq!(hook_of(values), None, "there is nothing more to remove");
        assert_eq!(hook_of(both.clone()), None, "the watcher loses nothing");
    }
    assert_eq!(hook_of(json!({})), None);
    assert!(hook_of(both).unwrap().contains("--all-namespaces"));
}

/// What a hook's Job runs, with its account.
fn command_of(job: &Value, stage: &Stage) -> Command {
    let (pod, namespace) = (&job["spec"]["template"]["spec"], job["metadata"]["namespace"].as_str().unwrap());
    let account = stage.plane.service_account(namespace, pod["serviceAccountName"].as_str().unwrap());
    let mut command = account.command(workspace_binary("restamp"));
    command.args(pod["containers"][0]["args"].as_array().unwrap().iter().map(|it| it.as_str().unwrap()));
    command
}
