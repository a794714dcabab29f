//! Stands in for Kubewarden's policy-server, with the same flags, `policies.yml` and URLs.

use std::{
    collections::HashMap,
    net::{IpAddr, SocketAddr},
    path::PathBuf,
    sync::Arc,
};

use anyhow::{Context, Result};
use axum::{
    Router,
    body::Bytes,
    extract::{DefaultBodyLimit, Path, State},
    http::{Request, StatusCode, header::CONTENT_TYPE},
    response::IntoResponse,
    routing::post,
};
use axum_server::{
    accept::NoDelayAcceptor,
    tls_rustls::{RustlsAcceptor, RustlsConfig},
};
use clap::Parser;
use restamp_e2e::{
    host::{Collection, Grants, Host, Objects, Selectors},
    module::{Answer, Module, admission_response},
};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::runtime::Handle;

/// Flags of policy-server that mean nothing here.
const IGNORED_FLAGS: [&str; 7] = [
    "docker-config-json-path",
    "log-fmt",
    "log-level",
    "policies-download-dir",
    "readiness-probe-port",
    "sigstore-trust-config",
    "sources-path",
];

#[derive(Parser)]
#[command(args = IGNORED_FLAGS.map(|flag| clap::Arg::new(flag).long(flag)))]
struct Options {
    #[arg(long)]
    addr: IpAddr,
    #[arg(long)]
    port: u16,
    #[arg(long)]
    cert_file: PathBuf,
    #[arg(long)]
    key_file: PathBuf,
    #[arg(long)]
    policies: PathBuf,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PolicyEntry {
    module: String,
    #[serde(default)]
    settings: Value,
    #[serde(default)]
    allowed_to_mutate: bool,
    #[serde(default)]
    policy_mode: String,
    #[serde(flatten)]
    grants: Grants,
}

struct Policy {
    module: Module,
    host: Arc<Host>,
    entry: PolicyEntry,
}

impl Policy {
    fn load(entry: PolicyEntry, cluster: &Arc<ApiServer>) -> Result<Self> {
        let module = Module::load(entry.module.trim_start_matches("file://").as_ref())?;
        let host = Arc::new(Host::new(cluster.clone(), entry.grants.clone()));
        module.validate_settings(&entry.settings, host.clone())?;
        Ok(Self { module, host, entry })
    }

    fn review(&self, review: &[u8]) -> Result<String> {
        let request = &serde_json::from_slice::<Value>(review)?["request"];
        let refusal =
            |message: String| Answer { accepted: false, message: Some(message), mutated_object: None, warnings: None };
        // A trap is a refusal, whatever the webhook's failurePolicy says.
        let answer = self.module.validate(request, &self.entry.settings, self.host.clone());
        let mut answer = answer.unwrap_or_else(|error| refusal(format!("internal server error: {error}")));
        if self.entry.policy_mode == "monitor" {
            answer = Answer { accepted: true, message: None, mutated_object: None, warnings: answer.warnings };
        } else if answer.mutated_object.is_some() && !self.entry.allowed_to_mutate {
            answer = refusal("the policy is not allowed to mutate".to_owned());
        }
        let response = admission_response(answer, request);
        Ok(json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}).to_string())
    }
}

struct ApiServer {
    client: kube::Client,
    runtime: Handle,
}

impl ApiServer {
    fn fetch(&self, kind: &str, namespace: &str, rest: &str) -> kube::Result<String> {
        let (api, resource) = match kind {
            "SecretProviderClassPodStatus" => ("apis/secrets-store.csi.x-k8s.io/v1", format!("{kind}es")),
            _ => ("api/v1", format!("{kind}s")),
        };
        let path = format!("/{api}/namespaces/{namespace}/{}{rest}", resource.to_lowercase());
        self.runtime
            .block_on(self.client.request_text(Request::get(path).body(Vec::new()).map_err(kube::Error::HttpError)?))
    }
}

impl Objects for ApiServer {
    fn get(&self, Collection { kind, namespace, .. }: &Collection, name: &str) -> Result<Option<Vec<u8>>, String> {
        match self.fetch(kind, namespace, &format!("/{name}")) {
            Ok(json) => Ok(Some(json.into_bytes())),
            Err(kube::Error::Api(status)) if status.is_not_found() => Ok(None),
            Err(error) => Err(error.to_string()),
        }
    }

    fn list(&self, Collection { kind, namespace, .. }: &Collection, _: &Selectors) -> Result<Vec<Value>, String> {
        let json = self.fetch(kind, namespace, "").map_err(|error| error.to_string())?;
        let items =
            serde_json::from_str(&json).and_then(|mut list: Value| serde_json::from_value(list["items"].take()));
        items.map_err(|error| error.to_string())
    }
}

async fn validate(
    State(policies): State<Arc<HashMap<String, Arc<Policy>>>>,
    Path(name): Path<String>,
    review: Bytes,
) -> Result<impl IntoResponse, StatusCode> {
    let policy = policies.get(&name).ok_or(StatusCode::NOT_FOUND)?.clone();
    let answer = tokio::task::spawn_blocking(move || policy.review(&review)).await;
    let answer = answer.map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?.map_err(|_| StatusCode::BAD_REQUEST)?;
    Ok(([(CONTENT_TYPE, "application/json")], answer))
}

#[tokio::main]
async fn main() -> Result<()> {
    let options = Options::parse();
    let cluster = Arc::new(ApiServer { client: kube::Client::try_default().await?, runtime: Handle::current() });
    let entries: HashMap<String, PolicyEntry> = yaml_serde::from_slice(&std::fs::read(&options.policies)?)?;
    let mut policies = HashMap::new();
    for (name, entry) in entries {
        policies.insert(name.clone(), Arc::new(Policy::load(entry, &cluster).context(name)?));
    }
    let router = Router::new().route("/validate/{policy}", post(validate)).route("/audit/{policy}", post(validate));
    let router = router.layer(DefaultBodyLimit::disable()).with_state(Arc::new(policies));
    let tls = RustlsAcceptor::new(RustlsConfig::from_pem_file(options.cert_file, options.key_file).await?);
    let server = axum_server::bind(SocketAddr::new(options.addr, options.port)).acceptor(tls.acceptor(NoDelayAcceptor));
    Ok(server.serve(router.into_make_service()).await?)
}
