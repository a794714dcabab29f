//! Someone else's admission, beside restamp's.

use std::{
    fs,
    net::{SocketAddr, TcpStream},
    sync::{Arc, Mutex},
};

use axum::{Router, routing::post};
use axum_server::tls_rustls::RustlsConfig;
use base64::{Engine, engine::general_purpose::STANDARD};
use restamp_e2e::{
    cluster::{eventually, free_port},
    objects::deployment,
};
use serde_json::{Value, json};
use tokio::runtime::{Builder, Runtime};

use crate::scene::Scene;

const PROBE: &str = "webhook-probe";

/// The API server calls mutating webhooks in the order of their configurations' names.
#[derive(Clone, Copy, Debug)]
pub enum Order {
    Ahead,
    Behind,
}

/// A mutating webhook on a scene's Deployments, which keeps the requests that it gets.
pub struct Webhook {
    requests: Arc<Mutex<Vec<Value>>>,
    _runtime: Runtime,
}

impl Webhook {
    pub fn listening(scene: &Scene) -> Self {
        Self::start(scene, Order::Behind, |_| json!([]))
    }

    /// It gives the pod template a new annotation at each request, as one that writes the time does.
    pub fn editing_templates(scene: &Scene, order: Order) -> Self {
        Self::start(scene, order, |request| {
            let mut annotations = request["object"]["spec"]["template"]["metadata"]["annotations"].clone();
            annotations["injected"] = request["uid"].clone();
            json!([{"op": "add", "path": "/spec/template/metadata/annotations", "value": annotations}])
        })
    }

    /// It moves each Deployment's image to a mirror, after restamp has answered.
    pub fn mirroring_images(scene: &Scene) -> Self {
        const IMAGE: &str = "/spec/template/spec/containers/0/image";
        Self::start(scene, Order::Behind, |request| {
            let image = request["object"].pointer(IMAGE).and_then(Value::as_str).unwrap();
            json!([{"op": "replace", "path": IMAGE, "value": format!("mirror/{}", image.trim_start_matches("mirror/"))}])
        })
    }

    /// It notes each request on the workload, which makes the API server call the policy a second time.
    pub fn noting_writes(scene: &Scene) -> Self {
        Self::start(scene, Order::Behind, |request| {
            let mut annotations = request["object"]["metadata"]["annotations"].clone();
            annotations["example.com/last-write"] = request["uid"].clone();
            json!([{"op": "add", "path": "/metadata/annotations", "value": annotations}])
        })
    }

    /// The Deployments that restamp has touched since the last call, each with whether it was a dry run.
    pub fn take_touches(&self) -> Vec<(String, bool)> {
        let requests = std::mem::take(&mut *self.requests.lock().unwrap());
        let is_touch = |request: &&Value| {
            request["options"]["fieldManager"].as_str().is_some_and(|name| name.starts_with("restamp"))
        };
        let touch = |request: &Value| (request["name"].as_str().unwrap().to_owned(), request["dryRun"] == true);
        requests.iter().filter(is_touch).map(touch).collect()
    }

    fn start(scene: &Scene, order: Order, patch: fn(&Value) -> Value) -> Self {
        let requests = Arc::new(Mutex::new(Vec::new()));
        let kept = requests.clone();
        let admit = async move |body: String| {
            let mut review: Value = serde_json::from_str(&body).unwrap();
            let request = review["request"].take();
            let patch = STANDARD.encode(patch(&request).to_string());
            review["response"] =
                json!({"uid": request["uid"], "allowed": true, "patchType": "JSONPatch", "patch": patch});
            kept.lock().unwrap().push(request);
            ([("content-type", "application/json")], review.to_string())
        };
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let [certificate, key] = ["tls.crt", "tls.key"].map(|name| scene.stage.plane.folder().join(name));
        let tls = runtime.block_on(RustlsConfig::from_pem_file(&certificate, key)).unwrap();
        let address = SocketAddr::from(([127, 0, 0, 1], free_port()));
        runtime.spawn(
            axum_server::bind_rustls(address, tls).serve(Router::new().route("/", post(admit)).into_make_service()),
        );
        eventually("the webhook listens", || TcpStream::connect(address).is_ok());

        let prefix = if matches!(order, Order::Ahead) { "a" } else { "z" };
        scene.kubectl.apply(&[json!({
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": "MutatingWebhookConfiguration",
            "metadata": {"name": format!("{prefix}-{}", scene.namespace)},
            "webhooks": [{
                "name": "other.example.com",
                "admissionReviewVersions": ["v1"],
                "sideEffects": "None",
                "timeoutSeconds": 30,
                "clientConfig": {"url": format!("https://{address}/"), "caBundle": STANDARD.encode(fs::read(certificate).unwrap())},
                "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": scene.namespace}},
                "rules": [{"apiGroups": ["apps"], "apiVersions": ["v1"], "resources": ["deployments"], "operations": ["CREATE", "UPDATE"]}],
            }],
        })]);
        eventually("the webhook is in force", || {
            scene.kubectl.send(&["create", "--dry-run=server"], &[deployment(PROBE, json!({}), &[])]);
            !requests.lock().unwrap().is_empty()
        });
        Self { requests, _runtime: runtime }
    }
}
