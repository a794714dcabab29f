//! When restamp is down, turned off or removed.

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
    let pod = &job["spec"]["template"]["spec"];
    let account = stage.plane.service_account(&scene.namespace, pod["serviceAccountName"].as_str().unwrap());
    let hook = || {
        let mut command = account.command(workspace_binary("restamp"));
        command.args(pod["containers"][0]["args"].as_array().unwrap().iter().map(|it| it.as_str().unwrap()));
        command
    };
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

pub fn an_upgrade_that_stops_the_watcher_runs_the_hook(stage: &Stage) {
    let admin = stage.plane.admin("stopping-server");
    let hooks_after = |watcher: Value| {
        let nowhere = json!({"namespaceSelector": {"matchLabels": {"no": "where"}}});
        let values = json!({"mode": "standalone", "policy": nowhere, "watcher": watcher});
        Installation::helm(
            admin.command("helm").args(["upgrade", "--install", "--create-namespace"]),
            "stopping",
            &values,
        )
        .ok();
        let hooks = run(admin.command("helm").args(["get", "hooks", "stopping"]), "").ok().stdout;
        ["post-delete", "post-upgrade"].into_iter().filter(|event| hooks.contains(event)).collect::<String>()
    };
    for stopped in [json!({"enabled": false}), json!({"dryRun": true})] {
        assert_eq!(hooks_after(json!({})), "post-delete");
        assert_eq!(hooks_after(stopped.clone()), "post-upgrade");
        assert_eq!(hooks_after(stopped), "", "there is nothing more to remove");
    }
}
