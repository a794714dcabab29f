//! One workload's status, with the words that explain it.

use std::sync::Arc;

use anstyle::Style;
use restamp_policy::reason::{self, PolicyWarning};
use serde_json::{Value, json};

use crate::{
    cmd::common::answer::{BAD, GOOD, NOTABLE, PLAIN},
    controller::rollout::Blocker,
    workload::{
        Stored,
        status::{Phase, Reason, Status},
    },
};

#[derive(Clone)]
pub(crate) struct Row {
    /// With the record that the policy would leave it with.
    pub workload: Arc<Stored>,
    pub status: Status,
    /// Those behind the status, or all that are tracked if it is current.
    pub sources: Vec<String>,
    pub warnings: Vec<PolicyWarning>,
    /// What the command knows beyond the policy's warnings.
    pub detail: Option<String>,
    /// What a paced change waits for. `None` if it is next.
    pub blocker: Option<Blocker>,
    /// One that rolled may still have a source that cannot be read, or pods that will not follow.
    pub needs_attention: bool,
}

impl Row {
    pub fn new(workload: &Arc<Stored>, status: Status, sources: Vec<String>, warnings: Vec<PolicyWarning>) -> Self {
        let sources = if status.reason == Reason::Current { workload.tracked_sources() } else { sources };
        let needs_attention = status.reason.phase().needs_attention();
        Self { workload: workload.clone(), status, sources, warnings, detail: None, blocker: None, needs_attention }
    }

    pub fn phase(&self) -> Phase {
        self.status.phase()
    }

    pub fn set(&mut self, reason: Reason, detail: Option<String>) {
        (self.status.reason, self.detail, self.needs_attention) = (reason, detail, reason.phase().needs_attention());
    }

    /// Its warnings and detail, without what the phase or a halt's own lines say, or only a real write would mean.
    pub fn reasons(&self) -> impl Iterator<Item = &String> {
        use reason::Reason::{Halted, Recorded, Rolling, WaitingForRelease, WaitingForWindow};
        let is_in_a_halt = matches!(self.status.reason, Reason::Halted | Reason::FailedCanary);
        let is_news = move |warning: &&PolicyWarning| match warning.reason {
            Rolling | Recorded => false,
            Halted | WaitingForRelease | WaitingForWindow => !is_in_a_halt,
            _ => true,
        };
        let detail = self.detail.as_ref().filter(|_| !is_in_a_halt);
        self.warnings.iter().filter(is_news).map(|warning| &warning.text).chain(detail)
    }

    pub fn to_json(&self) -> Value {
        let id = &self.workload.id;
        let mut json = json!({
            "namespace": id.namespace,
            "kind": id.resource.kind,
            "name": id.name,
            "state": self.phase(),
            "sources": self.sources,
            "warnings": Vec::from_iter(self.warnings.iter().map(|warning| &warning.text)),
        });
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
