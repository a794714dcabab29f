//! The stated limits.

use std::sync::LazyLock;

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

/// Kubewarden 1.38 gives a policy no more memory.
fn shop_within_256_mib() -> Sandbox {
    static LIMITED: LazyLock<Module> =
        LazyLock::new(|| Module::load_with_memory_limit(&Module::default_path(), 256 << 20).unwrap());
    let mut shop = shop(json!({"stamp": "env"}));
    shop.module = LIMITED.clone();
    shop
}

/// As many items as take so many bytes.
fn filled(bytes: usize, item: impl Fn(usize) -> Value) -> Value {
    (0..bytes / (item(99_999).to_string().len() + 1)).map(item).collect()
}

#[test]
fn the_largest_workload_and_source_that_etcd_stores_fit_in_256_mib() {
    let mut shop = shop_within_256_mib();
    let many_keys = |value: &str| Value::from_iter((0..100_000).map(|index| (format!("k{index}"), value)));
    shop.put(config_map("app-config", many_keys("1")));
    let mut workload = tracked_web();
    container(&mut workload)["env"] = filled(1400 << 10, |index| json!({"name": format!("V{index}"), "value": "1"}));
    assert_eq!(shop.write(workload).warnings, NONE);
    let before = shop.stamps();
    shop.put(config_map("app-config", many_keys("2")));
    shop.edit(|workload| container(workload)["image"] = "app:2".into());
    assert_ne!(shop.stamps(), before);
}

/// These shapes take the most memory for their bytes. Each is about as large as the policy takes it, but for the last,
/// which is as large as the API server does.
#[rstest]
#[case::numbers(json!(0), 1700, true)]
#[case::lists(json!([[[0]]]), 970, true)]
#[case::maps(json!({"": {"": 0}}), 600, true)]
#[case::too_many_maps(json!({"": {"": 0}}), 3072, false)]
fn a_workload_of_any_size_is_stamped_or_admitted_with_a_warning(
    #[case] item: Value,
    #[case] kibibytes: usize,
    #[case] is_stamped: bool,
) {
    let mut shop = shop_within_256_mib();
    shop.write(tracked_web());
    container(&mut shop.stored)["future"] = filled(kibibytes << 10, |_| item.clone());
    shop.set_level("info");
    let admission = shop.edit(|workload| container(workload)["image"] = "app:2".into());
    let is_warned = admission.warnings.concat().contains("it has too many fields for the policy's memory");
    assert_eq!((admission.refusal, admission.mutated, is_warned), (None, is_stamped, !is_stamped));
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

#[rstest]
#[case::room_to_make_sure(100, 200)]
#[case::no_room(200, 256)]
fn matches_that_were_deleted_do_not_count(#[case] count: usize, #[case] reads: usize) {
    let mut shop = shop(json!(null));
    (0..count).for_each(|index| shop.put(config_map(&format!("dash-old-{index}"), json!({}))));
    shop.write(deployment("web", json!({"configmap.reloader.stakater.com/reload": "dash-.*"}), &[]));
    for index in 0..count {
        shop.delete(&format!("configmap/dash-old-{index}"));
        shop.put(config_map(&format!("dash-new-{index}"), json!({})));
    }
    let admission = shop.touch();
    assert!(admission.rolled, "{admission:?}");
    assert_eq!(admission.lookups.iter().filter(|path| path.contains("dash-")).count(), reads);
    assert_eq!(shop.tracked().len(), count);
    assert_quiet(shop.touch());
}

#[test]
fn matches_that_are_excepted_do_not_count() {
    let mut shop = shop(json!(null));
    (0..257).for_each(|index| shop.put(config_map(&format!("c{index}"), json!({}))));
    let annotations = json!({"configmap.reloader.stakater.com/reload": "c.*", "restamp/except": "configmap/c7"});
    assert_eq!(shop.write(web(annotations)).warnings, NONE);
    assert_eq!(shop.tracked().len(), 256);
}

#[rstest]
#[case::known_to_be_absent(true, false)]
#[case::pods_started_unseen(false, true)]
fn back_within_the_limit_only_pods_that_started_unseen_roll(#[case] was_running: bool, #[case] rolls: bool) {
    let mut shop = if was_running { running(json!(null)) } else { shop(json!(null)) };
    shop.write(web(json!({"restamp/track": "true", "restamp/also": names(255)})));
    assert_eq!(shop.receipt()[0].split(' ').next(), Some("unreadable"));
    assert_eq!(shop.annotate("restamp/also", Some("configmap/c0")).rolled, rolls);
}

const SHRUNK: &str = "stamped in the combined style: a stamp for each source would pass Kubernetes' size limits";

fn with_template_room(room: usize) -> Value {
    let mut workload = tracked_web();
    workload["spec"]["template"]["metadata"]["annotations"] = json!({"big": "x".repeat(256 * 1024 - 3 - room)});
    workload
}

/// The two stamps take 93 and 82 bytes, and the combined one 75.
#[rstest]
#[case(175, &["big", "checksum/configmap-app-config", "checksum/secret-db"], &[])]
#[case(174, &["big", "updatedHash"], &[SHRUNK])]
#[case(75, &["big", "updatedHash"], &[SHRUNK])]
#[case(74, &["big"], &["not stamped: the pod template's annotations leave no room within Kubernetes' 256 KiB; shorten them, or set restamp/stamp to env"])]
fn stamps_stay_within_the_templates_annotations(
    #[case] room: usize,
    #[case] names: &[&str],
    #[case] warnings: &[&str],
) {
    let mut shop = shop(json!(null));
    assert_eq!(shop.write(with_template_room(room)).warnings, warnings);
    assert_eq!(shop.stamp_names(), names);
    assert!(!shop.write(with_template_room(room)).rolled);
}

#[rstest]
#[case::fit(6, false)]
#[case::too_many(7, true)]
fn variables_stay_within_what_etcd_stores(#[case] containers: usize, #[case] is_shrunk: bool) {
    let mut shop = shop(json!({"stamp": "env", "envToken": "readable"}));
    (0..200).for_each(|index| shop.put(config_map(&format!("c{index}"), json!({"k": "x".repeat(1000)}))));
    let mut workload = deployment("web", json!({"restamp/also": names(200)}), &[]);
    workload["spec"]["template"]["spec"]["containers"] =
        (0..containers).map(|index| json!({"name": format!("c{index}")})).collect();
    assert_eq!(shop.write(workload).warnings == [SHRUNK], is_shrunk);
    assert!(shop.stored.to_string().len() < 1536 * 1024);
    shop.put(config_map("c0", json!({"k": "y"})));
    assert_rolls(shop.touch(), "configmap/c0");
    assert_eq!(shop.stamp_names() == ["updatedHash"], is_shrunk);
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
        [
            "not stamped: the annotations leave no room for restamp/record within Kubernetes' 256 KiB; shorten them, or apply server-side"
        ]
    );
}

#[test]
fn the_module_is_at_most_one_and_a_half_mebibytes() {
    let bytes = std::fs::metadata(Module::default_path()).unwrap().len();
    assert!(bytes <= 1536 * 1024, "{bytes} bytes");
}
