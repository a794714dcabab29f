//! The order in which paced workloads would get a change, and about how long that takes.

use humantime::format_duration;
use kube::Client;
use restamp_policy::{
    evaluate::{Evaluation, WhatIf},
    record::{Change, Record},
};

use crate::{
    cmd::common::{answer::Remarks, schedule::Schedule},
    evaluate::impact::{Effect, Impact},
};

/// What would wait once the sources have changed. `what_if` has those whose new content is not known.
pub(super) fn changes(evaluation: &Evaluation, what_if: &[WhatIf]) -> Record {
    let mut record = evaluation.record.clone().unwrap_or_default();
    let unknown = record.versions.iter_mut().filter(|(source, _)| what_if.iter().any(|it| it.source == **source));
    // Content that does not exist has no names, so one stands for it everywhere.
    for waiting in unknown.filter_map(|(_, versions)| versions.waiting.as_mut()) {
        let (id, seen) = ("what-if".to_owned(), "what-if".to_owned());
        waiting.change = Change { id, seen, keys: waiting.change.keys.take(), ..Change::default() };
    }
    record
}

/// Gives each impact that waits for its turn a step, and sorts all, the most pressing first.
pub(super) async fn add(client: &Client, remarks: &mut Remarks, impacts: &mut [Impact]) {
    let mut schedule = Schedule::default();
    let waiting = impacts.iter().filter(|impact| impact.effect == Effect::Waits);
    schedule.update(client, waiting.map(|impact| (&*impact.workload, &impact.changes))).await;
    let rounds = schedule.rounds(remarks);
    for impact in impacts.iter_mut().filter(|impact| impact.effect == Effect::Waits && impact.changes.is_paced_now()) {
        impact.step = rounds.get(&impact.id).copied();
        let cause = schedule.decisions.get(&impact.id).and_then(|decision| decision.waits_for.as_ref());
        match (impact.step, cause) {
            (Some(step), _) => impact.detail += &format!(", and goes in step {step}"),
            (None, Some(cause)) => impact.detail += &format!(", and {cause}"),
            (None, None) => {}
        }
    }
    if let Some(&steps) = rounds.values().max() {
        let (bake, plural) = (schedule.bake(), if steps == 1 { "" } else { "s" });
        let [each, all] = [bake, bake * steps as u32].map(format_duration);
        remarks.add_note(format!(
            "pacing takes {steps} step{plural}: about {all} to bake at {each} a step, plus one rollout's time for each"
        ));
    }
    impacts.sort_by_key(|impact| (impact.effect, impact.step.unwrap_or(usize::MAX), impact.id.clone()));
}
