//! A cluster's worth of sources and workloads, and an observer of their rollouts.

use std::{
    collections::HashMap,
    hash::{DefaultHasher, Hash, Hasher},
    time::Duration,
};

use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::apps::v1::Deployment;
use kube::{
    Api, Client,
    api::{ApiResource, DynamicObject, Patch, PatchParams},
    core::Request,
    runtime::{WatchStreamExt, watcher},
};
use restamp_e2e::objects::{config_map, deployment, secret};
use serde_json::{Value, json};
use tokio::{sync::watch, task::JoinHandle};

use crate::reviews::content;

/// As many requests at once as the watcher sends.
const CONCURRENCY: usize = 16;
const SOURCE_BYTES: usize = 10 * 1024;
const TEAMS: usize = 20;
const PATIENCE: Duration = Duration::from_secs(1800);

/// The namespace of the workloads that all use the ConfigMap `SHARED`.
pub const WIDE: &str = "wide";
pub const SHARED: &str = "shared";

#[derive(Clone, Copy, Default)]
pub struct Seen {
    workloads: usize,
    /// Changes of a pod template.
    pub rollouts: usize,
    /// Writes of any part of a workload.
    pub writes: usize,
}

#[derive(Clone, Copy, Default)]
pub struct Served {
    pub patches: f64,
    pub gets: f64,
    pub lists: f64,
}

impl Served {
    pub fn since(self, before: Self) -> Self {
        Self { patches: self.patches - before.patches, gets: self.gets - before.gets, lists: self.lists - before.lists }
    }
}

/// `width` workloads that share one source, as many with a source each, and ten times as many sources.
pub struct Estate {
    pub width: usize,
    client: Client,
    seen: watch::Receiver<Seen>,
    observer: JoinHandle<()>,
    version: usize,
}

/// The namespace and name of the ConfigMap that only the `index`th of the other workloads uses.
pub fn own_source(index: usize) -> (String, String) {
    (format!("team-{}", index % TEAMS), format!("source-{index}"))
}

impl Estate {
    /// `applied` gives each source the annotation that `kubectl apply` does.
    pub async fn create(client: Client, width: usize, applied: bool) -> Result<Self> {
        let namespaces = (0..TEAMS).map(|index| own_source(index).0).chain([WIDE.to_owned()]);
        create_all(
            &client,
            namespaces.map(|name| ("/api/v1/namespaces".to_owned(), json!({"metadata": {"name": name}}))),
        )
        .await?;

        let sources = (1..width * 10)
            .map(|index| (own_source(index - 1), index > width * 5))
            .chain([((WIDE.into(), SHARED.into()), false)]);
        let sources = sources.map(|((namespace, name), is_secret)| {
            let (make, plural): (fn(&str, Value) -> Value, &str) =
                if is_secret { (secret, "secrets") } else { (config_map, "configmaps") };
            let mut source = make(&name, content(SOURCE_BYTES, 0));
            if applied {
                source["metadata"]["annotations"] =
                    json!({"kubectl.kubernetes.io/last-applied-configuration": source.to_string()});
            }
            (format!("/api/v1/namespaces/{namespace}/{plural}"), source)
        });
        create_all(&client, sources).await?;

        let uses = (0..width).flat_map(|index| [(index, (WIDE.into(), SHARED.into())), (index, own_source(index))]);
        let workloads = uses.map(|(index, (namespace, source))| {
            let opt_ins =
                json!({"reloader.stakater.com/auto": "true", "wave.pusher.com/update-on-config-change": "true"});
            let workload = deployment(&format!("app-{index}"), opt_ins, &[&source]);
            (format!("/apis/apps/v1/namespaces/{namespace}/deployments"), workload)
        });
        create_all(&client, workloads).await?;

        let (sender, mut seen) = watch::channel(Seen::default());
        let observer = tokio::spawn(observe(client.clone(), sender));
        seen.wait_for(|seen| seen.workloads == width * 2).await?;
        Ok(Self { width, client, seen, observer, version: 0 })
    }

    pub fn seen(&self) -> Seen {
        *self.seen.borrow()
    }

    pub async fn change(&mut self, namespace: &str, name: &str) -> Result<()> {
        self.version += 1;
        let patch = Patch::Merge(json!({"data": {"version": self.version.to_string()}}));
        let request = Request::new(format!("/api/v1/namespaces/{namespace}/configmaps")).patch_metadata(
            name,
            &PatchParams::default(),
            &patch,
        )?;
        Ok(self.client.request_text(request).await.map(drop)?)
    }

    pub async fn wait_for_rollouts(&mut self, total: usize) -> Result<()> {
        tokio::time::timeout(PATIENCE, self.seen.wait_for(|seen| seen.rollouts >= total))
            .await
            .context("a rollout never came")??;
        Ok(())
    }

    /// What the API server has served so far on sources and Deployments, by its own count.
    pub async fn served(&self) -> Result<Served> {
        let metrics = self.client.request_text(http::Request::get("/metrics").body(Vec::new())?).await?;
        let count = |verb: &str, resources: &[&str]| {
            let of_resource = |resource: &&str| {
                sum(
                    &metrics,
                    "apiserver_request_total",
                    &[format!(r#"verb="{verb}""#), format!(r#",resource="{resource}""#)],
                )
            };
            resources.iter().map(of_resource).sum::<Result<f64>>()
        };
        let all = ["configmaps", "secrets", "deployments"];
        Ok(Served {
            patches: count("PATCH", &["deployments"])?,
            gets: count("GET", &all)?,
            lists: count("LIST", &all)?,
        })
    }
}

impl Drop for Estate {
    fn drop(&mut self) {
        self.observer.abort();
    }
}

/// The sum of a metric's series that have all of these labels.
pub fn sum(metrics: &str, name: &str, labels: &[String]) -> Result<f64> {
    let is_wanted =
        |line: &&str| line.starts_with(&format!("{name}{{")) && labels.iter().all(|label| line.contains(label));
    Ok(metrics
        .lines()
        .filter(is_wanted)
        .filter_map(|line| line.rsplit(' ').next())
        .map(str::parse::<f64>)
        .sum::<Result<_, _>>()?)
}

pub async fn create_all(client: &Client, objects: impl Iterator<Item = (String, Value)>) -> Result<()> {
    let create = async |(path, object): (String, Value)| {
        let request = Request::new(path).create(&Default::default(), object.to_string().into_bytes())?;
        Ok(client.request_text(request).await.map(drop)?)
    };
    stream::iter(objects.map(Ok)).try_for_each_concurrent(CONCURRENCY, create).await
}

async fn observe(client: Client, seen: watch::Sender<Seen>) {
    let api: Api<DynamicObject> = Api::all_with(client, &ApiResource::erase::<Deployment>(&()));
    let mut workloads = watcher(api, watcher::Config::default()).default_backoff().applied_objects().boxed();
    let mut known: HashMap<Option<String>, (Option<String>, u64)> = HashMap::new();
    while let Some(workload) = workloads.next().await {
        let Ok(DynamicObject { metadata, data, .. }) = workload else { continue };
        let mut template = DefaultHasher::new();
        data["spec"]["template"].hash(&mut template);
        let now = (metadata.resource_version, template.finish());
        let before = known.insert(metadata.uid, now.clone()).unwrap_or_else(|| now.clone());
        seen.send_modify(|seen| {
            seen.workloads = known.len();
            seen.writes += usize::from(before.0 != now.0);
            seen.rollouts += usize::from(before.1 != now.1);
        });
    }
}
