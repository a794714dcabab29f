//! Stands in for Kubewarden's policy-server, with the same flags, `policies.yml` and URLs. Like that
//! server it takes exactly one certificate, binds IPv4 unless told otherwise, refuses a request that runs out
//! of time, and has no handler for SIGTERM.

mod pull;

use std::{collections::HashMap, env, fs, net::SocketAddr, path::PathBuf, sync::Arc, time::Duration};

use anyhow::{Context, Result, ensure};
use axum::{
    Router,
    body::Bytes,
    extract::{DefaultBodyLimit, Path, State},
    http::{Request, StatusCode, header::CONTENT_TYPE},
    response::IntoResponse,
    routing::{get, post},
};
use axum_server::{
    accept::NoDelayAcceptor,
    tls_rustls::{RustlsAcceptor, RustlsConfig},
};
use clap::Parser;
use restamp_e2e::{
    host::{Collection, Grants, Host, Objects},
    module::{Answer, Module, admission_response},
};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::runtime::Handle;

/// Flags of policy-server that mean nothing here.
const IGNORED_FLAGS: [&str; 4] = ["docker-config-json-path", "log-fmt", "log-level", "sigstore-trust-config"];

#[derive(Parser)]
#[command(args = IGNORED_FLAGS.map(|flag| clap::Arg::new(flag).long(flag)))]
struct Options {
    #[arg(long)]
    addr: Option<String>,
    #[arg(long)]
    port: u16,
    #[arg(long)]
    readiness_probe_port: u16,
    #[arg(long, requires = "key_file")]
    cert_file: Option<PathBuf>,
    #[arg(long, requires = "cert_file")]
    key_file: Option<PathBuf>,
    #[arg(long)]
    policies: PathBuf,
    #[arg(long, default_value = ".")]
    policies_download_dir: PathBuf,
    #[arg(long)]
    sources_path: Option<PathBuf>,
}

impl Options {
    /// Joined as text, as policy-server does it, so an IPv6 address needs its brackets.
    fn address(&self, port: u16) -> Result<SocketAddr> {
        let host = self.addr.clone().or_else(|| env::var("KUBEWARDEN_BIND_ADDRESS").ok());
        Ok(format!("{}:{port}", host.as_deref().unwrap_or("0.0.0.0")).parse()?)
    }

    async fn tls(&self) -> Result<Option<RustlsConfig>> {
        let (Some(certificate), Some(key)) = (&self.cert_file, &self.key_file) else { return Ok(None) };
        let count = fs::read_to_string(certificate)?.matches("BEGIN CERTIFICATE").count();
        ensure!(count == 1, "Expected exactly one certificate in certificate file, found {count}");
        Ok(Some(RustlsConfig::from_pem_file(certificate, key).await?))
    }

    async fn module(&self, url: &str) -> Result<Module> {
        let path = match url.strip_prefix("registry://") {
            Some(address) => pull::module(address, self.sources_path.as_deref(), &self.policies_download_dir).await?,
            None => url.trim_start_matches("file://").into(),
        };
        println!("policy download: {url}");
        // Its image brings the compiled module, which saves each pod several seconds.
        match env::var_os("TEST_HOST_CACHE") {
            Some(cache) => Module::load_with_cache(&path, cache.as_ref()),
            None => Module::load(&path),
        }
    }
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
    timeout_eval_seconds: Option<u64>,
    #[serde(flatten)]
    grants: Grants,
}

struct Policy {
    module: Module,
    host: Arc<Host>,
    entry: PolicyEntry,
}

impl Policy {
    fn new(module: Module, entry: PolicyEntry, cluster: &Arc<ApiServer>) -> Result<Self> {
        let host = Arc::new(Host::new(cluster.clone(), entry.grants.clone()));
        module.validate_settings(&entry.settings, host.clone())?;
        Ok(Self { module, host, entry })
    }

    /// policy-server counts ticks of a clock, of which the first may come at once. This takes that worst case.
    fn time_limit(&self) -> Duration {
        let of_server = env::var("KUBEWARDEN_POLICY_TIMEOUT").ok().and_then(|seconds| seconds.parse().ok());
        Duration::from_secs(self.entry.timeout_eval_seconds.or(of_server).unwrap_or(2).saturating_sub(1))
    }

    fn review(&self, request: &Value) -> Answer {
        // A trap is a refusal, whatever the webhook's failurePolicy says.
        let answer = self.module.validate(request, &self.entry.settings, self.host.clone());
        let mut answer = answer.unwrap_or_else(|error| refusal(format!("internal server error: {error}")));
        if self.entry.policy_mode == "monitor" {
            answer = Answer { accepted: true, message: None, mutated_object: None, warnings: answer.warnings };
        } else if answer.mutated_object.is_some() && !self.entry.allowed_to_mutate {
            answer = refusal("the policy is not allowed to mutate".to_owned());
        }
        answer
    }
}

fn refusal(message: String) -> Answer {
    Answer { accepted: false, message: Some(message), mutated_object: None, warnings: None }
}

struct ApiServer {
    client: kube::Client,
    runtime: Handle,
}

impl ApiServer {
    fn fetch(&self, kind: &str, namespace: &str, rest: &str) -> kube::Result<String> {
        let (api, resource) = match kind {
            "SecretProviderClassPodStatus" => ("apis/secrets-store.csi.x-k8s.io/v1", format!("{kind}es")),
            "Lease" => ("apis/coordination.k8s.io/v1", format!("{kind}s")),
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

    fn list(&self, Collection { kind, namespace, .. }: &Collection) -> Result<Vec<Value>, String> {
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
    let mut review: Value = serde_json::from_slice(&review).map_err(|_| StatusCode::BAD_REQUEST)?;
    let (request, limit) = (Arc::new(review["request"].take()), policy.time_limit());
    let evaluation = tokio::task::spawn_blocking({
        let request = request.clone();
        move || policy.review(&request)
    });
    let answer = match tokio::time::timeout(limit, evaluation).await {
        Ok(answer) => answer.map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?,
        Err(_) => refusal("internal server error: execution deadline exceeded".to_owned()),
    };
    let response = admission_response(answer, &request);
    let review = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response});
    Ok(([(CONTENT_TYPE, "application/json")], review.to_string()))
}

#[tokio::main]
async fn main() -> Result<()> {
    let options = Options::parse();
    let cluster = Arc::new(ApiServer { client: kube::Client::try_default().await?, runtime: Handle::current() });
    let entries: HashMap<String, PolicyEntry> = yaml_serde::from_slice(&fs::read(&options.policies)?)?;
    let mut policies = HashMap::new();
    for (name, entry) in entries {
        let module = options.module(&entry.module).await.context(name.clone())?;
        policies.insert(name.clone(), Arc::new(Policy::new(module, entry, &cluster).context(name)?));
    }
    let router = Router::new().route("/validate/{policy}", post(validate)).route("/audit/{policy}", post(validate));
    let router = router.layer(DefaultBodyLimit::disable()).with_state(Arc::new(policies));
    let (router, tls) = (router.into_make_service(), options.tls().await?);
    let server = axum_server::bind(options.address(options.port)?);
    let reviews = async {
        match tls {
            Some(tls) => server.acceptor(RustlsAcceptor::new(tls).acceptor(NoDelayAcceptor)).serve(router).await,
            None => server.acceptor(NoDelayAcceptor).serve(router).await,
        }
    };
    let readiness = axum_server::bind(options.address(options.readiness_probe_port)?);
    tokio::try_join!(reviews, readiness.serve(Router::new().route("/readiness", get(())).into_make_service()))?;
    Ok(())
}
