//! `render --owner`.

use rstest::rstest;
use serde_json::{Value, json};

use crate::{APP, Run, render, run};

fn owner(namespace: Option<&str>) -> Value {
    json!({"apiVersion": "example.com/v1", "kind": "Shop", "metadata": {"name": "main", "namespace": namespace, "uid": "7"}})
}

fn reference() -> Value {
    json!({
        "apiVersion": "example.com/v1", "kind": "Shop", "name": "main", "uid": "7",
        "controller": true, "blockOwnerDeletion": true,
    })
}

fn object(api_version: &str, kind: &str, mut metadata: Value) -> String {
    metadata["name"] = "x".into();
    json!({"apiVersion": api_version, "kind": kind, "metadata": metadata}).to_string()
}

fn definition(scope: &str) -> String {
    let spec = json!({"group": "example.com", "names": {"kind": "Fleet"}, "scope": scope});
    json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "spec": spec}).to_string()
}

fn owned(input: &str, owner: &Value, arguments: &[&str]) -> Run {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, owner.to_string()).unwrap();
    run(input, "", &[&["--owner", file.path().to_str().unwrap()], arguments].concat())
}

#[rstest]
#[case::namespaced(owner(Some("shop")))]
#[case::cluster_scoped(owner(None))]
#[case::listed(json!({"apiVersion": "v1", "kind": "List", "items": [owner(Some("shop"))]}))]
fn every_object_gets_the_reference_and_nothing_else_changes(#[case] owner: Value) {
    let mut expected = render(APP).objects();
    expected.iter_mut().for_each(|object| object["metadata"]["ownerReferences"] = json!([reference()]));
    let once = owned(APP, &owner, &["-n", "shop", "--strict"]);
    assert_eq!(once.objects(), expected);
    assert_eq!(owned(&once.stdout, &owner, &["-n", "shop"]).stdout, once.stdout);
}

#[test]
fn track_all_stamps_what_is_about_to_get_its_owner() {
    let run = owned(&APP.replace("restamp/track", "team"), &owner(None), &["--track=all"]);
    assert_eq!(run.template(), render(APP).template());
}

#[test]
fn a_cluster_scoped_owner_owns_anything_but_itself() {
    let others = object("v1", "Namespace", json!({})) + &object("v1", "Service", json!({"namespace": "other"}));
    let objects = owned(&format!("{others}{}", owner(None)), &owner(None), &[]).objects();
    let references = Vec::from_iter(objects.iter().map(|object| object["metadata"]["ownerReferences"].clone()));
    assert_eq!(references, [json!([reference()]), json!([reference()]), Value::Null]);
}

#[test]
fn other_owners_stay_and_an_earlier_reference_to_this_one_is_replaced() {
    let other = json!({"apiVersion": "v1", "kind": "Service", "name": "main", "uid": "1", "controller": false});
    let earlier =
        json!({"apiVersion": "example.com/v1beta1", "kind": "Shop", "name": "main", "uid": "2", "controller": true});
    let input = object("v1", "Secret", json!({"ownerReferences": [other, earlier]}));
    assert_eq!(
        owned(&input, &owner(None), &[]).objects()[0]["metadata"]["ownerReferences"],
        json!([other, reference()])
    );
}

#[rstest]
#[case::unknown(json!({}), true)]
#[case::in_a_namespace(json!({"namespace": "default"}), false)]
fn a_kind_of_unknown_scope_gets_a_warning(#[case] metadata: Value, #[case] warns: bool) {
    let run = owned(&object("example.com/v1", "Fleet", metadata), &owner(Some("default")), &[]);
    assert_eq!(run.objects()[0]["metadata"]["ownerReferences"], json!([reference()]));
    assert_eq!(run.stderr.contains("Fleet \"x\": it is assumed to be namespaced"), warns);
}

#[rstest]
#[case::elsewhere(object("v1", "Secret", json!({"namespace": "other"})), r#"Secret "x": it is in namespace "other", so an owner in "shop" cannot"#)]
#[case::no_namespace_flag(object("v1", "Secret", json!({})), r#"Secret "x": it is in namespace "default", so an owner in "shop" cannot own it; -n sets"#)]
#[case::cluster_scoped(object("rbac.authorization.k8s.io/v1", "ClusterRole", json!({"namespace": "shop"})), r#"ClusterRole "x": it is cluster-scoped"#)]
#[case::custom_cluster_scoped(object("example.com/v1", "Fleet", json!({"namespace": "shop"})) + &definition("Cluster"), r#"Fleet "x": it is cluster-scoped"#)]
#[case::controlled(
    object("v1", "Secret", json!({"namespace": "shop", "ownerReferences": [{"apiVersion": "example.org/v1", "kind": "Shop", "name": "main", "controller": true}]})),
    r#"Secret "x": it already has a controller, Shop "main""#
)]
#[case::misshapen(object("v1", "Secret", json!({"namespace": "shop", "ownerReferences": {}})), r#"Secret "x": ownerReferences must be a list"#)]
fn an_object_that_cannot_be_owned_is_named(#[case] input: String, #[case] expected: &str) {
    let run = owned(&input, &owner(Some("shop")), &[]);
    assert!(run.code == Some(2) && run.stdout.is_empty() && run.stderr.contains(expected), "{run:?}");
}

#[rstest]
#[case::no_uid(json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "a"}}), r#"Service "a": the owner has no metadata.uid"#)]
#[case::no_name(json!({"apiVersion": "v1", "kind": "Service", "metadata": {"uid": "1"}}), "the owner has no metadata.name")]
#[case::two(json!({"kind": "List", "items": [owner(None), owner(None)]}), "must be one object, and there are 2")]
#[case::none(Value::Null, "must be one object, and there are 0")]
fn an_unusable_owner_is_named(#[case] owner: Value, #[case] expected: &str) {
    let run = owned(APP, &owner, &[]);
    assert!(run.code == Some(2) && run.stdout.is_empty() && run.stderr.contains(expected), "{run:?}");
}
