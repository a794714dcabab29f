//! What Kubewarden's controller demands of the chart, as version 1.36.0-beta.1 showed when it ran.
//! The rest of what it does is in `Installation`, which plays its part in every scenario.

use std::fs;

use restamp_e2e::{
    cluster::{ControlPlane, Installation, run},
    objects::deployment,
    project_root,
};
use serde_json::{Value, json};

use crate::{Scenario, scenarios, scene::Stage, workload::kubewarden_definitions};

pub const SCENARIOS: &[Scenario] = scenarios![
    the_default_rules_are_the_modules_and_one_for_jobs,
    the_controller_can_derive_its_names_from_any_releases,
    the_servers_values_become_fields_of_the_policy_server,
    a_controller_under_which_no_source_could_be_read_is_refused,
    with_no_cluster_in_sight_the_servers_image_tells_whether_it_takes_labels,
    a_server_that_verifies_signatures_keeps_its_trust_root,
    the_network_policy_covers_the_pods_that_the_controller_makes,
    an_upgrade_leaves_kubewarden_only_when_it_is_asked_to,
];

fn the_default_rules_are_the_modules_and_one_for_jobs(_: &Stage) {
    let mut metadata: Value = yaml_serde::from_slice(&fs::read(project_root().join("metadata.yml")).unwrap()).unwrap();
    let jobs = json!({"apiGroups": ["batch"], "apiVersions": ["*"], "resources": ["jobs"], "operations": ["CREATE", "UPDATE"]});
    metadata["rules"].as_array_mut().unwrap().push(jobs);
    let chart = Installation::render("a", &json!({}));
    for field in ["rules", "contextAwareResources", "mutating", "backgroundAudit"] {
        assert_eq!(chart.object("ClusterAdmissionPolicy")["spec"][field], metadata[field], "{field}");
    }
}

fn the_controller_can_derive_its_names_from_any_releases(stage: &Stage) {
    for release in ["team.restamp", "a-release-with-a-name-as-long-as-helm-will-allow-one"] {
        let chart = Installation::render(release, &json!({"kubewardenNamespace": "kubewarden"}));
        let name = chart.object("PolicyServer")["metadata"]["name"].as_str().unwrap();
        let service = json!({
            "apiVersion": "v1",
            "kind": "Service",
            "metadata": {"name": format!("policy-server-{name}"), "labels": {"app": format!("kubewarden-policy-server-{name}")}},
            "spec": {"ports": [{"port": 443}]},
        });
        stage.plane.admin("default").send(&["create", "--dry-run=server"], &[service]);
    }
}

fn the_servers_values_become_fields_of_the_policy_server(_: &Stage) {
    let pem = "-----BEGIN CERTIFICATE-----\n";
    let mut values = json!({
        "commonLabels": {"team": "platform"},
        "policy": {"pullSecret": "registry", "insecureRegistry": true, "registryCA": pem},
        "policyServer": {
            "image": "server.test/server:1",
            "logFormat": "json",
            "env": [{"name": "MALLOC_CONF", "value": ""}],
            "resources": {"requests": {"cpu": "50m"}},
            "podLabels": {"tier": "1"},
            "podAnnotations": {"a": "b"},
            "podSecurityContext": {"runAsUser": 7},
            "tolerations": [{"operator": "Exists"}],
        },
    });
    let mut expected = json!({
        "image": "registry.test/server:1",
        "replicas": 2,
        "maxUnavailable": 1,
        "serviceAccountName": "a-restamp-policy-server",
        "imagePullSecret": "registry",
        "insecureSources": ["registry.test"],
        "sourceAuthorities": {"registry.test": [pem]},
        "env": [
            {"name": "MALLOC_CONF", "value": ""},
            {"name": "KUBEWARDEN_BIND_ADDRESS", "value": "[::]"},
            {"name": "KUBEWARDEN_POLICY_TIMEOUT", "value": "60"},
            {"name": "KUBEWARDEN_SIGSTORE_TRUST_CONFIG_PATH", "value": "/dev/null"},
            {"name": "RAYON_NUM_THREADS", "value": "1"},
            {"name": "KUBEWARDEN_LOG_FMT", "value": "json"},
        ],
        "requests": {"cpu": "50m"},
        "labels": {"team": "platform", "tier": "1"},
        "annotations": {"a": "b"},
        "securityContexts": {"pod": {"runAsUser": 7, "seccompProfile": {"type": "RuntimeDefault"}}},
        "tolerations": [{"operator": "Exists"}],
    });
    assert_eq!(Installation::render("a", &values).object("PolicyServer")["spec"], expected);

    // The controller refuses minAvailable beside maxUnavailable.
    let extra = json!({"minAvailable": 1, "requests": {"cpu": "1"}});
    json_patch::merge(&mut expected, &extra);
    expected.as_object_mut().unwrap().remove("maxUnavailable");
    values["policyServer"]["extraSpec"] = extra;
    assert_eq!(Installation::render("a", &values).object("PolicyServer")["spec"], expected);
}

