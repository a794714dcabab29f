//! The reason codes in a receipt.

use restamp_policy::{
    reason::{Blocker, Reason},
    receipt::Receipt,
};

use crate::support::*;

/// The warnings of a touch after the ConfigMap has changed, as the API server passes them on.
fn answer(annotations: Value, meanwhile: fn(&Sandbox)) -> Vec<String> {
    let mut shop = running(json!(null));
    shop.stored["metadata"]["annotations"].as_object_mut().unwrap().extend(annotations.as_object().unwrap().clone());
    shop.set_level("info");
    meanwhile(&shop);
    let request = touch_request(&shop, &json!({"check": {}}));
    shop.admit(&request).warnings.iter().map(|line| format!("restamp: {line}")).collect()
}

#[rstest]
#[case::rolls(json!({}), |_: &Sandbox| (), &[Reason::Rolling])]
#[case::hold(json!({"restamp/hold": "true"}), |_: &Sandbox| (), &[Reason::Waiting(Blocker::Hold)])]
#[case::paced(json!({"restamp/order": "1"}), |_: &Sandbox| (), &[Reason::Waiting(Blocker::Paced)])]
#[case::window(json!({"restamp/window": "1:00-2:00"}), |_: &Sandbox| (), &[Reason::Waiting(Blocker::Window)])]
#[case::typo(json!({"restamp/hold": "yes"}), |_: &Sandbox| (), &[Reason::Waiting(Blocker::InvalidAnnotation), Reason::InvalidConfig])]
#[case::missing(json!({}), |shop: &Sandbox| shop.delete(DB), &[Reason::Waiting(Blocker::MissingSource), Reason::MissingSource])]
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
    let lines = answer(annotations, meanwhile);
    let warnings = Receipt::parse(&lines).unwrap().warnings;
    assert_eq!(Vec::from_iter(warnings.iter().map(|warning| warning.reason)), expected, "{lines:?}");
}

#[test]
fn a_code_stands_before_its_warning() {
    assert_eq!(answer(json!({}), |_| ())[2], "restamp: receipt: Rolling rolling: configmap/app-config changed");
}
