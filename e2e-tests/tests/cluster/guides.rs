//! The blocks of the guides that need no container, taken from their pages. `node/guides.rs` runs the others.

use std::{fs, os::unix::fs::symlink};

use restamp_e2e::{
    cluster::{
        Installation, eventually,
        manual::{blocks, commands},
        run,
    },
    project_root, workspace_binary,
};
use serde_json::json;
use tempfile::TempDir;

use crate::{
    Scenario,
    pacing::paced,
    scenarios,
    scene::{Stage, app, db, shell},
    workload::{Kind, Workload, kubewarden_definitions},
};

pub const SCENARIOS: &[Scenario] = scenarios![
    the_installed_command_becomes_a_plugin_and_completes,
    the_install_under_kubewarden_becomes_active_and_rolls_a_change,
    the_kustomize_recipe_restarts_nothing_and_makes_a_charts_change_wait,
];

/// `cargo install` would build a release for minutes, so the binary under test stands in for what it installs.
fn the_installed_command_becomes_a_plugin_and_completes(stage: &Stage) {
    let (script, home) = (commands("install", "cargo install"), TempDir::new().unwrap());
    let (_, after_the_build) = script.split_once('\n').unwrap();
    fs::create_dir_all(home.path().join(".cargo/bin")).unwrap();
    symlink(workspace_binary("restamp"), home.path().join(".cargo/bin/restamp")).unwrap();
    let script = format!("PATH=~/.cargo/bin:$PATH\n{after_the_build}complete -p restamp; kubectl restamp sync --help");
    let printed = run(shell(&stage.plane.admin("default"), &script).env("HOME", home.path()), "").ok().stdout;
    assert!(printed.contains("Usage: kubectl restamp sync"), "{printed}");
}

/// On a cluster of its own, since other scenarios need one without Kubewarden.
fn the_install_under_kubewarden_becomes_active_and_rolls_a_change(shared: &Stage) {
    let stage = Stage::start(shared.server);
    kubewarden_definitions().into_iter().for_each(|definition| stage.define(definition));
    let admin = stage.plane.admin("default");
    admin.run(&["create", "namespace", "kubewarden"]);
    let unpublished = format!("charts/restamp --set global.imageRegistry={}", Installation::REGISTRY);
    let script =
        commands("install", "PolicyActive").replace("oci://registry.example.com/restamp-chart/restamp", &unpublished);
    let (install, wait) = script.split_once("kubectl wait").unwrap();
    run(shell(&admin, install).current_dir(project_root()), "").ok();

    // The controller's part.
    let manifest = run(&mut shell(&admin, "helm get manifest restamp -n kubewarden"), "").ok().stdout;
    let chart = Installation::of_manifest(&manifest);
    let _server = chart.serve(stage.server, &stage.plane, "default");
    let policy = format!(
        "clusteradmissionpolicy/{}",
        chart.object("ClusterAdmissionPolicy")["metadata"]["name"].as_str().unwrap()
    );
    admin.merge(&policy, &json!({"status": {"conditions": [{"type": "PolicyActive", "status": "True"}]}}));
    run(&mut shell(&admin, &format!("kubectl wait{wait}")), "").ok();

    let _watcher = chart.start_watcher(&chart.watcher_account(&stage.plane));
    admin.apply(&[app("0"), db("0")]);
    let web = Workload::running(&admin, Kind::Deployment, "web");
    admin.apply(&[app("1")]);
    eventually("the watcher has rolled the workload", || web.revisions() == 2);
    web.assert_current_at(2);
}

/// No watcher runs, so a change that waits for its turn never gets one.
fn the_kustomize_recipe_restarts_nothing_and_makes_a_charts_change_wait(stage: &Stage) {
    let (scene, folder) = (stage.scene(paced("1s", "10m")), TempDir::new().unwrap());
    let web = Workload::new(&scene.kubectl, Kind::Deployment, "web", json!({"restamp/track": "true"}));
    let deploy = |level: &str, recipe: &str| {
        let mut rendered = web.manifest.clone();
        rendered["spec"]["template"]["metadata"]["annotations"]["checksum/config"] = format!("sum-{level}").into();
        fs::write(folder.path().join("chart.yaml"), format!("{}\n---\n{rendered}", app(level))).unwrap();
        fs::write(folder.path().join("kustomization.yaml"), format!("resources: [chart.yaml]\n{recipe}")).unwrap();
        let script = "kubectl kustomize | kubectl apply --server-side --force-conflicts --filename=-";
        run(shell(&scene.kubectl, script).current_dir(&folder), "").ok().stderr
    };
    deploy("0", "");
    let warning = deploy("1", "");
    assert!(warning.contains("checksum/config"), "{warning}");
    web.assert_current_at(2);

    let recipe = blocks("docs/other-controllers.md", "yaml").remove(0).replace("PRESENT VALUE", "sum-1");
    deploy("1", &recipe);
    web.assert_current_at(2);
    deploy("2", &recipe);
    web.assert_revisions(2);
    let status = scene.restamp(&scene.kubectl, &["status"]);
    assert!(status.stdout.contains("waiting"), "{status:?}");
}
