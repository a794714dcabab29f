//! Keeps the facts about each source's versions true: first with what was read and asked, then with what the write takes.

use std::collections::BTreeSet;

use super::{Action, Compared, Decision, Diff, Facts, table::Edit};
use crate::model::{
    fingerprint::Fingerprint,
    instruction::{Instruction, Judgement, Steer, Steering},
    invalid_config::InvalidConfig,
    keys::Selection,
    record::{self, Change, Doubt, Entry, Halt, Rejection, Trial, Verdict, Version, Versions, Waiting},
};

/// Brings the recorded facts up to date, before anything moves.
pub fn learn(facts: &Facts, sources: &mut [Compared], edit: Edit) {
    let mut has_news = false;
    for compared in sources.iter_mut() {
        let content = |versions: &Versions| versions.waiting.as_ref().map(|waiting| waiting.change.seen.clone());
        let before = content(&compared.versions);
        note_waiting(compared, facts);
        has_news |= content(&compared.versions) != before && compared.versions.rejected.is_none();
        // What the pods do from now on may be the edit's doing.
        for trial in compared.versions.trial.iter_mut().filter(|_| edit != Edit::None) {
            let is_open = matches!(trial.verdict, Verdict::Pending | Verdict::Exempt);
            trial.doubt = trial.doubt.or((is_open && edit == Edit::Spec).then_some(Doubt::SpecEdited));
            trial.passed_at = None;
        }
    }
    let (token, is_any_due) = (token(sources), sources.iter().any(|compared| compared.versions.is_due()));
    for compared in sources {
        let had_halt = compared.versions.halt().cloned();
        follow_instruction(compared, facts, &token);
        // A failure is about one value with one program and the other sources of that time.
        let versions = &mut compared.versions;
        let is_new = versions.halt() != had_halt.as_ref();
        let is_outdated = has_news || edit == Edit::Spec || (is_new && is_any_due);
        let is_own = versions.halt().is_some_and(|halt| halt.workload == facts.submission.address());
        if let Some(rejected) = versions.rejected.as_mut().filter(|_| is_own && versions.pinned) {
            rejected.may_try |= is_outdated;
        }
    }
}

pub fn token(sources: &[Compared]) -> String {
    record::token(sources.iter().map(|compared| (compared.source, &compared.versions)))
}

/// Notes what the source holds if the template has something else, and ends a rejection of what it no longer holds.
pub fn note_waiting(compared: &mut Compared, facts: &Facts) {
    if matches!(compared.diff, Diff::Unread | Diff::Blocking | Diff::DeletionIgnored) {
        return;
    }
    let (waiting, rejected) = (compared.versions.waiting.take(), compared.versions.rejected.take());
    compared.versions.rejected = rejected.filter(|rejected| holds(compared, &rejected.change, facts));
    if compared.has_changed() {
        let change = present(compared);
        // A write to a key that does not count leaves the change as it is, and so its token and its turn.
        let pending = compared.versions.trial.as_ref().filter(|trial| trial.verdict == Verdict::Pending);
        let overtaken =
            pending.map(|trial| trial.overtaken.saturating_add(1)).or(waiting.as_ref().map(|it| it.overtaken));
        let waiting = waiting.filter(|waiting| waiting.change.seen == change.seen);
        // Content that failed here has returned before anything else was tried. After an undo, that asks for it anew.
        let has_failed = |it: &&Trial| {
            it.rolled_back && it.verdict == Verdict::Failed && it.change.seen == change.seen && !it.undone
        };
        if let Some(trial) = compared.versions.trial.as_ref().filter(has_failed).filter(|_| waiting.is_none()) {
            compared.versions.rejected.get_or_insert_with(|| rejection(trial, facts));
        }
        let waiting = waiting.unwrap_or(Waiting { overtaken: overtaken.unwrap_or_default(), ..change.into() });
        for rejected in compared.versions.rejected.iter_mut().filter(|it| it.change.seen != waiting.change.seen) {
            rejected.change = waiting.change.clone();
        }
        compared.versions.waiting = Some(Waiting { undone: compared.diff == Diff::Undone, ..waiting });
    }
}

