//! The cases of `kwctl.bats`, through the test host, so that they are checked where kwctl is absent.

use std::{fs, sync::Arc};

use base64::{Engine, engine::general_purpose::STANDARD};
use restamp_e2e::{
    module::{Module, admission_response},
    project_root,
    replay::Replay,
};
use serde_json::{Value, json};

#[test]
fn each_recorded_case_gives_its_expected_patch() {
    let module = Module::load(&Module::default_path()).unwrap();
    let suite = fs::read_to_string(project_root().join("e2e-tests/kwctl.bats")).unwrap();
    let cases: Vec<&str> = suite.lines().filter_map(|line| line.trim().strip_prefix("assert_case ")).collect();
    let folder = project_root().join("e2e-tests/kwctl");
    assert_eq!(cases.len(), folder.read_dir().unwrap().count());

    for case in cases {
        let read =
            |file: &str| -> Value { serde_json::from_slice(&fs::read(folder.join(case).join(file)).unwrap()).unwrap() };
        let (request, replay) =
            (read("request.json"), Arc::new(Replay::load(&folder.join(case).join("session.yml")).unwrap()));
        let answer = module.validate(&request, &read("settings.json"), replay.clone()).unwrap();
        let response = admission_response(answer, &request);
        replay.verify().unwrap_or_else(|error| panic!("{case}: {error}"));
        let patch: Option<Value> =
            response["patch"].as_str().map(|patch| serde_json::from_slice(&STANDARD.decode(patch).unwrap()).unwrap());
        let found = json!({"allowed": response["allowed"], "message": response["status"]["message"], "warnings": response["warnings"], "patch": patch});
        assert_eq!(found, read("expected.json"), "{case}");
    }
}
