//! The policy's own core, run here on stored workloads and with the user's permissions. It writes nothing.

pub(crate) mod impact;
mod settings;
mod sources;
mod stamps;

use std::{collections::BTreeSet, sync::Arc};

use anyhow::{Context, Result};
use kube::Client;
use restamp_policy::{
    copy::version_of,
    evaluate::{Evaluation, WhatIf, evaluate},
    reason::Blocker,
    settings::Settings,
};
use restamp_render::manifest::Manifest;
use serde_json::{Value, json};

use self::sources::{Lookups, Sources};
pub(crate) use self::{settings::SettingsOptions, sources::SourceRef, stamps::StampSources};
use crate::{
    cluster::{connection::Connection, error::RequestError},
    workload::{Stored, text},
};

/// Evaluations that wait for sources at once.
pub(crate) const CONCURRENCY: usize = 16;

const ASSUMED: &str = "the defaults, since the policy's own cannot be found or read; give them with --settings";

#[derive(Clone)]
pub(crate) struct Evaluator {
    /// `None` if they are not known.
    settings: Option<Arc<Settings>>,
    found: Option<Arc<settings::Found>>,
    sources: Arc<Sources>,
}

impl Evaluator {
    pub async fn new(client: &Client, options: &SettingsOptions) -> Result<Self> {
        let found = options.find(client).await?;
        let parse = |it: &settings::Found| Settings::from_json(&it.values).context(format!("settings {}", it.origin));
        let settings = found.as_ref().map(parse).transpose()?;
        let sources = Sources::new(client.clone());
        if let Some(config_map) = settings.as_ref().and_then(Settings::settings_from) {
            sources.read_live_settings(SourceRef::of(config_map, "")).await;
        }
        Ok(Self { settings: settings.map(Arc::new), found: found.map(Arc::new), sources: Arc::new(sources) })
    }

    /// Makes the connection cover the kinds of the `workloads` setting too.
    pub fn add_kinds_to(&self, connection: &mut Connection) {
        for kind in self.listed("workloads") {
            connection.extra_kinds.add(text(&kind["group"]), text(&kind["kind"]));
        }
    }

    /// Where a manifest has its pod template, if it is of a workload.
    pub fn template_pointer(&self, manifest: &Manifest) -> Option<&str> {
        manifest.template_pointer(self.found.as_ref().map_or(&Value::Null, |found| &found.values))
    }

    /// Whether workloads elsewhere may name this namespace's sources.
    pub fn is_shared(&self, namespace: &str) -> bool {
        self.listed("sharedNamespaces").any(|shared| shared == namespace)
    }

    /// What the workload alone shows: its sources and their stamps, but not their state.
    pub fn without_reads(&self, workload: &Stored, what_if: &[WhatIf]) -> Option<Evaluation> {
        self.run(workload, what_if, Lookups::Known(&self.sources))
    }

    pub fn stamp_sources(&self, workload: &Stored) -> StampSources {
        self.without_reads(workload, &[]).map(|evaluation| StampSources::new(&evaluation.sources)).unwrap_or_default()
    }

    /// Whether its own annotations ask for tracking, whatever the settings say.
    pub fn has_opted_in(&self, workload: &Stored) -> bool {
        evaluate(&workload.object, &assumed(workload, "annotated"), &mut Lookups::Known(&self.sources), &[])
            .is_some_and(|evaluation| evaluation.tracked)
    }

    /// What the policy would make of the workload now, as far as the user may read its sources.
    pub async fn evaluate(&self, workload: &Arc<Stored>, what_if: Vec<WhatIf>) -> Option<Evaluation> {
        let (evaluator, workload) = (self.clone(), workload.clone());
        // The policy's look-ups block.
        let run = move || evaluator.run(&workload, &what_if, Lookups::Cluster(&evaluator.sources));
        tokio::task::spawn_blocking(run).await.expect("the policy does not panic")
    }

    /// A source as the cluster has it.
    pub async fn read(&self, source_ref: &SourceRef) -> Result<Option<Value>, RequestError> {
        Ok(self.sources.read(source_ref).await?.and_then(|json| serde_json::from_slice(&json).ok()))
    }

    /// The version that a copy of the source would have, if the source exists and the user may read it.
    pub async fn present_version(&self, source_ref: &SourceRef) -> Option<String> {
        version_of(&source_ref.seen_from("")?, &self.sources.read(source_ref).await.ok()??)
    }

    /// From now on, the source reads as this.
    pub fn replace(&self, source_ref: SourceRef, source: &Value) {
        self.sources.replace(source_ref, Some(source.to_string().into_bytes()));
    }

    /// Where the settings are from, if they may not be the policy's own.
    pub fn uncertain_settings(&self) -> Option<&str> {
        self.found.as_ref().map_or(Some(ASSUMED), |found| found.is_disputed.then_some(&found.origin))
    }

    /// The requests that failed, each with what it kept from being read.
    pub fn errors(&self) -> BTreeSet<(String, RequestError)> {
        self.sources.errors()
    }

    fn listed(&self, setting: &str) -> impl Iterator<Item = &Value> {
        self.found.as_ref().and_then(|found| found.values[setting].as_array()).into_iter().flatten()
    }

    fn run(&self, workload: &Stored, what_if: &[WhatIf], mut lookups: Lookups) -> Option<Evaluation> {
        let mut under = |settings: &Settings| evaluate(&workload.object, settings, &mut lookups, what_if);
        if let Some(settings) = &self.settings {
            return under(self.with_recorded_key(settings, workload).as_ref().unwrap_or(settings));
        }
        let found = under(&assumed(workload, "annotated"))?;
        // With a record and no opt-in, it was the setting that asked for it.
        if !found.tracked && workload.live_record().is_some() { under(&assumed(workload, "all")) } else { Some(found) }
    }

    /// `None` if the settings are right as they are.
    fn with_recorded_key(&self, settings: &Settings, workload: &Stored) -> Option<Settings> {
        let key = if self.found.as_ref()?.may_lack_key { recorded_key(workload)? } else { return None };
        let mut settings = settings.clone();
        settings.set("secretDigestKey", &key).ok()?;
        Some(settings)
    }
}

/// `secretDigestKey` as the record shows it, which has the Secret's name alone. The chart's entry is `key`.
fn recorded_key(workload: &Stored) -> Option<Value> {
    let secret = workload.live_record()?.digest_key()?.within(&workload.id.namespace).ok()?;
    Some(json!({"namespace": secret.namespace(), "name": secret.name(), "key": "key"}))
}

/// The defaults, but for what the workload's kind and record show of the settings.
fn assumed(workload: &Stored, track: &str) -> Settings {
    let waits_for = workload.live_record().and_then(|record| Some(record.wait.as_ref()?.reason));
    let is_pinned = workload.changes().sources_to_pin().next().is_some();
    let resource = &workload.id.resource;
    let kind =
        json!({"group": resource.group, "kind": resource.kind, "templatePath": workload.id.kind().template_pointer()});
    let values = json!({
        "track": track,
        "rollout": (waits_for == Some(Blocker::Paced)).then_some("paced"),
        "pinning": is_pinned.then(|| json!({"leaseNamespace": "restamp", "leaseName": "restamp", "secrets": true})),
        "pin": is_pinned.then_some("configMaps"),
        "secretDigestKey": recorded_key(workload),
        "hold": waits_for == Some(Blocker::Hold),
        "workloads": (!workload.id.is_built_in() && !workload.is_job()).then_some([kind]),
    });
    Settings::from_json(&values).unwrap_or_default()
}