/// The name of content changes with the choice of keys and the way of fingerprinting, and with a restored Secret's key.
fn holds(compared: &Compared, change: &Change, facts: &Facts) -> bool {
    let (now, remade) = (present(compared), compared.snapshot().and_then(|now| now.remade.as_ref()));
    now.has_name_of(change)
        || remade.is_some_and(|remade| remade.id() == change.seen)
        || (now.found_in.is_some() && now.found_in == change.found_in)
        || (change.local && facts.submission.stored.is_none())
}

/// What the source holds now. If it cannot be read, what the template has.
pub fn present(compared: &Compared) -> Change {
    let recorded = compared.recorded.seen.fingerprint().filter(|_| compared.diff == Diff::Unread);
    let seen = compared.fingerprint().or(recorded).map_or_else(|| Fingerprint::MISSING.to_owned(), Fingerprint::id);
    let now = compared.snapshot();
    Change {
        id: now.and_then(|now| now.whole.as_ref()).map_or_else(|| seen.clone(), Fingerprint::id),
        seen,
        keys: now.filter(|now| !now.fingerprint.is_by_version()).and_then(|_| keys(compared)),
        found_in: now.and_then(|now| now.resource_version),
        local: now.is_some_and(|now| !now.fingerprint.is_plain_digest()),
    }
}

fn keys(Compared { tracked, .. }: &Compared) -> Option<BTreeSet<String>> {
    match tracked.selection() {
        Selection::Whole => Some(tracked.only.clone()).filter(|only| !only.is_empty()),
        Selection::Keys(used) => {
            Some(used.iter().filter(|key| tracked.only.is_empty() || tracked.only.contains(*key)).cloned().collect())
        }
    }
}

fn follow_instruction(compared: &mut Compared, facts: &Facts, token: &str) {
    let (source, versions) = (compared.source, &mut compared.versions);
    match facts.submission.instruction() {
        Some(Instruction::Judge(judgement)) => {
            judge(versions, judgement, facts);
            note_waiting(compared, facts);
        }
        Some(Instruction::Halt(updates)) => {
            let Some(Waiting { change, overrides, .. }) = versions.waiting.clone() else { return };
            let update = updates.iter().find(|update| update.source == *source && update.seen == change.seen);
            if let Some(update) = update.filter(|_| !versions.is_behind()) {
                let halt = update.halt.clone().filter(|halt| !halt.is_among(&overrides));
                versions.rejected = halt.map(|halt| Rejection { change, halt: Some(halt), may_try: false });
            }
        }
        Some(Instruction::Steer(asked)) if asked.source == *source => steer(versions, asked),
        Some(Instruction::Dismiss { token: meant }) if meant == token && compared.diff == Diff::Undone => {
            (compared.diff, versions.waiting) = (Diff::Unchanged, None);
        }
        _ => {}
    }
}

