//! Evaluates a stored workload by the steps that admission takes: what is, and what if a source changed.
//!
//! Nothing here decides. A what-if alters what was read, and the rest is a view of the one [`Decision`].

mod source;
mod what_if;

use std::collections::BTreeSet;

use serde_json::{Value, json};

pub use self::{
    source::{SourceEffect, SourceEvaluation, SourceState},
    what_if::WhatIf,
};
use crate::{
    admission::{answer_non_workload, gather},
    answer,
    decide::{Decision, Facts, decide},
    host::{Cluster, Reader, Request, RequestType},
    model::{
        instruction::FIELD_MANAGER,
        reason::{Blocker, PolicyWarning},
        receipt::{Finding, Receipt},
        record::Record,
        settings::{Restart, Settings},
        source::SourceId,
        warning::Warning,
    },
    read,
    track::Intent,
    workload::Submission,
};

/// What the policy makes of a workload.
#[derive(Clone, Debug)]
pub struct Evaluation {
    /// Whether it is tracked.
    pub tracked: bool,
    /// What tracks it, or why nothing does.
    pub why: String,
    /// The sources that it tracks or uses, in the order of their names.
    pub sources: Vec<SourceEvaluation>,
    /// Whether a touch would roll it.
    pub rolls: bool,
    /// What a change waits for, or would.
    pub blocker: Option<Blocker>,
    /// How it restarts.
    pub restart: Restart,
    /// Why new stamps would restart no pod.
    pub no_restart_reason: Option<String>,
    /// The record that a touch would leave.
    pub record: Option<Record>,
    /// The receipt that a touch would get. A source that is not at hand counts as unreadable.
    pub receipt: Receipt,
    /// What else the policy would say to a touch.
    pub warnings: Vec<PolicyWarning>,
}

/// `object` has its `apiVersion` and `kind`. `None` if it is no workload, and does not ask to be one.
pub fn evaluate(
    object: &Value,
    settings: &Settings,
    cluster: &mut dyn Cluster,
    what_if: &[WhatIf],
) -> Option<Evaluation> {
    let group = object.get("apiVersion")?.as_str()?.split_once('/').map_or("", |(group, _)| group);
    let kind = json!({"group": group, "kind": object.get("kind")});
    let touch = format!(
        r#"{{"request":{{"kind":{kind},"operation":"UPDATE","options":{{"fieldManager":"{FIELD_MANAGER}"}},"object":{object},"oldObject":{object}}}}}"#
    );
    let (mut request, _) = Request::parse(touch.as_bytes()).ok()?;
    request.request_type = RequestType::Touch(Box::default());
    let mut submission = match Submission::of(&request, settings) {
        Ok(Some(submission)) => submission,
        other => {
            let warnings = answer_non_workload(&request, settings, other.err()).warnings;
            return (!warnings.is_empty()).then(|| Evaluation::untracked("it cannot be rolled".to_owned(), warnings));
        }
    };
    let namespace = submission.namespace.clone();
    let mut reader = Reader::new(cluster, &namespace);
    let (settings, settings_error) = reader.live_settings(settings.clone());
    let intent = Intent::of(&submission.requested, &settings).with_settings_error(settings_error);
    let mut facts = match gather(&mut submission, &intent, &settings, &mut reader) {
        Ok(facts) => facts,
        Err(cause) => {
            return Some(Evaluation::untracked(cause.to_string(), Vec::from_iter(intent.asks().then_some(cause))));
        }
    };
    if facts.tracking.is_on {
        facts.observations.missing_inputs.extend(read::prerequisites(&facts.tracking, &mut reader));
    }
    let no_key_counts = what_if::apply(what_if, &mut facts);
    Some(Evaluation::of(&facts, &decide(&facts), &no_key_counts))
}

impl Evaluation {
    fn untracked(why: String, warnings: Vec<Warning>) -> Self {
        Self {
            tracked: false,
            why,
            sources: Vec::new(),
            rolls: false,
            blocker: None,
            restart: Restart::Rollout,
            no_restart_reason: None,
            record: None,
            receipt: Receipt::of(Finding::Untracked),
            warnings: answer::shown(warnings),
        }
    }

    fn of(facts: &Facts, decision: &Decision, no_key_counts: &[SourceId]) -> Self {
        let Facts { submission, intent, settings, tracking, .. } = facts;
        let is_concerned = tracking.is_on || submission.has_record();
        let mut warnings = if is_concerned { answer::warnings(facts, decision) } else { intent.warnings.clone() };
        warnings.retain(|warning| match warning {
            Warning::Unreadable(_, error) | Warning::Unlistable(_, error) => !error.is_left_to_the_policy(),
            _ => true,
        });
        Self {
            tracked: tracking.is_on,
            why: why(facts),
            sources: source::all(facts, decision, no_key_counts),
            rolls: decision.rolls,
            blocker: decision.case.blocker.filter(|_| tracking.is_on && !decision.rolls),
            restart: tracking.restart,
            no_restart_reason: submission.no_restart_reason(intent.style(settings)).map(|reason| reason.to_string()),
            record: decision.record.clone(),
            receipt: answer::receipt(facts, decision),
            warnings: answer::shown(warnings),
        }
    }
}

fn why(facts: &Facts) -> String {
    let Facts { submission, intent, tracking, .. } = facts;
    let opt_ins = Vec::from_iter(BTreeSet::from_iter(intent.opt_ins.iter().copied())).join(", ");
    match (tracking.is_on, opt_ins.is_empty()) {
        (true, _) if !intent.asks() => "its record, while its annotations or the settings are invalid".to_owned(),
        (true, false) => opt_ins,
        (true, true) => "the setting track: all".to_owned(),
        (false, _) if intent.opted_out => "restamp/track is \"false\"".to_owned(),
        (false, false) => format!("{opt_ins} does not ask for any source"),
        (false, true) if submission.requested.has_controlling_owner() => {
            "it has no opt-in annotation, and another object controls it".to_owned()
        }
        (false, true) => "it has no opt-in annotation".to_owned(),
    }
}
