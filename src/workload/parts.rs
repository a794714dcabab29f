//! A pod template is its user's part plus restamp's stamps.

use std::collections::BTreeMap;

use serde_json::Value;

use super::Template;
use crate::model::record::Record;

/// A pod template, a revision's template or a Pod, taken apart by who wrote what.
#[derive(Clone, Debug, PartialEq)]
pub struct TemplateParts {
    /// The values of restamp's annotations and variables, by name.
    pub stamps: BTreeMap<String, String>,
    /// The rest of `metadata` and `spec`, in one spelling and without empty fields.
    pub user: Value,
}

impl TemplateParts {
    /// Takes apart `template`, which is of the workload that has the template `current` and this record.
    ///
    /// The record says which names in `current` are stamps, so a chart's own checksum is the user's. It
    /// forgets a stamp that has left the template, so one that `current` lacks is known by its form.
    pub fn of(template: &Value, current: &Value, record: &Record) -> Self {
        let [template, current] = [template, current].map(Template::unchecked);
        let mut owned = record.stamp_names(|| current.stamp_like_names());
        let (earlier, present) = (template.stamp_like_names(), current.stamp_like_names());
        owned.annotations.extend(earlier.annotations.difference(&present.annotations).cloned());
        owned.env.extend(earlier.env.difference(&present.env).cloned());
        let stamps = template.stamps(&owned);
        let mut user = template.user_part(&owned);
        if let Some(fields) = user.as_object_mut() {
            fields.retain(|name, _| name == "metadata" || name == "spec");
        }
        Self { stamps: stamps.annotations.into_iter().chain(stamps.env).collect(), user }
    }
}

/// Whatever in a pod template or a Pod has the form of a stamp, by name.
pub fn stamps_in(template: &Value) -> BTreeMap<String, String> {
    let template = Template::unchecked(template);
    let stamps = template.stamps(&template.stamp_like_names());
    stamps.annotations.into_iter().chain(stamps.env).collect()
}

#[cfg(test)]
mod tests {
    use rstest::rstest;
    use serde_json::json;

    use super::*;

    const OURS: &str = "checksum/secret-db";
    const A_CHARTS: &str = "checksum/secret-other";

    fn template(annotations: Value, env: Value) -> Value {
        json!({"metadata": {"annotations": annotations}, "spec": {"containers": [{"image": "app:1", "env": env}]}})
    }

    fn parts(of: &Value, record: Value) -> TemplateParts {
        let current = template(json!({OURS: "2", A_CHARTS: "2", "restamp/roll": "1"}), Value::Null);
        TemplateParts::of(of, &current, &Record::parse(&record.to_string()).unwrap())
    }

    fn record() -> Value {
        json!({"v": 1, "stamps": {"annotations": [OURS]}})
    }

    #[rstest]
    #[case::on_record(OURS, record(), true)]
    #[case::the_counter("restamp/roll", record(), true)]
    #[case::of_a_source_that_has_left("checksum/secret-gone", record(), true)]
    #[case::a_charts_checksum(A_CHARTS, record(), false)]
    #[case::another_form("checksum/config", record(), false)]
    #[case::under_a_summary(OURS, json!({"v": 1, "summary": "0"}), true)]
    fn an_annotation_is_a_stamp_or_the_users(#[case] name: &str, #[case] record: Value, #[case] is_stamp: bool) {
        let TemplateParts { stamps, user } = parts(&template(json!({name: "1"}), Value::Null), record);
        assert_eq!((stamps.contains_key(name), user["metadata"]["annotations"][name] == "1"), (is_stamp, !is_stamp));
    }

    #[test]
    fn a_revision_and_a_pod_have_the_parts_of_their_template() {
        let env = json!([{"name": "FABRIC8_OLD_SECRET", "value": "0"}]);
        let plain = template(json!({OURS: "1"}), env);
        let (mut revision, mut pod) = (plain.clone(), plain.clone());
        (revision["$patch"], revision["metadata"]["creationTimestamp"]) = ("replace".into(), Value::Null);
        (pod["kind"], pod["status"]) = ("Pod".into(), json!({"phase": "Running"}));
        let expected = TemplateParts {
            stamps: [(OURS.into(), "1".into()), ("FABRIC8_OLD_SECRET".into(), "0".into())].into(),
            user: json!({"spec": {"containers": [{"image": "app:1"}]}}),
        };
        for template in [plain, revision, pod] {
            assert_eq!(parts(&template, record()), expected);
        }
    }
}
