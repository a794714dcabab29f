//! The one deciding step: facts in; the decision, its reasons and the next record out. It is pure.
//!
//! [`compare`] judges each source, [`Case::action`] is the roll table, and [`stamper`] and
//! [`next_record`] spell out what follows from it. [`versions`] keeps the facts about each source's versions,
//! and [`pins`] has what differs for a pinned source.

mod compare;
mod compared;
mod decision;
mod facts;
mod next_record;
mod pending;
mod pins;
mod rotation;
mod stamper;
mod table;
mod versions;

pub use self::{
    compared::{Compared, Diff},
    decision::Decision,
    facts::Facts,
    table::{Action, Case, Refusal},
};
use self::{stamper::Stamper, table::Edit};
use crate::{
    host::RequestType,
    model::{
        instruction::Instruction,
        invalid_config::InvalidConfig,
        pins::{ANNOTATION as PINS, Pins},
        reason::Blocker,
        settings::{OnError, Refresh, Restart},
        stamps::Stamps,
    },
    read::Observed,
    workload::Workload,
};

pub fn decide<'a>(facts: &'a Facts) -> Decision<'a> {
    let Facts { submission, templates, tracking, .. } = facts;
    let mut sources = compare::compare_all(facts);
    let stamper = Stamper::new(facts, &mut sources);
    let is_edited = templates.is_edited(&stamper.owned);
    let template = templates.as_stored(&stamper.owned, is_edited);
    let mut existing = template.stamps(&stamper.owned);
    let edit = match is_edited {
        true if templates.edits_spec(&stamper.owned) => Edit::Spec,
        true => Edit::Metadata,
        false => Edit::None,
    };
    let pins = &tracking.pins;
    let is_of_a_revision = pins.requested != pins.stored || (is_edited && submission.carried_record.is_some());
    let is_undo = is_of_a_revision && !pins.requested.is_empty() && submission.may_be_undo();
    pins::compare(facts, &mut sources);
    versions::learn(facts, &mut sources, edit);
    let revision = is_undo.then(|| templates.requested.stamps(&stamper.owned));
    pins::apply_moves(facts, &mut sources, &mut existing, revision, edit);
    let rewinds = sources.iter().any(Compared::is_rewound);

    let case = case(facts, &sources, is_edited, &existing);
    let action = case.action();

    let takes_stamps = tracking.restart != Restart::RestartAt && !submission.has_fixed_name(&template);
    let (due, is_combined_to_fit) = match action {
        Action::Unstamp => (Some(Stamps::default()), false),
        Action::Stamp | Action::Roll if takes_stamps => {
            let (mut due, is_combined_to_fit) = stamper.due(&sources, &existing, case.has_changes);
            pins::keep(&mut due, &existing, &sources, facts);
            // Even under `refreshStamps: always`, hiding content is no reason to restart.
            if !is_edited && !case.has_changes && stamper.differ_only_in_secrecy(&sources, &due, &existing) {
                due = existing.clone();
            }
            // So turning pinning on or off restarts nothing.
            if is_edited || case.has_changes || due != existing {
                pins::due(&sources, is_edited).write(&mut due);
            }
            // Under `onChange` a later webhook may undo an edit, and a CREATE may adopt running pods.
            let rolls_anyway = is_edited && !case.is_create && case.refresh != Refresh::OnChange;
            let may_return = || !case.is_held_by_pins && submission.may_return_to_old_pods();
            if case.has_changes && ((due == existing && !rolls_anyway) || may_return()) {
                due.count_roll();
            }
            // Unedited and up to date, it must stay as stored even if a sidecar lacks the variables.
            (Some(due).filter(|due| is_edited || rewinds || *due != existing), is_combined_to_fit)
        }
        _ => (rewinds.then(|| existing.clone()), false),
    };
    let rolls = action == Action::Roll || (due.is_some() && !is_edited);
    let stamp_names = due.as_ref().unwrap_or(&existing).names();
    let pins = due.as_ref().unwrap_or(&existing).annotations.get(PINS).filter(|_| facts.settings.pinning.is_some());
    let mut decision = Decision {
        pins: Pins::parse(pins.map_or("", String::as_str)),
        action,
        case,
        sources,
        edit,
        template,
        owned: stamper.owned,
        stamps: due,
        is_combined_to_fit,
        starts_pods: is_edited || rolls,
        rolls,
        rewinds,
        restart_at: None,
        record: None,
    };
    decision.record = next_record::of(facts, &decision, stamp_names);
    decision.restart_at = pending::restart_at(facts, &decision);
    decision
}

