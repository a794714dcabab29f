//! The module never traps, and loses nothing.

use crate::support::*;

fn pointers(value: &Value, at: &str, found: &mut Vec<String>) {
    found.push(at.to_owned());
    for (key, child) in value.as_object().into_iter().flatten() {
        pointers(child, &format!("{at}/{}", key.replace('/', "~1")), found);
    }
    for (index, child) in value.as_array().into_iter().flatten().enumerate() {
        pointers(child, &format!("{at}/{index}"), found);
    }
}

/// Whether `after` has all that `before` has, but for empty fields and restamp's own.
fn keeps(after: &Value, before: &Value) -> bool {
    let is_ours =
        |text: &str| ["restamp/record", "checksum/", "FABRIC8_"].iter().any(|prefix| text.starts_with(prefix));
    match before {
        Value::Null => true,
        Value::Object(fields) => fields.iter().all(|(key, value)| is_ours(key) || keeps(&after[key], value)),
        Value::Array(items) => {
            let kept = after.as_array().map_or(&[][..], Vec::as_slice);
            let is_stamp = |item: &Value| item["name"].as_str().is_some_and(is_ours);
            items.iter().all(|item| is_stamp(item) || kept.iter().any(|other| keeps(other, item)))
        }
        _ => after == before,
    }
}

#[rstest]
fn any_field_of_any_type_is_admitted_with_nothing_lost(#[values("annotation", "env")] stamp: &str) {
    let mut shop = shop(json!({"stamp": stamp}));
    let mut workload = tracked_web();
    workload["metadata"]["ownerReferences"] = json!([{"controller": true}]);
    container(&mut workload)["env"] =
        json!([{"name": "P", "valueFrom": {"secretKeyRef": {"name": "db", "key": "password"}}}]);
    container(&mut workload)["volumeMounts"] = json!([{"name": "v", "subPath": "l"}]);
    let projection = json!({"configMap": {"name": "app-config", "items": [{"key": "level", "path": "l"}]}});
    workload["spec"]["template"]["spec"]["volumes"] = json!([{"name": "v", "projected": {"sources": [projection]}}]);
    shop.write(workload);
    shop.set_level("info");
    let request = shop.request(shop.stored.clone());
    let mut paths = Vec::new();
    pointers(&request, "", &mut paths);
    for path in &paths {
        for odd in [json!(null), json!(7), json!("é/.."), json!([null]), json!({})] {
            let mut request = request.clone();
            *request.pointer_mut(path).unwrap() = odd.clone();
            let answer = shop.module.validate(&request, &shop.settings, shop.host.clone()).unwrap();
            assert!(answer.accepted, "{path} = {odd}");
            assert!(answer.mutated_object.is_none_or(|object| keeps(&object, &request["object"])), "{path} = {odd}");
            assert!(!shop.sources.take_lookups().concat().contains(".."), "{path} = {odd}");
        }
    }
}

#[rstest]
#[case("/spec", json!(null), "there is no pod template at spec.template; check the object, and templatePath in the workloads setting")]
#[case("/spec/template", json!("x"), "the pod template is not a map")]
#[case("/spec/template/metadata", json!([]), "the pod template's metadata is not a map")]
#[case("/spec/template/spec", json!(null), "the pod template has no containers")]
#[case("/spec/template/spec/containers", json!({"app": {}}), "containers is not a list of maps")]
#[case("/spec/template/spec/containers/0/envFrom/0/configMapRef/name", json!(1), "envFrom has a field of the wrong type")]
#[case("/metadata/annotations", json!([]), "annotations is not a map")]
fn an_unexpected_shape_is_named(#[case] path: &str, #[case] value: Value, #[case] cause: &str) {
    let mut workload = tracked_web();
    *workload.pointer_mut(path).unwrap() = value;
    let admission = shop(json!(null)).write(workload);
    assert!(!admission.mutated);
    assert_eq!(admission.warnings, [format!("not stamped: {cause}")]);
}