fn a_controller_under_which_no_source_could_be_read_is_refused(stage: &Stage) {
    let admin = stage.plane.admin("versions-server");
    admin.run(&["create", "namespace", "versions-server"]);
    let stable = json!({"policyServer": {"image": "ghcr.io/kubewarden/policy-server:v1.34.2"}});
    // The last check, which a pair of versions that fit gets to.
    let no_crds = "this cluster has no Kubewarden: install that first, or set mode=standalone";
    let cases = [
        ("v1.32.1", &stable, "needs Kubewarden 1.33 or later"),
        ("v1.34.2", &json!({}), "set policyServer.image=ghcr.io/kubewarden/policy-server:v1.34.2"),
        ("v1.34.2", &stable, no_crds),
        ("v1.36.0-beta.1", &json!({}), no_crds),
    ];
    for (version, values, refusal) in cases {
        let mut controller = deployment("controller", json!(null), &[]);
        controller["metadata"]["labels"] =
            json!({"app.kubernetes.io/name": "kubewarden-controller", "app.kubernetes.io/version": version});
        admin.apply(&[controller]);
        let result =
            Installation::helm(admin.command("helm").args(["template", "--dry-run=server"]), "versions", values);
        assert!(result.code == Some(1) && result.stderr.contains(refusal), "{version}: {result:?}");
    }
}

fn with_no_cluster_in_sight_the_servers_image_tells_whether_it_takes_labels(_: &Stage) {
    for (version, takes_labels) in [("v1.33.0", false), ("v1.35.0", false), ("v1.36.0", true), ("v1.40.1", true)] {
        let server = json!({"image": format!("ghcr.io/kubewarden/policy-server:{version}")});
        let chart = Installation::render("a", &json!({"commonLabels": {"team": "platform"}, "policyServer": server}));
        assert_eq!(chart.object("PolicyServer")["spec"]["labels"].is_object(), takes_labels, "{version}");
    }
}

fn a_server_that_verifies_signatures_keeps_its_trust_root(_: &Stage) {
    for field in ["verificationConfig", "sigstoreTrustConfig"] {
        let chart = Installation::render("a", &json!({"policyServer": {"extraSpec": {field: "ours"}}}));
        assert!(!chart.object("PolicyServer")["spec"]["env"].to_string().contains("SIGSTORE"), "{field}");
    }
}

fn the_network_policy_covers_the_pods_that_the_controller_makes(_: &Stage) {
    let api_server = json!({"ipBlock": {"cidr": "192.0.2.0/28"}});
    for (is_audited, peers) in [(false, json!([api_server])), (true, json!([api_server, {"podSelector": {}}]))] {
        let values = json!({
            "networkPolicy": {"enabled": true, "webhookFrom": [api_server]},
            "policy": {"backgroundAudit": is_audited},
            "policyServer": {"port": 10250},
        });
        let chart = Installation::render("a", &values);
        let (policy, server) = (chart.part("policy-server", "NetworkPolicy"), chart.object("PolicyServer"));
        assert_eq!(policy["metadata"]["namespace"], "a-server");
        let labels = json!({"kubewarden/policy-server": server["metadata"]["name"]});
        assert_eq!(policy["spec"]["podSelector"]["matchLabels"], labels);
        assert_eq!(policy["spec"]["ingress"][0], json!({"ports": [{"protocol": "TCP", "port": 10250}], "from": peers}));
    }
}

/// On a cluster of its own, since other scenarios need one without Kubewarden.
fn an_upgrade_leaves_kubewarden_only_when_it_is_asked_to(_: &Stage) {
    let plane = ControlPlane::start();
    let admin = plane.admin("default");
    admin.apply(&kubewarden_definitions());
    admin.run(&["wait", "--for=condition=Established", "crd", "--all"]);
    admin.run(&["create", "namespace", "kubewarden"]);

    for helm in ["helm", "helm3"] {
        let upgrade = |release: &str, flags: &[&str]| {
            let mut command = admin.command(helm);
            command.args(["upgrade", "--install", release, "--namespace", release, "--create-namespace"]).args(flags);
            command.arg(format!("--set=global.imageRegistry={}", Installation::REGISTRY));
            run(command.arg(project_root().join("charts/restamp")), "")
        };
        let key_uid = || plane.admin(helm).get(&format!("secret/{helm}-restamp-digest-key"))["metadata"]["uid"].take();
        upgrade(helm, &["--set=mode=kubewarden"]).ok();
        let key = key_uid();
        let refused = upgrade(helm, &[]);
        assert!(refused.code == Some(1) && refused.stderr.contains("set mode=kubewarden to stay"), "{refused:?}");
        upgrade(helm, &["--reuse-values"]).ok();

        // Another release's PolicyServer is no reason to fail.
        for _ in 0..2 {
            upgrade(&format!("beside-{helm}"), &[]).ok();
        }
        upgrade(helm, &["--set=mode=standalone"]).ok();
        upgrade(helm, &[]).ok();
        admin.get(&format!("mutatingwebhookconfiguration/{helm}-restamp"));
        assert_eq!(key_uid(), key, "{helm}");
    }
}
