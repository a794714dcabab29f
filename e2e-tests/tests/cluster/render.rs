//! `restamp render`, against kubectl's own reading and against the policy.

use std::fs;

use restamp_e2e::{cluster::run, project_root, workspace_binary};
use serde_json::{Value, json};

use crate::{
    Scenario, scenarios,
    scene::{Scene, Stage, app, db},
    workload::{Kind, Workload},
};

pub const SCENARIOS: &[Scenario] =
    scenarios![every_value_means_the_same_to_kubectl, admitting_the_output_rolls_nothing_further];

fn render(scene: &Scene, input: &str) -> String {
    run(scene.kubectl.command(workspace_binary("restamp")).arg("render"), input).ok().stdout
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

    for input in [sample.clone(), format!("\u{feff}{}", sample.replace('\n', "\r\n")), strings.to_string(), scalars] {
        let (before, after) = (read(&input), read(&render(&scene, &input)));
        assert_eq!(json_patch::diff(&before.into(), &after.into()).0, []);
    }
}

fn admitting_the_output_rolls_nothing_further(stage: &Stage) {
    let scene = stage.scene(json!({}));
    let web = Workload::new(&scene.kubectl, Kind::Deployment, "web", json!({"restamp/track": "true"}));
    for (level, revisions) in [("0", 1), ("0", 1), ("1", 2)] {
        let rendered = render(&scene, &format!("{}{}{}", web.manifest, app(level), db("0")));
        scene.kubectl.attempt(&["apply", "--filename=-"], &rendered).ok();
        web.assert_current_at(revisions);
        assert_eq!(scene.kubectl.attempt(&["diff", "--filename=-"], &rendered).ok().stdout, "");
    }
}
