//! `restamp render`, against kubectl's own reading, the policy, the garbage collector and Helm.

use std::{env, fs};

use restamp_e2e::{
    cluster::{Finished, eventually, run},
    project_root, workspace_binary,
};
use serde_json::{Value, json};

use crate::{
    Scenario, scenarios,
    scene::{Scene, Stage, app, db},
    workload::{Kind, Workload},
};

pub const SCENARIOS: &[Scenario] = scenarios![
    every_value_means_the_same_to_kubectl,
    admitting_the_output_rolls_nothing_further,
    a_secret_is_stamped_as_the_api_server_stores_it,
    what_is_owned_goes_with_its_owner,
    a_namespaced_owner_owns_what_the_api_server_keeps_in_namespaces,
    helm_3_runs_it_as_a_post_renderer,
    helm_4_runs_it_as_a_plugin
];

const PLAIN: &str = "--secret-digest=plain";

fn render(scene: &Scene, input: &str) -> String {
    attempt(scene, &[PLAIN], input).ok().stdout
}

fn attempt(scene: &Scene, flags: &[&str], input: &str) -> Finished {
    run(scene.kubectl.command(workspace_binary("restamp")).arg("render").args(flags), input)
}

fn every_value_means_the_same_to_kubectl(stage: &Stage) {
    let scene = stage.bare_scene(json!({}));
    let read = |text: &str| -> Vec<Value> {
        let output =
            scene.kubectl.attempt(&["label", "--local", "--filename=-", "--output=json", "a=b"], text).ok().stdout;
        serde_json::Deserializer::from_str(&output).into_iter().map(Result::unwrap).collect()
    };
    let sample = fs::read_to_string(project_root().join("cli/tests/values.yaml")).unwrap();
    let expected: Value =
        serde_json::from_slice(&fs::read(project_root().join("cli/tests/values.json")).unwrap()).unwrap();
    assert_eq!(read(&sample)[0]["spec"], expected, "values.json is not what kubectl makes of values.yaml");

    let mut rng = fastrand::Rng::with_seed(1);
    let pieces = [
        "0", "1", "8", "e", "x", "b", "o", "_", ".", "-", "+", ":", " ", "\n", "#", "y", "\"", "\\", "\t", "\r", "é",
        "\u{85}", "\u{2028}", "---", "<<", "\u{feff}", "~",
    ];
    let mut text = |pieces: &[&str]| -> String { (0..rng.usize(1..6)).map(|_| *rng.choice(pieces).unwrap()).collect() };
    let fleet = json!({"apiVersion": "example.com/v1", "kind": "Fleet", "metadata": {"name": "f"}});
    let mut strings = fleet.clone();
    strings["spec"] = (0..3000).map(|_| json!({text(&pieces): text(&pieces)})).collect();
    let plain: String =
        (0..20_000).map(|_| format!("- {}\n", text(&pieces[..11]))).filter(|line| line != "- -\n").collect();
    let scalars = format!("apiVersion: example.com/v1\nkind: Fleet\nmetadata: {{name: f}}\nspec:\n{plain}");

    let line_ends = ["\n", "\r\n", "\r\r\n"].map(|end| format!("\u{feff}{}", sample.replace('\n', end)));
    let bare_list = json!({"kind": "List", "items": [fleet]}).to_string();
    let json_then_yaml = format!("{fleet}\n{sample}");

    for input in line_ends.into_iter().chain([bare_list, json_then_yaml, strings.to_string(), scalars]) {
        let (before, after) = (read(&input), read(&render(&scene, &input)));
        assert_eq!(json_patch::diff(&before.into(), &after.into()).0, []);
    }
}

fn admitting_the_output_rolls_nothing_further(stage: &Stage) {
    let scene = stage.scene(json!({"settings": {"secretDigest": "plain"}}));
    let web = Workload::new(&scene.kubectl, Kind::Deployment, "web", json!({"restamp/track": "true"}));
    for (level, revisions) in [("0", 1), ("0", 1), ("1", 2)] {
        let rendered = render(&scene, &format!("{}{}{}", web.manifest, app(level), db("0")));
        scene.kubectl.attempt(&["apply", "--filename=-"], &rendered).ok();
        web.assert_current_at(revisions);
        assert_eq!(scene.kubectl.attempt(&["diff", "--filename=-"], &rendered).ok().stdout, "");
    }
}

fn a_secret_is_stamped_as_the_api_server_stores_it(stage: &Stage) {
    let scene = stage.bare_scene(json!({}));
    let web = Workload::new(&scene.kubectl, Kind::Deployment, "web", json!({"restamp/track": "true"})).manifest;
    let mut typed = db("0");
    typed["data"]["password"] = "cGFzc3dv\ncmR=".into();
    scene.kubectl.apply(&[typed.clone()]);
    let stamps = |secret: Value| {
        let rendered = render(&scene, &format!("{web}{secret}"));
        rendered.lines().find(|line| line.contains("checksum/secret-db:")).expect("a stamp").to_owned()
    };
    let mut stored = db("0");
    stored["data"] = scene.kubectl.get("secret/db")["data"].take();
    assert_ne!(stored, typed);
    assert_eq!(stamps(typed), stamps(stored));
}

