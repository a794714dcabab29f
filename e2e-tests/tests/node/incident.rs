//! An incident, handled with the commands of `docs/on-call.md` as they are written there.

use std::fs;

use restamp_e2e::cluster::{Finished, eventually, manual::commands};
use serde_json::json;

use crate::{
    Scenario,
    harness::{Node, app},
    manual::start_receiver,
    scenarios,
};

pub const SCENARIOS: &[Scenario] = scenarios![the_page_leads_from_a_bad_value_to_its_fix];

const NAMES: [&str; 3] = ["api", "cart", "web"];

#[track_caller]
fn assert_prints(result: &Finished, code: i32, texts: &[&str]) {
    let output = format!("{}{}", result.stdout, result.stderr);
    assert!(result.code == Some(code) && texts.iter().all(|text| output.contains(text)), "{texts:?} in {result:?}");
}

fn the_page_leads_from_a_bad_value_to_its_fix(node: &Node) {
    let reader = node.reader_in_shop();
    let (kubectl, (_receiver, url, messages)) = (&reader.kubectl, start_receiver(node));
    fs::write(reader.folder.path().join("webhook-url.txt"), url).unwrap();
    reader.install();
    let values = "pacing.enabled=true,pacing.bake=3s,pinning.enabled=true,settings.pin=configMaps";
    reader.run(&format!("{} --set {values}", commands("notifications", "secretName").trim_end())).ok();
    reader.wait_for_release();
    app::set_level(kubectl, "info");
    kubectl.apply(&NAMES.map(|name| {
        let mut workload = app::deployment(name);
        workload["spec"]["minReadySeconds"] = json!(2);
        workload
    }));
    NAMES.iter().for_each(|name| app::wait_until_rolled_out(kubectl, &format!("deployment/{name}")));
    let on_call = |text: &str| reader.run(&commands("on-call", text));
    let is_posted = |text: &str| messages.lock().unwrap().contains(text);
    let bystanders = || ["cart", "web"].map(|name| app::containers(kubectl, name));
    let before = bystanders();

    app::set_level(kubectl, app::CRASH);
    eventually("the page has come", || {
        is_posted("halted at shop/deployment/api") && is_posted("rolled back shop/deployment/api")
    });
    assert!(is_posted("rolling 3 workloads for configmap/app") && !is_posted("finished rolling"));
    let halt = "configmap/app is halted: shop/deployment/api failed with it";
    assert_prints(&on_call("status -A"), 1, &[halt, "keeps crashing"]);
    assert_prints(&on_call("--diff"), 0, &["kubectl-client-side-apply", "key level changed", "-info\n+oops\n"]);
    assert_eq!(bystanders(), before);

    on_call("patch configmap").ok();
    assert_prints(&on_call("status -n shop configmap/app"), 0, &["configmap/app has arrived: 3 of 3"]);
    for name in NAMES {
        assert_eq!(app::outputs(kubectl, name), ["started: variable=debug file=debug\n"], "when the gate opens");
    }
    eventually("the arrival is posted", || is_posted("finished rolling 3 workloads"));

    assert_prints(&on_call("rollout undo"), 0, &["3 undone"]);
    NAMES.iter().for_each(|name| app::wait_until_started_with(kubectl, name, "info"));
    assert_prints(&on_call("status -n shop configmap/app"), 1, &["configmap/app is undone"]);
}
