//! The cluster and namespace to work in, found as kubectl finds them.

mod proxy;

use std::{collections::BTreeSet, path::PathBuf};

use anyhow::{Context, Result, anyhow};
use http::{HeaderValue, header::USER_AGENT};
use kube::{
    Client, Config,
    api::{DynamicObject, PartialObjectMeta},
    config::{KubeConfigOptions, Kubeconfig},
};

use crate::{
    cluster::discovery::{Discovery, KindChoice, discover},
    cluster::transport::with_limits,
};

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
    /// Only this namespace; may be repeated or comma-separated [default: the context's]
    #[arg(short, long = "namespace", value_name = "NAME", value_delimiter = ',', value_parser = namespace)]
    namespaces: Vec<String>,
    /// Every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    #[command(flatten)]
    kinds: KindChoice,
}

/// Checks a namespace's name, which goes into URLs.
pub(crate) fn namespace(name: &str) -> Result<String> {
    let name = name.trim();
    let is_valid = restamp_policy::source::is_namespace_name(name);
    is_valid.then(|| name.to_owned()).ok_or_else(|| anyhow!("not a valid namespace name"))
}

#[derive(Clone)]
pub(crate) struct Connection {
    pub client: Client,
    /// Sorted, and empty for all.
    pub namespaces: Vec<String>,
    pub extra_kinds: KindChoice,
}

#[cfg(test)]
tokio::task_local! {
    /// What a test gives a command in place of a kubeconfig.
    pub(crate) static CONNECTION: Connection;
}

impl ClusterOptions {
    /// Puts these in the place of the context's namespace.
    pub fn default_to<'a>(&mut self, namespaces: impl IntoIterator<Item = &'a str>) {
        if self.namespaces.is_empty() {
            self.namespaces.extend(namespaces.into_iter().map(String::from));
        }
    }

    pub async fn connect(self) -> Result<Connection> {
        #[cfg(test)]
        if let Ok(connection) = CONNECTION.try_with(Connection::clone) {
            return Ok(connection);
        }
        let options = KubeConfigOptions { context: self.context, ..KubeConfigOptions::default() };
        let mut config = match (&self.kubeconfig, &options.context) {
            (Some(path), _) => Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &options).await?,
            (None, Some(_)) => Config::from_kubeconfig(&options).await?,
            (None, None) => Config::infer()
                .await
                .context("there is no kubeconfig, and this is not a pod; give --kubeconfig or set KUBECONFIG")?,
        };
        // A pod has no kubeconfig.
        let kubeconfig = self.kubeconfig.map_or_else(Kubeconfig::read, Kubeconfig::read_from).unwrap_or_default();
        proxy::honour_no_proxy(&mut config, &kubeconfig);
        // The client's own retries would repeat an eviction that a budget refused.
        config.default_retry = false;
        config.headers.push((USER_AGENT, HeaderValue::from_static(concat!("restamp/", env!("CARGO_PKG_VERSION")))));
        let namespaces = match (self.all_namespaces, self.namespaces.is_empty()) {
            (true, _) => Vec::new(),
            (false, true) => vec![namespace(&config.default_namespace).context("the context's namespace")?],
            (false, false) => Vec::from_iter(BTreeSet::from_iter(self.namespaces)),
        };
        let client = with_limits(Client::try_from(config)?);
        Ok(Connection { client, namespaces, extra_kinds: self.kinds })
    }
}

impl Connection {
    /// What one list or watch covers: each namespace, or `None` for all at once.
    pub fn scopes(&self) -> Vec<Option<&str>> {
        let named = self.namespaces.iter().map(|namespace| Some(namespace.as_str()));
        named.chain(self.namespaces.is_empty().then_some(None)).collect()
    }

    /// Adds to the namespaces, unless it covers all already.
    pub fn cover(&mut self, more: impl IntoIterator<Item = String>) {
        if !self.namespaces.is_empty() {
            self.namespaces = Vec::from_iter(BTreeSet::from_iter(self.namespaces.drain(..).chain(more)));
        }
    }

    /// The scopes, for a message.
    pub fn scope_name(&self) -> String {
        if self.namespaces.is_empty() { "any namespace".to_owned() } else { self.namespaces.join(", ") }
    }

    /// The future borrows nothing.
    pub fn discover(&self) -> impl Future<Output = Discovery> + use<> {
        let (client, choice) = (self.client.clone(), self.extra_kinds.clone());
        async move { discover(&client, &choice).await }
    }
}
