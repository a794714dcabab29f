//! The chart's own pods, and what surrounds them.

use std::{fs, process::Command};

use restamp_e2e::{
    cluster::{Installation, http_get, run},
    objects::{deployment, secret},
};
use serde_json::{Value, json};

use crate::{Scenario, scenarios, scene::Stage};

pub const SCENARIOS: &[Scenario] = scenarios![
    the_api_server_takes_every_object_and_the_pods_meet_the_restricted_standard,
    names_labels_and_addresses_follow_the_values,
    the_watcher_starts_with_every_flag_and_has_the_metrics_that_the_alerts_name,
    the_server_always_has_its_proxy_and_pulls_only_another_module,
    the_network_policies_give_every_pod_its_egress,
    the_alerts_fire_when_they_should,
    nothing_optional_is_there_by_default,
];

fn everything() -> Value {
    yaml_serde::from_str(include_str!("everything.yaml")).unwrap()
}

fn container(workload: &Value) -> &Value {
    &workload["spec"]["template"]["spec"]["containers"][0]
}

fn the_api_server_takes_every_object_and_the_pods_meet_the_restricted_standard(stage: &Stage) {
    for (name, values) in
        [("plain", json!({"mode": "standalone", "watcher": {"enabled": true}})), ("full", everything())]
    {
        let chart = Installation::render(name, &values);
        chart.grant(&stage.plane);
        let home = format!("{name}-server");
        let admin = stage.plane.admin(&home);
        admin.run(&["label", "namespace", &home, "pod-security.kubernetes.io/warn=restricted"]);
        let warnings = |objects: &[Value]| admin.send(&["apply", "--server-side", "--dry-run=server"], objects).stderr;
        assert!(warnings(&[deployment("lax", json!({}), &[])]).contains("would violate PodSecurity"));
        let built_in = chart.objects().iter().filter(|object| object["apiVersion"] != "monitoring.coreos.com/v1");
        assert_eq!(warnings(&Vec::from_iter(built_in.cloned())), "");
    }
}

fn names_labels_and_addresses_follow_the_values(_: &Stage) {
    let chart = Installation::render("a", &everything());
    for object in chart.objects() {
        let metadata = &object["metadata"];
        assert!(metadata["name"].as_str().unwrap().starts_with("a-roller"), "{metadata}");
        assert_eq!(
            [&metadata["labels"]["team"], &metadata["labels"]["app.kubernetes.io/name"]],
            ["platform", "restamp"]
        );
    }

    let (watcher, server) = (chart.part("watcher", "Deployment"), chart.part("policy-server", "Deployment"));
    let command_image = format!("mirror.test:5000/cache/restamp-cli@sha256:{}", "2".repeat(64));
    assert_eq!([&container(watcher)["image"], &container(chart.object("Job"))["image"]], [&command_image; 2]);
    assert!(container(server)["image"].as_str().unwrap().starts_with("mirror.test:5000/cache/kubewarden/"));
    let file =
        |name: &str| yaml_serde::from_str::<Value>(chart.object("ConfigMap")["data"][name].as_str().unwrap()).unwrap();
    let module = format!("registry://mirror.test:5000/cache/restamp@sha256:{}", "1".repeat(64));
    assert_eq!(file("policies.yml")["restamp"]["module"], module);
    assert_eq!(file("sources.yml")["insecure_sources"], json!(["mirror.test:5000"]));
    assert_eq!(
        watcher["spec"]["template"]["spec"]["imagePullSecrets"],
        json!([{"name": "everywhere"}, {"name": "own"}])
    );

    for (component, deployment, tier) in [("policy-server", server, "1"), ("watcher", watcher, "2")] {
        let (own, pod) = (&deployment["spec"]["selector"], &deployment["spec"]["template"]);
        assert_eq!(pod["metadata"]["labels"]["tier"], tier);
        assert_eq!(pod["spec"]["topologySpreadConstraints"][0]["labelSelector"], *own);
        assert_eq!(chart.part(component, "PodDisruptionBudget")["spec"]["selector"], *own);
        assert_eq!(chart.part(component, "Service")["spec"]["selector"], own["matchLabels"]);
        let network = &chart.part(component, "NetworkPolicy")["spec"];
        assert_eq!(network["podSelector"], *own);
        let port = &pod["spec"]["containers"].as_array().unwrap().last().unwrap()["ports"][0];
        assert!([&port["name"], &port["containerPort"]].contains(&&network["ingress"][0]["ports"][0]["port"]));
    }
    assert_eq!(chart.object("PodMonitor")["spec"]["selector"], watcher["spec"]["selector"]);
}

