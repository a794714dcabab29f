//! The chart with no values: it does its job, and gives nothing away.

use std::collections::BTreeSet;

use restamp_e2e::cluster::{Kubectl, eventually};
use serde_json::{Value, json};

use crate::{
    Scenario,
    harness::{CHART, Node, Reader, app},
    scenarios,
};

pub const SCENARIOS: &[Scenario] = scenarios![changes_roll_and_neither_a_reader_nor_a_caller_learns_of_a_secret];

fn changes_roll_and_neither_a_reader_nor_a_caller_learns_of_a_secret(node: &Node) {
    let reader = node.reader_in_shop();
    let kubectl = &reader.kubectl;
    reader.install();
    assert_eq!(reader.run("helm get values restamp -n restamp -o json").ok().stdout.trim(), "null");
    app::set_level(kubectl, "0");
    app::set_password(kubectl, "first");
    kubectl.apply(&[app::with_password("web")]);
    app::wait_for_output(kubectl, "web", "password=first");
    app::set_level(kubectl, "1");
    app::wait_until_started_with(kubectl, "web", "1");
    app::set_password(kubectl, "second");
    app::wait_for_output(kubectl, "web", "password=second");
    for password in ["first", "second"] {
        assert_eq!(kinds_with_digest_of(kubectl, password), BTreeSet::new(), "{password}");
    }

    assert_a_pod_gets_an_answer_only_with_the_token(&reader);

    // The same search finds the published checksum once it is asked for.
    reader.run(&format!("helm upgrade restamp {CHART} -n restamp --set settings.secretDigest=plain")).ok();
    reader.wait_for_release();
    app::set_password(kubectl, "third");
    app::wait_for_output(kubectl, "web", "password=third");
    let template = kubectl.get("deployment/web")["spec"]["template"].take();
    assert_eq!(template["metadata"]["annotations"]["checksum/secret-db"], app::plain_digest("third"));
    assert!(kinds_with_digest_of(kubectl, "third").contains("ReplicaSet"));

    reader
        .run(&format!("helm upgrade restamp {CHART} -n restamp --set settings.stamp=env,settings.envToken=readable"))
        .ok();
    reader.wait_for_release();
    app::set_level(kubectl, "2");
    app::wait_until_started_with(kubectl, "web", "2");
    let variables = kubectl.get("deployment/web")["spec"]["template"]["spec"]["containers"][0]["env"].to_string();
    assert!(variables.contains("level=2"), "{variables}");
}

/// Searches every object of the cluster for the start of the plain digest.
fn kinds_with_digest_of(kubectl: &Kubectl, password: &str) -> BTreeSet<String> {
    let resources = kubectl.run(&["api-resources", "--verbs=list", "--output=name"]).stdout.trim().replace('\n', ",");
    let all = kubectl.run(&["get", &resources, "--all-namespaces", "--show-managed-fields", "--output=json"]).json();
    let digest = app::plain_digest(password);
    let found = all["items"].as_array().unwrap().iter().filter(|object| object.to_string().contains(&digest[..10]));
    found.map(|object| object["kind"].as_str().unwrap().to_owned()).collect()
}

fn assert_a_pod_gets_an_answer_only_with_the_token(reader: &Reader) {
    let (kubectl, home) = (&reader.kubectl, "--namespace=restamp");
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let webhook = kubectl.get("mutatingwebhookconfiguration/restamp")["webhooks"][0]["clientConfig"]["service"].take();
    let service = kubectl.run(&["get", "service", &text(&webhook["name"]), home, "--output=json"]).json();
    let service = format!("{}:{}", text(&service["spec"]["clusterIP"]), webhook["port"]);
    let selector = "--selector=app.kubernetes.io/component=policy-server";
    let pod =
        text(&kubectl.run(&["get", "pods", selector, home, "--output=json"]).json()["items"][0]["status"]["podIP"]);

    let request = json!({
        "uid": "1",
        "kind": {"group": "apps", "version": "v1", "kind": "Deployment"},
        "resource": {"group": "apps", "version": "v1", "resource": "deployments"},
        "operation": "CREATE",
        "namespace": "shop",
        "userInfo": {},
        "object": restamp_e2e::objects::deployment("probe", json!({"restamp/track": "true"}), &["secret/db"]),
    });
    let review = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request});
    let (review, token) = (review.to_string(), text(&webhook["path"]));
    let [proxy, server, readiness] = [8443, 3000, 8081].map(|port| format!("{pod}:{port}"));
    let calls = [
        (&service, &*token, "\"patch\""),
        (&service, "/validate/restamp", "404 Not Found"),
        (&service, "/audit/restamp", "404 Not Found"),
        (&service, "/validate_raw/restamp", "404 Not Found"),
        (&proxy, "/validate/restamp", "404 Not Found"),
        (&server, "/validate/restamp", "Connection refused"),
        (&readiness, "/readiness", "Connection refused"),
    ];
    let headers = format!(r"connection: close\r\ncontent-type: application/json\r\ncontent-length: {}", review.len());
    // Each answer becomes one line.
    let script = String::from_iter(calls.iter().map(|(address, path, _)| {
        let request = format!(r"POST {path} HTTP/1.1\r\n{headers}\r\n\r\n{review}");
        format!("printf '{request}' | openssl s_client -quiet -connect {address} 2>&1 | tr -d '\\r\\n'; echo\n")
    }));
    kubectl.run(&["run", "caller", "--image=busybox:1.37", "--restart=Never", "--command", "--", "sh", "-c", &script]);
    eventually("the caller is done", || kubectl.get("pod/caller")["status"]["phase"] == "Succeeded");
    let output = kubectl.run(&["logs", "caller"]).stdout;
    assert_eq!(output.lines().count(), calls.len(), "{output}");
    for ((address, path, expected), answer) in calls.iter().zip(output.lines()) {
        assert!(answer.contains(expected), "{address}{path}: {answer}");
    }
}
