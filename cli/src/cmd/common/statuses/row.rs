//! One workload's status, with the words that explain it.

use std::sync::Arc;

use anstyle::Style;
use restamp_policy::reason::{Blocker, PolicyWarning, Reason};
use serde_json::{Value, json};

use crate::{
    cmd::common::answer::{BAD, GOOD, NOTABLE, PLAIN},
    workload::{
        Stored,
        status::{Phase, WaitCause},
    },
};

#[derive(Clone)]
pub(crate) struct Row {
    /// With the record that the policy would leave it with.
    pub workload: Arc<Stored>,
    pub phase: Phase,
    /// For a change that waits. A workload that has failed with a paced change is stuck, and has its halt here.
    pub waits_for: Option<WaitCause>,
    /// When the last of its new pods became ready, in Unix seconds.
    pub ready_since: Option<u64>,
    /// The sources behind the phase, or all tracked sources if the workload is current.
    pub sources: Vec<String>,
    pub warnings: Vec<PolicyWarning>,
    /// What the command knows beyond the policy's warnings.
    pub detail: Option<String>,
    /// A workload that rolled may still have a source that cannot be read, or pods that will not follow.
    pub needs_attention: bool,
    /// It is stuck by what its pods show, which the watcher may have yet to judge.
    pub has_failing_pods: bool,
}

impl Row {
    pub fn new(workload: &Arc<Stored>, phase: Phase, sources: Vec<String>, warnings: Vec<PolicyWarning>) -> Self {
        let sources = if phase == Phase::Current { workload.tracked_sources() } else { sources };
        let waits_for = (phase == Phase::Waiting).then(|| workload.waits_for());
        let (workload, needs_attention) = (workload.clone(), phase.needs_attention());
        let (ready_since, detail, has_failing_pods) = Default::default();
        Self { workload, phase, waits_for, ready_since, sources, warnings, detail, needs_attention, has_failing_pods }
    }

    pub fn set(&mut self, phase: Phase, detail: Option<String>) {
        (self.phase, self.waits_for, self.detail, self.needs_attention) =
            (phase, None, detail, phase.needs_attention());
        self.has_failing_pods = false;
    }

    pub fn set_waiting(&mut self, cause: WaitCause, detail: Option<String>) {
        self.set(Phase::Waiting, detail);
        self.waits_for = Some(cause);
    }

    pub fn waits_for_its_turn(&self) -> bool {
        self.waits_for.as_ref().is_some_and(WaitCause::is_turn)
    }

    /// The warnings and the detail, without what the phase or a halt's own lines say, or only a real write would mean.
    pub fn reasons(&self) -> impl Iterator<Item = &String> {
        let is_in_a_halt = matches!(self.waits_for, Some(WaitCause::Halted(_)));
        let is_news = move |warning: &&PolicyWarning| match warning.reason {
            Reason::Rolling | Reason::Recorded => false,
            Reason::Halted | Reason::Waiting(Blocker::Paced | Blocker::Window | Blocker::Cooldown) => !is_in_a_halt,
            _ => true,
        };
        let detail = self.detail.as_ref().filter(|_| !is_in_a_halt);
        self.warnings.iter().filter(is_news).map(|warning| &warning.text).chain(detail)
    }

    pub fn to_json(&self) -> Value {
        let mut json = json!(self.workload.id);
        (json["state"], json["sources"]) = (json!(self.phase), json!(self.sources));
        json["warnings"] = self.warnings.iter().map(|warning| warning.text.as_str()).collect();
        if let Some(detail) = &self.detail {
            json["detail"] = detail.as_str().into();
        }
        json
    }
}

pub(crate) fn style(phase: Phase) -> Style {
    match phase {
        Phase::Down | Phase::Stuck | Phase::Unreadable | Phase::Unanswered => BAD,
        Phase::Stale | Phase::Waiting | Phase::Untracked => NOTABLE,
        Phase::Rolled | Phase::Recorded | Phase::Rolling | Phase::Baking => GOOD,
        Phase::Unchecked | Phase::Current => PLAIN,
    }
}
