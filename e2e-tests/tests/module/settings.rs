//! `validate_settings` and `protocol_version`.

use crate::support::*;

fn refusal(settings: &Value) -> Option<String> {
    MODULE.validate_settings(settings, shop(json!(null)).host).err().map(|error| error.to_string())
}

#[test]
fn the_module_speaks_protocol_v1() {
    assert_eq!(MODULE.call("protocol_version", b"", shop(json!(null)).host).unwrap(), b"\"v1\"");
}

#[rstest]
#[case::null(json!(null))]
#[case::empty(json!({}))]
#[case::null_values(Value::from_iter(restamp_policy::settings::NAMES.map(|name| (name, Value::Null))))]
fn absent_settings_are_the_defaults(#[case] settings: Value) {
    assert_eq!(running(settings).stored, running(json!({"track": "annotated", "stamp": "annotation"})).stored);
}

#[rstest]
#[case::unknown_key(json!({"stamps": "env"}), "unknown setting \"stamps\"; the settings are track, stamp, envToken,")]
#[case::unknown_value(json!({"stamp": "label"}), "setting stamp: unknown value `label`, expected one of `annotation`, `env`, `combined`")]
#[case::wrong_type(json!({"track": true}), "setting track: unknown value `true`, expected `annotated` or `all`")]
#[case::quoted_boolean(json!({"hold": "true"}), "setting hold: expected true or false")]
#[case::not_a_list(json!({"dialects": "wave"}), "setting dialects: expected a list")]
#[case::kind(json!({"sourceKinds": ["Pod"]}), "setting sourceKinds: unknown value `Pod`, expected one of `ConfigMap`, `Secret`,")]
#[case::mechanism_of_another_kind(json!({"restart": {"Deployment": "evict"}}), "\"Deployment\" is not a built-in kind that can restart by \"evict\"")]
#[case::mechanism_for_all(json!({"restart": "job"}), "setting restart: expected a map")]
#[case::selector(json!({"sourceSelector": "a: b"}), "setting sourceSelector: expected a label selector")]
#[case::namespace(json!({"sharedNamespaces": ["*"]}), "setting sharedNamespaces: \"*\" is not a valid namespace name")]
#[case::missing_field(json!({"secretDigestKey": {"namespace": "a", "name": "b"}}), "setting secretDigestKey: no key; expected the text fields namespace, name, key")]
#[case::unknown_field(json!({"settingsFrom": {"namespace": "a", "name": "b", "key": "c"}}), "setting settingsFrom: unknown field \"key\"")]
#[case::invalid_name(json!({"settingsFrom": {"namespace": "a", "name": "../b"}}), "must be valid Kubernetes names")]
#[case::dotted_path(json!({"workloads": [{"group": "a.b", "kind": "C", "templatePath": "spec.template"}]}), "must be a JSON pointer")]
#[case::replica_set(json!({"workloads": [{"group": "apps", "kind": "ReplicaSet", "templatePath": "/spec/template"}]}), "a ReplicaSet cannot be rolled")]
#[case::not_a_map(json!([]), "the settings must be a map")]
fn wrong_settings_are_refused_by_name(#[case] settings: Value, #[case] expected: &str) {
    let message = refusal(&settings).unwrap();
    assert!(message.contains(expected), "{message}");
}
