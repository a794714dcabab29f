//! Another team's webhook, which moves each Deployment's image to a mirror.

use std::{fs, net::SocketAddr};

use axum::{Router, body::Bytes, http::header::CONTENT_TYPE, routing::post};
use axum_server::tls_rustls::RustlsConfig;
use base64::{Engine, engine::general_purpose::STANDARD};
use restamp_e2e::{
    cluster::{eventually, free_port},
    objects::deployment,
};
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use crate::scene::Scene;

const IMAGE: &str = "/spec/template/spec/containers/0/image";

/// It answers until it is dropped.
pub struct Mirror {
    _runtime: Runtime,
}

impl Mirror {
    pub fn after_restamp(scene: &Scene) -> Self {
        let (runtime, port) = (Runtime::new().unwrap(), free_port());
        let [certificate, key] =
            ["tls.crt", "tls.key"].map(|file| fs::read(scene.stage.plane.folder().join(file)).unwrap());
        let tls = runtime.block_on(RustlsConfig::from_pem(certificate.clone(), key)).unwrap();
        let router = Router::new()
            .route("/", post(async |review: Bytes| ([(CONTENT_TYPE, "application/json")], answer(&review))));
        runtime.spawn(
            axum_server::bind_rustls(SocketAddr::from(([127, 0, 0, 1], port)), tls).serve(router.into_make_service()),
        );

        scene.kubectl.apply(&[json!({
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": "MutatingWebhookConfiguration",
            // Webhooks are called in the order of these names.
            "metadata": {"name": format!("z-mirror-{}", scene.namespace)},
            "webhooks": [{
                "name": "mirror.example.com",
                "admissionReviewVersions": ["v1"],
                "sideEffects": "None",
                "clientConfig": {"url": format!("https://127.0.0.1:{port}/"), "caBundle": STANDARD.encode(certificate)},
                "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": scene.namespace}},
                "rules": [{"apiGroups": ["apps"], "apiVersions": ["v1"], "resources": ["deployments"], "operations": ["CREATE", "UPDATE"]}],
            }],
        })]);
        let probe = deployment("probe", json!({}), &[]).to_string();
        eventually("the mirror's webhook is in force", || {
            let created =
                scene.kubectl.attempt(&["create", "--dry-run=server", "--output=json", "--filename=-"], &probe);
            created.stdout.contains("mirror/")
        });
        Self { _runtime: runtime }
    }
}

fn answer(review: &[u8]) -> String {
    let request = &serde_json::from_slice::<Value>(review).unwrap()["request"];
    let image = request["object"].pointer(IMAGE).and_then(Value::as_str).unwrap().trim_start_matches("mirror/");
    let patch = json!([{"op": "replace", "path": IMAGE, "value": format!("mirror/{image}")}]).to_string();
    let response =
        json!({"uid": request["uid"], "allowed": true, "patchType": "JSONPatch", "patch": STANDARD.encode(patch)});
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}).to_string()
}
