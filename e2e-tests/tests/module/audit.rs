//! The audit scanner's requests.

use crate::support::*;

const STALE: &str = "restamp: runs on stale configuration: configmap/app-config changed; run restamp sync, or restamp explain to see why it waits";

fn audit_request(shop: &Sandbox) -> Value {
    let mut request = shop.request(shop.stored.clone());
    request["object"]["metadata"]["resourceVersion"] = "7".into();
    request["operation"] = "CREATE".into();
    request["oldObject"] = Value::Null;
    request["userInfo"] = json!({});
    request
}

fn audit(shop: &Sandbox) -> Option<String> {
    let answer = shop.module.validate(&audit_request(shop), &shop.settings, shop.host.clone()).unwrap();
    assert_eq!((answer.mutated_object, answer.accepted), (None, answer.message.is_none()));
    answer.message
}

#[test]
fn a_workload_fails_the_audit_while_it_is_stale() {
    let mut shop = running(json!({"hold": true}));
    assert_eq!(audit(&shop), None);
    shop.set_level("info");
    assert_eq!(audit(&shop).unwrap(), STALE);
    shop.touch();
    assert_eq!(audit(&shop).unwrap(), STALE);
    shop.settings = json!(null);
    shop.touch();
    assert_eq!(audit(&shop), None);
}

#[test]
fn a_failed_read_is_no_finding_even_under_reject() {
    let shop = running(json!({"onLookupFailure": "reject"}));
    shop.break_reads(DB);
    assert_eq!(audit(&shop), None);
}

#[rstest]
#[case::restored_by_a_user(|request: &mut Value| request["userInfo"]["username"] = "velero".into())]
#[case::never_stored(|request: &mut Value| request["object"]["metadata"]["resourceVersion"] = Value::Null)]
#[case::no_record(|request: &mut Value| request["object"]["metadata"]["annotations"] = json!({"restamp/track": "true"}))]
fn a_real_request_is_never_refused_for_being_stale(#[case] change: fn(&mut Value)) {
    let mut shop = running(json!(null));
    shop.set_level("info");
    let mut request = audit_request(&shop);
    change(&mut request);
    let admission = shop.admit(&request);
    assert!(admission.refusal.is_none() && admission.mutated, "{admission:?}");
}
