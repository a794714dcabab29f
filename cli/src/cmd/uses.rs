//! `restamp uses`: who would roll, wait or be left behind if a source changed.

use std::collections::BTreeSet;

use anyhow::Result;

use super::common::{
    answer::Answer,
    impact::{Content, ImpactOptions, ImpactQuery, SourceWrite},
    selection,
};
use crate::evaluate::{Evaluator, SourceRef};

#[derive(clap::Args)]
pub(crate) struct UsesOptions {
    /// A ConfigMap or Secret, such as secret/db, cm app or NAMESPACE/secret/ca
    #[arg(value_name = "SOURCE", required = true, num_args = 1..=2)]
    words: Vec<String>,
    /// Only this key changes; may be repeated or comma-separated
    #[arg(long = "key", value_name = "KEY", value_delimiter = ',')]
    keys: Vec<String>,
    #[command(flatten)]
    query: ImpactOptions,
}

pub(crate) async fn run(mut options: UsesOptions) -> Result<Answer> {
    let source = selection::source(&options.words)?;
    let keys = options.keys.iter().map(|key| key.trim().to_owned()).filter(|key| !key.is_empty());
    let keys = Some(BTreeSet::from_iter(keys)).filter(|keys| !keys.is_empty());
    options.query.cluster.default_to(source.namespace());
    let mut query = ImpactQuery::open(options.query).await?;
    let workloads = query.workloads().await?;

    // Without a namespace of its own, it is the source of that name in each namespace.
    let namespaces = workloads.iter().map(|workload| &workload.id.namespace).chain(&query.connection.namespaces);
    let sources = BTreeSet::from_iter(namespaces.map(|namespace| SourceRef::of(&source, namespace)));
    let changes = Vec::from_iter(sources.into_iter().map(|source_ref| SourceWrite { source_ref, keys: keys.clone() }));
    if let [change] = changes.as_slice() {
        query.remarks.notes.extend(likely_typos(&query.evaluator, change).await);
    }
    let impacts = query.impacts(&workloads, &changes, Content::WhatIf).await;
    let nothing = format!("no workload in {} uses {source}", query.connection.scope_name());
    Ok(query.answer(impacts, &nothing).await)
}

/// A mistyped name or key would otherwise pass for a safe change.
async fn likely_typos(evaluator: &Evaluator, SourceWrite { source_ref, keys }: &SourceWrite) -> Vec<String> {
    let source = match evaluator.read(source_ref).await {
        Ok(Some(source)) => source,
        Ok(None) => return vec![format!("{source_ref} does not exist")],
        Err(_) => return Vec::new(),
    };
    let is_absent = |key: &&String| ["data", "binaryData"].iter().all(|field| source[field].get(key).is_none());
    keys.iter().flatten().filter(is_absent).map(|key| format!("{source_ref} has no key {key:?}")).collect()
}
