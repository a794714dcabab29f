//! `account`, which the command's questions rest on, against what the compiled module then does.

use std::collections::BTreeSet;

use restamp_e2e::{
    module::Module,
    objects::{annotated, config_map, container, deployment, secret},
    sandbox::Sandbox,
};
use restamp_policy::{
    Cluster, LookupError,
    account::{Account, SourceState, Supposed, account},
    record::Hindrance,
    settings::Settings,
    source::SourceKind,
};
use rstest::rstest;
use serde_json::{Value, json};

/// A user who may read no source.
struct Blind;

impl Cluster for Blind {
    fn get(&mut self, _: SourceKind, _: &str, _: &str) -> Result<Option<Vec<u8>>, LookupError> {
        Err(LookupError::NotAtHand)
    }

    fn list_names(&mut self, _: SourceKind, _: &str) -> Result<Vec<String>, LookupError> {
        Err(LookupError::NotAtHand)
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

fn blind_account(object: &Value, supposed: &[Supposed]) -> Account {
    account(object, &Settings::default(), &mut Blind, supposed).unwrap()
}

#[test]
fn a_supposed_change_rolls_exactly_where_the_real_one_does() {
    let module = Module::load(&Module::default_path()).unwrap();
    let mut verdicts = BTreeSet::new();
    for annotations in [
        json!({}),
        json!({"restamp/track": "true", "restamp/also": "secret/off"}),
        json!({"restamp/track": "true", "restamp/keys": "configmap/app:b"}),
        json!({"restamp/track": "true", "restamp/hold": "true"}),
        json!({"restamp/also": "secret/db", "configmap.reloader.stakater.com/reload": "n.*"}),
    ] {
        for source in ["configmap/app", "secret/db", "secret/off", "configmap/new"] {
            for key in ["a", "b", "time"] {
                let mut shop = Sandbox::new(&module, "shop");
                ["configmap/app", "secret/db", "secret/off"].into_iter().for_each(|source| put(&shop, source, ""));
                shop.write(web(annotations.clone()));
                let supposed =
                    Supposed { source: format!("shop/{source}").parse().unwrap(), keys: Some([key.into()].into()) };
                let foreseen = blind_account(&shop.stored, &[supposed]).rolls;
                put(&shop, source, key);
                assert_eq!(foreseen, shop.touch().rolled, "{key} of {source} under {annotations}");
                verdicts.insert(foreseen);
            }
        }
    }
    assert_eq!(verdicts.len(), 2);
}

#[rstest]
#[case(json!({}), false, "it has no opt-in annotation")]
#[case(json!({"restamp/track": "false"}), false, "restamp/track is \"false\"")]
#[case(json!({"reloader.stakater.com/auto": "true"}), true, "reloader.stakater.com/auto")]
fn it_says_what_tracks_a_workload(#[case] annotations: Value, #[case] tracked: bool, #[case] why: &str) {
    let account = blind_account(&web(annotations), &[]);
    assert_eq!((account.tracked, account.why.as_str()), (tracked, why));
}

#[test]
fn it_lists_used_sources_that_are_not_tracked() {
    let account = blind_account(&web(json!({"restamp/also": "configmap/app", "restamp/order": "1"})), &[]);
    let rows = account.sources.iter().map(|source| (source.source.as_str(), source.state, source.keys.clone()));
    let expected = [
        ("configmap/app", SourceState::Unreadable, None),
        ("secret/db", SourceState::Untracked, Some(["a".into()].into())),
    ];
    assert_eq!((Vec::from_iter(rows), account.hindrance), (expected.to_vec(), Some(Hindrance::Paced)));
}
