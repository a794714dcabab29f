//! The order in which paced workloads would get a change, and about how long that takes.

use humantime::format_duration;
use restamp_policy::evaluate::{Evaluation, WhatIf};

use super::{Content, ImpactQuery};
use crate::{
    cmd::common::schedule::Schedule,
    evaluate::impact::{Effect, Impact},
    workload::{Stored, changes::Changes},
};

/// What would wait once the sources have changed.
pub(super) fn changes(workload: &Stored, evaluation: &Evaluation, what_if: &[WhatIf], content: Content) -> Changes {
    let mut changes = evaluation.record.as_ref().map(|it| Changes::of(&workload.id.namespace, it)).unwrap_or_default();
    let waiting = changes.wait.iter_mut().flat_map(|wait| &mut wait.changes).map(|waiting| &mut waiting.content);
    // Content that does not exist has no names, so one stands for it everywhere.
    for new in waiting.filter(|new| content == Content::WhatIf && what_if.iter().any(|it| it.source == new.source)) {
        (new.id, new.seen, new.version, new.written) = ("what-if".to_owned(), "what-if".to_owned(), None, None);
    }
    changes
}

impl ImpactQuery {
    /// Gives each impact that waits for its turn a step, and sorts all, the most pressing first.
    pub async fn add_order(&mut self, impacts: &mut [Impact]) {
        let mut schedule = Schedule::default();
        let waiting = impacts.iter().filter(|impact| impact.effect == Effect::Waits);
        schedule
            .update(&self.connection.client, waiting.map(|impact| (&*impact.workload, impact.changes.clone())))
            .await;
        let rounds = schedule.rounds(&mut self.remarks);
        for impact in
            impacts.iter_mut().filter(|impact| impact.effect == Effect::Waits && impact.changes.is_paced_now())
        {
            impact.step = rounds.get(&impact.workload.id).copied();
            let blocker = schedule.decisions.get(&impact.workload.id).and_then(|decision| decision.blocker.as_ref());
            match (impact.step, blocker) {
                (Some(step), _) => impact.detail += &format!(", and goes in step {step}"),
                (None, Some(blocker)) => impact.detail += &format!(", and {blocker}"),
                (None, None) => {}
            }
        }
        if let Some(&steps) = rounds.values().max() {
            let (bake, plural) = (schedule.bake(), if steps == 1 { "" } else { "s" });
            let [each, all] = [bake, bake * steps as u32].map(format_duration);
            self.remarks.add_note(format!("pacing takes {steps} step{plural}: about {all} to bake at {each} a step, plus one rollout's time for each"));
        }
        impacts.sort_by_key(|impact| (impact.effect, impact.step.unwrap_or(usize::MAX), impact.workload.id.clone()));
    }
}
