//! The host's lists, by the rules of Kubernetes' selectors and Kubewarden's field masks.

use std::sync::Arc;

use restamp_sandbox::{
    guest::Capabilities,
    host::{Grants, Host},
    memory::Memory,
};
use rstest::rstest;
use serde_json::{Value, json};

fn list(objects: Value, mut call: Value) -> Result<Vec<Value>, String> {
    let memory = Arc::new(Memory::default());
    objects.as_array().unwrap().iter().for_each(|object| memory.put("shop", object.clone()));
    call["namespace"] = "shop".into();
    let host = Host::new(memory, Grants::of_kinds(&["Secret", "Fleet"]));
    let answer = host.call("kubernetes/list_resources_by_namespace", call.to_string().as_bytes())?;
    Ok(serde_json::from_slice::<Value>(&answer).unwrap()["items"].as_array().unwrap().clone())
}

#[rstest]
#[case(None, None, Some("abc"))]
#[case(None, Some("type!=helm.sh/release.v1"), Some("ac"))]
#[case(None, Some("type!=helm.sh/release.v1,type!=Opaque"), Some("c"))]
#[case(None, Some("data.key=x"), None)]
#[case(Some("tier=web"), None, None)]
fn selectors_narrow_a_list_or_are_refused(
    #[case] labels: Option<&str>,
    #[case] fields: Option<&str>,
    #[case] names: Option<&str>,
) {
    let secrets = json!([
        {"kind": "Secret", "metadata": {"name": "a"}},
        {"kind": "Secret", "metadata": {"name": "b"}, "type": "helm.sh/release.v1"},
        {"kind": "Secret", "metadata": {"name": "c"}, "type": "kubernetes.io/tls"},
    ]);
    let call = json!({"api_version": "v1", "kind": "Secret", "label_selector": labels, "field_selector": fields});
    let found =
        |items: Vec<Value>| String::from_iter(items.iter().filter_map(|item| item["metadata"]["name"].as_str()));
    assert_eq!(list(secrets, call).ok().map(found).as_deref(), names);
}

#[test]
fn a_custom_kind_is_listed_in_its_version_with_only_the_masked_fields() {
    let status = json!({"ships": [{"id": 1, "crew": 2}], "ship": 3});
    let fleets =
        json!([{"apiVersion": "example.com/v1", "kind": "Fleet", "metadata": {"name": "f"}, "status": status}]);
    let call = |version| json!({"api_version": version, "kind": "Fleet", "field_masks": ["status.ships.id"]});
    let items = list(fleets.clone(), call("example.com/v1")).unwrap();
    assert_eq!((&items[0]["metadata"]["name"], &items[0]["status"]), (&json!("f"), &json!({"ships": [{"id": 1}]})));
    assert_eq!(list(fleets, call("v1")), Ok(vec![]));
}
