//! Workloads whose pod template the manifests edit. Those roll at once, whatever pacing or a hold says.

use restamp_policy::{stamps::is_checksum_name, workload::TemplateParts};
use serde_json::Value;

use super::applied::last_applied;
use crate::workload::Stored;

pub(super) struct TemplateEdit {
    /// Such as `spec.containers[0].image`.
    pub fields: Vec<String>,
    /// An annotation among them by which a chart restarts pods for its own configuration.
    pub checksum: Option<String>,
}

/// `None` if applying the manifest leaves the template at `pointer` as it is, but for restamp's stamps.
pub(super) fn edit(live: &Stored, manifest: &Value, pointer: &str) -> Option<TemplateEdit> {
    let (stored, record) = (live.object.pointer(pointer)?, live.record.clone().unwrap_or_default());
    let user_part = |template: &Value| TemplateParts::of(template, stored, &record).user;
    let last = last_applied(&live.object).and_then(|last| last.pointer(pointer).map(user_part));
    let (before, after) = (user_part(stored), user_part(manifest.pointer(pointer)?));
    let mut fields = Vec::new();
    differences(&before, &after, last.as_ref(), "", &mut fields);
    let mut annotations = fields.iter().filter_map(|field| field.strip_prefix("metadata.annotations."));
    let checksum = annotations.find(|name| is_checksum_name(name)).map(String::from);
    (!fields.is_empty()).then_some(TemplateEdit { fields, checksum })
}

/// Adds the fields that applying `wanted` would change in `live`.
///
/// A field that only `live` has may be a default or another writer's, so it counts only if `last`, the
/// manifest of the last `kubectl apply`, had it. Without that, the manifest is taken to own whole lists.
pub(super) fn differences(live: &Value, wanted: &Value, last: Option<&Value>, path: &str, found: &mut Vec<String>) {
    match (live, wanted) {
        (Value::Object(_), Value::Object(_) | Value::Null) | (Value::Null, Value::Object(_)) => {
            let names =
                |value: &Value| Vec::from_iter(value.as_object().into_iter().flatten().map(|(name, _)| name.clone()));
            let mut all = [names(wanted), last.map(names).unwrap_or_default()].concat();
            all.sort();
            all.dedup();
            for name in all {
                let path = if path.is_empty() { name.clone() } else { format!("{path}.{name}") };
                differences(&live[&name], &wanted[&name], last.map(|last| &last[&name]), &path, found);
            }
        }
        (Value::Array(have), Value::Array(items)) if have.len() == items.len() => {
            for (index, item) in items.iter().enumerate() {
                differences(&have[index], item, last.map(|last| &last[index]), &format!("{path}[{index}]"), found);
            }
        }
        // The items beyond those of an unchanged manifest are another writer's, and stay.
        (Value::Array(have), Value::Array(items)) if have.len() > items.len() && last == Some(wanted) => {}
        _ if live != wanted => found.push(path.to_owned()),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;
    use serde_json::json;

    use super::*;

    fn container(fields: Value) -> Value {
        json!({"containers": [fields]})
    }

    #[rstest]
    #[case::a_default(json!({"image": "1"}), None, "")]
    #[case::an_image(json!({"image": "2"}), None, "containers[0].image")]
    #[case::a_new_field(json!({"image": "1", "securityContext": {"runAsUser": 0}}), None, "containers[0].securityContext.runAsUser")]
    #[case::a_shorter_list(json!({"image": "1", "args": ["a"]}), None, "containers[0].args")]
    #[case::another_writers_item(json!({"image": "1", "args": ["a"]}), Some(json!({"image": "1", "args": ["a"]})), "")]
    #[case::a_dropped_field(json!({"image": "1"}), Some(json!({"image": "1", "args": ["a", "b"]})), "containers[0].args")]
    fn a_field_differs_if_the_manifest_sets_or_drops_it(
        #[case] wanted: Value,
        #[case] last: Option<Value>,
        #[case] expected: &str,
    ) {
        let live = container(json!({"image": "1", "imagePullPolicy": "Always", "args": ["a", "b"]}));
        let mut found = Vec::new();
        differences(&live, &container(wanted), last.map(container).as_ref(), "", &mut found);
        assert_eq!(found.join(" "), expected);
    }
}
