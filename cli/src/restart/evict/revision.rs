//! How the template that a pod was made from differs from the present one.

use restamp_policy::{
    record::Record,
    stamps::{is_annotation_stamp, is_variable_stamp},
};
use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Age {
    /// It has the present stamps, whatever else differs.
    Current,
    /// It differs in stamps alone.
    Stale,
    /// It has old stamps, and its replacement would also put out someone's edit.
    Edited,
}

impl Age {
    pub fn of(revision: &Value, present: &Value, record: &Record) -> Self {
        // The record forgets a stamp that has left the template, so those are known by their form.
        let is_annotation = |name: &str| {
            record.owns_annotation(name)
                || is_annotation_stamp(name) && present["metadata"]["annotations"].get(name).is_none()
        };
        let is_variable = |name: &str| {
            let mut variables = items(&present["spec"]["containers"]).flat_map(|container| items(&container["env"]));
            record.owns_variable(name) || is_variable_stamp(name) && variables.all(|variable| variable["name"] != name)
        };
        let [(old_stamps, old_rest), (stamps, rest)] =
            [revision, present].map(|template| split(template.clone(), is_annotation, is_variable));
        match (old_stamps == stamps, old_rest == rest) {
            (true, _) => Self::Current,
            (false, true) => Self::Stale,
            (false, false) => Self::Edited,
        }
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// A template's stamps, and the rest of it.
fn split(
    mut template: Value,
    is_annotation: impl Fn(&str) -> bool,
    is_variable: impl Fn(&str) -> bool,
) -> (serde_json::Map<String, Value>, [Value; 2]) {
    let mut stamps = serde_json::Map::new();
    let [mut metadata, mut spec] = ["metadata", "spec"].map(|field| template[field].take());
    if let Some(annotations) = metadata["annotations"].as_object_mut() {
        stamps.extend(annotations.iter().filter(|(name, _)| is_annotation(name)).map(|(k, v)| (k.clone(), v.clone())));
        annotations.retain(|name, _| !is_annotation(name));
    }
    drop_if_empty(&mut metadata, "annotations");
    // Servers before 1.34 wrote this null into revisions.
    drop_if_empty(&mut metadata, "creationTimestamp");
    for container in spec["containers"].as_array_mut().into_iter().flatten() {
        let name = |variable: &Value| variable["name"].as_str().unwrap_or_default().to_owned();
        if let Some(variables) = container["env"].as_array_mut() {
            let ours = variables.extract_if(.., |variable| is_variable(&name(variable)));
            stamps.extend(ours.map(|variable| (name(&variable), variable)));
        }
        drop_if_empty(container, "env");
    }
    (stamps, [metadata, spec])
}

fn drop_if_empty(object: &mut Value, field: &str) {
    let is_empty = match &object[field] {
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
        other => other.is_null(),
    };
    if let Some(fields) = object.as_object_mut().filter(|_| is_empty) {
        fields.remove(field);
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;
    use serde_json::json;

    use super::*;

    fn template(image: &str, annotations: Value, env: Value) -> Value {
        json!({"metadata": {"annotations": annotations}, "spec": {"containers": [{"image": image, "env": env}]}})
    }

    fn annotated(annotations: Value) -> Value {
        template("app:1", annotations, Value::Null)
    }

    fn with_variable(name: &str, value: &str) -> Value {
        template("app:1", Value::Null, json!([{"name": name, "value": value}]))
    }

    const OURS: &str = "checksum/secret-db";
    const A_CHARTS: &str = "checksum/secret-other";

    #[rstest]
    #[case::the_same(annotated(json!({OURS: "2"})), annotated(json!({OURS: "2"})), Age::Current)]
    #[case::a_stamp(annotated(json!({OURS: "1"})), annotated(json!({OURS: "2"})), Age::Stale)]
    #[case::the_first_stamp(
        json!({"$patch": "replace", "metadata": {"creationTimestamp": null}, "spec": {"containers": [{"image": "app:1"}]}}),
        annotated(json!({OURS: "2"})),
        Age::Stale,
    )]
    #[case::a_deleted_source(annotated(json!({"checksum/secret-gone": "1"})), annotated(Value::Null), Age::Stale)]
    #[case::a_variable(with_variable("FABRIC8_DB_SECRET", "1"), with_variable("FABRIC8_DB_SECRET", "2"), Age::Stale)]
    #[case::another_style(with_variable("FABRIC8_OLD_SECRET", "1"), annotated(json!({OURS: "2"})), Age::Stale)]
    #[case::an_image_alone(annotated(json!({OURS: "2"})), template("app:2", json!({OURS: "2"}), Value::Null), Age::Current)]
    #[case::an_image_too(annotated(json!({OURS: "1"})), template("app:2", json!({OURS: "2"}), Value::Null), Age::Edited)]
    #[case::a_variable_of_the_users(with_variable("MODE", "old"), annotated(json!({OURS: "2"})), Age::Edited)]
    #[case::a_checksum_of_the_charts(
        annotated(json!({OURS: "1", A_CHARTS: "1"})),
        annotated(json!({OURS: "2", A_CHARTS: "2"})),
        Age::Edited,
    )]
    fn only_stamps_make_a_pod_stale(#[case] revision: Value, #[case] present: Value, #[case] expected: Age) {
        let record = json!({"v": 1, "stamps": {"annotations": [OURS], "env": ["FABRIC8_DB_SECRET"]}});
        assert_eq!(Age::of(&revision, &present, &Record::parse(&record.to_string()).unwrap()), expected);
    }
}
