//! The rights that docs/security.md lists, and no others.

use std::collections::BTreeSet;

use restamp_e2e::{
    cluster::{Installation, Kubectl, eventually, pods},
    objects::{config_map, secret},
};
use serde_json::{Value, json};

use crate::{
    Scenario, scenarios,
    scene::{Stage, app, db},
    workload::{Kind, Workload},
};

pub const SCENARIOS: &[Scenario] = scenarios![
    the_servers_account_may_read_sources_and_nothing_more,
    each_of_the_watchers_options_brings_only_its_own_rights,
    with_pinning_the_watcher_may_delete_only_unready_pinned_pods_and_still_evict_any,
    with_a_list_of_namespaces_nothing_can_read_every_secret,
    the_certificate_job_reads_its_own_secrets_and_patches_one_webhook,
    the_cleanup_hook_lists_workloads_and_patches_only_their_status,
    accounts_and_rights_can_be_left_to_the_operator,
];

/// Each as `VERB RESOURCE`, with `/NAME` where it holds for one object.
fn rights(component: &str, values: Value) -> BTreeSet<String> {
    let words =
        |list: &Value| Vec::from_iter(list.as_array().unwrap().iter().map(|it| it.as_str().unwrap().to_owned()));
    let chart = Installation::render("a", &values);
    let roles =
        chart.objects().iter().filter(|it| it["metadata"]["labels"]["app.kubernetes.io/component"] == component);
    let mut rights = BTreeSet::new();
    for rule in roles.filter_map(|role| role["rules"].as_array()).flatten() {
        let name = rule.get("resourceNames").map_or_else(String::new, |names| format!("/{}", words(names).join(",")));
        for resource in words(&rule["resources"]) {
            rights.extend(words(&rule["verbs"]).iter().map(|verb| format!("{verb} {resource}{name}")));
        }
    }
    rights
}

/// From lines such as `get,list secrets configmaps`.
fn spelled(lines: &[&str]) -> BTreeSet<String> {
    let pairs = lines.iter().flat_map(|line| {
        let (verbs, resources) = line.split_once(' ').unwrap();
        verbs.split(',').flat_map(move |verb| resources.split(' ').map(move |resource| format!("{verb} {resource}")))
    });
    pairs.collect()
}

fn the_servers_account_may_read_sources_and_nothing_more(_: &Stage) {
    let cases: [(Value, &[&str]); 4] = [
        (json!({}), &["get,list,watch configmaps secrets"]),
        (json!({"dialects": [], "sourceKinds": ["ConfigMap"]}), &["get configmaps"]),
        (
            json!({"sourceKinds": ["Secret"], "settingsFrom": {"namespace": "a", "name": "live"}}),
            &["get,list,watch secrets", "get configmaps/live"],
        ),
        (
            json!({"dialects": [], "sourceKinds": ["Secret", "SecretProviderClass"]}),
            &["get secrets", "get,list,watch secretproviderclasspodstatuses"],
        ),
    ];
    for (settings, expected) in cases {
        assert_eq!(rights("policy-server", json!({"settings": settings})), spelled(expected), "{settings}");
    }
    let confined = rights("policy-server", json!({"namespaces": ["b"], "settings": {"dialects": []}}));
    assert_eq!(confined, spelled(&["get configmaps secrets secrets/a-restamp-digest-key"]));
}

