//! What the API server adds to the pod template of a ReplicaSet.
//!
//! `kubectl argo rollouts undo` copies that into the Rollout, and the next apply takes it out again.

use serde_json::Value;

/// Each field with its default in JSON, or alone where that depends on another field.
const DEFAULTS: &str = r#"apiVersion="v1" defaultMode=420 dnsPolicy="ClusterFirst" expirationSeconds=3600
    failureThreshold=3 imagePullPolicy path="/" periodSeconds=10 protocol="TCP" restartPolicy="Always"
    schedulerName="default-scheduler" scheme="HTTP" securityContext={} service="" serviceAccount successThreshold=1
    terminationGracePeriodSeconds=30 terminationMessagePath="/dev/termination-log" terminationMessagePolicy="File"
    timeoutSeconds=1 type="" volumeMode="Filesystem""#;

/// Whether `stored` is `requested` with nothing added but defaults.
pub fn adds_only_defaults(stored: &Value, requested: &Value) -> bool {
    match (stored, requested) {
        (Value::Array(stored), Value::Array(requested)) => {
            stored.len() == requested.len()
                && stored.iter().zip(requested).all(|(stored, requested)| adds_only_defaults(stored, requested))
        }
        (Value::Object(stored), Value::Object(requested)) => {
            requested.keys().all(|name| stored.contains_key(name))
                && stored.iter().all(|(name, value)| match requested.get(name) {
                    Some(requested) => adds_only_defaults(value, requested),
                    None => is_default(name, value),
                })
        }
        _ => stored == requested,
    }
}

fn is_default(name: &str, value: &Value) -> bool {
    let field = format!("{name}={value}");
    DEFAULTS.split_ascii_whitespace().any(|default| default == name || default == field)
}

#[cfg(test)]
mod tests {
    use rstest::rstest;
    use serde_json::json;

    use super::*;

    #[rstest]
    #[case::defaults(json!([{"port": 80, "protocol": "TCP", "imagePullPolicy": "Always"}]), json!([{"port": 80}]), true)]
    #[case::another_value_goes(json!({"protocol": "UDP"}), json!({}), false)]
    #[case::a_value_changes(json!({"imagePullPolicy": "Always"}), json!({"imagePullPolicy": "Never"}), false)]
    #[case::a_field_comes(json!({}), json!({"protocol": "TCP"}), false)]
    #[case::an_item_goes(json!([1, 2]), json!([1]), false)]
    fn only_defaults_may_be_left_out(#[case] stored: Value, #[case] requested: Value, #[case] expected: bool) {
        assert_eq!(adds_only_defaults(&stored, &requested), expected);
    }
}
