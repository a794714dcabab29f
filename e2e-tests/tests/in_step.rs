//! Versions, rules and settings are written down in several files. These tests keep them the same.

#[path = "in_step/manual.rs"]
mod manual;

use std::{collections::BTreeSet, fs};

use restamp_e2e::project_root;
use restamp_policy::{
    settings::{NAMES, Settings},
    workload::BUILT_IN,
};
use serde_json::{Value, json};

const VERSION: &str = env!("CARGO_PKG_VERSION");

fn text(path: &str) -> String {
    fs::read_to_string(project_root().join(path)).unwrap()
}

fn yaml(path: &str) -> Value {
    yaml_serde::from_str(&text(path)).unwrap()
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().unwrap().iter()
}

fn words(list: &Value) -> Vec<&str> {
    items(list).filter(|word| !word.is_null()).map(|word| word.as_str().unwrap()).collect()
}

fn packaged(annotation: &str) -> Value {
    yaml_serde::from_str(yaml("artifacthub-pkg.yml")["annotations"][annotation].as_str().unwrap()).unwrap()
}

/// The choices that the policy names when it refuses a value.
fn choices_in_code(setting: &str, wrong: Value) -> Vec<String> {
    let message = Settings::from_json(&json!({setting: wrong})).unwrap_err().to_string();
    message.split_once("expected").unwrap().1.split('`').skip(1).step_by(2).map(String::from).collect()
}

fn doc_row(setting: &str) -> String {
    let page = text("docs/settings.md");
    page.lines()
        .find(|line| line.starts_with(&format!("| `{setting}` |")))
        .unwrap_or_else(|| panic!("no row for {setting}"))
        .into()
}

#[test]
fn the_version_and_the_address_are_the_same_everywhere() {
    let (metadata, package, chart) =
        (yaml("metadata.yml"), yaml("artifacthub-pkg.yml"), yaml("charts/restamp/Chart.yaml"));
    let versions = [
        &metadata["annotations"]["io.kubewarden.policy.version"],
        &package["version"],
        &chart["version"],
        &chart["appVersion"],
    ];
    assert_eq!(versions, [VERSION; 4]);

    let address = metadata["annotations"]["io.kubewarden.policy.ociUrl"].as_str().unwrap();
    let values = yaml("charts/restamp/values.yaml");
    assert!(text("Makefile").contains(&format!("PLACEHOLDER_URL := {address}\n")));
    assert_eq!(
        [&values["policy"]["repository"], &values["watcher"]["repository"]],
        [address, &format!("{address}-cli")]
    );
    assert_eq!(package["containersImages"][0]["image"], format!("{address}:v{VERSION}"));
    assert_eq!(
        yaml("examples/cluster-admission-policy.yaml")["spec"]["module"],
        format!("registry://{address}:v{VERSION}")
    );
    assert!(text("docs/install.md").contains(&format!(":v{VERSION}")));
}

#[test]
fn the_package_names_no_maintainer_and_no_provider() {
    let package = yaml("artifacthub-pkg.yml");
    assert_eq!([&package["maintainers"], &package["provider"]], [&Value::Null; 2]);
}

#[test]
fn the_rules_are_the_built_in_kinds_everywhere() {
    let (metadata, example) = (yaml("metadata.yml"), yaml("examples/cluster-admission-policy.yaml"));
    for field in ["rules", "contextAwareResources", "mutating", "backgroundAudit"] {
        assert_eq!(example["spec"][field], metadata[field], "{field}");
    }
    assert_eq!(packaged("kubewarden/rules"), metadata["rules"]);
    assert_eq!(packaged("kubewarden/contextAwareResources"), metadata["contextAwareResources"]);

    let kinds = yaml("charts/restamp/kinds.yaml")["builtIn"].take();
    let rule = |kind: &Value| json!({"apiGroups": [kind["group"]], "apiVersions": [kind["version"]], "resources": kind["resources"], "operations": ["CREATE", "UPDATE"]});
    assert_eq!(Value::from_iter(items(&kinds).map(rule)), metadata["rules"]);
    let rows = items(&kinds).flat_map(|kind| {
        items(&kind["resources"]).map(move |resource| json!([kind["group"], resource, kind["templatePath"]]))
    });
    assert_eq!(
        Vec::from_iter(rows),
        BUILT_IN.map(|(group, kind, path, ..)| json!([group, kind.to_lowercase() + "s", path]))
    );
    for (_, kind, ..) in BUILT_IN {
        assert!(text("docs/annotations.md").contains(kind), "{kind}");
    }
}

