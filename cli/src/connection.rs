//! The cluster and namespace to work in, found as kubectl finds them.

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow};
use http::{HeaderValue, Request, header::USER_AGENT};
use kube::{
    Api, Client, Config,
    api::{ApiResource, DynamicObject, PartialObjectMeta},
    client::Body,
    config::{KubeConfigOptions, Kubeconfig},
    core::Status,
};

use crate::kinds::KindName;

/// An object of which only the metadata is fetched.
pub(crate) type Metadata = PartialObjectMeta<DynamicObject>;

#[derive(clap::Args)]
#[command(next_help_heading = "Cluster")]
pub(crate) struct ClusterOptions {
    /// The kubeconfig file [default: $KUBECONFIG, ~/.kube/config, or the pod's service account]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig context [default: the current one]
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// Only this namespace [default: the context's]
    #[arg(short, long, value_name = "NAME", value_parser = namespace)]
    namespace: Option<String>,
    /// Every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// Another kind of workload, such as CloneSet.apps.kruise.io; may be repeated
    #[arg(long = "workload", value_name = "KIND.GROUP", value_delimiter = ',')]
    workloads: Vec<KindName>,
}

/// Checks a namespace's name, which goes into URLs.
pub(crate) fn namespace(name: &str) -> Result<String> {
    let is_valid = restamp_policy::source::is_namespace_name(name);
    is_valid.then(|| name.to_owned()).ok_or_else(|| anyhow!("not a valid namespace name"))
}

#[derive(Clone)]
pub(crate) struct Connection {
    pub client: Client,
    /// `None` for all.
    pub namespace: Option<String>,
    pub extra_kinds: Vec<KindName>,
}

impl ClusterOptions {
    pub async fn connect(self) -> Result<Connection> {
        let options = KubeConfigOptions { context: self.context, ..KubeConfigOptions::default() };
        let mut config = match (&self.kubeconfig, &options.context) {
            (Some(path), _) => Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &options).await?,
            (None, Some(_)) => Config::from_kubeconfig(&options).await?,
            (None, None) => Config::infer().await.context("no kubeconfig, and not in a pod")?,
        };
        // The client's own retries would slip past --rate.
        config.default_retry = false;
        config.headers.push((USER_AGENT, HeaderValue::from_static(concat!("restamp/", env!("CARGO_PKG_VERSION")))));
        let chosen =
            self.namespace.map_or_else(|| namespace(&config.default_namespace).context("the context's namespace"), Ok);
        let namespace = if self.all_namespaces { None } else { Some(chosen?) };
        Ok(Connection { client: failing_on_status(Client::try_from(config)?), namespace, extra_kinds: self.workloads })
    }
}

/// Turns an error response into an error. kube's watch would read its body as a stream of events,
/// and back off after each line, for minutes in all.
pub(crate) fn failing_on_status(client: Client) -> Client {
    let namespace = client.default_namespace().to_owned();
    let service = tower::service_fn(move |request: Request<Body>| {
        let client = client.clone();
        async move {
            let response = client.send(request).await?;
            let code = response.status();
            if code.is_success() {
                return Ok(response);
            }
            let status = serde_json::from_slice(&response.into_body().collect_bytes().await?);
            let status = status.unwrap_or_else(|_| Status::failure(code.canonical_reason().unwrap_or("failed"), ""));
            Err(kube::Error::Api(status.with_code(code.as_u16()).boxed()))
        }
    });
    Client::new(service, namespace)
}

impl Connection {
    pub fn metadata_api(&self, resource: &ApiResource) -> Api<Metadata> {
        match &self.namespace {
            Some(namespace) => Api::namespaced_with(self.client.clone(), namespace, resource),
            None => Api::all_with(self.client.clone(), resource),
        }
    }
}
