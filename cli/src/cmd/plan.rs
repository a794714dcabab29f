//! `restamp plan`: what applying some manifests would restart.

mod applied;
mod generators;
mod templates;

use std::{
    collections::{BTreeMap, BTreeSet},
    io::{self, IsTerminal},
    path::PathBuf,
    sync::Arc,
};

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, stream};
use restamp_policy::source::is_namespace_name;
use restamp_render::{
    bundle::{as_stored, source_kind},
    manifest::{Manifest, Reader},
};
use serde_json::Value;

use self::{
    applied::{applied, changed_keys, created},
    generators::Generator,
};
use super::common::{
    answer::{Answer, some_of},
    impact::{Content, ImpactOptions, ImpactQuery, SourceWrite},
};
use crate::{
    evaluate::{
        CONCURRENCY, Evaluator, SourceRef,
        impact::{Effect, Impact},
    },
    workload::{Stored, WorkloadId},
};

#[derive(clap::Args)]
pub(crate) struct PlanOptions {
    /// YAML or JSON files, or folders of them; may be repeated; - is standard input [default: -]
    #[arg(short = 'f', long = "filename", value_name = "FILE", num_args = 1..)]
    files: Vec<PathBuf>,
    #[command(flatten)]
    query: ImpactOptions,
}

struct Plan<'a> {
    query: ImpactQuery,
    /// Each with a namespace that it goes to. One that names none goes to each of `-n`.
    manifests: Vec<(&'a Manifest, String)>,
    workloads: Vec<Arc<Stored>>,
    impacts: BTreeMap<WorkloadId, Impact>,
}

pub(crate) async fn run(mut options: PlanOptions) -> Result<Answer> {
    if options.files.is_empty() {
        ensure!(!io::stdin().is_terminal(), "name a file with -f, or pipe manifests to standard input");
        options.files.push("-".into());
    }
    let manifests = Reader::default().manifests(&options.files)?;
    // A renderer that fails before a pipe must not pass for a change with no rollout.
    ensure!(!manifests.is_empty(), "the input has no objects");
    let may_matter = |manifest: &&Manifest| {
        let has_template = ["template", "jobTemplate"].iter().any(|field| manifest.object["spec"][field].is_object());
        has_template || source_kind(manifest).is_some() || Generator::of(manifest, "").is_some()
    };
    let homes = Vec::from_iter(manifests.iter().filter(may_matter).map(|manifest| manifest.namespace_or("")));
    // Where each names its namespace, the user needs no permission in the context's.
    if homes.iter().all(|home| is_namespace_name(home)) {
        options.query.cluster.default_to(homes);
    }
    let mut plan = Plan::new(ImpactQuery::open(options.query).await?, &manifests)?;

    let (changes, generators) = (plan.overlay_sources().await?, plan.changed_generators().await);
    let has_workloads =
        plan.manifests.iter().any(|(manifest, _)| plan.query.evaluator.template_pointer(manifest).is_some());
    if has_workloads || !changes.is_empty() || !generators.is_empty() {
        plan.workloads = plan.query.workloads().await?;
    }
    let impacts = plan.query.impacts(&plan.workloads, &changes, Content::Replaced).await;
    impacts.into_iter().for_each(|impact| plan.add(impact));
    for generator in &generators {
        plan.add_users_of(generator).await;
    }
    plan.add_template_edits();

    let Plan { query, impacts, .. } = plan;
    let impacts = Vec::from_iter(impacts.into_values());
    let scope = query.connection.scope_name();
    let nothing = match changes.is_empty() && generators.is_empty() {
        true => format!("no ConfigMap or Secret changes in {scope}"),
        false => format!("nothing restarts in {scope}"),
    };
    let has_findings = impacts.iter().any(|impact| impact.effect != Effect::Untracked);
    Ok(Answer { has_findings, ..query.answer(impacts, &nothing).await })
}

impl<'a> Plan<'a> {
    fn new(mut query: ImpactQuery, all: &'a [Manifest]) -> Result<Self> {
        let connection = &query.connection;
        let of_context = [connection.client.default_namespace().to_owned()];
        let defaults = if connection.namespaces.is_empty() { &of_context[..] } else { &connection.namespaces };
        let matters = |manifest: &&Manifest| {
            source_kind(manifest).is_some()
                || Generator::of(manifest, "").is_some()
                || query.evaluator.template_pointer(manifest).is_some()
        };
        let mut manifests = Vec::new();
        for manifest in all.iter().filter(matters) {
            for namespace in BTreeSet::from_iter(defaults.iter().map(|default| manifest.namespace_or(default))) {
                ensure!(is_namespace_name(namespace), "{manifest}: its namespace is not valid");
                manifests.push((manifest, namespace.to_owned()));
            }
        }
        query.connection.cover(manifests.iter().map(|(_, namespace)| namespace.clone()));
        Ok(Self { query, manifests, workloads: Vec::new(), impacts: BTreeMap::new() })
    }