fn judge(versions: &mut Versions, judgement: &Judgement, facts: &Facts) {
    let Judgement { at, verdict: given, failure, .. } = judgement;
    let verdict = facts.submission.baseline().judged(versions, *at, *given);
    let Some((trial, verdict)) = versions.trial.as_mut().zip(verdict) else { return };
    match (std::mem::replace(&mut trial.verdict, verdict), verdict) {
        (Verdict::Pending, Verdict::Pending) if trial.at <= *at && *given == Verdict::Pending => {
            trial.failure.clone_from(failure);
        }
        // Another source took the blame and is rolled back, so this one's trial begins again.
        (Verdict::Pending, Verdict::Pending) if trial.at <= *at => trial.at = at.saturating_add(1),
        (before, now) if before == now => {}
        (_, Verdict::Passed) => {
            (trial.failure, trial.series, trial.failing_since) = (None, None, None);
            trial.passed_at = judgement.passed_at;
            if let Some(good) = versions.good.take().filter(|_| trial.doubt != Some(Doubt::WasGood)) {
                versions.previous = Some(good);
            }
        }
        (before, Verdict::Failed) => {
            if before == Verdict::Passed {
                versions.good = Some(versions.previous.take().unwrap_or_default());
            }
            (trial.failure, trial.series, trial.passed_at) = (failure.clone(), judgement.series.clone(), None);
            // Newer content in the source keeps the rejection that it has.
            if versions.waiting.is_none() {
                let may_try = judgement.unsure && !trial.repeated && versions.pinned;
                versions.rejected = Some(Rejection { may_try, ..rejection(trial, facts) });
            }
        }
        (Verdict::Failed, _) => {
            trial.doubt = Some(Doubt::GoodFailsToo);
            trial.failure.clone_from(failure);
            versions.rejected.take_if(|rejected| rejected.change.seen == trial.change.seen);
        }
        _ => (trial.failure, trial.series, trial.failing_since) = (failure.clone(), judgement.series.clone(), None),
    }
}

fn rejection(failed: &Trial, facts: &Facts) -> Rejection {
    let (workload, failure) = (facts.submission.address(), failed.failure.clone().unwrap_or_default());
    Rejection { change: failed.change.clone(), halt: Some(Halt { workload, at: failed.at, failure }), may_try: false }
}

fn steer(versions: &mut Versions, Steer { seen, steering, overrides, .. }: &Steer) {
    let is_meant = versions.waiting.as_ref().map_or(seen.is_empty(), |waiting| waiting.change.seen == *seen);
    if !is_meant {
        return;
    }
    if let Some(waiting) = &mut versions.waiting {
        (waiting.paused, waiting.promoted) = (*steering == Steering::Pause, *steering == Steering::Promote);
        for halt in overrides {
            if !halt.is_among(&waiting.overrides) {
                waiting.overrides.push(Halt { failure: String::new(), ..halt.clone() });
            }
        }
    }
    let is_overridden = |rejected: &mut Rejection| rejected.halt.as_ref().is_none_or(|halt| halt.is_among(overrides));
    match (steering, &mut versions.rejected) {
        (Steering::Promote, Some(rejected)) => rejected.may_try |= !overrides.is_empty() && is_overridden(rejected),
        (Steering::Resume, rejected) => {
            rejected.take_if(is_overridden);
            let is_its = |trial: &&mut Trial| overrides.iter().any(|halt| halt.at == trial.at);
            for trial in versions.trial.iter_mut().filter(|trial| trial.verdict == Verdict::Failed).filter(is_its) {
                (trial.verdict, trial.doubt) = (Verdict::Exempt, Some(Doubt::WasUnhealthy));
            }
        }
        _ => {}
    }
}

