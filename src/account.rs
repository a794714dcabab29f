//! An account of a stored workload, by the steps that admission takes, for someone who asks why.

use std::{collections::BTreeSet, fmt};

use serde::Serialize;
use serde_json::{Value, json};

use crate::{
    admission::{bystander, gather},
    answer,
    decide::{Compared, Decision, Facts, Standing, decide},
    host::{Cluster, Reader, Request},
    model::{
        fingerprint::Fingerprint,
        keys::{NO_FILTER, Selection},
        receipt::FIELD_MANAGER,
        record::Hindrance,
        settings::{Basis, Restart, Settings},
        source::SourceId,
        warning::Warning,
    },
    read::{self, Sighting},
    track::{Intent, Reason},
    workload::{Submission, Use},
};

/// A change to take as made, although it is not.
#[derive(Clone, Debug)]
pub struct Supposed {
    /// The source.
    pub source: SourceId,
    /// The keys that change; `None` for all.
    pub keys: Option<BTreeSet<String>>,
}

/// What the policy makes of a workload.
#[derive(Clone, Debug)]
pub struct Account {
    /// Whether it is tracked.
    pub tracked: bool,
    /// What tracks it, or why nothing does.
    pub why: String,
    /// The sources that it tracks or uses, in the order of their names.
    pub sources: Vec<SourceAccount>,
    /// Whether a touch would roll it.
    pub rolls: bool,
    /// What a change waits for, or would.
    pub hindrance: Option<Hindrance>,
    /// How it restarts.
    pub restart: Restart,
    /// What the policy would say to a touch.
    pub warnings: Vec<String>,
}

/// What the policy makes of one source.
#[derive(Clone, Debug)]
pub struct SourceAccount {
    /// The source.
    pub source: SourceId,
    /// Whether its changes count.
    pub tracked: bool,
    /// Whether the pod template refers to it.
    pub used: bool,
    /// Why it counts, or does not.
    pub why: String,
    /// The keys that count, or for an untracked source those that the pods see; `None` for all.
    pub keys: Option<BTreeSet<String>>,
    /// Whether pods cannot start without it.
    pub required: bool,
    /// How it stands.
    pub state: SourceState,
    /// The name of its stamp.
    pub stamp: Option<String>,
}

/// A source against what the pods have of it.
#[derive(Clone, Copy, Debug, Eq, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum SourceState {
    /// They have what it holds.
    Current,
    /// They do not.
    Changed,
    /// It is not on record yet.
    New,
    /// It does not exist, or lacks a required key.
    Missing,
    /// Its own annotations or labels, or an exception, leave it out.
    Ignored,
    /// It was not read.
    Unreadable,
    /// The pods use it, and nothing tracks it.
    Untracked,
}

impl fmt::Display for SourceState {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&format!("{self:?}").to_lowercase())
    }
}

/// `object` has its `apiVersion` and `kind`. `None` if it is no workload, and does not ask to be one.
pub fn account(
    object: &Value,
    settings: &Settings,
    cluster: &mut dyn Cluster,
    supposed: &[Supposed],
) -> Option<Account> {
    let group = object.get("apiVersion")?.as_str()?.split_once('/').map_or("", |(group, _)| group);
    let kind = json!({"group": group, "kind": object.get("kind")});
    let touch = format!(
        r#"{{"request":{{"kind":{kind},"operation":"UPDATE","options":{{"fieldManager":"{FIELD_MANAGER}"}},"object":{object},"oldObject":{object}}}}}"#
    );
    let (request, _) = Request::parse(touch.as_bytes()).ok()?;
    let submission = match Submission::of(&request, settings) {
        Ok(Some(submission)) => submission,
        other => {
            let warnings = bystander(&request, settings, other.err()).warnings;
            return (!warnings.is_empty()).then(|| Account::untracked("it cannot be rolled".to_owned(), warnings));
        }
    };
    let mut reader = Reader::new(cluster, &submission.namespace);
    let (settings, settings_fault) = reader.live_settings(settings.clone());
    let intent = Intent::of(&submission.requested, &settings).under(settings_fault);
    let mut facts = match gather(&submission, &intent, &settings, &mut reader) {
        Ok(facts) => facts,
        Err(cause) => {
            return Some(Account::untracked(cause.to_string(), Vec::from_iter(intent.asks().then_some(cause))));
        }
    };
    if facts.tracking.is_on {
        facts.sightings.lacks.extend(read::prerequisites(&facts.tracking, &mut reader));
    }
    let local = |supposed: &Supposed| Supposed {
        source: supposed.source.clone().seen_from(&submission.namespace),
        ..supposed.clone()
    };
    Some(Account::of(&facts, &decide(&facts), &Vec::from_iter(supposed.iter().map(local))))
}

impl Account {
    fn untracked(why: String, warnings: Vec<Warning>) -> Self {
        let warnings = answer::lines(warnings);
        Self {
            tracked: false,
            why,
            sources: Vec::new(),
            rolls: false,
            hindrance: None,
            restart: Restart::Rollout,
            warnings,
        }
    }