fn the_watcher_starts_with_every_flag_and_has_the_metrics_that_the_alerts_name(stage: &Stage) {
    let mut values = everything();
    values["namespaces"] = json!(["flags", "flags-b"]);
    let chart = Installation::render("flags", &values);
    let arguments = container(chart.part("watcher", "Deployment"))["args"].as_array().unwrap();
    let expected = [
        "--namespace=flags-b",
        "--skip-workload=CronJob.batch",
        "--max-rolling=3",
        "--bake=1m",
        "--observe=2m",
        "--progress-deadline=5m",
        "--lease-name=ours",
        "--notify-format=slack",
        "--notify-events=halt,rollback",
        // A kubelet makes one `$` of two.
        "--notify-title=prod: \"$$(TZ)\" #1",
    ];
    for argument in expected {
        assert!(arguments.contains(&argument.into()), "{argument} is not in {arguments:?}");
    }

    chart.grant(&stage.plane);
    let admin = stage.plane.admin("flags-server");
    // With no policy in force nothing rolls, so nothing is posted.
    let receiver = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    admin.apply(&[secret("chat", json!({"hook": format!("http://{}/", receiver.local_addr().unwrap())}))]);
    admin.apply(&[chart.object("MutatingWebhookConfiguration").clone()]);
    chart.run_certificate_job(&stage.plane).ok();
    let (mut watcher, port) = chart.start_watcher_pod(&stage.plane);
    watcher.wait_until("it is ready and has its Lease", |_| {
        http_get(port, "/readyz").is_some() && admin.attempt(&["get", "lease/ours"], "").code == Some(0)
    });
    assert!(!watcher.log().contains("WARN"), "{}", watcher.log());

    // A counter with labels appears with its first count.
    stage.plane.admin("flags").apply(&[deployment("web", json!({"restamp/track": "true"}), &[])]);
    let mut metrics = String::new();
    watcher.wait_until("it has touched a workload", |_| {
        metrics = http_get(port, "/metrics").unwrap_or_default();
        metrics.contains("{outcome=\"unanswered\"}")
    });
    let rules = chart.object("PrometheusRule")["spec"].to_string();
    let words = rules.split(|letter: char| !letter.is_ascii_lowercase() && letter != '_');
    let named = Vec::from_iter(words.filter(|word| word.starts_with("restamp_")));
    assert!(named.len() >= 5, "{named:?}");
    for metric in named {
        assert!(metrics.contains(&format!("# TYPE {} ", metric.trim_end_matches("_total"))), "{metric}: {metrics}");
    }
}

fn the_server_always_has_its_proxy_and_pulls_only_another_module(_: &Stage) {
    let digest = json!({"digest": format!("sha256:{}", "1".repeat(64))});
    let tag = json!({"tag": "trial"});
    let cases = [
        (json!({}), "module proxy"),
        (json!({"policy": {"tag": concat!("v", env!("CARGO_PKG_VERSION"))}}), "module proxy"),
        (json!({"policy": tag, "watcher": tag}), "module proxy"),
        (json!({"watcher": digest}), "module proxy"),
        (json!({"policy": {"repository": "registry.test/patched"}}), "proxy"),
        (json!({"policy": tag}), "proxy"),
        (json!({"policy": digest}), "proxy"),
        (json!({"policy": {"fromImage": false}}), "proxy"),
        (json!({"policy": {"tag": "trial", "fromImage": true}, "policyServer": {"proxy": true}}), "module proxy"),
    ];
    for (mut values, expected) in cases {
        values["mode"] = "standalone".into();
        let chart = Installation::render("a", &values);
        let pod = &chart.object("Deployment")["spec"]["template"]["spec"];
        let helpers = [&pod["initContainers"][0], &pod["containers"][1]].map(|helper| helper["name"].as_str());
        assert_eq!(Vec::from_iter(helpers.into_iter().flatten()).join(" "), expected, "{values}");
        let policies = chart.object("ConfigMap")["data"]["policies.yml"].as_str().unwrap();
        assert_eq!(policies.contains("registry://"), !expected.contains("module"), "{values}");
    }

    let secrets = json!({"mode": "standalone", "policy": {"pullSecret": "a"}, "watcher": {"imagePullSecrets": ["b"]}});
    let chart = Installation::render("a", &secrets);
    let pod = &chart.object("Deployment")["spec"]["template"]["spec"];
    assert_eq!(pod["imagePullSecrets"], json!([{"name": "b"}, {"name": "a"}]));
}