#[test]
fn every_setting_is_asked_for_in_the_schema_and_documented() {
    let (questions, schema) = (yaml("questions-ui.yml"), yaml("charts/restamp/values.schema.json"));
    assert_eq!(packaged("kubewarden/questions-ui"), questions);
    assert_eq!(Vec::from_iter(items(&questions["questions"]).map(|question| &question["variable"])), NAMES);
    let schema = schema["properties"]["settings"]["properties"].as_object().unwrap();
    assert_eq!(BTreeSet::from_iter(schema.keys().map(String::as_str)), NAMES.into());

    let mut defaults = json!({});
    for (name, question) in NAMES.into_iter().zip(items(&questions["questions"])) {
        defaults[name] = question["default"].clone();
        let (choices, in_schema, in_question) = match question["type"].as_str().unwrap() {
            "enum" => (choices_in_code(name, json!("?")), &schema[name]["enum"], words(&question["options"])),
            "array[" if !name.ends_with("Namespaces") => {
                let (listed, _) = question["tooltip"].as_str().unwrap().split_once('.').unwrap();
                let listed = listed.split([' ', ',']).filter(|word| !["Any", "of", "and", ""].contains(word));
                (choices_in_code(name, json!(["?"])), &schema[name]["items"]["enum"], listed.collect())
            }
            _ => {
                doc_row(name);
                continue;
            }
        };
        assert_eq!(words(in_schema), choices, "{name}");
        assert_eq!(in_question, choices, "{name}");
        assert!(choices.iter().all(|choice| doc_row(name).contains(choice)), "{name}");
    }
    let asked = Settings::from_json(&defaults).unwrap();
    assert_eq!(format!("{asked:?}"), format!("{:?}", Settings::default()));
}

#[test]
fn each_step_of_the_policy_imports_only_from_those_before_it() {
    let steps = [
        "model",
        "host",
        "workload",
        "track",
        "read",
        "decide",
        "write",
        "answer",
        "pod",
        "job",
        "status",
        "admission",
        "evaluate",
    ];
    assert_imports_only_from_earlier("src", &steps);
}

#[test]
fn each_module_of_the_command_imports_only_from_those_before_it() {
    assert_imports_only_from_earlier("cli/src", &["cluster", "workload", "evaluate", "report", "controller", "cmd"]);
}

fn assert_imports_only_from_earlier(root: &str, steps: &[&str]) {
    for (index, step) in steps.iter().enumerate() {
        let (mut paths, mut code) = (vec![project_root().join(root).join(step)], text(&format!("{root}/{step}.rs")));
        while let Some(path) = paths.pop() {
            // The watcher's tests run the commands too.
            if path.ends_with("tests") {
                continue;
            }
            paths.extend(fs::read_dir(&path).into_iter().flatten().map(|entry| entry.unwrap().path()));
            code += &fs::read_to_string(&path).unwrap_or_default();
        }
        for import in code.split("use crate::").skip(1).map(|rest| rest.split(';').next().unwrap()) {
            let words =
                Vec::from_iter(import.split(|character: char| !character.is_alphanumeric() && character != '_'));
            let later = steps[index + 1..].iter().find(|later| words.contains(later));
            assert_eq!(later, None, "{step} imports {import}");
        }
    }
}