/// The facts once the write is done. `entry` is what the template then has.
pub fn after_write(compared: &Compared, entry: &Entry, facts: &Facts, decision: &Decision) -> Versions {
    let Facts { submission, intent, settings, tracking, .. } = facts;
    let is_new = decision.case.is_create && decision.starts_afresh() && !compared.versions.pinned;
    let mut versions = if is_new || compared.is_ignored() { Versions::default() } else { compared.versions.clone() };
    (versions.to_pin, versions.pinned) = (compared.pin.is_wanted, decision.pins.version(compared.source).is_some());

    let takes =
        compared.has_changed() && !compared.pin.has_arrived && matches!(decision.action, Action::Stamp | Action::Roll);
    let rewinds = compared.is_rewound();
    match versions.waiting.take_if(|_| !entry.waiting) {
        Some(waiting) if takes => {
            begin_trial(&mut versions, waiting, compared.pin.good.clone(), compared, facts, decision.edit);
        }
        // The pods have other content with no rollout, which is an adoption.
        _ if compared.recorded.seen.differs_from(&entry.seen) => (versions.trial, versions.taken) = (None, None),
        // The source is reverted to what the workload ran well on. No rollout follows, so this stands for its pass,
        // which is what lifts its halts elsewhere.
        _ if versions.is_rolled_back() && !entry.waiting && !rewinds => {
            let (change, at) = (present(compared), submission.baseline().next_trial_time(0));
            let (verdict, doubt, taken_from) = (Verdict::Passed, Some(Doubt::WasGood), change.found_in);
            versions.trial = Some(Trial { change, at, taken_from, verdict, doubt, ..Trial::default() });
        }
        _ => {}
    }
    let is_paced = intent.is_paced(settings) || tracking.invalid >= InvalidConfig::Timing;
    // A kind that keeps no pods running could never pass, so there too what the template has counts as good.
    if versions.is_on_trial() && !(is_paced && submission.kind.keeps_pods()) {
        versions.previous = versions.good.take();
    }
    if !is_paced {
        versions.taken = versions.trial.take().map(|trial| trial.change).or(versions.taken);
        if !versions.to_pin {
            (versions.taken, versions.previous) = (None, None);
        }
    }
    if !versions.is_on_trial() {
        versions.good = adopted(&versions, compared, entry);
        versions.rejected.take_if(|_| !entry.waiting);
    }
    // Only a pin can keep the pods behind.
    versions.rejected.take_if(|rejected| rejected.halt.is_none() && !versions.pinned);
    versions
}

/// Until the template has its pin, the good version names the copy that it could return to.
fn adopted(versions: &Versions, compared: &Compared, entry: &Entry) -> Option<Version> {
    if !versions.to_pin || versions.pinned {
        return None;
    }
    let so_far = versions.good.as_ref().filter(|good| !good.seen.differs_from(&entry.seen));
    let pin = so_far.and_then(|good| good.pin.clone()).or(compared.pin.present.clone().filter(|_| !entry.waiting))?;
    Some(Version { pin: Some(pin), stamp: None, seen: entry.seen.clone() })
}

/// For a write that gives the template this change in place of, or on top of, the `good` version.
pub fn begin_trial(
    versions: &mut Versions,
    Waiting { change, overtaken, .. }: Waiting,
    good: Version,
    compared: &Compared,
    facts: &Facts,
    edit: Edit,
) {
    let (submission, record) = (facts.submission, facts.submission.baseline());
    let release = submission.instruction().and_then(Instruction::release);
    let (now, verdict) = match (submission.instruction(), release) {
        (_, Some(release)) => (release.at, release.verdict),
        (Some(Instruction::Now { at }), _) => (*at, Verdict::Exempt),
        _ => (submission.time(), if submission.replaces_pods() { Verdict::Pending } else { Verdict::Exempt }),
    };
    let has_recovered = release.is_some_and(|release| release.has_recovered);
    let has_unproven_spec = record.open_trial().is_some_and(|it| it.doubt == Some(Doubt::SpecEdited)) && !has_recovered;
    let is_retrial = versions.rejected.as_mut().is_some_and(|rejected| std::mem::take(&mut rejected.may_try));
    let doubts = [
        (good.seen.name().is_some_and(|name| name == change.seen), Doubt::WasGood),
        ((edit == Edit::Spec || has_unproven_spec) && !is_retrial, Doubt::SpecEdited),
        (release.is_some_and(|release| release.is_unhealthy), Doubt::WasUnhealthy),
    ];
    let failed = |trial: Trial| trial.failing_since.or((trial.verdict == Verdict::Failed).then_some(trial.at));
    versions.trial = Some(Trial {
        change,
        at: record.next_trial_time(now),
        taken_from: compared.snapshot().and_then(|now| now.resource_version),
        order: release.map_or(facts.intent.order.unwrap_or_default(), |release| release.order),
        verdict,
        doubt: doubts.into_iter().find_map(|(fits, doubt)| fits.then_some(doubt)),
        overtaken,
        repeated: is_retrial,
        failing_since: versions.trial.take().and_then(failed).filter(|_| !has_recovered),
        ..Trial::default()
    });
    (versions.good, versions.taken) = (Some(good), None);
}
