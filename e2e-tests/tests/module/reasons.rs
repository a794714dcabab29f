//! The reason codes in a receipt, and the same reasons from the text of a release that sends no codes.

use restamp_policy::reason::{PolicyWarning, Reason};

use crate::support::*;

/// The warnings of a touch after the ConfigMap has changed, as the API server passes them on.
fn answer(annotations: Value, meanwhile: fn(&Sandbox)) -> Vec<String> {
    let mut shop = running(json!(null));
    shop.stored["metadata"]["annotations"].as_object_mut().unwrap().extend(annotations.as_object().unwrap().clone());
    shop.set_level("info");
    meanwhile(&shop);
    let request = touch_request(&shop, "restamp");
    shop.admit(&request).warnings.iter().map(|line| format!("restamp: {line}")).collect()
}

fn reasons(lines: &[String]) -> Vec<Reason> {
    PolicyWarning::all_in(lines).iter().map(|warning| warning.reason).collect()
}

#[rstest]
#[case::rolls(json!({}), |_: &Sandbox| (), &[Reason::Rolling])]
#[case::hold(json!({"restamp/hold": "true"}), |_: &Sandbox| (), &[Reason::WaitingForHold])]
#[case::paced(json!({"restamp/order": "1"}), |_: &Sandbox| (), &[Reason::WaitingForRelease])]
#[case::window(json!({"restamp/window": "1:00-2:00"}), |_: &Sandbox| (), &[Reason::WaitingForWindow])]
#[case::typo(json!({"restamp/hold": "yes"}), |_: &Sandbox| (), &[Reason::WaitingForFix, Reason::InvalidConfig])]
#[case::missing(json!({}), |shop: &Sandbox| shop.delete(DB), &[Reason::WaitingForSource, Reason::MissingSource])]
#[case::unreadable(json!({}), |shop: &Sandbox| shop.break_reads(APP), &[Reason::Unreadable])]
#[case::opt_out(json!({"restamp/track": "false"}), |_: &Sandbox| (), &[Reason::OptedOut])]
#[case::new_source(
    json!({"restamp/also": "secret/tls"}),
    |shop: &Sandbox| { shop.set_level("debug"); shop.put(secret("tls", json!({}))) },
    &[Reason::Recorded]
)]
#[case::wrong_keys(json!({"restamp/keys": "secret/x:a"}), |_: &Sandbox| (), &[Reason::Rolling, Reason::WillNotRestart])]
fn each_warning_has_its_reason(
    #[case] annotations: Value,
    #[case] meanwhile: fn(&Sandbox),
    #[case] expected: &[Reason],
) {
    let mut lines = answer(annotations, meanwhile);
    assert_eq!(reasons(&lines), expected, "{lines:?}");
    let codes = lines.remove(lines.iter().position(|line| line.starts_with("restamp: receipt: reasons ")).unwrap());
    assert!(expected.iter().all(|reason| codes.contains(&format!(" {reason:?}:"))), "{codes}");
    assert_eq!(reasons(&lines), expected, "without codes: {lines:?}");
}

#[test]
fn a_code_names_its_warning_by_the_start_of_its_hash() {
    // From `printf 'rolling: configmap/app-config changed' | sha256sum`.
    assert_eq!(answer(json!({}), |_| ())[1], "restamp: receipt: reasons Rolling:732d71");
}
