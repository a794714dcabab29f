//! What a change of sources would do to workloads, for `restamp uses` and `restamp plan`.

mod order;
mod output;

use std::{collections::BTreeSet, sync::Arc};

use anyhow::Result;
use futures::{StreamExt, stream};
use restamp_policy::evaluate::{SourceEffect, WhatIf};

use self::output::ImpactFormat;
use super::{
    answer::{Answer, Remarks},
    inventory,
    selection::Selection,
};
use crate::{
    cluster::connection::{ClusterOptions, Connection},
    evaluate::{CONCURRENCY, Evaluator, SettingsOptions, SourceRef, impact::Impact},
    workload::Stored,
};

/// A write of a source, and the keys that it changes. `None` stands for any.
pub(crate) struct SourceWrite {
    pub source_ref: SourceRef,
    pub keys: Option<BTreeSet<String>>,
}

/// How the policy's core is told of the changes.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Content {
    /// It reads the new content, from [`Evaluator::replace`].
    Replaced,
    /// There is none, and it takes the keys for changed.
    WhatIf,
}

#[derive(clap::Args)]
pub(crate) struct ImpactOptions {
    /// Only workloads with these labels
    #[arg(short = 'l', long, value_name = "SELECTOR")]
    selector: Option<String>,
    /// The form of the output
    #[arg(short, long, value_enum, default_value = "table")]
    output: ImpactFormat,
    #[command(flatten)]
    settings: SettingsOptions,
    #[command(flatten)]
    pub cluster: ClusterOptions,
}

pub(crate) struct ImpactQuery {
    pub connection: Connection,
    pub evaluator: Evaluator,
    selection: Selection,
    format: ImpactFormat,
    pub remarks: Remarks,
}

impl ImpactQuery {
    pub async fn open(options: ImpactOptions) -> Result<Self> {
        let connection = options.cluster.connect().await?;
        let evaluator = Evaluator::new(&connection.client, &options.settings).await?;
        let selection = Selection { words: Vec::new(), selector: options.selector };
        Ok(Self { connection, evaluator, selection, format: options.output, remarks: Remarks::default() })
    }

    /// `nothing` is said if no workload is affected.
    pub async fn answer(mut self, mut impacts: Vec<Impact>, nothing: &str) -> Answer {
        order::add(&self.connection.client, &mut self.remarks, &mut impacts).await;
        output::answer(&impacts, self.format, self.remarks, nothing)
    }

    pub async fn workloads(&mut self) -> Result<Vec<Arc<Stored>>> {
        self.evaluator.add_kinds_to(&mut self.connection);
        let mut workloads = inventory::list(&self.connection, &self.selection, &mut self.remarks).await?;
        workloads.retain(|workload| !workload.is_job() || workload.object["status"]["active"].as_u64() > Some(0));
        Ok(workloads)
    }

    /// The workloads that use or track a changed source.
    pub async fn impacts(
        &mut self,
        workloads: &[Arc<Stored>],
        changes: &[SourceWrite],
        content: Content,
    ) -> Vec<Impact> {
        let evaluator = &self.evaluator;
        let evaluated = stream::iter(workloads).map(async |workload| {
            let changes = changes_for(evaluator, workload, changes)?;
            let mut what_if = if content == Content::WhatIf { changes.clone() } else { Vec::new() };
            let mut evaluation = evaluator.evaluate(workload, what_if.clone()).await?;
            // A user may read a Secret and not the digest key. The keys that change still tell the effect.
            let is_unknown = |change: &&WhatIf| {
                evaluation.sources.iter().any(|it| it.source == change.source && it.effect == SourceEffect::Unknown)
            };
            let by_keys = Vec::from_iter(changes.iter().filter(|it| it.keys.is_some()).filter(is_unknown).cloned());
            if content == Content::Replaced && !by_keys.is_empty() {
                what_if = by_keys;
                evaluation = evaluator.evaluate(workload, what_if.clone()).await?;
            }
            Some(Impact {
                changes: order::changes(&evaluation, &what_if),
                ..Impact::of(workload, &evaluation, &changes)?
            })
        });
        let found = Vec::from_iter(evaluated.buffered(CONCURRENCY).collect::<Vec<_>>().await.into_iter().flatten());

        self.remarks.add_limits_of(evaluator);
        let is_shared = |change: &&SourceWrite| {
            evaluator.is_shared(&change.source_ref.namespace) && !self.connection.namespaces.is_empty()
        };
        for SourceWrite { source_ref, .. } in changes.iter().filter(is_shared) {
            self.remarks
                .notes
                .push(format!("not checked: workloads in other namespaces, which may name {source_ref}; add -A"));
        }
        found
    }
}

/// The changes as the workload would name them, or `None` if none concerns it. Reads no source.
fn changes_for(evaluator: &Evaluator, workload: &Stored, changes: &[SourceWrite]) -> Option<Vec<WhatIf>> {
    let namespace = &workload.id.namespace;
    let is_watched = |change: &WhatIf| {
        workload.live_record().is_some_and(|record| record.watched_sources().any(|source| *source == change.source))
    };
    let named = changes.iter().filter_map(|change| {
        let what_if = WhatIf { source: change.source_ref.seen_from(namespace)?, keys: change.keys.clone() };
        (change.source_ref.namespace == *namespace || is_watched(&what_if)).then_some(what_if)
    });
    let mut changes = Vec::from_iter(named);
    let evaluation = (!changes.is_empty()).then(|| evaluator.without_reads(workload, &changes))??;
    changes
        .retain(|change| is_watched(change) || evaluation.sources.iter().any(|source| source.source == change.source));
    (!changes.is_empty()).then_some(changes)
}
