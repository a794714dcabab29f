//! A request's way through the policy, up to the fork between tracked and untracked workloads.

mod review;
mod tracked;
mod untracked;

use serde_json::value::RawValue;

use self::review::Review;
use crate::{
    Cluster, Response,
    intent::Intent,
    reading::Reader,
    receipt::{Finding, Receipt},
    request::{Payload, Request},
    settings::Settings,
    tracking,
    warning::{Cause, Warning, Warnings},
    workload::{Workload, template_path},
};

enum Outcome {
    Admit { object: Option<Box<RawValue>>, receipt: Receipt },
    Refuse(String),
}

impl Outcome {
    fn untouched() -> Self {
        Self::Admit { object: None, receipt: Receipt::of(Finding::Untracked) }
    }
}

/// Decides a request. `payload` is what Kubewarden sends: `{"request": …, "settings": …}`.
///
/// It never fails: what cannot be understood is admitted as it is, with a warning.
pub fn validate(payload: &[u8], cluster: &mut dyn Cluster) -> Response {
    let mut warnings = Warnings::default();
    let (outcome, is_touch) = match parse(payload) {
        Ok((request, settings)) => (admit(&request, settings, cluster, &mut warnings), request.is_touch()),
        Err(cause) => {
            warnings.add(Warning::BadRequest(cause));
            (Outcome::untouched(), false)
        }
    };
    match outcome {
        Outcome::Admit { object, receipt } => {
            // The receipt goes first, where the API server's cut cannot reach it.
            let mut lines = if is_touch { receipt.into_warnings() } else { Vec::new() };
            lines.extend(warnings.into_lines());
            Response { accepted: true, message: None, mutated_object: object, warnings: lines }
        }
        Outcome::Refuse(message) => {
            Response { accepted: false, message: Some(message), mutated_object: None, warnings: warnings.into_lines() }
        }
    }
}

fn parse(payload: &[u8]) -> Result<(Request<'_>, Settings), Cause> {
    let payload = str::from_utf8(payload).map_err(|error| Cause::new(&error))?;
    let payload: Payload = serde_json::from_str(payload).map_err(|error| Cause::new(&error))?;
    let settings = Settings::from_json(payload.settings.map_or("", RawValue::get).as_bytes());
    Ok((payload.request, settings.map_err(|error| Cause::new(&error))?))
}

fn admit(request: &Request, settings: Settings, cluster: &mut dyn Cluster, warnings: &mut Warnings) -> Outcome {
    let path = template_path(&request.kind.group, &request.kind.kind, &settings.workloads);
    let (Some(path), Some(object), true) = (path, &request.object, request.writes_object()) else {
        return Outcome::untouched();
    };
    let workload = match Workload::new(object, &path) {
        Ok(workload) if workload.is_being_deleted() => return Outcome::untouched(),
        Ok(workload) => workload,
        Err(shape) => {
            warnings.add(Warning::Misshapen(shape));
            return Outcome::untouched();
        }
    };
    // The audit scanner presents a stored object as new. It is then its own stored version.
    let is_audit =
        workload.record_text.is_some() && workload.has_resource_version() && request.is_unattributed_create();
    let stored = if is_audit { Some(object) } else { request.stored_object() };
    let mut stored = stored.and_then(|stored| Workload::new(stored, &path).ok());

    let namespace = request.namespace.clone().filter(|name| !name.is_empty()).or_else(|| workload.namespace());
    let mut reader = Reader::new(cluster, namespace.as_deref().unwrap_or_default());
    let (settings, settings_fault) = with_live_overrides(settings, &mut reader);
    let intent = Intent::of(&workload, &settings, warnings);
    let scope = tracking::scope(&workload, &intent, &settings);
    let record_text = stored.as_mut().and_then(|stored| stored.record_text.take());
    if scope.is_none() && record_text.is_none() {
        return Outcome::untouched();
    }

    let settings_in_doubt = settings_fault.is_some();
    settings_fault.into_iter().for_each(|fault| warnings.add(fault));
    let review =
        Review { kind: &request.kind, workload, stored, record_text, intent, settings, settings_in_doubt, is_audit };
    let outcome = match scope {
        Some(used_kinds) => tracked::admit(&review, &used_kinds, &mut reader, warnings),
        None if is_audit => Ok(Outcome::untouched()),
        None => untracked::admit(&review, warnings),
    };
    outcome.unwrap_or_else(|reason| {
        warnings.add(reason);
        review.leave_as_stored()
    })
}

fn with_live_overrides(settings: Settings, reader: &mut Reader) -> (Settings, Option<Warning>) {
    let Some(config_map) = settings.settings_from.clone() else {
        return (settings, None);
    };
    match settings.overridden_by(&config_map, reader) {
        Ok(live) => (live, None),
        Err(fault) => (settings, Some(Warning::UnusableSettings(config_map, Cause::new(&fault)))),
    }
}
