//! A user who asked for restarts, or for a rollback, and will not get that is told.

use crate::support::*;

const RELOAD: &str = "configmap.reloader.stakater.com/reload";
const AUTO: &str = "reloader.stakater.com/auto";
const SEARCH: &str = "reloader.stakater.com/search";

#[rstest]
#[case::other_namespace(
    RELOAD,
    "mesh/tag",
    "ignoring mesh/configmap/tag; its namespace is not in the sharedNamespaces"
)]
#[case::no_name(RELOAD, "my_conf", "ignoring configmap \"my_conf\"; it is not a valid Kubernetes name")]
#[case::no_name_in_a_pattern(
    RELOAD,
    "my_.*",
    "no configmap is named \"my_.*\"; give the reload annotation a name, or a regular expression"
)]
#[case::renamed(RELOAD, "config", "an annotation names configmap/config, which neither exists nor is used")]
#[case::renamed_under_also("restamp/also", "secret/prod-db", "an annotation names secret/prod-db, which neither")]
#[case::class_under_also("restamp/also", "secretproviderclass/vault", "ignoring SecretProviderClasses")]
#[case::switch(RELOAD, "true", "no configmap is named \"true\"")]
#[case::glob(RELOAD, "app-*", "no configmap is named \"app-*\"")]
#[case::search(SEARCH, "true", "search finds nothing")]
#[case::pause("deployment.reloader.stakater.com/pause-period", "5m", "nothing is tracked: deployment.reloader")]
#[case::exclusion("secrets.exclude.reloader.stakater.com/reload", "db", "nothing is tracked: secrets.exclude")]
#[case::exception("restamp/except", DB, "nothing is tracked: restamp/except has no effect alone; add an opt-in")]
#[case::window("restamp/window", "22:00-06:00", "nothing is tracked: restamp/window")]
#[case::class(
    "secretproviderclass.reloader.stakater.com/auto",
    "true",
    "ignoring SecretProviderClasses; the sourceKinds"
)]
fn an_annotation_that_selects_nothing_is_named(#[case] key: &str, #[case] value: &str, #[case] start: &str) {
    let mut shop = shop(json!(null));
    for warnings in [shop.write(web(json!({key: value}))).warnings, shop.check().warnings[1..].to_vec()] {
        assert!(warnings.len() == 1 && warnings[0].starts_with(start), "{warnings:?}");
    }
}

#[rstest]
#[case::pattern_with_no_match_yet(json!(null), json!({RELOAD: "feature-.*"}))]
#[case::named_and_not_used(json!(null), json!({"restamp/also": "shop/secret/db"}))]
#[case::exception_for_nothing(json!(null), json!({AUTO: "true", "restamp/except": "configmap/db, configmap/conf"}))]
#[case::star_that_matches(json!(null), json!({RELOAD: "app-configs*"}))]
#[case::search_beside_auto(json!(null), json!({SEARCH: "true", AUTO: "true"}))]
#[case::exception_under_track_all(json!({"track": "all"}), json!({"restamp/except": DB}))]
#[case::exception_beside_an_opt_out(json!(null), json!({"restamp/except": DB, AUTO: "false"}))]
fn what_is_meant_gets_no_warning(#[case] settings: Value, #[case] annotations: Value) {
    assert_eq!(shop(settings).write(web(annotations)).warnings, NONE);
}

#[rstest]
#[case::renamed_exception(
    json!(null),
    json!({AUTO: "true", "configmaps.exclude.reloader.stakater.com/reload": "config"}),
    "an exclusion list names configmap/config, but the pods use configmap/app-config"
)]
#[case::kind_is_off(
    json!({"sourceKinds": ["ConfigMap"]}),
    json!({"restamp/also": DB}),
    "ignoring secret/db; the sourceKinds setting does not name its kind"
)]
fn a_name_that_has_no_effect_gets_a_warning(#[case] settings: Value, #[case] annotations: Value, #[case] start: &str) {
    let warnings = shop(settings).write(web(annotations)).warnings;
    assert!(warnings.len() == 1 && warnings[0].starts_with(start), "{warnings:?}");
}

#[rstest]
#[case::clone_set(json!({"type": "InPlaceIfPossible"}), "annotation", true)]
#[case::stateful_set(json!({"rollingUpdate": {"podUpdatePolicy": "InPlaceOnly"}}), "combined", true)]
#[case::variables(json!({"type": "InPlaceIfPossible"}), "env", false)]
#[case::recreate(json!({"type": "ReCreate", "partition": 0}), "annotation", false)]
fn an_in_place_update_restarts_nothing_for_an_annotation(
    #[case] strategy: Value,
    #[case] stamp: &str,
    #[case] warns: bool,
) {
    let kinds = json!([{"group": "apps.kruise.io", "kind": "CloneSet", "templatePath": "/spec/template"}]);
    let mut workload = of_kind(tracked_web(), "apps.kruise.io/v1alpha1", "CloneSet");
    workload["spec"]["updateStrategy"] = strategy;
    let warnings = shop(json!({"workloads": kinds, "stamp": stamp})).write(workload).warnings;
    assert_eq!(warnings.concat().contains("an in-place update restarts no container"), warns, "{warnings:?}");
    assert_eq!(warnings.len(), usize::from(warns));
}

