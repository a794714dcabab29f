//! A request's way through the steps.

use crate::{
    answer::Answer,
    decide::{Action, Facts, decide},
    host::{Cluster, Occasion, Reader, Request, Response},
    model::{fault::Misshapen, settings::Settings, source::is_namespace_name, stamps::StampNames, warning::Warning},
    read::{self, Sightings},
    track::{Intent, Tracking},
    workload::{Submission, Uses},
    write,
};

/// Decides a request. `payload` is what Kubewarden sends: `{"request": …, "settings": …}`.
///
/// It never fails: what cannot be understood is admitted as it is, with a warning.
pub fn validate(payload: &[u8], cluster: &mut dyn Cluster) -> Response {
    let (request, settings) = match Request::parse(payload) {
        Ok(parsed) => parsed,
        Err(cause) => return Answer::untouched(vec![Warning::BadRequest(cause)]).into_response(&Occasion::Write, None),
    };
    let submission = match Submission::of(&request, &settings) {
        Ok(Some(submission)) => submission,
        other => return bystander(&request, &settings, other.err()).into_response(&request.occasion(), None),
    };
    let mut reader = Reader::new(cluster, &submission.namespace);
    let (settings, settings_fault) = reader.live_settings(settings);
    let intent = Intent::of(&submission.requested, &settings).under(settings_fault);
    let is_probe = submission.purpose().is_some() && request.is_dry_run();
    let settings_id = is_probe.then(|| reader.settings_id(request.settings_text, &settings));
    let answer = if intent.asks() || submission.has_record() {
        admit(&submission, &intent, &settings, &mut reader)
    } else {
        Answer::untracked(intent)
    };
    answer.into_response(&submission.occasion, settings_id)
}

/// For a request that is about no workload that could roll.
pub fn bystander(request: &Request, settings: &Settings, shape: Option<Misshapen>) -> Answer {
    match Submission::of_job(request) {
        Some(job) => Answer::to_job(&job, settings),
        None => Answer::untouched(Vec::from_iter(shape.map(Warning::Misshapen))),
    }
}

fn admit(submission: &Submission, intent: &Intent, settings: &Settings, reader: &mut Reader) -> Answer {
    let is_audit = submission.occasion == Occasion::Audit;
    let stalled = |cause: Warning, owned: &StampNames| {
        Answer::stalled(submission, intent, settings, cause, write::as_stored(submission, owned).filter(|_| !is_audit))
    };
    let mut facts = match gather(submission, intent, settings, reader) {
        Ok(facts) => facts,
        Err(cause) => return stalled(cause, &submission.earlier_stamps()),
    };
    let mut decision = decide(&facts);
    if is_audit {
        return Answer::audited(&facts, &decision);
    }
    // Sources that are not tracked cost a look-up only when pods are about to need them.
    let lacks = if decision.leads_to_a_restart() { read::prerequisites(&facts.tracking, reader) } else { Vec::new() };
    if !lacks.is_empty() {
        drop(decision);
        facts.sightings.lacks.extend(lacks);
        decision = decide(&facts);
    }
    if let Action::Refuse(refusal) = decision.action {
        return Answer::refused(&facts, &decision, refusal);
    }
    match write::decided(&facts, &decision) {
        Ok(object) => Answer::admitted(&facts, &decision, object),
        Err(cause) => stalled(cause, &decision.owned),
    }
}

/// Finds out what the workload tracks, and reads that.
pub fn gather<'a>(
    submission: &'a Submission,
    intent: &'a Intent,
    settings: &'a Settings,
    reader: &mut Reader,
) -> Result<Facts<'a>, Warning> {
    if submission.borrows_template() {
        return Err(Warning::WorkloadRef);
    }
    if !is_namespace_name(&submission.namespace) {
        return Err(Warning::Misshapen(Misshapen::NoNamespace));
    }
    let templates = submission.templates().map_err(Warning::Misshapen)?;
    let uses = Uses::of(&templates.requested).map_err(Warning::Misshapen)?;
    let mut tracking = Tracking::new(submission, intent, uses, settings);
    let sightings = Sightings::take(&mut tracking, submission.baseline(), settings, intent.style(settings), reader);
    Ok(Facts { submission, settings, intent, templates, tracking, sightings })
}
