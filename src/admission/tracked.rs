//! A tracked workload: read its sources, compare them with the record, decide, stamp and explain.

use super::{
    Outcome,
    review::{Review, Templates},
};
use crate::{
    comparison::{Circumstances, Compared, Verdict, compare_all},
    decision::{Decision, Facts, decide},
    reading::{Reader, read_all},
    receipt::Finding,
    record::{Record, StampNames},
    report::Report,
    settings::Refresh,
    source::{SourceKind, is_namespace_name},
    stamps::Stamper,
    template::{Misshapen, Template},
    tracking::{MAX_SOURCES, Tracking},
    uses::Uses,
    warning::{Obstacle, Sources, Warning, Warnings},
};

/// A decision, and the template that it leads to.
struct Plan {
    decision: Decision,
    template: Template,
    starts_pods: bool,
    /// Whether restamp is why pods restart.
    rolls: bool,
}

pub fn admit(
    review: &Review,
    used_kinds: &[SourceKind],
    reader: &mut Reader,
    warnings: &mut Warnings,
) -> Result<Outcome, Warning> {
    let Review { settings, intent, .. } = review;
    if review.workload.borrows_template(review.kind) {
        return Err(Warning::WorkloadRef);
    }
    if !is_namespace_name(reader.namespace) {
        return Err(Warning::Misshapen(Misshapen::NoNamespace));
    }
    let templates = review.templates()?;
    let uses = Uses::of(&templates.requested).map_err(Warning::Misshapen)?;
    let stored_record = review.record();
    let no_record = Record::default();
    let old = stored_record.as_ref().unwrap_or(&no_record);
    let style = intent.style(settings);

    let mut tracking = Tracking::new(intent, used_kinds, uses, reader.namespace, settings, warnings);
    tracking.resolve(old, reader);
    let readings = read_all(&tracking, old, settings, style, reader, warnings);
    let mut sources = compare_all(&tracking, readings, old);
    let stamper = Stamper::new(style, &sources, settings);
    let earlier_stamps = review.earlier_stamps(old);
    let owned = stamper.owned(&earlier_stamps);
    heed_earlier_stamper(&mut sources, &stamper, &templates, &owned, &earlier_stamps);

    let report = Report { sources: &sources, tracking: &tracking };
    let is_edited = templates.is_edited(&owned);
    if let Some(message) = refusal(review, &report, is_edited) {
        return Ok(Outcome::Refuse(message));
    }
    report.absences().into_iter().chain(report.failures()).for_each(|warning| warnings.add(warning));
    if review.is_audit {
        return Ok(Outcome::untouched());
    }

    let plan = plan(review, &sources, &stamper, &templates, &owned, is_edited);
    let mut record = next_record(review, &report, &plan, old);
    record.stamps = plan.template.stamps(&owned).names();
    record.depends_on = reader.kept().cloned().collect();
    let record_text = review.record_to_text(&record, stored_record.as_ref())?;

    explain(review, &report, &plan, stored_record.as_ref(), warnings);
    let mut receipt = report.receipt(plan.rolls, plan.decision == Decision::Wait);
    if review.settings_in_doubt {
        receipt.add(Finding::Unreadable, settings.settings_from.as_slice());
    }
    Ok(review.write(&templates, &plan.template, Some(&record_text), receipt))
}

/// A chart or controller that wrote a stamp before restamp took it over may, in this very request,
/// be changing it. With no fingerprint to go by, putting the stamp back would swallow that rollout.
fn heed_earlier_stamper(
    sources: &mut [Compared],
    stamper: &Stamper,
    templates: &Templates,
    owned: &StampNames,
    recorded: &StampNames,
) {
    let Some(stored) = &templates.stored else { return };
    let mut new_sources = sources.iter_mut().filter(|compared| compared.verdict == Verdict::New).peekable();
    if new_sources.peek().is_none() {
        return;
    }
    let (before, after) = (stored.stamps(owned), templates.requested.stamps(owned));
    for compared in new_sources {
        let Some(name) = stamper.name_of(compared.source) else { continue };
        let values = before.of_style(stamper.style).get(name).zip(after.of_style(stamper.style).get(name));
        let was_ours = recorded.annotations.contains(name) || recorded.env.contains(name);
        if !was_ours && values.is_some_and(|(before, after)| before != after) {
            compared.verdict = Verdict::Changed;
        }
    }
}

