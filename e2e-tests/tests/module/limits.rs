//! The stated limits.

use restamp_e2e::module::Module;

use crate::support::*;

const OVER_LIMIT: &str = "no source was read: the limit is 256 a workload; leave some out with restamp/except";

fn names(count: usize) -> String {
    (0..count).map(|index| format!("configmap/c{index},")).collect()
}

#[test]
fn sources_of_256_mib_in_all_fit_in_a_module_of_16_mib() {
    let mut shop = shop(json!({"stamp": "env"}));
    shop.module = SMALL_MODULE.clone();
    let json = format!(r#"{{"data":{{"big":"{}"}}}}"#, "x".repeat(1 << 20));
    for index in 0..256 {
        shop.sources.put_json(&format!("shop/configmap/c{index}"), json.clone().into_bytes());
    }
    let admission = shop.write(deployment("web", json!({"restamp/also": names(256)}), &[]));
    assert_eq!((admission.lookups.len(), admission.warnings, shop.stamps().len()), (256, vec![], 256));
}

#[test]
fn past_the_limit_nothing_is_read_and_nothing_is_forgotten() {
    let mut shop = running(json!(null));
    shop.set_level("info");
    let admission = shop.annotate("restamp/also", Some(&names(255)));
    assert_eq!(admission.lookups, NONE);
    assert_stays(admission, &[OVER_LIMIT]);
    assert_rolls(shop.annotate("restamp/also", None), APP);
}

#[test]
fn a_pattern_with_too_many_matches_is_past_the_limit() {
    let mut shop = shop(json!(null));
    (0..257).for_each(|index| shop.put(config_map(&format!("c{index}"), json!({}))));
    let admission = shop.write(web(json!({"configmap.reloader.stakater.com/reload": "c.*"})));
    assert_eq!(admission.warnings, [OVER_LIMIT]);
    assert_eq!(admission.lookups, ["shop/configmap/restamp-access-probe", "shop/configmap/*"]);
}

#[test]
fn patterns_past_the_limit_are_dropped_with_a_warning() {
    let patterns: String = (0..33).map(|index| format!("p{index}.*,")).collect();
    let admission = shop(json!(null)).write(web(json!({"secret.reloader.stakater.com/reload": patterns})));
    assert_eq!(admission.warnings, ["ignoring some name patterns; the limit is 32 a workload"]);
}

#[test]
fn warnings_stay_within_what_the_api_server_passes_on() {
    let items: String = (0..5000).map(|index| format!("{index}{},", "é".repeat(10))).collect();
    let admission = shop(json!(null)).write(web(json!({"restamp/also": items})));
    assert_eq!(admission.warnings.last().unwrap(), "and 4988 more warnings");
    assert!(admission.warnings.concat().len() < 4096);
}

#[test]
fn a_record_that_would_make_the_api_server_refuse_the_workload_is_left_out() {
    let admission = shop(json!(null)).write(web(json!({"restamp/track": "true", "big": "x".repeat(262_000)})));
    assert!(!admission.mutated);
    assert_eq!(
        admission.warnings,
        ["not stamped: the annotations leave no room for restamp/record within Kubernetes' 256 KiB"]
    );
}

#[test]
fn the_module_is_at_most_one_mebibyte() {
    let bytes = std::fs::metadata(Module::default_path()).unwrap().len();
    assert!(bytes <= 1 << 20, "{bytes} bytes");
}
