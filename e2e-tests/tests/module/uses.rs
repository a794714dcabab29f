//! Every way that a template uses a source, and which of its keys count.

use crate::support::*;

fn workload(spec: &Value) -> Value {
    let mut workload = deployment("web", json!({"restamp/track": "true"}), &[]);
    workload["spec"]["template"]["spec"] = spec.clone();
    workload
}

fn with_container(mut container: Value) -> Value {
    container["name"] = "app".into();
    json!({"containers": [container]})
}

fn with_volume(mut volume: Value, mounts: &[Value]) -> Value {
    volume["name"] = "v".into();
    let mut mounts = mounts.to_vec();
    mounts.iter_mut().for_each(|mount| mount["name"] = "v".into());
    json!({"containers": [{"name": "app", "volumeMounts": mounts}], "volumes": [volume]})
}

fn key_ref(field: &str, key: &str) -> Value {
    json!({"name": "X", "valueFrom": {field: {"name": "s", "key": key}}})
}

fn whole() -> Value {
    json!({"configMap": {"name": "s"}})
}

fn items() -> Value {
    json!({"secret": {"secretName": "s", "items": [{"key": "a", "path": "dir/one"}, {"key": "b", "path": "two"}]}})
}

fn sub_path(path: &str) -> Value {
    json!({"subPath": path})
}

/// The keys of the ConfigMap or Secret `s` whose change rolls the workload.
fn keys_that_roll(spec: &Value) -> String {
    let mut shop = shop(json!(null));
    let mut data = json!({"a": "1", "b": "1", "c": "1"});
    let put = |shop: &Sandbox, data: &Value| [config_map, secret].map(|source| shop.put(source("s", data.clone())));
    put(&shop, &data);
    assert_eq!(shop.write(workload(spec)).warnings, NONE);
    let rolls = |key: &&str| {
        data[*key] = "2".into();
        put(&shop, &data);
        shop.touch().rolled
    };
    ["a", "b", "c"].into_iter().filter(rolls).collect()
}

#[rstest]
#[case::env_from_config_map(with_container(json!({"envFrom": [{"configMapRef": {"name": "s"}}]})), "abc")]
#[case::env_from_secret(with_container(json!({"envFrom": [{"secretRef": {"name": "s"}}]})), "abc")]
#[case::config_map_key(with_container(json!({"env": [key_ref("configMapKeyRef", "a")]})), "a")]
#[case::secret_keys_add_up(with_container(json!({"env": [key_ref("secretKeyRef", "a"), key_ref("secretKeyRef", "c")]})), "ac")]
#[case::key_and_whole(with_container(json!({"env": [key_ref("secretKeyRef", "a")], "envFrom": [{"secretRef": {"name": "s"}}]})), "abc")]
#[case::init_container(json!({"containers": [{"name": "app"}], "initContainers": [{"env": [key_ref("secretKeyRef", "b")]}]}), "b")]
#[case::pull_secret(json!({"containers": [{"name": "app"}], "imagePullSecrets": [{"name": "s"}]}), "")]
#[case::volume(with_volume(whole(), &[json!({})]), "abc")]
#[case::unmounted_volume(with_volume(whole(), &[]), "abc")]
#[case::items(with_volume(items(), &[json!({})]), "ab")]
#[case::sub_paths(with_volume(whole(), &[sub_path("a"), sub_path("./c")]), "ac")]
#[case::sub_path_and_whole_mount(with_volume(whole(), &[sub_path("a"), json!({})]), "abc")]
#[case::sub_path_expression(with_volume(whole(), &[json!({"subPathExpr": "$(FILE)"})]), "abc")]
#[case::sub_path_of_the_kubelets_directory(with_volume(whole(), &[sub_path("..data")]), "abc")]
#[case::sub_path_of_an_item(with_volume(items(), &[sub_path("dir/one")]), "a")]
#[case::sub_path_that_is_a_directory(with_volume(items(), &[sub_path("dir")]), "ab")]
#[case::projected(with_volume(json!({"projected": {"sources": [{"downwardAPI": {}}, {"secret": {"name": "s"}}]}}), &[json!({})]), "abc")]
#[case::projected_items(with_volume(json!({"projected": {"sources": [{"configMap": {"name": "s", "items": [{"key": "c", "path": "x"}]}}]}}), &[json!({})]), "c")]
#[case::projected_sub_path(with_volume(json!({"projected": {"sources": [whole()]}}), &[sub_path("b")]), "b")]
fn only_keys_that_pods_can_see_count(#[case] spec: Value, #[case] keys: &str) {
    assert_eq!(keys_that_roll(&spec), keys);
}

