//! The cluster and namespace to work in, found as kubectl finds them.

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow};
use kube::{
    Api, Client, Config,
    api::{ApiResource, DynamicObject, PartialObjectMeta},
    config::{KubeConfigOptions, Kubeconfig},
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
        let chosen =
            self.namespace.map_or_else(|| namespace(&config.default_namespace).context("the context's namespace"), Ok);
        let namespace = if self.all_namespaces { None } else { Some(chosen?) };
        Ok(Connection { client: Client::try_from(config)?, namespace, extra_kinds: self.workloads })
    }
}

impl Connection {
    pub fn metadata_api(&self, resource: &ApiResource) -> Api<Metadata> {
        match &self.namespace {
            Some(namespace) => Api::namespaced_with(self.client.clone(), namespace, resource),
            None => Api::all_with(self.client.clone(), resource),
        }
    }
}
