//! What a decision comes to for the three who ask: a user, a touch and the audit scanner.

mod advice;
mod pacing;
mod pinning;
mod warnings;

use std::collections::BTreeSet;

pub use self::warnings::warnings;
use crate::{
    decide::{Action, Compared, Decision, Diff, Facts, Refusal},
    host::{Request, RequestType, Response},
    model::{
        invalid_config::InvalidConfig,
        reason::{PolicyWarning, Reason},
        receipt::{Finding, Handling, Receipt},
        record::Seen,
        settings::Settings,
        source::SourceId,
        text::Sources,
        warning::{NoRestartReason, Warning},
    },
    read::Observed,
    track::Intent,
    workload::{MissingInput, Submission},
    write::Written,
};

/// The API server cuts a response's warnings once they add up to 4 KiB.
const MAX_WARNINGS: usize = 12;

pub struct Answer {
    refusal: Option<String>,
    object: Written,
    pub receipt: Receipt,
    pub warnings: Vec<Warning>,
}

impl Answer {
    pub fn untouched(warnings: Vec<Warning>) -> Self {
        Self { refusal: None, object: None, receipt: Receipt::of(Finding::Untracked), warnings }
    }

    /// For a workload that neither is nor was tracked.
    pub fn untracked(intent: Intent) -> Self {
        let is_its_own = |warning: &Warning| !matches!(warning, Warning::UnusableSettings(..));
        Self::untouched(intent.warnings.into_iter().filter(is_its_own).collect())
    }

    /// For a Job, which is told if it asks for restarts.
    pub fn to_job(job: &Submission, settings: &Settings) -> Self {
        let intent = Intent::of(&job.requested, settings);
        Self::untouched(Vec::from_iter(
            (intent.asks() && !intent.opt_ins.is_empty()).then_some(Warning::WillNotRestart(NoRestartReason::Job)),
        ))
    }

    /// For a Pod or a status, about which nothing is decided.
    pub fn with_object(object: Written, warnings: Vec<Warning>) -> Self {
        Self { object, ..Self::untouched(warnings) }
    }

    /// For a workload that cannot be judged or stamped, and is left as it was stored.
    pub fn not_stamped(
        submission: &Submission,
        intent: &Intent,
        settings: &Settings,
        cause: Warning,
        object: Written,
    ) -> Self {
        let mut receipt = Receipt::default();
        if intent.invalid == InvalidConfig::Settings {
            receipt.add(Finding::Unreadable, settings.settings_from.as_slice());
        } else if submission.has_record() || matches!(cause, Warning::NoRoomForRecord | Warning::NoRoomForStamp) {
            receipt.add(Finding::Waiting, &[]);
        } else {
            receipt.add(Finding::Untracked, &[]);
        }
        Self { object, receipt, ..Self::untouched(intent.warnings.iter().cloned().chain([cause]).collect()) }
    }

    pub fn admitted(facts: &Facts, decision: &Decision, object: Written) -> Self {
        Self { object, receipt: receipt(facts, decision), ..Self::untouched(warnings(facts, decision)) }
    }

    pub fn refused(facts: &Facts, decision: &Decision, refusal: Refusal) -> Self {
        let (setting, errors) = match refusal {
            Refusal::MissingSource => ("onMissingSource", warnings::absences(facts, decision)),
            Refusal::LookupFailure => {
                ("onLookupFailure", warnings::failures(facts, decision, |error| !error.is_left_to_the_policy()))
            }
        };
        let message = errors.first().map(|error| format!("restamp: {error} ({setting} is reject)"));
        Self { refusal: Some(message.unwrap_or_default()), ..Self::untouched(warnings::of_input(facts)) }
    }

    /// The scanner takes a refusal for a finding.
    pub fn audited(facts: &Facts, decision: &Decision) -> Self {
        let pending = facts.submission.baseline().pending_restart.iter().flat_map(|pending| &pending.sources);
        let stale = decision.those(|compared| {
            let was_known = compared.recorded.waiting && compared.recorded.seen != Seen::Unread;
            compared.has_changed()
                || (was_known && !compared.is_ignored())
                || pending.clone().any(|source| source == compared.source)
        });
        let refusal =
            (!stale.is_empty()).then(|| format!("restamp: runs on stale configuration: {} changed; run restamp sync, or restamp explain to see why it waits", Sources(stale)));
        Self { refusal, ..Self::untouched(warnings::of_errors(facts, decision)) }
    }