#[test]
fn a_stamp_covers_only_the_selected_keys() {
    let mut shop = shop(json!(null));
    shop.put(config_map("s", json!({"level": "debug", "port": "8080"})));
    shop.write(workload(&with_container(json!({"env": [key_ref("configMapKeyRef", "level")]}))));
    assert_eq!(
        shop.stamps()["checksum/configmap-s"],
        "efa9e8bf355dfa071c08f4609344bcdd11242d9aefb6b2a861930333026bdc69"
    );
}

#[test]
fn a_sub_paths_key_counts_before_it_exists() {
    let mut shop = shop(json!(null));
    shop.put(config_map("s", json!({"other": "1"})));
    shop.write(workload(&with_volume(whole(), &[sub_path("later")])));
    shop.put(config_map("s", json!({"other": "2"})));
    assert_quiet(shop.touch());
    shop.put(config_map("s", json!({"other": "2", "later": ""})));
    assert_rolls(shop.touch(), "configmap/s");
}

#[test]
fn a_missing_required_key_holds_the_rollout_and_an_optional_one_does_not() {
    let mut shop = shop(json!(null));
    let mut optional = key_ref("configMapKeyRef", "b");
    optional["valueFrom"]["configMapKeyRef"]["optional"] = true.into();
    shop.put(config_map("s", json!({"a": "1", "b": "1"})));
    shop.write(workload(&with_container(json!({"env": [key_ref("configMapKeyRef", "a"), optional]}))));

    shop.put(config_map("s", json!({"b": "1"})));
    assert_stays(shop.touch(), &["required and missing: key \"a\" of configmap/s; add it, or mark its use optional"]);
    shop.put(config_map("s", json!({"a": "1", "b": "1"})));
    assert_quiet(shop.touch());
    shop.put(config_map("s", json!({"a": "1"})));
    assert_rolls(shop.touch(), "configmap/s");
}

const NO_FILE: &str = "key \"a\" of configmap/s is mounted by subPath and missing, so new pods get an empty directory in its place; \
                       add it, or mark its use optional";

#[rstest]
#[case::alone(with_volume(whole(), &[sub_path("a")]))]
#[case::beside_a_whole_mount(with_volume(whole(), &[sub_path("a"), json!({})]))]
#[case::projected(with_volume(json!({"projected": {"sources": [whole()]}}), &[sub_path("a")]))]
fn an_emptied_source_waits_for_the_key_that_is_mounted_by_sub_path(#[case] spec: Value) {
    let mut shop = shop(json!(null));
    shop.put(config_map("s", json!({"a": "1"})));
    shop.write(workload(&spec));
    shop.put(config_map("s", json!({})));
    let waits = [
        "waiting: configmap/s changed, but a required source or key is missing; create it, and the rollout follows",
        "required and missing: key \"a\" of configmap/s; add it, or mark its use optional",
    ];
    assert_stays(shop.touch(), &waits);
    // A pod that started meanwhile has a directory there for good.
    shop.put(config_map("s", json!({"a": "1"})));
    assert_rolls(shop.touch(), "configmap/s");
}

#[rstest]
#[case::required(whole(), true)]
#[case::optional(json!({"configMap": {"name": "s", "optional": true}}), false)]
#[case::may_be_anothers(json!({"projected": {"sources": [whole(), {"downwardAPI": {}}]}}), false)]
fn a_missing_file_that_the_pods_may_never_have_had_rolls_with_a_warning(#[case] volume: Value, #[case] warns: bool) {
    let mut shop = shop(json!(null));
    shop.put(config_map("s", json!({"b": "1"})));
    shop.write(workload(&with_volume(volume, &[sub_path("a"), sub_path("b")])));
    shop.put(config_map("s", json!({"b": "2"})));
    let admission = shop.touch();
    assert!(admission.rolled);
    assert_eq!(admission.warnings[1..], Vec::from_iter(warns.then_some(NO_FILE)));
}