fn each_of_the_watchers_options_brings_only_its_own_rights(_: &Stage) {
    let always = [
        "list,watch configmaps secrets",
        "get,list,watch,patch deployments statefulsets daemonsets cronjobs deploymentconfigs rollouts",
        "patch deployments/status statefulsets/status daemonsets/status",
        "list pods",
        "get namespaces nodes",
        "create events leases",
        "get,patch,update leases/restamp",
    ];
    let (evict, job) = (["create pods/eviction", "list controllerrevisions"], ["create,get,list jobs"]);
    let pin = [
        evict[0],
        evict[1],
        "list replicasets replicationcontrollers jobs",
        "get,create,delete configmaps",
        "delete pods",
    ];
    let pin_secrets = [&pin[..], &["get,create,delete secrets"]].concat();
    let cases: [(Value, &[&str]); 9] = [
        (json!({}), &[]),
        (json!({"pinning": {"enabled": true}}), &pin),
        (json!({"pinning": {"enabled": true, "secrets": true}}), &pin_secrets),
        (json!({"pacing": {"enabled": true}, "settings": {"restart": {"Rollout": "restartAt"}}}), &[]),
        (json!({"restarts": {"evict": true}}), &evict),
        (json!({"settings": {"restart": {"DaemonSet": "evict"}}}), &evict),
        (json!({"restarts": {"job": true}}), &job),
        (json!({"settings": {"restart": {"CronJob": "job"}}}), &job),
        (
            json!({"settings": {"sourceKinds": ["ConfigMap", "Secret", "SecretProviderClass"]}}),
            &["list,watch secretproviderclasspodstatuses"],
        ),
    ];
    for (mut values, more) in cases {
        values["watcher"] = json!({"enabled": true});
        assert_eq!(rights("watcher", values.clone()), spelled(&[&always, more].concat()), "{values}");
    }
    let without = rights("watcher", json!({"watcher": {"enabled": true}, "excludedWorkloads": ["CronJob"]}));
    assert_eq!(without, &spelled(&always) - &spelled(&["get,list,watch,patch cronjobs"]));
    for values in [
        json!({"watcher": {"enabled": true}, "namespaces": ["b"]}),
        json!({"watcher": {"enabled": true, "namespace": "b"}}),
    ] {
        assert_eq!(rights("watcher", values.clone()), &spelled(&always) - &spelled(&["get nodes"]), "{values}");
    }
}

fn with_pinning_the_watcher_may_delete_only_unready_pinned_pods_and_still_evict_any(stage: &Stage) {
    const PINS: &str = "checksum/configmap-restamp_pins";
    let scene = stage.bare_scene(json!({"pinning": {"enabled": true}}));
    let (admin, watcher) = (&scene.kubectl, scene.chart.watcher_account(&stage.plane));
    let is_guard = |object: &&Value| object["kind"].as_str().unwrap().starts_with("ValidatingAdmissionPolicy");
    admin.apply(&Vec::from_iter(scene.chart.objects().iter().filter(is_guard).cloned()));
    let pin = "configmap/app=0123456789abcdef";
    let cases = [
        ("ready", json!({PINS: pin}), Some("only pods that are not ready")),
        ("unpinned", json!({pods::BROKEN: ""}), Some("only pinned pods")),
        ("bare", Value::Null, Some("only pinned pods")),
        ("crashing", json!({PINS: pin, pods::BROKEN: ""}), None),
        ("pending", json!({PINS: pin}), None),
    ];
    eventually("pods can be created", || admin.attempt(&["get", "serviceaccount/default"], "").code == Some(0));
    for (name, annotations, _) in &cases {
        let mut spec = json!({"containers": [{"name": "app", "image": "app:1"}]});
        spec["schedulerName"] = (*name == "pending").then_some("absent").into();
        let metadata = json!({"name": name, "annotations": annotations});
        admin.apply(&[json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})]);
    }
    admin.run(&["wait", "pod/ready", "--for=condition=Ready", "--timeout=2m"]);
    admin.run(&["wait", "pod/crashing", "--for=condition=Ready=false", "--timeout=2m"]);
    let path = |name: &str| format!("/api/v1/namespaces/{}/pods/{name}", scene.namespace);
    let delete = |name: &str| watcher.attempt(&["delete", "--raw", &format!("{}?dryRun=All", path(name))], "");
    eventually("the admission policy is in force", || delete("bare").stderr.contains("ValidatingAdmissionPolicy"));
    for (name, _, refusal) in cases {
        let answer = delete(name);
        assert!(refusal.map_or(answer.code == Some(0), |words| answer.stderr.contains(words)), "{name}: {answer:?}");
    }

    for name in ["ready", "bare"] {
        let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}).to_string();
        watcher.attempt(&["create", "--raw", &format!("{}/eviction", path(name)), "--filename=-"], &eviction).ok();
        admin.run(&["wait", &format!("pod/{name}"), "--for=delete", "--timeout=2m"]);
    }
    admin.run(&["delete", "pod/unpinned"]);
}

fn may(account: &Kubectl, question: &str) -> bool {
    let answer = account.attempt(&[&["auth", "can-i"][..], &Vec::from_iter(question.split(' '))].concat(), "");
    assert!(["yes", "no"].contains(&answer.stdout.trim()), "{answer:?}");
    answer.code == Some(0)
}

