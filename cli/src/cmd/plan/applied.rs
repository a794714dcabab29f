//! What a source comes to once a manifest is applied over it.

use std::collections::BTreeSet;

use serde_json::{Map, Value, json};

use crate::workload::text;

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
const CONTENT: [&str; 2] = ["/data", "/binaryData"];
const METADATA: [&str; 2] = ["/metadata/annotations", "/metadata/labels"];

/// `manifest` is in its stored form. The result equals `live` if applying it writes nothing.
///
/// Of what the manifest lacks, `kubectl apply` removes only what its last apply had. Without such a
/// note, the manifest is taken to own all keys, as it does under Helm, Flux and server-side apply.
pub(super) fn applied(live: &Value, manifest: &Value) -> Value {
    let last = last_applied(live);
    let mut result = live.clone();
    for pointer in CONTENT.into_iter().chain(METADATA) {
        let mut entries = map(live, pointer);
        match &last {
            Some(last) => map(last, pointer).keys().for_each(|key| drop(entries.remove(key))),
            None if CONTENT.contains(&pointer) => entries.clear(),
            None => {}
        }
        entries.extend(map(manifest, pointer).into_iter().filter(|(key, _)| key != LAST_APPLIED));
        if entries != map(live, pointer) {
            *pointer.split('/').skip(1).fold(&mut result, |value, step| &mut value[step]) = entries.into();
        }
    }
    if result == *live { result } else { written(result) }
}

/// The manifest of the last `kubectl apply`.
pub(super) fn last_applied(live: &Value) -> Option<Value> {
    serde_json::from_str(text(&live["metadata"]["annotations"][LAST_APPLIED])).ok()
}

/// `manifest` as it is stored if there is no source of its name yet.
pub(super) fn created(manifest: Value) -> Value {
    let mut source = written(manifest);
    source["metadata"]["creationTimestamp"] = source["metadata"]["managedFields"][0]["time"].clone();
    // It may be the key of a Secret's digest.
    source["metadata"]["uid"] = json!("00000000-0000-0000-0000-000000000000");
    source
}

/// The policy goes by a source's version and the times of its writes too.
fn written(mut source: Value) -> Value {
    let now = jiff::Timestamp::now().strftime("%FT%TZ").to_string();
    source["metadata"]["resourceVersion"] = json!("planned");
    source["metadata"]["managedFields"] = json!([{"time": now}]);
    source
}

/// The keys that are added, removed or given another value.
pub(super) fn changed_keys(before: &Value, after: &Value) -> BTreeSet<String> {
    let [before, after] =
        [before, after].map(|source| Map::from_iter(CONTENT.into_iter().flat_map(|pointer| map(source, pointer))));
    before.keys().chain(after.keys()).filter(|key| before.get(*key) != after.get(*key)).cloned().collect()
}

fn map(object: &Value, pointer: &str) -> Map<String, Value> {
    object.pointer(pointer).and_then(Value::as_object).cloned().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    fn live(last_applied: Option<Value>) -> Value {
        let annotations = json!({LAST_APPLIED: last_applied.map(|last| last.to_string())});
        json!({"metadata": {"resourceVersion": "7", "annotations": annotations}, "data": {"a": "1", "b": "2", "c": "3"}})
    }

    #[rstest]
    #[case::another_writers_key_stays(Some(json!({"data": {"a": "1", "b": "2"}})), &["b"])]
    #[case::a_dropped_key_of_string_data_stays(Some(json!({"stringData": {"a": "1", "b": "2"}})), &[])]
    #[case::never_applied_by_kubectl(None, &["b", "c"])]
    fn a_key_that_the_manifest_lacks_goes_if_it_was_the_manifests(#[case] last: Option<Value>, #[case] gone: &[&str]) {
        let live = live(last);
        let result = applied(&live, &json!({"data": {"a": "1"}}));
        assert_eq!(Vec::from_iter(changed_keys(&live, &result)), gone);
        assert_eq!(result == live, gone.is_empty());
    }

    #[test]
    fn a_new_label_is_a_write_that_changes_no_key() {
        let live = live(None);
        let result = applied(&live, &json!({"metadata": {"labels": {"a": "b"}}, "data": live["data"]}));
        assert_eq!(changed_keys(&live, &result), BTreeSet::new());
        assert_ne!(result["metadata"]["resourceVersion"], "7");
    }
}