/// A file with a new ServiceAccount, as kubectl prints it.
fn owner(scene: &Scene) -> tempfile::NamedTempFile {
    let file = tempfile::NamedTempFile::new().unwrap();
    scene.kubectl.run(&["create", "serviceaccount", "owner"]);
    fs::write(&file, scene.kubectl.run(&["get", "serviceaccount/owner", "--output=yaml"]).stdout).unwrap();
    file
}

fn what_is_owned_goes_with_its_owner(stage: &Stage) {
    let scene = stage.bare_scene(json!({}));
    let owner = owner(&scene);
    let web = Workload::new(&scene.kubectl, Kind::Deployment, "web", json!({"restamp/track": "true"}));
    let flags = ["--strict", PLAIN, "-n", &scene.namespace, "--owner", owner.path().to_str().unwrap()];
    let rendered = attempt(&scene, &flags, &format!("{}{}{}", web.manifest, app("0"), db("0"))).ok().stdout;
    scene.kubectl.attempt(&["apply", "--filename=-"], &rendered).ok();
    web.assert_revisions(1);
    let left = || {
        let objects = ["deployment/web", "configmap/app", "secret/db"];
        scene
            .kubectl
            .run(&[&["get", "--ignore-not-found", "--output=name"], &objects[..]].concat())
            .stdout
            .lines()
            .count()
    };
    assert_eq!(left(), 3);
    scene.kubectl.run(&["delete", "serviceaccount/owner"]);
    eventually("the garbage collector has taken them", || left() == 0);
}

fn a_namespaced_owner_owns_what_the_api_server_keeps_in_namespaces(stage: &Stage) {
    let scene = stage.bare_scene(json!({}));
    let owner = owner(&scene);
    let flags = ["--strict", "-n", &scene.namespace, "--owner", owner.path().to_str().unwrap()];
    let resources = scene.kubectl.run(&["api-resources", "--no-headers"]).stdout;
    let definitions = scene.kubectl.run(&["get", "crds", "--output=name"]).stdout;
    let mut checked = 0;
    for row in resources.lines().map(|line| Vec::from_iter(line.split_whitespace())) {
        let [name, .., api_version, namespaced, kind] = row[..] else { panic!("{row:?}") };
        if !definitions.contains(&format!("/{name}.")) {
            let object = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "x"}});
            let rendered = attempt(&scene, &flags, &object.to_string());
            assert_eq!(rendered.code == Some(0), namespaced == "true", "{kind}: {}", rendered.stderr);
            assert_eq!(rendered.stderr.contains("is cluster-scoped"), namespaced == "false", "{kind}");
            checked += 1;
        }
    }
    assert!(checked > 50, "{resources}");
}

fn helm_3_runs_it_as_a_post_renderer(stage: &Stage) {
    upgrades_roll_with_no_policy(stage, "helm3", &[], &["--post-renderer=restamp", "--post-renderer-args=render"]);
}

fn helm_4_runs_it_as_a_plugin(stage: &Stage) {
    upgrades_roll_with_no_policy(stage, "helm", &["render/helm-plugin"], &["--post-renderer=restamp"]);
}

fn upgrades_roll_with_no_policy(stage: &Stage, program: &str, plugins: &[&str], flags: &[&str]) {
    let scene = stage.bare_scene(json!({}));
    scene.kubectl.run(&["delete", "configmap/app", "secret/db"]);
    let home = tempfile::tempdir().unwrap();
    let helm = || {
        let folder = workspace_binary("restamp").parent().unwrap().to_owned();
        let path = env::join_paths([folder].into_iter().chain(env::split_paths(&env::var_os("PATH").unwrap())));
        let mut helm = scene.kubectl.command(program);
        helm.current_dir(project_root()).env("PATH", path.unwrap()).env("HELM_DATA_HOME", home.path());
        helm
    };
    for plugin in plugins {
        run(helm().args(["plugin", "install", plugin]), "").ok();
    }
    let web = Workload::new(&scene.kubectl, Kind::Deployment, "web", json!({}));
    let upgrade = |objects: Value| {
        let mut helm = helm();
        helm.args(["upgrade", "--install", "--values=-", "app", "e2e-tests/tests/cluster/app-chart"]);
        helm.args(flags).args(["--post-renderer-args=--track=all", "--post-renderer-args=--strict"]);
        helm.arg(format!("--post-renderer-args={PLAIN}"));
        run(&mut helm, &json!({"objects": objects}).to_string())
    };
    for (level, revisions) in [("0", 1), ("0", 1), ("1", 2)] {
        upgrade(json!([web.manifest, app(level), db("0")])).ok();
        web.assert_revisions(revisions);
    }
    assert_eq!(
        upgrade(json!([web.manifest, app("2")])).code,
        Some(1),
        "--strict must stop a chart that lacks a source"
    );
    assert_eq!(scene.kubectl.get("configmap/app")["data"]["level"], "1");
}
