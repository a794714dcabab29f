//! A request's way through the steps.

use std::borrow::Cow;

use crate::{
    answer::Answer,
    decide::{Action, Facts, decide},
    host::{Cluster, Reader, Request, RequestType, Response},
    job,
    model::{
        errors::InvalidWorkload, settings::Settings, source::is_namespace_name, stamps::StampNames, warning::Warning,
    },
    pod,
    read::{self, Observations},
    status,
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
        Err(cause) => return Answer::untouched(vec![Warning::BadRequest(cause)]).into_response(),
    };
    if matches!(request.request_type, RequestType::AnsweredTouch | RequestType::UnsupportedTouch) {
        return Answer::untouched(Vec::new()).respond_to(&request);
    }
    let short_way = status::admit(&request, &settings).or_else(|| pod::admit(&request, &settings, cluster));
    short_way.unwrap_or_else(|| answer(&request, settings, cluster)).respond_to(&request)
}

fn answer(request: &Request, settings: Settings, cluster: &mut dyn Cluster) -> Answer {
    let mut submission = match Submission::of(request, &settings) {
        Ok(Some(submission)) => submission,
        other => {
            let mut answer = answer_non_workload(request, &settings, other.err());
            answer.warnings.extend(job::check_pins(request, &settings, cluster));
            return answer;
        }
    };
    let namespace = submission.namespace.clone();
    let mut reader = Reader::new(cluster, &namespace);
    let (settings, settings_error) = reader.live_settings(settings);
    let intent = Intent::of(&submission.requested, &settings).with_settings_error(settings_error);
    let mut answer = if intent.asks() || submission.has_record() {
        admit(&mut submission, &intent, &settings, &mut reader)
    } else {
        Answer::untracked(intent)
    };
    if submission.instruction().is_some() {
        answer.receipt.settings = reader.settings_id(&request.settings_text, &settings);
    }
    answer
}

/// For a request that is about no workload that could roll.
pub fn answer_non_workload(request: &Request, settings: &Settings, shape: Option<InvalidWorkload>) -> Answer {
    match Submission::of_job(request) {
        Some(job) => Answer::to_job(&job, settings),
        None => Answer::untouched(Vec::from_iter(shape.map(Warning::InvalidWorkload))),
    }
}

fn admit(submission: &mut Submission, intent: &Intent, settings: &Settings, reader: &mut Reader) -> Answer {
    let is_audit = *submission.request_type == RequestType::Audit;
    let not_stamped = |submission: &Submission, cause: Warning, owned: &StampNames| {
        let object = write::as_stored(submission, owned).filter(|_| !is_audit);
        Answer::not_stamped(submission, intent, settings, cause, object)
    };
    let mut facts = match gather(submission, intent, settings, reader) {
        Ok(facts) => facts,
        Err(cause) => return not_stamped(submission, cause, &submission.earlier_stamps()),
    };
    let mut decision = decide(&facts);
    if is_audit {
        return Answer::audited(&facts, &decision);
    }
    // Sources that are not tracked cost a look-up only when pods are about to need them.
    let missing_inputs =
        if decision.leads_to_a_restart() { read::prerequisites(&facts.tracking, reader) } else { Vec::new() };
    let unusable_copies = read::unusable_copies(decision.needed_copies(), reader);
    if !missing_inputs.is_empty() || !unusable_copies.is_empty() {
        drop(decision);
        facts.observations.missing_inputs.extend(missing_inputs);
        facts.observations.unusable_copies = unusable_copies;
        decision = decide(&facts);
    }
    if let Action::Refuse(refusal) = decision.action {
        return Answer::refused(&facts, &decision, refusal);
    }
    match write::decided(&facts, &decision) {
        Ok(object) => {
            let mut answer = Answer::admitted(&facts, &decision, object);
            let pinning = settings.pinning.as_ref().filter(|_| decision.asks_for_copies(&facts));
            answer.warnings.extend(pinning.and_then(|it| reader.find_copier(it, None)?.err()).map(Warning::NoCopies));
            answer
        }
        Err(cause) => not_stamped(facts.submission, cause, &decision.owned),
    }
}

/// Finds out what the workload tracks, and reads that.
pub fn gather<'a>(
    submission: &'a mut Submission,
    intent: &'a Intent,
    settings: &'a Settings,
    reader: &mut Reader,
) -> Result<Facts<'a>, Warning> {
    if submission.borrows_template() {
        return Err(Warning::WorkloadRef);
    }
    if !is_namespace_name(&submission.namespace) {
        return Err(Warning::InvalidWorkload(InvalidWorkload::NoNamespace));
    }
    let templates = submission.templates().map_err(Warning::InvalidWorkload)?;
    let uses = Uses::of(&templates.requested).map_err(Warning::InvalidWorkload)?;
    let mut tracking = Tracking::new(submission, intent, uses, settings);
    tracking.choose_pins(submission, &templates, intent, settings);
    let mut record = Cow::Borrowed(submission.baseline());
    let observations = Observations::take(&mut tracking, &mut record, settings, intent.style(settings), reader);
    if let Cow::Owned(rekeyed) = record {
        submission.rekeyed_record = Some(rekeyed);
    }
    Ok(Facts { submission, settings, intent, templates, tracking, observations })
}
