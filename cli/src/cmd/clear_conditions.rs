//! What the chart's hooks run: it removes restamp's conditions from workloads that no watcher is left to look after.

use std::time::Duration;

use anyhow::{Result, bail};
use futures::{StreamExt, stream};
use k8s_openapi::api::apps::v1::Deployment;
use kube::{
    Client,
    api::{ApiResource, ListParams},
};
use restamp_policy::conditions::{KINDS, Shown};
use tokio::time::{Instant, sleep};

use crate::{
    cluster::{
        connection::{ClusterOptions, Connection},
        error::RequestError,
        request::Collection,
    },
    workload::{WorkloadId, WorkloadObject, conditions},
};

/// Kubewarden's controller removes the webhook some time after Helm has deleted the policy, which until then puts
/// the conditions back. New permissions take a moment too.
const TIME_LIMIT: Duration = Duration::from_secs(60);
const RETRY_INTERVAL: Duration = Duration::from_secs(2);

const CONCURRENCY: usize = 8;

#[derive(clap::Args)]
pub(crate) struct ClearOptions {
    /// Do nothing while this Deployment is in the pod's namespace
    #[arg(long, value_name = "NAME")]
    unless_watcher: Option<String>,
    #[command(flatten)]
    kept: StillWatched,
    #[command(flatten)]
    cluster: ClusterOptions,
}

#[derive(clap::Args)]
struct StillWatched {
    /// Pass over this resource, such as deployments, since the watcher still has it
    #[arg(id = "keep-resource", long, value_name = "PLURAL")]
    resources: Vec<String>,
    /// Pass over those resources only in this namespace [default: in all]
    #[arg(id = "keep-namespace", long, value_name = "NAME")]
    namespaces: Vec<String>,
}

impl StillWatched {
    fn covers(&self, workload: &WorkloadId) -> bool {
        self.resources.contains(&workload.resource.plural)
            && (self.namespaces.is_empty() || self.namespaces.contains(&workload.namespace))
    }
}

pub(crate) async fn run(options: ClearOptions) -> Result<()> {
    let (connection, end) = (options.cluster.connect().await?, Instant::now() + TIME_LIMIT);
    loop {
        let troubles = match exists(&connection.client, options.unless_watcher.as_deref()).await {
            Ok(true) => {
                eprintln!("the watcher is still installed, so the conditions stay");
                return Ok(());
            }
            Ok(false) => clear_all(&connection, &options.kept).await,
            Err(error) => vec![error.to_string()],
        };
        if troubles.is_empty() {
            eprintln!("no workload in {} has conditions that nothing would end", connection.scope_name());
            return Ok(());
        }
        if Instant::now() >= end {
            bail!("conditions may be left; docs/on-call.md says how to clear them:\n{}", troubles.join("\n"));
        }
        sleep(RETRY_INTERVAL).await;
    }
}

async fn exists(client: &Client, deployment: Option<&str>) -> Result<bool, RequestError> {
    let Some(name) = deployment else { return Ok(false) };
    let resource = ApiResource::erase::<Deployment>(&());
    match Collection::namespaced(client, &resource, client.default_namespace()).get::<WorkloadObject>(name).await {
        Ok(stored) => Ok(stored.metadata.deletion_timestamp.is_none()),
        Err(RequestError::NotFound) => Ok(false),
        Err(error) => Err(error),
    }
}

/// Gives a line for each workload that still has conditions, and for each request that failed.
async fn clear_all(connection: &Connection, kept: &StillWatched) -> Vec<String> {
    let (client, discovery) = (&connection.client, connection.discover().await);
    let (mut troubles, mut found) = (discovery.errors, Vec::new());
    let kinds = discovery.kinds.values().filter(|it| it.group == "apps" && KINDS.contains(&it.kind.as_str()));
    for resource in kinds {
        for namespace in connection.scopes() {
            let with_conditions = |workload: WorkloadObject| {
                let (id, shown) = (WorkloadId::of(resource, &workload.metadata), Shown::of(&workload.status));
                (has_ours(&shown) && !kept.covers(&id)).then_some((id, shown))
            };
            match (Collection { client, resource, namespace }).list(ListParams::default(), with_conditions).await {
                Ok(workloads) => found.extend(workloads),
                Err(error) => troubles.push(error.to_string()),
            }
        }
    }
    let clear = async |(id, shown): (WorkloadId, Shown)| match conditions::reset(client, &id, &shown, None).await {
        Ok(workload) if has_ours(&Shown::of(&workload.status)) => Some(format!("{id}: a policy puts them back")),
        Ok(_) | Err(RequestError::NotFound) => None,
        Err(error) => Some(format!("{id}: {error}")),
    };
    let left: Vec<Option<String>> = stream::iter(found).map(clear).buffered(CONCURRENCY).collect().await;
    troubles.extend(left.into_iter().flatten());
    troubles
}

fn has_ours(shown: &Shown) -> bool {
    shown.ours().next().is_some()
}
