//! What an evaluation with changed sources means for a workload's pods.

use std::{fmt, sync::Arc};

use restamp_policy::{
    evaluate::{Evaluation, SourceEffect, SourceEvaluation, SourceState, WhatIf},
    reason::Blocker,
    record::Record,
    settings::Restart,
};
use serde::Serialize;

use crate::workload::{Stored, WorkloadId};

const UNRECORDED: &str = "the policy has not recorded it yet; run restamp sync first";
const MISSING_SOURCE: &str = "for a required source or key";

/// In the order in which they are shown.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Effect {
    /// It uses what changes, and would run on the old value.
    Untracked,
    /// The user cannot read enough to tell.
    Unknown,
    Waits,
    Rolls,
    Unaffected,
}

impl fmt::Display for Effect {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&format!("{self:?}").to_lowercase())
    }
}

#[derive(Serialize)]
pub(crate) struct Impact {
    #[serde(flatten)]
    pub id: WorkloadId,
    pub effect: Effect,
    pub sources: Vec<String>,
    pub detail: String,
    /// Of a paced workload: when its turn would come.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step: Option<usize>,
    #[serde(skip)]
    pub workload: Arc<Stored>,
    /// What would wait once the sources have changed.
    #[serde(skip)]
    pub changes: Record,
}

impl Impact {
    pub fn new(workload: &Arc<Stored>, effect: Effect, sources: Vec<String>, detail: String) -> Self {
        let (id, workload) = (workload.id.clone(), workload.clone());
        Self { id, effect, sources, detail, step: None, workload, changes: Record::default() }
    }

    /// `changes` are those that concern the workload.
    pub fn of(workload: &Arc<Stored>, evaluation: &Evaluation, changes: &[WhatIf]) -> Option<Self> {
        let of_change = |change: &WhatIf| match evaluation.sources.iter().find(|it| it.source == change.source) {
            Some(source) => of_source(workload, evaluation, source, change),
            None => (Effect::Unaffected, "only the policy reads it".to_owned()),
        };
        let mut all = Vec::from_iter(changes.iter().map(|change| (of_change(change), change.source.to_string())));
        all.sort();
        // Whatever set it off, a rollout gives the pods all sources anew.
        let (effect, detail) = match all.iter().map(|(found, _)| found).find(|found| found.0 == Effect::Waits) {
            _ if evaluation.rolls && workload.live_record().is_some() => of_rollout(workload, evaluation, changes),
            Some(waits) => waits.clone(),
            None => all.first()?.0.clone(),
        };
        let is_cause = |found: Effect| found != Effect::Unaffected || effect == Effect::Unaffected;
        let sources = all.into_iter().filter(|((found, _), _)| is_cause(*found)).map(|(_, source)| source).collect();
        Some(Self::new(workload, effect, sources, detail))
    }
}

/// The first row that fits decides.
fn of_source(
    workload: &Stored,
    evaluation: &Evaluation,
    source: &SourceEvaluation,
    change: &WhatIf,
) -> (Effect, String) {
    let unaffected = |why: &str| (Effect::Unaffected, why.to_owned());
    let keeps_old_value = |why: &str| match &*workload.id.resource.kind {
        _ if !source.used => unaffected(why),
        "CronJob" => unaffected("each Job reads it when it starts"),
        _ => (Effect::Untracked, format!("keeps the old value: {why}")),
    };
    let changes_content = change.keys.as_ref().is_none_or(|keys| !keys.is_empty());
    let changes_its_keys = changes_content
        && source.keys.as_ref().zip(change.keys.as_ref()).is_none_or(|(own, keys)| !own.is_disjoint(keys));
    let has_no_key = source.keys.as_ref().is_some_and(|keys| keys.is_empty())
        || (source.effect == SourceEffect::NoKeyCounts && change.keys.is_none());

    match (source.effect, &source.keys) {
        _ if source.tracked && has_no_key && changes_content => keeps_old_value("none of the keys that it uses counts"),
        _ if source.tracked && changes_its_keys && workload.live_record().is_none() => keeps_old_value(UNRECORDED),
        (SourceEffect::Rolls, _) => (Effect::Rolls, String::new()),
        (SourceEffect::Waits, _) if source.state == SourceState::Missing => (Effect::Waits, MISSING_SOURCE.to_owned()),
        (SourceEffect::Waits, _) => (Effect::Waits, waits_for(evaluation).to_owned()),
        (_, Some(keys)) if !changes_its_keys => {
            unaffected(&format!("only these keys count: {}", Vec::from_iter(keys.iter().cloned()).join(", ")))
        }
        _ if !changes_its_keys => unaffected("nothing that counts changes"),
        (SourceEffect::NoChange, _) if source.used && !source.required => keeps_old_value("onSourceCreated is ignore"),
        (SourceEffect::NoChange | SourceEffect::NoKeyCounts | SourceEffect::Unchanged, _) => {
            unaffected("nothing that counts changes")
        }
        (SourceEffect::Unknown, _) => (Effect::Unknown, "it cannot be compared with the record here".to_owned()),
        (SourceEffect::Recorded, _) => keeps_old_value(UNRECORDED),
        (SourceEffect::Untracked, _) => keeps_old_value(if evaluation.tracked { &source.why } else { &evaluation.why }),
    }
}

fn of_rollout(workload: &Stored, evaluation: &Evaluation, changes: &[WhatIf]) -> (Effect, String) {
    let mut causes = evaluation.sources.iter().filter(|source| source.effect == SourceEffect::Rolls);
    let is_due_anyway = !causes.any(|source| changes.iter().any(|change| change.source == source.source));
    // Only the policy knows the update strategies of kinds that are not built in.
    let by_strategy = evaluation.no_restart_reason.clone().filter(|_| !workload.id.is_built_in());
    let detail = match (evaluation.restart, workload.why_pods_stay().or(by_strategy)) {
        (Restart::Rollout, Some(why)) => return (Effect::Waits, format!("its pods stay: {why}")),
        _ if is_due_anyway => "it is stale already",
        _ if workload.spec()["suspend"] == true => "from its next Job on",
        (Restart::Rollout, None) if workload.id.resource.kind == "CronJob" => "from its next Job on",
        _ if workload.spec()["replicas"] == 0 => "it has no pods to restart",
        (Restart::Rollout, None) => "",
        (Restart::Evict, _) => "its pods are evicted one by one",
        (Restart::RestartAt, _) => "through restartAt",
        (Restart::Job, _) => "a Job is started",
    };
    (Effect::Rolls, detail.to_owned())
}

fn waits_for(evaluation: &Evaluation) -> &'static str {
    match evaluation.blocker {
        Some(Blocker::FixedName) => "for a new name for its template",
        Some(Blocker::Paced | Blocker::Window) => "for its turn: it is paced",
        Some(Blocker::Hold | Blocker::HoldSetting | Blocker::Cooldown) => "for a hold to end",
        Some(Blocker::MissingSource) => MISSING_SOURCE,
        Some(Blocker::InvalidAnnotation | Blocker::UnusableSettings) | None => {
            "for an annotation or setting to be fixed"
        }
    }
}
