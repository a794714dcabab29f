//! What the conditions cost.

use std::fs;

use restamp_e2e::{cluster::Installation, objects::deployment, project_root};
use restamp_policy::{conditions, record::Record};

use super::*;

/// The chart's match condition reads the record as text, and the policy as data.
pub fn exactly_the_records_with_something_to_tell_reach_the_server(stage: &Stage) {
    let scene = stage.bare_scene(json!({"mode": "standalone"}));
    let states =
        fs::read_to_string(project_root().join("e2e-tests/tests/module/releases/midway/28e7d07.jsonl")).unwrap();
    let states = states.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let (mut workloads, mut expected) = (Vec::new(), Vec::new());
    for state in states.filter(|state| !state["name"].to_string().contains("Secret")) {
        let stored = state["stored"]["metadata"]["annotations"]["restamp/record"].as_str().unwrap().to_owned();
        for text in [stored, state["nextRecord"].to_string()] {
            let (record, name) = (Record::parse(&text).unwrap(), format!("state-{:02}", workloads.len()));
            let address = format!("shop/{}/web", state["stored"]["kind"].as_str().unwrap().to_lowercase());
            expected.push((state["name"].clone(), !conditions::of(&record, &address, false).is_empty()));
            let mut workload =
                deployment(&name, json!({"restamp/record": serde_json::to_string(&record).unwrap()}), &[]);
            workload["spec"]["replicas"] = 0.into();
            workloads.push(workload);
        }
    }
    scene.kubectl.send(&["create"], &workloads);
    let mut configuration = scene.chart.object("MutatingWebhookConfiguration").clone();
    configuration["webhooks"] = json!([status_webhook(&scene.chart)]);
    configuration["webhooks"][0]["failurePolicy"] = "Fail".into();
    scene.kubectl.apply(&[configuration]);

    // No Service is behind the webhook, so each request that it is called for fails.
    let reaches = |name: &str, flag: &str| {
        let patch = ["patch", "deployment", name, "--subresource=status", "--patch={}", "--dry-run=server", flag];
        let result = scene.kubectl.attempt(&patch, "");
        result.stderr.contains("failed calling webhook") || result.ok().code != Some(0)
    };
    eventually("the webhook is in force", || reaches("state-00", "--field-manager=restamp:conditions"));
    assert!(expected.iter().filter(|(_, tells)| *tells).count() > 20 && expected.iter().any(|(_, tells)| !tells));
    for (workload, (state, tells)) in workloads.iter().zip(expected) {
        let name = workload["metadata"]["name"].as_str().unwrap();
        assert_eq!(reaches(name, "--field-manager=controller"), tells, "{state}: {}", workload["metadata"]);
    }
}

fn status_webhook(chart: &Installation) -> &Value {
    let webhook = &chart.object("MutatingWebhookConfiguration")["webhooks"][2];
    assert_eq!(webhook["failurePolicy"], "Ignore");
    webhook
}

pub fn a_deployments_change_costs_no_patch_and_afterwards_its_status_reaches_no_server(stage: &Stage) {
    let mut values = paced("3s", "10m");
    json_patch::merge(&mut values, &json!({"mode": "standalone", "policy": {"failurePolicy": "Fail"}}));
    let mut scene = stage.scene(values);
    status_webhook(&scene.chart);
    // A patch of the watcher's would now be refused, and show in its log.
    let role = format!("role/{}", scene.chart.part("watcher", "Role")["metadata"]["name"].as_str().unwrap());
    let mut rules = scene.kubectl.get(&role)["rules"].take();
    rules.as_array_mut().unwrap().retain(|rule| !rule.to_string().contains("/status"));
    scene.kubectl.merge(&role, &json!({"rules": rules}));
    let watcher = scene.watcher();
    deploy(&scene, &[web("first", json!({"restamp/order": "-1"})), web("second", json!({}))]);
    scene.set_level("1");
    wait_for(&scene.kubectl, "deployment/second", "!Waiting Waiting");
    ["first", "second"].iter().for_each(|name| wait_for(&scene.kubectl, &format!("deployment/{name}"), NONE));
    assert!(!watcher.process.log().contains("patch the status"), "{}", watcher.process.log());
    drop(watcher);

    let failing = json!([{"op": "replace", "path": "/webhooks/2/failurePolicy", "value": "Fail"}]).to_string();
    let configuration = format!("mutatingwebhookconfiguration/{}-restamp", scene.namespace);
    scene.kubectl.run(&["patch", &configuration, "--type=json", "--patch", &failing]);
    scene.server().process.kill();
    let probe =
        ["patch", "deployment/first", "--subresource=status", "--patch={}", "--field-manager=restamp:conditions"];
    eventually("a request to the server fails", || scene.kubectl.attempt(&probe, "").code != Some(0));
    scene.kubectl.run(&["scale", "deployment/first", "--replicas=3"]);
    eventually("its controller writes the status", || {
        scene.kubectl.get("deployment/first")["status"]["readyReplicas"] == 3
    });
}