fn case(facts: &Facts, sources: &[Compared], is_edited: bool, existing: &Stamps) -> Case {
    let Facts { submission, settings, tracking, .. } = facts;
    let is_create = submission.stored.is_none();
    let still_matches =
        |compared: &Compared| !compared.has_changed() && ![Diff::New, Diff::Blocking].contains(&compared.diff);
    // An edit of a CronJob starts no Job, and one of an `OnDelete` workload replaces no pod.
    let edits_restart = settings.refresh_stamps != Refresh::OnChange
        && tracking.invalid < InvalidConfig::Settings
        && matches!(tracking.restart, Restart::Rollout | Restart::RestartAt);
    let changed = || sources.iter().filter(|compared| compared.has_changed());
    // An undo that replaces every pod gives them the live sources too, and no second rollout must follow for those.
    let is_undone =
        sources.iter().any(|it| it.is_rewound() && (submission.undone_source().is_some() || submission.may_be_undo()));
    let replaces_all = is_undone
        && !submission.may_return_to_old_pods()
        && changed().next().is_some()
        && changed().all(|compared| compared.pin.version.is_none());
    let has_changes = changed().next().is_some();
    Case {
        refusal: refusal(facts, sources),
        is_tracked: tracking.is_on,
        is_create,
        is_recreated: is_create && submission.carried_record.is_some() && sources.iter().all(still_matches),
        is_edited,
        is_fresh: is_create || ((is_edited || replaces_all) && edits_restart),
        skips_restart: submission.instruction() == Some(&Instruction::NoRestart)
            && tracking.invalid < InvalidConfig::Settings,
        blocker: blocker(facts, sources, has_changes),
        has_changes,
        has_no_pods: has_changes && submission.stored.as_ref().is_some_and(Workload::has_no_pods),
        is_held_by_pins: sources
            .iter()
            .all(|it| it.pin.version.is_some() || !(it.has_changed() || it.diff == Diff::Behind)),
        lacks_first_pins: has_changes && changed().all(|compared| compared.pin.has_arrived),
        // Pins must go with an edit, or the pods would never see their sources again.
        has_stamps: *existing != Stamps::default() && !existing.annotations.contains_key(PINS),
        refresh: settings.refresh_stamps,
        invalid: tracking.invalid,
    }
}

/// The first that fits is the one to name.
fn blocker(facts: &Facts, sources: &[Compared], has_changes: bool) -> Option<Blocker> {
    let Facts { submission, settings, intent, tracking, .. } = facts;
    let instruction = submission.instruction();
    let is_forced = matches!(instruction, Some(Instruction::Now { .. }));
    // A pause or a halt also stops a release that the watcher decided on before it saw them.
    let is_stopped = |it: &Compared| it.has_changed() && (it.versions.is_paused() || it.versions.is_rejected());
    let is_released = instruction
        .and_then(Instruction::release)
        .is_some_and(|release| release.token == versions::token(sources) && !sources.iter().any(is_stopped));
    let is_paced = intent.is_paced(settings) && !is_forced && !is_released;
    let may_not_count =
        has_changes && sources.iter().all(|compared| compared.may_be_excluded || !compared.has_changed());
    let rows = [
        (intent.hold, Blocker::Hold),
        (settings.hold, Blocker::HoldSetting),
        (tracking.invalid == InvalidConfig::Settings, Blocker::UnusableSettings),
        (tracking.invalid == InvalidConfig::Everything || may_not_count, Blocker::InvalidAnnotation),
        (tracking.invalid == InvalidConfig::Timing && !is_forced, Blocker::InvalidAnnotation),
        (!facts.observations.missing_inputs.is_empty(), Blocker::MissingSource),
        (submission.has_fixed_name(&facts.templates.requested), Blocker::FixedName),
        (is_paced && intent.window.is_some(), Blocker::Window),
        (is_paced, Blocker::Paced),
        (instruction.is_some_and(Instruction::is_in_cooldown) && has_changes, Blocker::Cooldown),
    ];
    rows.into_iter().find_map(|(fits, blocker)| fits.then_some(blocker))
}

fn refusal(facts: &Facts, sources: &[Compared]) -> Option<Refusal> {
    let Facts { submission, settings, observations, .. } = facts;
    let is_blocked = sources.iter().any(|compared| compared.diff == Diff::Blocking);
    let is_error =
        |observed: &Observed| matches!(observed, Observed::Unreadable(error) if !error.is_left_to_the_policy());
    let has_failed = observations.over_limit
        || observations.sources.iter().any(is_error)
        || observations.failed_lists.iter().any(|(_, error)| !error.is_left_to_the_policy());
    // Flux tries every object before it applies any, so a source may be yet to come.
    if is_blocked && settings.on_missing_source == OnError::Reject && *submission.request_type != RequestType::DryRun {
        return Some(Refusal::MissingSource);
    }
    (has_failed && settings.on_lookup_failure == OnError::Reject).then_some(Refusal::LookupFailure)
}
