//! The order in which paced workloads would get a change, and about how long that takes.

use humantime::format_duration;
use kube::Client;
use restamp_policy::evaluate::{Evaluation, WhatIf};

use crate::{
    cmd::common::{answer::Remarks, schedule::Schedule},
    evaluate::impact::{Effect, Impact},
    workload::{Stored, changes::Changes},
};

/// What would wait once the sources have changed. `what_if` has those whose new content is not known.
pub(super) fn changes(workload: &Stored, evaluation: &Evaluation, what_if: &[WhatIf]) -> Changes {
    let mut changes = evaluation.record.as_ref().map(|it| Changes::of(&workload.id.namespace, it)).unwrap_or_default();
    let waiting = changes.wait.iter_mut().flat_map(|wait| &mut wait.changes).map(|waiting| &mut waiting.content);
    // Content that does not exist has no names, so one stands for it everywhere.
    for new in waiting.filter(|new| what_if.iter().any(|it| it.source == new.source)) {
        (new.id, new.seen, new.resource_version, new.written) =
            ("what-if".to_owned(), "what-if".to_owned(), None, None);
    }
    changes
}

/// Gives each impact that waits for its turn a step, and sorts all, the most pressing first.
pub(super) async fn add(client: &Client, remarks: &mut Remarks, impacts: &mut [Impact]) {
    let mut schedule = Schedule::default();
    let waiting = impacts.iter().filter(|impact| impact.effect == Effect::Waits);
    schedule.update(client, waiting.map(|impact| (&*impact.workload, impact.changes.clone()))).await;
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
