//! The chart on clusters with habits of their own: AKS, GKE, OpenShift, IPv6 and an older Kubewarden.

use std::net::{IpAddr, TcpStream};

use serde_json::{Map, Value, json};

use crate::{Scenario, harness::Node, scenarios};

pub const SCENARIOS: &[Scenario] = scenarios![
    an_upgrade_works_after_aks_has_added_to_the_selector,
    the_pods_name_no_user_take_another_port_and_listen_on_both_families,
    the_pods_run_as_the_user_that_openshift_assigns,
    common_labels_install_under_kubewarden_1_33,
];

/// The node gives each pod an address of each family.
#[track_caller]
fn assert_listens_on_both_families(pod: &Value, port: u16) {
    let addresses = pod["status"]["podIPs"].as_array().unwrap().iter();
    let addresses = Vec::from_iter(addresses.map(|it| it["ip"].as_str().unwrap().parse::<IpAddr>().unwrap()));
    assert!(matches!(addresses[..], [IpAddr::V4(_), IpAddr::V6(_)]), "{addresses:?}");
    for address in addresses {
        TcpStream::connect((address, port)).unwrap_or_else(|error| panic!("port {port} of {address}: {error}"));
    }
}

fn an_upgrade_works_after_aks_has_added_to_the_selector(node: &Node) {
    let scene = node.scene(json!({}));
    let webhook = format!("mutatingwebhookconfiguration/{}", scene.release);
    let expressions = || scene.kubectl.get(&webhook)["webhooks"][0]["namespaceSelector"]["matchExpressions"].take();
    let annotations = || scene.kubectl.get(&webhook)["metadata"]["annotations"].take();
    assert_eq!(annotations()["admissions.enforcer/disabled"], "true");

    // What AKS has done to the webhook of an earlier release, which lacked that annotation.
    let added = json!({"key": "control-plane", "operator": "NotIn", "values": ["true"]});
    let patch = json!([{"op": "add", "path": "/webhooks/0/namespaceSelector/matchExpressions/-", "value": added}]);
    let enforcer = "--field-manager=admissionsenforcer";
    scene.kubectl.run(&["patch", &webhook, enforcer, "--type=json", "--patch", &patch.to_string()]);
    let enforced = expressions();

    scene.upgrade(json!({"webhook": {"annotations": {"team": "platform"}}}));
    assert_eq!((expressions(), &annotations()["team"]), (enforced, &json!("platform")));
    scene.assert_a_change_rolls("1");

    // The manual's remedy for a new selector is needed once, and gives the field back to Helm.
    let excluding = |namespace: &str| json!({"policy": {"excludedNamespaces": [namespace]}});
    scene.helm_upgrade(excluding("first"), "--force-conflicts").ok();
    scene.helm_upgrade(excluding("second"), "").ok();
    assert!(expressions().to_string().contains("second"));
}

fn the_pods_name_no_user_take_another_port_and_listen_on_both_families(node: &Node) {
    let scene = node.bare_scene();
    scene.kubectl.run(&["label", "namespace", &scene.release, "pod-security.kubernetes.io/enforce=restricted"]);
    scene.upgrade(json!({"policyServer": {"port": 10250}}));
    let [server, watcher, job] = ["policy-server", "watcher", "certificate"].map(|name| scene.pods_of(name).remove(0));
    for pod in [&server, &watcher, &job] {
        assert!(!pod["spec"].to_string().contains("runAsUser"), "{pod}");
    }
    assert_listens_on_both_families(&server, 10250);
    assert_listens_on_both_families(&watcher, 8080);
    scene.assert_a_change_rolls("1");
}

/// Its admission gives each pod a user that no image knows, in the group 0.
fn the_pods_run_as_the_user_that_openshift_assigns(node: &Node) {
    let assigned = json!({"podSecurityContext": {"runAsUser": 54321, "runAsGroup": 0, "fsGroup": 54321}});
    node.scene(json!({"policyServer": assigned, "watcher": assigned})).assert_a_change_rolls("1");
}

/// The fields of a PolicyServer's spec in Kubewarden 1.33 and 1.34.
const SERVER_FIELDS: &str = "affinity annotations env image imagePullSecret insecureSources limits maxUnavailable \
    minAvailable priorityClassName replicas requests securityContexts serviceAccountName sigstoreTrustConfig \
    sourceAuthorities tolerations verificationConfig";

fn definition(kind: &str, plural: &str, spec: Value) -> Value {
    let schema = json!({"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.policies.kubewarden.io")},
        "spec": {
            "group": "policies.kubewarden.io",
            "scope": "Cluster",
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
        },
    })
}

/// Only Kubewarden's definitions are there, since its controller cannot be pulled.
fn common_labels_install_under_kubewarden_1_33(node: &Node) {
    let scene = node.bare_scene();
    let anything = json!({"x-kubernetes-preserve-unknown-fields": true});
    let define = |fields: &str| {
        let properties = Map::from_iter(fields.split(' ').map(|field| (field.to_owned(), anything.clone())));
        let definitions = [
            definition("PolicyServer", "policyservers", json!({"type": "object", "properties": properties})),
            definition("ClusterAdmissionPolicy", "clusteradmissionpolicies", anything.clone()),
        ];
        scene.kubectl.apply(&definitions);
        scene.kubectl.send(&["wait", "--for=condition=Established"], &definitions);
    };
    let upgrade = |server: Value| {
        let labels = json!({"team": "platform"});
        let values = json!({
            "mode": "kubewarden", "kubewardenNamespace": scene.release, "commonLabels": labels, "policyServer": server,
        });
        scene.helm_upgrade(values, "")
    };
    let stored = || scene.kubectl.get(&format!("policyserver/{}", scene.release));

    define(SERVER_FIELDS);
    upgrade(json!({})).ok();
    assert_eq!(stored()["metadata"]["labels"]["team"], "platform");
    for server in [json!({"port": 10250}), json!({"podLabels": {"tier": "1"}})] {
        let refused = upgrade(server);
        assert!(refused.stderr.contains("needs Kubewarden 1.36 or later"), "{refused:?}");
    }

    define(&format!("{SERVER_FIELDS} labels webhookPort"));
    upgrade(json!({"port": 10250})).ok();
    let spec = stored()["spec"].take();
    assert_eq!([&spec["labels"], &spec["webhookPort"]], [&json!({"team": "platform"}), &json!(10250)]);
}
