//! One spelling for what a pod template says.
//!
//! A custom resource is stored as its last writer spelled it, and a controller writes through Go's
//! types: `resources: {}` appears, `readOnly: false` goes, and `0.5` becomes `500m`.

use serde_json::Value;

use crate::model::json::ValueExt;

/// Their keys are the user's, not Kubernetes'.
const TEXT_MAPS: [&str; 6] = ["annotations", "labels", "matchLabels", "nodeSelector", "options", "volumeAttributes"];
const QUANTITY_MAPS: [&str; 3] = ["limits", "overhead", "requests"];
const QUANTITIES: [&str; 2] = ["divisor", "sizeLimit"];

/// Fields whose zero value says the same as their absence. For others it does not: an empty
/// `labelSelector` selects everything, and `automountServiceAccountToken: false` is no default.
const PLAIN: &str = "divisor effect failureThreshold host hostIP hostIPC hostNetwork hostPID hostPort hostname \
    imagePullPolicy initialDelaySeconds key medium metadata name nodeName operator path periodSeconds prefix \
    priorityClassName readOnly resources schedulerName serviceAccountName stdin stdinOnce subPath subPathExpr \
    subdomain successThreshold timeoutSeconds tty value workingDir";

pub fn respell(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(respell),
        Value::Object(fields) => fields.retain(|name, value| {
            let name = name.as_str();
            match value {
                Value::Object(quantities) if QUANTITY_MAPS.contains(&name) => {
                    quantities.values_mut().for_each(as_nanos)
                }
                _ if QUANTITIES.contains(&name) => as_nanos(value),
                _ if TEXT_MAPS.contains(&name) => {}
                _ => respell(value),
            }
            !says_nothing(name, value)
        }),
        _ => {}
    }
}

fn says_nothing(name: &str, value: &Value) -> bool {
    let is_zero = match value {
        Value::Null => return true,
        Value::Array(items) => return items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
        Value::String(text) => text.is_empty(),
        _ => value == false || value == 0,
    };
    is_zero && PLAIN.split(' ').chain(TEXT_MAPS).chain(QUANTITY_MAPS).any(|plain| plain == name)
}

fn as_nanos(quantity: &mut Value) {
    match nanos(&quantity.text()) {
        Some(0) => *quantity = 0.into(),
        Some(nanos) => *quantity = format!("{nanos}n").into(),
        None => {}
    }
}

/// Kubernetes rounds a quantity up to billionths.
fn nanos(quantity: &str) -> Option<u128> {
    let number_length = quantity.find(|character: char| !character.is_ascii_digit() && character != '.');
    let (number, suffix) = quantity.split_at_checked(number_length.unwrap_or(quantity.len()))?;
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let place = |suffixes: &[&str]| suffixes.iter().position(|known| *known == suffix).map(|place| place as i32);
    let (factor, exponent) = match (
        place(&["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]),
        place(&["n", "u", "m", "", "k", "M", "G", "T", "P", "E"]),
    ) {
        (Some(power), _) => (1u128 << (10 * power), 9),
        (_, Some(power)) => (1, 3 * power),
        _ => (1, i32::from(suffix.strip_prefix(['e', 'E'])?.parse::<i8>().ok()?) + 9),
    };
    let digits = u128::from([whole, fraction].concat().parse::<u64>().ok()?) * factor;
    let exponent = exponent - i32::try_from(fraction.len()).ok()?;
    let scale = 10u128.checked_pow(exponent.unsigned_abs())?;
    if exponent < 0 { Some(digits.div_ceil(scale)) } else { digits.checked_mul(scale) }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;
    use serde_json::json;

    use super::*;

    #[rstest]
    #[case(json!({"limits": {"cpu": 0.5}}), json!({"limits": {"cpu": "500m"}}), true)]
    #[case(json!({"limits": {"cpu": 2}}), json!({"limits": {"cpu": "2000m"}}), true)]
    #[case(json!({"sizeLimit": "1.5Gi"}), json!({"sizeLimit": "1536Mi"}), true)]
    #[case(json!({"sizeLimit": "1e3"}), json!({"sizeLimit": "1k"}), true)]
    #[case(json!({"sizeLimit": "1G"}), json!({"sizeLimit": "1Gi"}), false)]
    #[case(json!({"resources": {"limits": {}}, "args": [], "divisor": "0", "readOnly": false, "x": null}), json!({}), true)]
    #[case(json!({"labelSelector": {}}), json!({}), false)]
    #[case(json!({"automountServiceAccountToken": false}), json!({}), false)]
    #[case(json!({"labels": {"name": ""}}), json!({}), false)]
    #[case(json!({"value": "0.5"}), json!({"value": "500m"}), false)]
    fn only_what_means_the_same_is_spelled_the_same(
        #[case] mut one: Value,
        #[case] mut other: Value,
        #[case] same: bool,
    ) {
        respell(&mut one);
        respell(&mut other);
        assert_eq!(one == other, same, "{one} {other}");
    }
}
