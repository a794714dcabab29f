//! Values that the chart refuses, and whole sets that it must take.

use std::fs;

use restamp_e2e::{
    cluster::Installation,
    objects::{container, deployment},
    project_root,
};
use serde_json::{Value, json};

use crate::{
    Scenario, scenarios,
    scene::{Stage, app},
    workload::{Kind, Workload},
};

pub const SCENARIOS: &[Scenario] = scenarios![
    wrong_values_are_refused_by_name,
    a_setting_of_null_is_its_default,
    one_value_turns_pacing_on,
    checks_reach_the_watcher_as_text_and_their_secrets_as_files,
    the_server_requests_memory_unless_someone_has_sized_it,
    variables_in_the_extra_spec_join_those_that_bound_the_memory,
    the_chart_supplies_a_digest_key_only_where_one_is_lacking,
    a_paced_workload_that_no_watcher_serves_is_warned,
    the_reloader_values_behave_as_a_default_reloader,
];

fn wrong_values_are_refused_by_name(_: &Stage) {
    let (own, off) = (json!({"repository": "registry.test/restamp"}), json!({"enabled": false}));
    let cases = [
        (json!({"settings": {"stamp": "label"}}), "stamp"),
        (json!({"settings": {"restart": {"CronJob": "delete"}}}), "CronJob"),
        (json!({"settings": {"workloads": [{"kind": "A"}]}}), "top-level value `workloads`"),
        (json!({"policy": {"timeoutSeconds": 31}}), "timeoutSeconds"),
        (json!({"watcher": {"settle": "2s\n- --rate=0"}}), "settle"),
        (json!({"watchr": {}}), "watchr"),
        (json!({"global": {}, "watcher": off}), "policy.repository is still the placeholder"),
        (json!({"global": {}, "policy": own, "watcher": {"enabled": true}}), "watcher.repository is still"),
        (json!({"global": {}, "policy": own, "mode": "standalone"}), "watcher.repository is still"),
        (json!({"policy": {"repository": "registry.test:5000/restamp:v1"}}), "move that to policy.tag"),
        (json!({"watcher": {"enabled": true, "repository": "registry.test/cli@sha256:1"}}), "watcher.digest"),
        (json!({"pacing": {"enabled": true}, "watcher": off}), "watcher.enabled=true"),
        (json!({"settings": {"rollout": "paced"}, "watcher": off}), "watcher.enabled=true"),
        (json!({"pacing": {"enabled": true}, "watcher": {"enabled": true, "dryRun": true}}), "without watcher.dryRun"),
        (json!({"pacing": {"enabled": true}, "settings": {"rollout": "immediate"}}), "remove settings.rollout"),
        (json!({"pinning": {"enabled": true}, "watcher": off}), "only the watcher makes the copies"),
        (json!({"settings": {"pin": "configMaps"}}), "set pinning.enabled=true"),
        (json!({"pinning": {"enabled": true, "inheritLabels": ["team=shop"]}}), "inheritLabels"),
        (json!({"pacing": {"maxRolling": 0}}), "maxRolling"),
        (json!({"checks": {"queries": {"errors": "up == 0"}}}), "set checks.prometheus.url"),
        (json!({"checks": {"prometheus": {"url": "http://a.test"}, "queries": {"a": "$pods $pod"}}}), "a has $pod:"),
        (json!({"checks": {"prometheus": {"url": "prometheus:9090"}}}), "must start with https://"),
        (json!({"checks": {"prometheus": {"url": "http://a.test"}}, "watcher": off}), "only the watcher runs checks"),
        (json!({"metrics": {"podMonitor": {"enabled": true}}, "watcher": off}), "metrics.podMonitor is about"),
        (json!({"fullnameOverride": "a.b"}), "fullnameOverride"),
        (json!({"fullnameOverride": "1st", "mode": "standalone"}), "cannot start with a digit"),
        (json!({"namespaces": ["a-server"]}), "where the policy server runs"),
        (json!({"namespaces": ["kube-system"]}), "in both namespaces and"),
        (json!({"namespaces": ["b"], "watcher": {"namespace": "c"}}), "c is not in namespaces"),
        (json!({"policyServer": {"nodeSelector": {"a": "b"}}}), "nodeSelector needs mode=standalone"),
        (json!({"mode": "standalone", "policyServer": {"proxy": false}}), "remove policyServer.proxy"),
        (json!({"mode": "standalone", "policyServer": {"extraArgs": ["--client-ca-file=a"]}}), "remove the client CA"),
        (json!({"policy": {"fromImage": true}}), "fromImage needs mode=standalone"),
        (json!({"webhook": {"annotations": {"a": "b"}}}), "annotations needs mode=standalone"),
        (json!({"mode": "standalone", "policyServer": {"port": 8081}}), "port cannot be 3000 or 8081"),
        (json!({"mode": "standalone", "policyServer": {"extraSpec": {"limits": {}}}}), "policyServer.extraSpec"),
        (
            json!({"mode": "standalone", "certificate": {"existingSecret": "a", "certManager": {"enabled": true}}}),
            "not both",
        ),
    ];
    for (values, culprit) in cases {
        let result = Installation::template("a", &values);
        assert!(result.code == Some(1) && result.stderr.contains(culprit), "{values}: {result:?}");
    }
}

