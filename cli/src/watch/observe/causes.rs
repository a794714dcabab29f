//! Why a knock left a workload behind, as a metric's label and in words.

use restamp_policy::receipt::Finding;

use crate::{
    touch::{Glimpse, Touched, record_of},
    watch::decide::Footing,
};

const RESTING: &str = "a source changed, but it rolled a short while ago (pause-period, or a source that flaps)";

#[derive(Clone, Copy)]
pub struct Setback {
    pub reason: &'static str,
    pub has_change: bool,
    /// Where the policy itself said so: that holds only while the record is this one.
    pub basis: Option<Glimpse>,
}

pub fn setback(footing: Footing, touched: Option<&Touched>, is_tracked: bool, is_dry_run: bool) -> Option<Setback> {
    let has_change = touched.is_some_and(finds_a_change);
    let (reason, has_change) = match footing {
        Footing::Waiting => {
            let basis = touched.map(|touched| Glimpse::of(&touched.metadata));
            return Some(Setback { reason: "waiting", has_change: false, basis });
        }
        Footing::Withheld if has_change => (if is_dry_run { "dryRun" } else { "resting" }, true),
        Footing::Deferred => ("otherAdmission", has_change),
        Footing::Unreadable => ("unreadable", false),
        Footing::Unanswered | Footing::LeftOut if is_tracked => ("unanswered", false),
        Footing::Denied => ("denied", is_tracked),
        Footing::Failed if is_tracked => ("failed", false),
        _ => return None,
    };
    Some(Setback { reason, has_change, basis: None })
}

fn finds_a_change(touched: &Touched) -> bool {
    let mut findings = touched.receipt.iter().flat_map(|receipt| receipt.findings());
    findings.any(|(finding, _)| matches!(finding, Finding::Rolled | Finding::Waiting))
}

/// What a workload waits for, if the knock showed that it does.
pub fn cause_of_wait(footing: Footing, touched: &Touched) -> Option<String> {
    let record = record_of(&touched.metadata).unwrap_or_default();
    let is_cause = |line: &&str| line.starts_with("waiting: ") || line.starts_with("required and missing");
    let causes = Vec::from_iter(touched.warnings.iter().map(String::as_str).filter(is_cause));
    match footing {
        Footing::Withheld => Some(RESTING.to_owned()),
        // The restarter tells of its own steps.
        Footing::Waiting if record.owed().is_some() && record.waiting_sources().next().is_none() => None,
        Footing::Waiting | Footing::Deferred if causes.is_empty() => Some(touched.warnings.join("; ")),
        Footing::Waiting | Footing::Deferred => Some(causes.join("; ")),
        _ => None,
    }
}