/// Nothing here enforces a NetworkPolicy. Where a namespace denies egress, a pod has only what a policy for it allows.
fn the_network_policies_give_every_pod_its_egress(_: &Stage) {
    let rules = json!([{"ports": [{"port": 443}]}]);
    for (egress, expected) in [(&rules, &rules), (&json!([]), &json!([{}]))] {
        let policy = json!({"enabled": true, "egress": egress});
        let values = json!({"mode": "standalone", "watcher": {"enabled": true}, "networkPolicy": policy});
        let chart = Installation::render("a", &values);
        for (component, kind) in
            [("certificate", "Job"), ("cleanup", "Job"), ("policy-server", "Deployment"), ("watcher", "Deployment")]
        {
            let labels = &chart.part(component, kind)["spec"]["template"]["metadata"]["labels"];
            let policy = &chart.part(component, "NetworkPolicy")["spec"];
            let selector = policy["podSelector"]["matchLabels"].as_object().unwrap();
            assert!(selector.iter().all(|(key, value)| labels[key] == *value), "{component}");
            assert_eq!([&policy["policyTypes"], &policy["egress"]], [&json!(["Ingress", "Egress"]), expected]);
        }
    }
}

fn the_alerts_fire_when_they_should(_: &Stage) {
    let folder = tempfile::tempdir().unwrap();
    let rules = Installation::render("a", &everything()).object("PrometheusRule")["spec"].to_string();
    fs::write(folder.path().join("rules.json"), rules).unwrap();
    fs::write(folder.path().join("alerts.yaml"), include_str!("alerts.yaml")).unwrap();
    run(Command::new("promtool").args(["test", "rules", "alerts.yaml"]).current_dir(&folder), "").ok();

    for url in [Value::Null, json!("docs/on-call.md")] {
        let mut values = everything();
        values["metrics"]["prometheusRule"]["runbookUrl"] = url;
        let rules = Installation::render("a", &values).object("PrometheusRule").to_string();
        assert!(!rules.contains("runbook_url"), "no link is better than one that does not open: {rules}");
    }
}

fn nothing_optional_is_there_by_default(_: &Stage) {
    let kinds = |values: Value| {
        let chart = Installation::render("a", &values);
        let kinds = chart.objects().iter().map(|object| object["kind"].as_str().unwrap().to_owned());
        let mut kinds = Vec::from_iter(kinds.filter(|kind| !kind.contains("Role") && kind != "ServiceAccount"));
        kinds.sort();
        kinds.join(" ")
    };
    // The conditions bring a policy for statuses, and the hook's Job.
    assert_eq!(
        kinds(json!({"mode": "kubewarden"})),
        "ClusterAdmissionPolicy ClusterAdmissionPolicy Deployment Job PolicyServer Secret"
    );
    assert_eq!(
        kinds(json!({"mode": "kubewarden", "pacing": {"conditions": false}})),
        "ClusterAdmissionPolicy Deployment PolicyServer Secret"
    );
    assert_eq!(
        kinds(json!({"mode": null})),
        "ConfigMap Deployment Deployment Job Job MutatingWebhookConfiguration PodDisruptionBudget Secret Service"
    );
}