    pub fn respond_to(mut self, request: &Request) -> Response {
        let is_rolling = self.receipt.sources(Finding::Rolled).is_some();
        let (handling, object) = match (&request.request_type, self.object.take()) {
            (RequestType::UnsupportedTouch, _) => (Handling::Unsupported, None),
            // With no object in the answer the label stays, and the API server refuses the patch. A dry run may pass.
            (RequestType::Touch(_), None) if self.refusal.is_none() => {
                (Handling::Unchanged, request.object.as_ref().filter(|_| request.is_dry_run).cloned())
            }
            (RequestType::Touch(instruction), Some(_)) if instruction.is_only_if_rolling() && !is_rolling => {
                (Handling::Declined, None)
            }
            (RequestType::Touch(_), Some(object)) => (Handling::Applied, Some(object)),
            (_, object) => return Self { object, ..self }.into_response(),
        };
        (self.receipt.handling, self.receipt.warnings) = (handling, shown(self.warnings));
        Response { refusal: None, object, warnings: self.receipt.lines() }
    }

    pub fn into_response(self) -> Response {
        let warnings = shown(self.warnings).iter().map(|warning| format!("restamp: {warning}")).collect();
        Response { refusal: self.refusal, object: self.object, warnings }
    }
}

/// The most important warnings, each once, and a count of the rest.
pub fn shown(warnings: Vec<Warning>) -> Vec<PolicyWarning> {
    let sorted: BTreeSet<Warning> = warnings.into_iter().collect();
    let coded = |warning: &Warning| PolicyWarning { reason: warning.reason(), text: warning.to_string() };
    let mut shown: Vec<PolicyWarning> = sorted.iter().take(MAX_WARNINGS).map(coded).collect();
    if sorted.len() > MAX_WARNINGS {
        let text = format!("and {} more warnings", sorted.len() - MAX_WARNINGS);
        shown.push(PolicyWarning { reason: Reason::Advice, text });
    }
    shown
}

pub fn receipt(facts: &Facts, decision: &Decision) -> Receipt {
    let Facts { settings, tracking, observations, .. } = facts;
    if !tracking.is_on {
        return Receipt::of(Finding::Untracked);
    }
    let mut receipt = Receipt::default();
    if decision.rolls {
        let is_taken = |compared: &Compared| decision.action == Action::Roll && compared.has_changed();
        receipt.add(Finding::Rolled, &decision.those(|compared| is_taken(compared) || compared.is_rewound()));
    }

    let waits = |compared: &Compared| {
        (compared.pin.stays && compared.versions.waiting.is_some())
            || (compared.has_changed() && matches!(decision.action, Action::Wait(_)))
    };
    let pending =
        decision.record.iter().flat_map(|record| &record.pending_restart).flat_map(|pending| &pending.sources);
    let is_unverified = |compared: &Compared| {
        matches!(compared.observed, Observed::Frozen)
            && !compared.is_ignored()
            && tracking.invalid < InvalidConfig::Settings
    };
    let mut waiting: BTreeSet<SourceId> =
        decision.those(|compared| waits(compared) || is_unverified(compared)).into_iter().collect();
    waiting.extend(decision.missing_inputs(facts).map(|(source, _)| source).chain(pending).cloned());
    // A summary cannot tell which source it would be.
    if !waiting.is_empty() || decision.record.as_ref().is_some_and(|record| record.summary.is_some()) {
        receipt.add(Finding::Waiting, &Vec::from_iter(waiting));
    }

    let unreadable = decision.those(|compared| matches!(compared.observed, Observed::Unreadable(_)));
    if !unreadable.is_empty() || observations.over_limit || !observations.failed_lists.is_empty() {
        receipt.add(Finding::Unreadable, &unreadable);
    }
    if tracking.invalid == InvalidConfig::Settings {
        receipt.add(Finding::Unreadable, settings.settings_from.as_slice());
    }
    if receipt.findings().next().is_none() {
        receipt.add(Finding::Current, &[]);
    }
    receipt
}

impl Decision<'_> {
    fn those(&self, test: impl Fn(&Compared) -> bool) -> Vec<SourceId> {
        self.sources.iter().filter(|compared| test(compared)).map(|compared| compared.source.clone()).collect()
    }

    fn with(&self, diff: Diff) -> Vec<SourceId> {
        self.those(|compared| compared.diff == diff)
    }

    /// What pods lack of the sources that count and, once that holds something up, of any.
    fn missing_inputs<'f>(&self, facts: &'f Facts) -> impl Iterator<Item = &'f (SourceId, MissingInput)> {
        let holds_up =
            self.case.has_changes || self.record.as_ref().is_some_and(|record| record.pending_restart.is_some());
        let blocking = self.with(Diff::Blocking);
        facts.observations.missing_inputs.iter().filter(move |(source, _)| holds_up || blocking.contains(source))
    }
}