    fn of(facts: &Facts, decision: &Decision, supposed: &[Supposed]) -> Self {
        let Facts { submission, intent, tracking, .. } = facts;
        let mut sources: Vec<SourceAccount> =
            decision.sources.iter().map(|compared| of_tracked(compared, facts, supposed)).collect();
        let untracked = tracking.uses.iter().filter(|(source, _)| !tracking.sources.contains_key(source));
        sources.extend(untracked.map(|(source, usage)| of_untracked(source, usage, facts)));
        for Supposed { source, .. } in supposed {
            let is_new = !tracking.except.contains(source) && sources.iter().all(|known| known.source != *source);
            if is_new && tracking.patterns.iter().any(|pattern| pattern.matches(source)) {
                let unused = of_untracked(source, &Use::default(), facts);
                let why = reason_text(Reason::Matched).to_owned();
                sources.push(SourceAccount { tracked: true, why, keys: None, state: SourceState::Changed, ..unused });
            }
        }
        sources.sort_by(|one, other| one.source.cmp(&other.source));

        let is_concerned = tracking.is_on || submission.has_record();
        let mut warnings = if is_concerned { answer::warnings(facts, decision) } else { intent.warnings.clone() };
        warnings.retain(|warning| {
            !matches!(warning, Warning::Unreadable(_, failure) | Warning::Unlistable(_, failure) if failure.is_left_to_the_policy())
        });
        let hindrance = decision.hindrance().filter(|_| tracking.is_on);
        let has_changes = sources.iter().any(|source| source.state == SourceState::Changed);
        Self {
            tracked: tracking.is_on,
            why: why(facts),
            rolls: decision.rolls || (has_changes && hindrance.is_none()),
            sources,
            hindrance,
            restart: tracking.restart,
            warnings: answer::lines(warnings),
        }
    }
}

fn why(facts: &Facts) -> String {
    let Facts { submission, intent, tracking, .. } = facts;
    let opt_ins = Vec::from_iter(BTreeSet::from_iter(intent.opt_ins.iter().copied())).join(", ");
    match (tracking.is_on, opt_ins.is_empty()) {
        (true, _) if !intent.asks() => {
            "its record, while its annotations or the settings cannot be understood".to_owned()
        }
        (true, false) => opt_ins,
        (true, true) => "the setting track: all".to_owned(),
        (false, _) if intent.opted_out => "restamp/track is \"false\"".to_owned(),
        (false, false) => format!("{opt_ins} asks for nothing"),
        (false, true) if submission.requested.has_controlling_owner() => {
            "it has no opt-in annotation, and another object controls it".to_owned()
        }
        (false, true) => "it has no opt-in annotation".to_owned(),
    }
}

fn reason_text(reason: Reason) -> &'static str {
    match reason {
        Reason::Used => "the pods use it",
        Reason::Searched => "the pods use it, and it counts while it carries reloader.stakater.com/match",
        Reason::Named => "an annotation names it",
        Reason::Matched | Reason::Unlisted => "a pattern matches it",
        Reason::Excepted => "an exception names it",
        Reason::Frozen => "it stays on record while something cannot be understood",
    }
}

fn of_tracked(compared: &Compared, facts: &Facts, supposed: &[Supposed]) -> SourceAccount {
    let Compared { source, tracked, recorded, .. } = compared;
    let fingerprint = compared.fingerprint().or(recorded.seen.fingerprint());
    let is_by_version =
        fingerprint.map_or(facts.settings.fingerprint == Basis::ResourceVersion, Fingerprint::is_by_version);
    let ignored = &fingerprint.map_or(&NO_FILTER, Fingerprint::filter).except;
    let is_chosen = |key: &String| tracked.only.is_empty() || tracked.only.contains(key);
    let counts =
        |key: &String| is_by_version || (tracked.selection().includes(key) && is_chosen(key) && !ignored.contains(key));
    let keys = match tracked.selection() {
        _ if is_by_version => None,
        Selection::Whole => Some(&tracked.only).filter(|keys| !keys.is_empty()),
        Selection::Keys(keys) => Some(keys),
    };
    let is_supposed = supposed.iter().any(|supposed| {
        supposed.source == **source && supposed.keys.as_ref().is_none_or(|keys| keys.iter().any(counts))
    });
    let state = match compared.standing {
        _ if compared.stays_out() => SourceState::Ignored,
        _ if is_supposed || compared.has_changed() => SourceState::Changed,
        Standing::Unread if recorded.waiting => SourceState::Changed,
        Standing::Unread => SourceState::Unreadable,
        Standing::Blocking => SourceState::Missing,
        _ if matches!(compared.sighting, Sighting::Missing) => SourceState::Missing,
        Standing::New => SourceState::New,
        _ => SourceState::Current,
    };
    let is_marked = compared.stays_out() && ![Reason::Searched, Reason::Excepted].contains(&tracked.reason);
    SourceAccount {
        source: (*source).clone(),
        tracked: !compared.stays_out(),
        used: tracked.usage.exists(),
        why: if is_marked { "its own annotations or labels leave it out" } else { reason_text(tracked.reason) }
            .to_owned(),
        keys: keys.map(|keys| keys.iter().filter(|key| counts(key)).cloned().collect()),
        required: tracked.usage.is_required(),
        state,
        stamp: compared.stamp.clone(),
    }
}

fn of_untracked(source: &SourceId, usage: &Use, facts: &Facts) -> SourceAccount {
    let why = match facts.tracking.is_on {
        true if facts.tracking.except.contains(source) => reason_text(Reason::Excepted),
        true => "no annotation asks for it",
        false => "the workload is not tracked",
    };
    SourceAccount {
        source: source.clone(),
        tracked: false,
        used: usage.exists(),
        why: why.to_owned(),
        keys: if let Selection::Keys(keys) = &usage.selection { Some(keys.clone()) } else { None },
        required: usage.is_required(),
        state: SourceState::Untracked,
        stamp: None,
    }
}
