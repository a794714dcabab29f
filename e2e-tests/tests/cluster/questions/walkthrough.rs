//! Runs each `console` block of `docs/walkthrough.md`, and compares what it prints with the page.

use std::{
    fs,
    thread::sleep,
    time::{Duration, Instant},
};

use restamp_e2e::{
    cluster::{pods, run},
    project_root,
};
use serde::Deserialize;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::shell;
use crate::scene::{Stage, app};

const MANIFESTS: &str = "examples/shop.yaml";
const NAMESPACE: &str = "shop";
const PRELUDE: &str = r#"exec 2>&1; restamp() { command restamp "$@" --settings policy.json; }"#;

/// These write nothing, and are repeated until the controllers have caught up with the page.
const QUESTIONS: [&str; 3] = ["restamp status", "restamp explain", "restamp uses"];
const PATIENCE: Duration = Duration::from_secs(120);

pub fn the_walkthrough_shows_what_its_commands_print(stage: &Stage) {
    let page = fs::read_to_string(project_root().join("docs/walkthrough.md")).unwrap();
    let mut values: Value = yaml_serde::from_str(blocks(&page, "yaml").next().unwrap()).unwrap();
    // The scene runs the policy server and the watcher itself, as the chart's pods would.
    assert_eq!(values.as_object_mut().unwrap().remove("mode"), Some(json!("standalone")));
    let scene = stage.scene(values);
    scene.kubectl.run(&["delete", "configmap/app", "secret/db"]);
    let _watcher = scene.watcher();
    let folder = folder_with_manifests();
    // The stage has many installations, and a reader's cluster only the one to find.
    fs::write(folder.path().join("policy.json"), scene.chart.object("ClusterAdmissionPolicy").to_string()).unwrap();

    let steps = Vec::from_iter(blocks(&page, "console").flat_map(|block| block[2..].split("\n$ ")));
    assert!(steps.len() > 8);
    for step in steps {
        let (command, shown) = step.split_once('\n').unwrap_or((step, ""));
        let print = || {
            let result = run(shell(&scene.kubectl).arg(format!("{PRELUDE}; {command}")).current_dir(&folder), "");
            lines(&result.stdout.replace(&scene.namespace, NAMESPACE))
        };
        let is_question = QUESTIONS.iter().any(|question| command.starts_with(question));
        let (start, mut printed) = (Instant::now(), print());
        while is_question && printed != lines(shown) && start.elapsed() < PATIENCE {
            sleep(Duration::from_millis(500));
            printed = print();
        }
        assert_eq!(printed, lines(shown), "{command}");
    }
}

fn blocks<'a>(page: &'a str, language: &'a str) -> impl Iterator<Item = &'a str> {
    page.split("```").skip(1).step_by(2).filter_map(move |block| block.strip_prefix(language)?.strip_prefix('\n'))
}

/// No container runs on the stage, so the pods are told with which content theirs would exit.
fn folder_with_manifests() -> TempDir {
    let text = fs::read_to_string(project_root().join(MANIFESTS)).unwrap();
    let documents = yaml_serde::Deserializer::from_str(&text).map(|document| Value::deserialize(document).unwrap());
    let mut objects = Vec::from_iter(documents);
    for workload in objects.iter_mut().filter(|object| object["kind"] == "Deployment") {
        pods::fail_on(workload, &[app("oops")]);
    }
    let folder = TempDir::new().unwrap();
    fs::create_dir(folder.path().join("examples")).unwrap();
    fs::write(folder.path().join(MANIFESTS), json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string())
        .unwrap();
    folder
}

/// With single spaces, since the namespace's name sets a column's width, and with no times.
fn lines(text: &str) -> Vec<String> {
    let is_time =
        |word: &str| word.len() == "2030-01-01T00:00:00Z".len() && word.starts_with("20") && word.ends_with('Z');
    let line = |line: &str| {
        Vec::from_iter(line.split_whitespace().map(|word| if is_time(word) { "TIME" } else { word })).join(" ")
    };
    text.lines().map(line).collect()
}