#[test]
fn a_knative_template_with_a_name_is_left_unstamped_and_waits_for_another() {
    let kinds = json!([{"group": "serving.knative.dev", "kind": "Service", "templatePath": "/spec/template"}]);
    let mut shop = shop(json!({"workloads": kinds}));
    let named = |name: &str| {
        let mut service = of_kind(tracked_web(), "serving.knative.dev/v1", "Service");
        service["spec"]["template"]["metadata"]["name"] = name.into();
        service
    };
    assert!(shop.write(named("web-1")).warnings[0].contains("Knative refuses a changed template"));
    shop.set_level("info");
    assert_stays(
        shop.touch(),
        &[
            "waiting: configmap/app-config changed, but only a new name for the template starts new pods; change or remove the Knative template's metadata.name",
        ],
    );
    shop.write(named("web-2"));
    assert_eq!((shop.receipt(), shop.stamp_names()), (vec!["current".into()], vec![]));
}

#[test]
fn an_immutable_source_that_was_created_again_is_named() {
    let mut shop = running(json!(null));
    let mut source = secret("db", json!({"password": "two"}));
    source["immutable"] = true.into();
    shop.put(source);
    assert!(shop.touch().warnings[1].starts_with("secret/db is immutable and was re-created"));
    assert_quiet(shop.touch());
}

#[rstest]
#[case::reloader(json!({AUTO: "true"}), true)]
#[case::job_asked_for(json!({AUTO: "true", "restamp/restart": "job"}), false)]
#[case::none_asked_for(json!({AUTO: "true", "restamp/restart": "rollout"}), false)]
fn a_cron_job_with_reloaders_annotation_is_told_that_no_job_starts(#[case] annotations: Value, #[case] is_told: bool) {
    let (_, admission) = running_cron_job(json!(null), annotations);
    assert_eq!(admission.warnings.concat().contains("no Job is started"), is_told);
}

#[rstest]
#[case::annotated(json!({AUTO: "true"}), json!(null), true)]
#[case::made_by_a_cron_job(json!({AUTO: "true"}), json!([{"controller": true}]), false)]
#[case::plain(json!({}), json!(null), false)]
fn a_job_is_untouched_and_told_if_it_asks(#[case] annotations: Value, #[case] owners: Value, #[case] is_told: bool) {
    let mut job = of_kind(web(annotations), "batch/v1", "Job");
    job["metadata"]["ownerReferences"] = owners;
    let admission = shop(json!({"track": "all"})).write(job);
    assert!(!admission.mutated && admission.lookups.is_empty());
    assert_eq!(admission.warnings.concat().contains("a Job is never restarted"), is_told);
}

#[rstest]
#[case::hold_returns(json!({"restamp/track": "true", "restamp/hold": "true"}), json!({"restamp/track": "true"}), "restamp/hold is on again")]
#[case::hold_ends(json!({"restamp/track": "true"}), json!({"restamp/track": "true", "restamp/hold": "true"}), "restamp/hold is lifted")]
#[case::opts_out(json!({}), json!({"restamp/track": "true"}), "the workload is no longer tracked")]
fn a_rollback_says_what_its_old_annotations_do(#[case] then: Value, #[case] now: Value, #[case] effect: &str) {
    let mut shop = shop(json!(null));
    shop.write(web(then.clone()));
    let mut revision = shop.stored.clone();
    revision["metadata"]["annotations"]["deployment.kubernetes.io/revision"] = "2".into();
    let mut next = web(now);
    container(&mut next)["image"] = "app:2".into();
    shop.write(next);
    let deployed = shop.stored.clone();
    let warning = format!("this rollback brings back old annotations, so {effect}; set them again as you want them");
    assert_eq!(shop.write(revision).warnings.first(), Some(&warning));
    shop.stored = deployed;
    assert!(!shop.write(web(then)).warnings.contains(&warning), "a manifest is no rollback");
}

#[test]
fn a_rollback_to_a_source_that_is_gone_does_not_advise_reverting_it() {
    let mut shop = running(json!(null));
    let revision = shop.stored.clone();
    shop.write(deployment("web", json!({"restamp/track": "true"}), &[DB]));
    shop.delete(APP);
    let missing = "required and missing: configmap/app-config; create it, or mark its use optional";
    assert_eq!(shop.write(revision).warnings, [missing]);
}

#[test]
fn a_rollback_after_its_source_was_reverted_needs_no_advice() {
    let mut shop = running(json!(null));
    let revision = shop.stored.clone();
    shop.set_level("info");
    shop.touch();
    shop.set_level("debug");
    assert_eq!(shop.write(revision).warnings, ["rolling: configmap/app-config changed"]);
}
