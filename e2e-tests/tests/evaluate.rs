//! `evaluate`, which the command's questions rest on, against what the compiled module then does.

use std::collections::BTreeSet;

use restamp_e2e::host::{Collection, Objects};
use restamp_e2e::{
    module::Module,
    objects::{annotated, config_map, container, deployment, secret},
    sandbox::Sandbox,
};
use restamp_policy::{
    Cluster, Content, LookupError,
    evaluate::{Evaluation, SourceEffect, SourceState, WhatIf, evaluate},
    reason::Blocker,
    receipt::{Finding, Receipt},
    settings::Settings,
    source::SourceKind,
};
use rstest::rstest;
use serde_json::{Value, json};

/// A user who may read all that the policy does in this sandbox, or with none no source.
struct User<'a>(Option<&'a Sandbox>);

impl Cluster for User<'_> {
    fn get(&mut self, kind: SourceKind, namespace: &str, name: &str) -> Result<Option<Content>, LookupError> {
        let sources = &self.0.ok_or(LookupError::NotAtHand)?.sources;
        let collection =
            Collection { api_version: "v1".into(), kind: kind.api_kind().into(), namespace: namespace.into() };
        sources.get(&collection, name).unwrap().map(|json| Content::parse(&json, kind)).transpose()
    }

    fn list_names(&mut self, _: SourceKind, _: &str) -> Result<Vec<String>, LookupError> {
        self.0.map(|_| Vec::new()).ok_or(LookupError::NotAtHand)
    }
}

fn web(annotations: Value) -> Value {
    let mut web = deployment("web", annotations, &["configmap/app"]);
    web["metadata"]["namespace"] = "shop".into();
    container(&mut web)["env"] = json!([{"name": "P", "valueFrom": {"secretKeyRef": {"name": "db", "key": "a"}}}]);
    web
}

fn put(shop: &Sandbox, source: &str, changed_key: &str) {
    let data = Value::from_iter(["a", "b", "time"].map(|key| (key, if key == changed_key { "2" } else { "1" })));
    let (kind, name) = source.split_once('/').unwrap();
    let object = if kind == "secret" { secret(name, data) } else { config_map(name, data) };
    shop.put(annotated(object, json!({"restamp/ignore-keys": "time", "restamp/ignore": (name == "off").to_string()})));
}

fn evaluate_blind(object: &Value, what_if: &[WhatIf]) -> Evaluation {
    evaluate(object, &Settings::default(), &mut User(None), what_if).unwrap()
}

#[rstest]
fn a_what_if_rolls_exactly_where_the_real_change_does(#[values("roll", "ignore")] on_created: &str) {
    let module = Module::load(&Module::default_path()).unwrap();
    let values = json!({"onSourceCreated": on_created});
    let settings = Settings::from_json(&values).unwrap();
    let mut verdicts = BTreeSet::new();
    for annotations in [
        json!({}),
        json!({"restamp/track": "true", "restamp/also": "secret/off, configmap/new"}),
        json!({"restamp/track": "true", "restamp/keys": "configmap/app:b"}),
        json!({"restamp/track": "true", "restamp/hold": "true"}),
        json!({"restamp/also": "secret/db", "configmap.reloader.stakater.com/reload": "n.*"}),
    ] {
        for source in ["configmap/app", "secret/db", "secret/off", "configmap/new"] {
            for key in ["a", "b", "time"] {
                let mut shop = Sandbox::new(&module, "shop");
                shop.settings = values.clone();
                ["configmap/app", "secret/db", "secret/off"].into_iter().for_each(|source| put(&shop, source, ""));
                shop.write(web(annotations.clone()));
                let what_if =
                    [WhatIf { source: format!("shop/{source}").parse().unwrap(), keys: Some([key.into()].into()) }];
                let blind = evaluate(&shop.stored, &settings, &mut User(None), &what_if).unwrap();
                let sighted = evaluate(&shop.stored, &settings, &mut User(Some(&shop)), &what_if).unwrap();
                put(&shop, source, key);
                let mut touch = shop.request(shop.stored.clone());
                touch["options"] = json!({"fieldManager": "restamp:touch"});
                touch["object"]["metadata"]["labels"]["restamp/touch"] = r#"{"check":{}}"#.into();
                let real = shop.admit(&touch);
                let case = format!("{key} of {source} under {annotations}");
                assert_eq!([blind.rolls, sighted.rolls], [real.rolled; 2], "{case}");
                assert_eq!(
                    blind.sources.iter().any(|source| source.effect == SourceEffect::Rolls),
                    real.rolled,
                    "{case}"
                );
                let lines = Vec::from_iter(real.warnings.iter().map(|line| format!("restamp: {line}")));
                assert!(sighted.receipt.findings().eq(Receipt::parse(&lines).unwrap().findings()), "{case}");
                verdicts.insert(real.rolled);
            }
        }
    }
    assert_eq!(verdicts.len(), 2);
}

#[rstest]
#[case::the_key_in_use("secret/db", "a")]
#[case::every_key_of_a_whole_source("configmap/app", "a, b")]
fn no_change_rolls_where_every_key_in_use_is_ignored(#[case] source: &str, #[case] ignored: &str) {
    let mut shop = Sandbox::new(&Module::load(&Module::default_path()).unwrap(), "shop");
    for object in [secret("db", json!({"a": "1", "b": "1"})), config_map("app", json!({"a": "1", "b": "1"}))] {
        shop.put(annotated(object, json!({"restamp/ignore-keys": ignored})));
    }
    shop.write(web(json!({"restamp/track": "true"})));
    let what_if = [WhatIf { source: source.parse().unwrap(), keys: None }];
    let evaluation = evaluate(&shop.stored, &Settings::default(), &mut User(Some(&shop)), &what_if).unwrap();
    let effect = evaluation.sources.iter().find(|found| found.source.as_str() == source).unwrap().effect;
    assert_eq!((evaluation.rolls, effect), (false, SourceEffect::NoKeyCounts));
    assert!(evaluation.receipt.sources(Finding::Current).is_some());
}

#[rstest]
#[case(json!({}), false, "it has no opt-in annotation")]
#[case(json!({"restamp/track": "false"}), false, "restamp/track is \"false\"")]
#[case(json!({"reloader.stakater.com/auto": "true"}), true, "reloader.stakater.com/auto")]
fn it_says_what_tracks_a_workload(#[case] annotations: Value, #[case] tracked: bool, #[case] why: &str) {
    let evaluation = evaluate_blind(&web(annotations), &[]);
    assert_eq!((evaluation.tracked, evaluation.why.as_str()), (tracked, why));
}

#[test]
fn it_lists_used_sources_that_are_not_tracked() {
    let evaluation = evaluate_blind(&web(json!({"restamp/also": "configmap/app", "restamp/order": "1"})), &[]);
    let rows = evaluation.sources.iter().map(|source| (source.source.as_str(), source.state, source.keys.clone()));
    let expected = [
        ("configmap/app", SourceState::Unreadable, None),
        ("secret/db", SourceState::Untracked, Some(["a".into()].into())),
    ];
    assert_eq!((Vec::from_iter(rows), evaluation.blocker), (expected.to_vec(), Some(Blocker::Paced)));
}
