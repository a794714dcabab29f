//! Who gets an answer from a standalone server.

use std::time::Duration;

use base64::{Engine, engine::general_purpose::STANDARD};
use restamp_e2e::objects::{creation, deployment, secret};
use serde_json::{Value, json};

use super::{WEBHOOKS, render_again};
use crate::scene::Stage;

pub fn only_the_api_server_gets_an_answer_with_each_kind_of_certificate(stage: &Stage) {
    let mut paths = Vec::new();
    for kind in ["job", "cert-manager", "supplied"] {
        let mut scene = stage.bare_scene(json!({}));
        let (name, home) = (format!("{}-restamp", scene.namespace), format!("{}-server", scene.namespace));
        let (admin, webhook) = (stage.plane.admin(&home), format!("{WEBHOOKS}/{name}"));
        let made = rcgen::generate_simple_self_signed([format!("{name}-policy-server.{home}.svc")]).unwrap();
        let files = json!({"tls.crt": made.cert.pem(), "tls.key": made.signing_key.serialize_pem()});
        let certificate = match kind {
            "job" => json!({}),
            "cert-manager" => json!({"certManager": {"enabled": true}}),
            _ => json!({"existingSecret": "own", "caBundle": made.cert.pem()}),
        };
        render_again(&mut scene, json!({"mode": "standalone", "certificate": certificate}));
        admin.apply(&[secret("own", files.clone())]);
        if kind == "cert-manager" {
            // Its part: to issue, and to inject.
            let issued = secret(scene.chart.object("Certificate")["spec"]["secretName"].as_str().unwrap(), files);
            admin.apply(&[issued, scene.chart.object("MutatingWebhookConfiguration").clone()]);
            let ca = STANDARD.encode(made.cert.pem());
            let patch = json!([{"op": "add", "path": "/webhooks/0/clientConfig/caBundle", "value": ca}]);
            admin.run(&["patch", &webhook, "--type=json", "--patch", &patch.to_string()]);
        }
        scene.install();

        let (url, review) = (scene.server().url(), review(&scene.namespace));
        let path = admin.get(&webhook)["webhooks"][0]["clientConfig"]["service"]["path"].as_str().unwrap().to_owned();
        let (status, answer) = post(&format!("{url}{path}?timeout=15s"), &review);
        assert!(status == 200 && answer.contains("\"patch\""), "{kind}: {answer}");
        let of_the_server = ["/", "/validate/restamp", "/audit/restamp", "/validate_raw/restamp", "/debug/pprof/heap"];
        let near = [path[..path.len() - 1].to_owned(), format!("{path}0"), format!("{path}/audit/restamp")];
        for wrong in of_the_server.map(String::from).iter().chain(&near).chain(&paths) {
            assert_eq!(post(&format!("{url}{wrong}"), &review), (404, String::new()), "{kind}: {wrong}");
        }
        assert_eq!(post(&format!("{url}/readiness"), &review).1, "", "{kind}");
        paths.push(path);
    }
}

/// Asks for the stamp of the scene's Secret.
fn review(namespace: &str) -> Value {
    let request = creation(namespace, deployment("web", json!({"restamp/track": "true"}), &["secret/db"]));
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request})
}

/// Gives the status and the body.
#[tokio::main(flavor = "current_thread")]
async fn post(url: &str, body: &Value) -> (u16, String) {
    #[allow(deprecated, reason = "ring is the provider that kube is built with")]
    let provider = rustls::crypto::ring::default_provider();
    provider.install_default().ok();
    let client = reqwest::Client::builder().no_proxy().tls_danger_accept_invalid_certs(true);
    let client = client.timeout(Duration::from_secs(60)).build().unwrap();
    let response = client.post(url).json(body).send().await.unwrap();
    (response.status().as_u16(), response.text().await.unwrap())
}