fn refusal(review: &Review, report: &Report, is_edited: bool) -> Option<String> {
    if review.is_audit {
        let stale = report.stale();
        return (!stale.is_empty())
            .then(|| format!("restamp: runs on stale configuration: {} changed", Sources(stale)));
    }
    is_edited.then(|| report.refusal(&review.settings)).flatten()
}

fn plan(
    review: &Review,
    sources: &[Compared],
    stamper: &Stamper,
    templates: &Templates,
    owned: &StampNames,
    is_edited: bool,
) -> Plan {
    let any = |verdict: Verdict| sources.iter().any(|compared| compared.verdict == verdict);
    let refresh = review.settings.refresh_stamps;
    let facts = Facts {
        is_create: review.stored.is_none(),
        is_held: review.hold().is_some(),
        is_blocked: any(Verdict::Blocking),
        has_changes: any(Verdict::Changed),
        is_edited,
    };
    let decision = decide(&facts, refresh);

    let mut template = templates.as_stored(owned, is_edited);
    if matches!(decision, Decision::Stamp | Decision::Roll) {
        let existing = template.stamps(owned);
        let mut stamps = stamper.current(sources, &existing, decision == Decision::Roll);
        // Under `onChange` a later webhook may undo the edit, so it cannot be relied on to roll.
        let edit_rolls = is_edited && refresh != Refresh::OnChange;
        if decision == Decision::Roll && stamps == existing && !edit_rolls {
            stamps.count_roll();
        }
        // Unedited and up to date, it must stay as stored even if a sidecar lacks the variables.
        if is_edited || stamps != existing {
            template.write(owned, &stamps);
        }
    }
    let starts_pods = templates.stored.as_ref() != Some(&template);
    Plan { decision, template, starts_pods, rolls: decision == Decision::Roll || (starts_pods && !is_edited) }
}

fn next_record(review: &Review, report: &Report, plan: &Plan, old: &Record) -> Record {
    let Report { sources, tracking } = report;
    let circumstances = Circumstances {
        changes_wait: plan.decision == Decision::Wait,
        starts_pods: plan.starts_pods,
        settings_in_doubt: review.settings_in_doubt,
    };
    let mut record = Record::default();
    record.rolls = old.rolls.wrapping_add(plan.rolls.into());
    record.incomplete = tracking.over_limit && (old.incomplete || plan.starts_pods);
    record.sources = sources
        .iter()
        .filter_map(|compared| Some((compared.source.clone(), compared.next_entry(circumstances)?)))
        .collect();
    for pattern in &tracking.patterns {
        let was_complete = old.patterns.get(pattern.as_str()) == Some(&true);
        let is_complete = was_complete || tracking.knows_matches_of(pattern) || plan.starts_pods;
        record.patterns.insert(pattern.as_str().to_owned(), is_complete);
    }
    if review.settings_in_doubt {
        // The live settings may track more than the static ones do.
        let others = old.sources.iter().filter(|(source, _)| !tracking.wants.contains_key(source));
        let room = MAX_SOURCES.saturating_sub(record.sources.len());
        record.sources.extend(others.take(room).map(|(source, entry)| (source.clone(), entry.clone())));
        for (pattern, is_complete) in &old.patterns {
            record.patterns.entry(pattern.clone()).or_insert(*is_complete);
        }
    }
    record
}

fn explain(review: &Review, report: &Report, plan: &Plan, stored_record: Option<&Record>, warnings: &mut Warnings) {
    let changed = report.with(Verdict::Changed);
    match plan.decision {
        Decision::Roll => warnings.add(Warning::Rolling(Sources(changed))),
        Decision::Wait if !changed.is_empty() => {
            warnings.add(Warning::Waiting(Sources(changed), review.hold().unwrap_or(Obstacle::MissingSource)));
        }
        _ if plan.rolls => warnings.add(Warning::Refreshing),
        _ => {}
    }
    let is_first = stored_record.is_none_or(|record| record.opted_out);
    if is_first || plan.rolls {
        review.workload.restart_obstacle(review.kind).into_iter().for_each(|warning| warnings.add(warning));
    }
    if plan.starts_pods {
        return;
    }
    if stored_record.is_none() && review.record_text.is_some() {
        warnings.add(Warning::RecordReplaced);
    }
    let new = report.with(Verdict::New);
    if !new.is_empty() || (is_first && report.sources.is_empty() && !report.tracking.over_limit) {
        warnings.add(Warning::NewlyTracked(Sources(new)));
    }
    let incomparable = report.with(Verdict::Incomparable);
    if !incomparable.is_empty() && !review.settings_in_doubt {
        warnings.add(Warning::Refingerprinted(Sources(incomparable)));
    }
}