fn with_a_list_of_namespaces_nothing_can_read_every_secret(stage: &Stage) {
    let scene = stage.scene(json!({
        "mode": "standalone",
        "namespaces": ["$NAMESPACE", "$NAMESPACE-b"],
        "policy": {"namespaceSelector": {"matchLabels": null}},
        "watcher": {"namespace": "", "settle": "0s"},
        "settings": {
            "settingsFrom": {"namespace": "$NAMESPACE-server", "name": "live"},
            "secretDigestKey": {"namespace": "$NAMESPACE-server", "name": "key", "key": "key"},
        },
    }));
    let [second, home] = ["b", "server"].map(|suffix| stage.plane.admin(&format!("{}-{suffix}", scene.namespace)));
    home.apply(&[secret("key", json!({"key": "0123456789abcdef"})), config_map("live", json!({"stamp": "combined"}))]);
    second.apply(&[app("0"), db("0")]);
    for account in [scene.chart.server_account(&stage.plane), scene.chart.watcher_account(&stage.plane)] {
        assert!(may(&account, &format!("list secrets --namespace={}-b", scene.namespace)));
        for question in
            ["list secrets --all-namespaces", "get secrets --namespace=default", "get secrets", "list secrets"]
        {
            assert!(!may(&account, question), "{question}");
        }
    }

    let workloads = [&scene.kubectl, &second].map(|admin| (admin, Workload::running(admin, Kind::Deployment, "web")));
    let _watcher = scene.watcher();
    for (admin, web) in workloads {
        let stamps = web.stored()["spec"]["template"]["metadata"]["annotations"].take();
        assert_eq!(stamps.as_object().unwrap().len(), 1, "the live settings were read: {stamps}");
        admin.apply(&[db("1")]);
        web.wait_until_current();
        web.assert_revisions(2);
    }
}

fn the_certificate_job_reads_its_own_secrets_and_patches_one_webhook(_: &Stage) {
    let always = [
        "get,patch mutatingwebhookconfigurations/a-restamp",
        "create secrets",
        "patch secrets/a-restamp-token",
        "list endpointslices",
    ];
    let cases = [
        (json!({}), "get secrets/a-restamp-token,a-restamp-certificate"),
        (json!({"existingSecret": "own"}), "get secrets/a-restamp-token,own"),
        (json!({"certManager": {"enabled": true}}), "get secrets/a-restamp-token"),
    ];
    for (certificate, reads) in cases {
        let granted = rights("certificate", json!({"mode": "standalone", "certificate": certificate}));
        assert_eq!(granted, spelled(&[&always[..], &[reads]].concat()));
    }
}

fn the_cleanup_hook_lists_workloads_and_patches_only_their_status(_: &Stage) {
    let expected = [
        "list deployments daemonsets",
        "patch deployments/status daemonsets/status",
        "get deployments/a-restamp-watcher",
    ];
    assert_eq!(rights("cleanup", json!({"excludedWorkloads": ["StatefulSet"]})), spelled(&expected));
}

fn accounts_and_rights_can_be_left_to_the_operator(_: &Stage) {
    let theirs = json!({"create": false, "name": "theirs"});
    let mut values = json!({
        "mode": "standalone",
        "watcher": {"enabled": true, "serviceAccount": theirs},
        "policyServer": {"serviceAccount": {"annotations": {"role": "reader"}}},
        "certificate": {"serviceAccount": theirs},
    });
    let chart = Installation::render("a", &values);
    let accounts = Vec::from_iter(chart.objects().iter().filter(|object| object["kind"] == "ServiceAccount"));
    assert!(matches!(accounts[..], [account] if account["metadata"]["annotations"] == json!({"role": "reader"})));
    for (component, kind) in [("watcher", "Deployment"), ("certificate", "Job")] {
        assert_eq!(chart.part(component, kind)["spec"]["template"]["spec"]["serviceAccountName"], "theirs");
        assert_eq!(chart.part(component, "ClusterRoleBinding")["subjects"][0]["name"], "theirs");
    }
    values["rbac"] = json!({"create": false});
    let chart = Installation::render("a", &values);
    assert!(chart.objects().iter().all(|object| object["apiVersion"] != "rbac.authorization.k8s.io/v1"));

    // Without its new permission the watcher could not end a condition.
    let has_conditions = |chart: &Installation| json!(chart.objects()).to_string().contains("deployments/status");
    assert!(!has_conditions(&chart));
    values["pacing"] = json!({"conditions": true});
    assert!(has_conditions(&Installation::render("a", &values)));
}