    /// Puts the manifests' sources in the place of the live ones. Of two with one name the later counts.
    async fn overlay_sources(&mut self) -> Result<Vec<SourceWrite>> {
        let (mut sources, mut has_no_namespace) = (BTreeMap::new(), false);
        for (manifest, namespace) in &self.manifests {
            let Some(kind) = source_kind(manifest) else { continue };
            let source_ref = SourceRef::new(namespace, kind, manifest.name());
            source_ref.seen_from("").with_context(|| format!("{manifest}: its name is not valid"))?;
            sources.insert(source_ref, as_stored(manifest)?);
            has_no_namespace |= manifest.namespace_or("").is_empty();
        }
        let overlaid =
            stream::iter(sources).map(|(source_ref, manifest)| overlay(&self.query.evaluator, source_ref, manifest));
        let overlaid = Vec::from_iter(overlaid.buffered(CONCURRENCY).collect::<Vec<_>>().await.into_iter().flatten());

        let mut absent: BTreeMap<&str, Vec<String>> = BTreeMap::new();
        for (SourceWrite { source_ref, .. }, _) in overlaid.iter().filter(|(_, is_new)| *is_new) {
            absent.entry(&source_ref.namespace).or_default().push(format!(
                "{}/{}",
                source_ref.kind.word(),
                source_ref.name
            ));
        }
        for (namespace, names) in absent {
            let verb = if names.len() == 1 { "does" } else { "do" };
            let hint =
                if has_no_namespace { "; if the manifests are for another namespace, name it with -n" } else { "" };
            self.query.remarks.add_note(format!(
                "looked in the namespace {namespace}, where {} {verb} not exist{hint}",
                some_of(&names)
            ));
        }
        Ok(overlaid.into_iter().map(|(change, _)| change).collect())
    }

    async fn changed_generators(&self) -> Vec<Generator<'a>> {
        let all = self.manifests.iter().filter_map(|(manifest, namespace)| Generator::of(manifest, namespace));
        let checked =
            stream::iter(all).map(async |it| it.is_changed(&self.query.connection.client).await.then_some(it));
        checked.buffered(CONCURRENCY).collect::<Vec<_>>().await.into_iter().flatten().collect()
    }

    /// What is certain goes before what may happen.
    fn add(&mut self, impact: Impact) {
        let is_certain = self.impacts.get(&impact.id).is_some_and(|earlier| earlier.effect != Effect::Untracked);
        if impact.effect != Effect::Unaffected && !is_certain {
            self.impacts.insert(impact.id.clone(), impact);
        }
    }

    async fn add_users_of(&mut self, generator: &Generator<'_>) {
        let (path, secret) = (generator.path(), generator.secret.clone());
        self.query
            .remarks
            .add_note(format!("not checked: {secret}, whose content a controller makes from the changed {path}"));
        let change = [SourceWrite { source_ref: secret, keys: None }];
        for mut impact in self.query.impacts(&self.workloads, &change, Content::WhatIf).await {
            if matches!(impact.effect, Effect::Rolls | Effect::Waits) {
                (impact.detail, impact.effect) =
                    (format!("it {} if {path} changes the Secret", impact.effect), Effect::Unknown);
            }
            self.add(impact);
        }
    }

    fn add_template_edits(&mut self) {
        for (manifest, namespace) in &self.manifests {
            let Some(pointer) = self.query.evaluator.template_pointer(manifest) else { continue };
            let is_it = |Stored { id, .. }: &Stored| {
                id.is(manifest.group(), manifest.kind()) && (&id.namespace, &*id.name) == (namespace, manifest.name())
            };
            let Some(live) = self.workloads.iter().find(|live| is_it(live)) else { continue };
            let note = "not checked: fields of a template that the manifests no longer set; kubectl diff shows those";
            self.query.remarks.add_note(note.to_owned());
            let Some(edit) = templates::edit(live, &manifest.object, pointer) else { continue };
            let earlier = self.impacts.remove(&live.id);
            if let Some(name) = edit.checksum.filter(|_| earlier.as_ref().is_some_and(|it| it.effect == Effect::Waits))
            {
                self.query.remarks.add_note(format!(
                    "the chart's own annotation {name} restarts the pods at once, which bypasses pacing; remove it from the pod template, or give it a fixed value"
                ));
            }
            let cause = format!("its template changes in {}", some_of(&edit.fields));
            let (effect, detail) = match live.why_pods_stay() {
                Some(why) => (Effect::Waits, format!("{cause}, and its pods stay: {why}")),
                None if live.id.is("batch", "CronJob") => (Effect::Rolls, format!("from its next Job on: {cause}")),
                None => (Effect::Rolls, format!("at once: {cause}")),
            };
            self.impacts.insert(
                live.id.clone(),
                Impact::new(live, effect, earlier.map(|it| it.sources).unwrap_or_default(), detail),
            );
        }
    }
}

/// Puts the source in the live one's place, and gives whether there is none. `None` if applying it would write nothing.
async fn overlay(evaluator: &Evaluator, source_ref: SourceRef, manifest: Value) -> Option<(SourceWrite, bool)> {
    let (source, keys, is_new) = match evaluator.read(&source_ref).await {
        Ok(Some(live)) => {
            let source = Some(applied(&live, &manifest)).filter(|source| *source != live)?;
            let keys = changed_keys(&live, &source);
            (source, Some(keys), false)
        }
        Ok(None) => (created(manifest), None, true),
        // The records still tell whether this is what the pods have.
        Err(_) => (manifest, None, false),
    };
    evaluator.replace(source_ref.clone(), &source);
    Some((SourceWrite { source_ref, keys }, is_new))
}