fn checks_reach_the_watcher_as_text_and_their_secrets_as_files(_: &Stage) {
    let prometheus = json!({"url": "https://a.test", "caSecret": "ca", "headersSecret": "headers"});
    let checks = json!({"prometheus": prometheus, "queries": {"down": "up{pod=~\"$pods\"}\n== 0 # $(HOME)"}});
    let chart = Installation::render("a", &json!({"checks": checks, "watcher": {"enabled": true}}));
    let watcher = &mut chart.part("watcher", "Deployment").clone();
    let volumes = watcher["spec"]["template"]["spec"]["volumes"].to_string();
    assert!(volumes.contains(r#""secretName":"ca""#) && volumes.contains(r#""secretName":"headers""#), "{volumes}");
    let arguments = container(watcher)["args"].as_array().unwrap();
    for expected in [
        "--prometheus-url=https://a.test",
        "--prometheus-ca-file=/prometheus-ca/ca.crt",
        "--prometheus-headers=/prometheus-headers",
        // A kubelet makes one `$` of two.
        "--check=down=up{pod=~\"$$pods\"}\n== 0 # $$(HOME)",
    ] {
        assert!(arguments.contains(&expected.into()), "{expected} is not in {arguments:?}");
    }
}

fn a_setting_of_null_is_its_default(_: &Stage) {
    let nulls = Value::from_iter(restamp_policy::settings::NAMES.map(|name| (name, Value::Null)));
    for mode in ["kubewarden", "standalone"] {
        let render = |settings: &Value| {
            Installation::render("a", &json!({"mode": mode, "settings": settings, "watcher": {"enabled": true}}))
        };
        assert_eq!(render(&nulls).objects(), render(&json!({})).objects());
    }
}

fn one_value_turns_pacing_on(_: &Stage) {
    let chart = Installation::render("a", &json!({"pacing": {"enabled": true}, "watcher": {"enabled": true}}));
    assert_eq!(chart.object("ClusterAdmissionPolicy")["spec"]["settings"]["rollout"], "paced");
}

fn the_server_requests_memory_unless_someone_has_sized_it(_: &Stage) {
    let (request, limit) = (json!({"requests": {"memory": "96Mi"}}), json!({"limits": {"memory": "80Mi"}}));
    let cases = [(json!({}), &request), (json!({"resources": limit}), &limit), (json!({"extraSpec": limit}), &limit)];
    for (server, expected) in &cases {
        let chart = Installation::render("a", &json!({"policyServer": server}));
        for field in ["requests", "limits"] {
            assert_eq!(chart.object("PolicyServer")["spec"][field], expected[field], "{server}");
        }
    }
    for (server, expected) in &cases[..2] {
        let chart = Installation::render("a", &json!({"mode": "standalone", "policyServer": server}));
        assert_eq!(container(&mut chart.object("Deployment").clone())["resources"], **expected);
    }
}

fn variables_in_the_extra_spec_join_those_that_bound_the_memory(_: &Stage) {
    let variable = |name: &str, value: &str| json!({"name": name, "value": value});
    let (proxy, allocator) = (variable("NO_PROXY", "*"), variable("MALLOC_CONF", ""));
    let server = json!({"env": [proxy], "logFormat": "json", "extraSpec": {"env": [allocator]}});
    let chart = Installation::render("a", &json!({"policyServer": server}));
    let variables = chart.object("PolicyServer")["spec"]["env"].as_array().unwrap();
    for expected in [proxy, allocator, variable("RAYON_NUM_THREADS", "1"), variable("KUBEWARDEN_LOG_FMT", "json")] {
        assert_eq!(Vec::from_iter(variables.iter().filter(|it| it["name"] == expected["name"])), [&expected]);
    }
}

fn the_chart_supplies_a_digest_key_only_where_one_is_lacking(_: &Stage) {
    let supplied = json!({"namespace": "a", "name": "a-restamp-digest-key", "key": "key"});
    let own = json!({"namespace": "ops", "name": "ours", "key": "hmac"});
    let cases = [
        (json!({}), &supplied),
        (json!({"secretDigest": "plain"}), &supplied),
        (json!({"secretDigestKey": own}), &own),
        (json!({"sourceKinds": ["ConfigMap"]}), &Value::Null),
    ];
    for (settings, key) in cases {
        let chart = Installation::render("a", &json!({"settings": settings}));
        assert_eq!(chart.object("ClusterAdmissionPolicy")["spec"]["settings"]["secretDigestKey"], *key);
        assert_eq!(chart.objects().iter().any(|object| object["kind"] == "Secret"), *key == supplied, "{settings}");
    }
}

fn a_paced_workload_that_no_watcher_serves_is_warned(stage: &Stage) {
    let cases = [
        (json!({"watcher": {"namespace": ""}}), false),
        (json!({"watcher": {"namespace": "$NAMESPACE"}}), false),
        (json!({"watcher": {"namespace": "$NAMESPACE-other"}}), true),
        (json!({"watcher": {"enabled": false}}), true),
        (json!({"watcher": {"dryRun": true}}), true),
        (json!({"watcher": {"enabled": false}, "settings": {"watchedNamespaces": ["$NAMESPACE"]}}), false),
    ];
    for (values, is_warned) in cases {
        let scene = stage.scene(values.clone());
        let paced = deployment("web", json!({"restamp/track": "true", "restamp/order": "1"}), &["configmap/app"]);
        let warnings = scene.kubectl.apply(&[paced]).stderr;
        assert_eq!(warnings.contains("watcher"), is_warned, "{values}: {warnings}");
    }
}

fn the_reloader_values_behave_as_a_default_reloader(stage: &Stage) {
    let values = fs::read(project_root().join("examples/reloader-values.yaml")).unwrap();
    let scene = stage.scene(yaml_serde::from_slice(&values).unwrap());
    let annotations = json!({"configmap.reloader.stakater.com/reload": "app,extra"});
    let web = Workload::new(&scene.kubectl, Kind::Deployment, "web", annotations);
    web.send(&["apply"]);
    assert!(!container(&mut web.stored())["env"].to_string().contains("level="), "a variable shows no content");

    let mut extra = app("0");
    extra["metadata"]["name"] = "extra".into();
    for verb in ["create", "delete"] {
        scene.kubectl.send(&[verb], std::slice::from_ref(&extra));
        web.touch();
        web.assert_revisions(1);
    }
    scene.set_level("1");
    web.touch();
    web.assert_revisions(2);
    assert_eq!(web.stored()["spec"]["template"]["metadata"]["annotations"], Value::Null);

    let job = scene
        .chart
        .watcher_account(&stage.plane)
        .attempt(&["auth", "can-i", "create", "jobs", "-n", &scene.namespace], "");
    assert_eq!(job.stdout, "yes\n");
}