#[test]
fn unknown_fields_and_exact_numbers_pass_through() {
    let mut shop = shop(json!({"stamp": "env"}));
    let future = json!({"n": u64::MAX, "f": 0.1 + 0.2, "null": null, "empty": [], "text": "\u{0}\"😀"});
    let mut workload = tracked_web();
    workload["future"] = future.clone();
    container(&mut workload)["future"] = future.clone();
    assert!(shop.write(workload).mutated);
    assert_eq!(shop.stored["future"], future);
    assert_eq!(container(&mut shop.stored)["future"], future);
}

#[test]
fn an_invalid_name_never_reaches_the_host() {
    let admission =
        shop(json!(null)).write(deployment("web", json!({"restamp/track": "true"}), &["secret/../../x?y", APP]));
    assert_eq!(admission.lookups, ["shop/configmap/app-config"]);
    assert_eq!(admission.warnings, ["ignoring secret \"../../x?y\"; it is not a valid Kubernetes name"]);
}

#[rstest]
#[case::empty(Vec::new())]
#[case::not_text(vec![0xff, 0xfe])]
#[case::no_request(b"{}".to_vec())]
#[case::no_kind(br#"{"request": {"operation": "CREATE"}}"#.to_vec())]
#[case::cut_short(format!(r#"{{"request":{}"#, shop(json!(null)).request(tracked_web())).into_bytes())]
#[case::too_deep(nested(100_000))]
fn a_payload_that_cannot_be_read_is_admitted_with_a_warning(#[case] payload: Vec<u8>) {
    let answer: Value =
        serde_json::from_slice(&MODULE.call("validate", &payload, shop(json!(null)).host).unwrap()).unwrap();
    assert_eq!((&answer["accepted"], &answer["mutated_object"]), (&json!(true), &json!(null)));
    assert!(answer["warnings"][0].as_str().unwrap().starts_with("restamp: not stamped: "), "{answer}");
}

/// Kubewarden parses each request with serde_json, and so passes on none that is nested more deeply than that takes.
#[test]
fn a_template_of_any_depth_that_the_host_passes_on_is_stamped_and_passes_through() {
    let is_passed_on = |depth: &usize| serde_json::from_slice::<Value>(&nested(*depth)).is_ok();
    let depth = (1..).take_while(is_passed_on).last().unwrap();
    let answer = String::from_utf8(MODULE.call("validate", &nested(depth), shop(json!(null)).host).unwrap()).unwrap();
    assert!(answer.contains(&"[".repeat(depth)) && answer.contains("checksum/configmap-app-config"), "{answer}");
}

/// A payload whose image is so many lists, one within the other.
fn nested(depth: usize) -> Vec<u8> {
    let lists = "[".repeat(depth) + &"]".repeat(depth);
    let request = shop(json!(null)).request(tracked_web()).to_string().replace("\"app:1\"", &lists);
    format!(r#"{{"request":{request}}}"#).into_bytes()
}

/// serde's errors quote the value that has the wrong type, and the SDK's own quote the whole payload.
#[rstest]
#[case::a_value(json!({"data": {"password": ["hunter2"]}}))]
#[case::the_kind(json!({"kind": "hunter2"}))]
#[case::a_flag(json!({"immutable": "hunter2"}))]
#[case::the_annotations(json!({"metadata": {"annotations": "hunter2"}}))]
#[case::a_time(json!({"metadata": {"creationTimestamp": "hunter2"}}))]
fn no_error_of_the_sdk_reaches_an_answer(#[case] mut secret: Value, #[values("db", "d.*")] names: &str) {
    let shop = shop(json!({"onLookupFailure": "reject"}));
    secret["metadata"]["name"] = "db".into();
    shop.sources.put_json("shop/secret/db", secret.to_string().into_bytes());
    let request = shop.request(deployment("web", json!({"secret.reloader.stakater.com/reload": names}), &[]));
    let answer = format!("{:?}", shop.module.validate(&request, &shop.settings, shop.host.clone()).unwrap());
    assert!(answer.contains("the object is malformed") && !answer.contains("hunter2"), "{answer}");
}
