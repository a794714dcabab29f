//! A program may reread the keys that `restamp/keys` leaves out, and a pin would freeze them.

use super::*;

fn with_keys(pin: Option<&str>) -> Value {
    let mut workload = web(json!({"restamp/track": "true", "restamp/keys": "configmap/app-config:port"}));
    if let Some(pin) = pin {
        workload["metadata"]["annotations"]["restamp/pin"] = pin.into();
    }
    workload
}

#[rstest]
#[case::by_the_setting("configMaps", None)]
#[case::by_the_annotation("none", Some("true"))]
fn a_source_with_a_choice_of_keys_is_passed_over(#[case] setting: &str, #[case] annotation: Option<&str>) {
    let mut shop = pinning_shop(json!({"pin": setting}));
    assert_eq!(shop.write(with_keys(annotation)).warnings, NONE);
    assert_eq!(pins(&shop), None);
}

#[rstest]
fn naming_it_pins_it_with_a_warning(#[values(APP, "true, configmap/app-config")] annotation: &str) {
    let mut shop = pinning_shop(json!({}));
    let frozen = "pinned with a choice of keys: the other keys of configmap/app-config no longer reach running pods; take it out of restamp/pin if the program rereads them";
    assert_eq!(shop.write(with_keys(Some(annotation))).warnings, [frozen]);
    assert_pinned_to(&shop, "debug");
}

#[rstest]
fn a_pin_from_an_earlier_release_goes_with_the_next_rollout(#[values("onEdit", "onChange", "always")] refresh: &str) {
    let mut shop = pinning_shop(json!({"pin": "configMaps", "refreshStamps": refresh}));
    shop.write(with_keys(Some(APP)));
    shop.copy(APP);
    // That release pinned it by the setting alone.
    shop.stored["metadata"]["annotations"].as_object_mut().unwrap().remove("restamp/pin");
    shop.set_level("info");
    let admission = shop.check();
    assert!(!admission.rolled && admission.warnings.iter().any(|it| it.starts_with("still pinned")), "{admission:?}");
    assert!(!shop.write(with_keys(None)).rolled);
    assert_pinned_to(&shop, "debug");
    shop.set_password("other");
    assert_rolls(shop.touch(), DB);
    assert_eq!(pins(&shop), None);
}
