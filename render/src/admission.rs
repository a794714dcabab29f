//! One manifest through the policy's core, as if it were created beside the others.

use std::fmt;

use anyhow::{Result, bail};
use restamp_policy::{
    LookupError,
    evaluate::{SourceEvaluation, SourceState, evaluate},
    record,
    settings::Settings,
    source::{Origin, SourceId},
};
use serde_json::{Value, json};

use crate::{
    bundle::Bundle,
    manifest::{Manifest, Packed},
};

/// Kubernetes and OpenShift create these, so no manifest holds them.
const IN_EVERY_NAMESPACE: [&str; 2] = ["configmap/kube-root-ca.crt", "configmap/openshift-service-ca.crt"];

/// A line about one object.
pub enum Remark {
    /// Something that the user should fix or check.
    Warning(String),
    /// Something that may well be meant.
    Note(String),
}

impl Remark {
    pub(crate) fn text(&self) -> &str {
        let (Self::Warning(text) | Self::Note(text)) = self;
        text
    }
}

impl fmt::Display for Remark {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Warning(text) => write!(formatter, "warning: {text}"),
            Self::Note(text) => write!(formatter, "note: {text}"),
        }
    }
}

pub struct Admission<'a> {
    bundle: Bundle,
    settings: &'a Value,
    parsed: Settings,
    namespace: &'a str,
}

pub struct Admitted {
    pub remarks: Vec<Remark>,
    pub has_stamps: bool,
    /// A Secret among the manifests that has no stamp, since only the cluster has the key of its digest.
    pub unkeyed_secret: Option<SourceId>,
}

impl<'a> Admission<'a> {
    pub fn new(manifests: &[Packed], settings: &'a Value, namespace: &'a str) -> Result<Self> {
        let parsed = Settings::from_json(settings)?;
        let mut bundle = Bundle::new(parsed.settings_from());
        manifests.iter().try_for_each(|packed| bundle.add(&packed.unpack(), namespace))?;
        Ok(Self { bundle, settings, parsed, namespace })
    }

    /// Writes the stamps. An error is the policy's refusal.
    pub fn admit(&mut self, manifest: &mut Manifest) -> Result<Admitted> {
        // The record belongs to the cluster. The policy would trust an exported one, and a new one
        // would differ from the cluster's and show as drift.
        let annotations = manifest.object["metadata"].get("annotations").cloned();
        take_record(&mut manifest.object);
        let response = restamp_policy::validate(self.creation(manifest).as_bytes(), &mut self.bundle);
        if let Some(refusal) = response.refusal {
            bail!(about(manifest, &refusal));
        }
        let (absences, others): (Vec<_>, Vec<_>) = response.warnings.iter().partition(|line| tells_of_absence(line));
        let has_other_warnings = !others.is_empty();
        let mut remarks = if absences.is_empty() { Vec::new() } else { self.absences(manifest) };
        remarks.extend(others.into_iter().map(|warning| Remark::Warning(about(manifest, warning))));
        let unkeyed_secret = if has_other_warnings { self.unkeyed_secret(manifest) } else { None };
        if let Some(stamped) = response.object {
            manifest.object = stamped;
        }
        let record = take_record(&mut manifest.object).unwrap_or_default();
        if let Some(metadata) = manifest.object.get_mut("metadata").and_then(Value::as_object_mut) {
            metadata.remove("annotations");
            metadata.extend(annotations.map(|annotations| ("annotations".to_owned(), annotations)));
        }
        let has_stamps = ["annotations", "env"].iter().any(|style| record["stamps"][style].get(0).is_some());
        Ok(Admitted { remarks, has_stamps, unkeyed_secret })
    }

    fn unreadable_sources(&mut self, manifest: &Manifest) -> Vec<SourceEvaluation> {
        let mut placed = manifest.object.clone();
        if let metadata @ (Value::Object(_) | Value::Null) = &mut placed["metadata"] {
            metadata["namespace"] = manifest.namespace_or(self.namespace).into();
        }
        let sources = evaluate(&placed, &self.parsed, &mut self.bundle, &[]).into_iter().flat_map(|it| it.sources);
        sources.filter(|found| found.state == SourceState::Unreadable).collect()
    }

    fn unkeyed_secret(&mut self, manifest: &Manifest) -> Option<SourceId> {
        let namespace = manifest.namespace_or(self.namespace);
        let mut unreadable = self.unreadable_sources(manifest).into_iter().map(|found| found.source);
        unreadable.find(|source| source.origin() == Origin::Secret && self.bundle.has(source, namespace))
    }

    /// The sources that are not among the manifests. The policy's own warning does not say which are required.
    fn absences(&mut self, manifest: &Manifest) -> Vec<Remark> {
        let namespace = manifest.namespace_or(self.namespace);
        let unreadable = self.unreadable_sources(manifest).into_iter();
        let absent = unreadable.filter(|found| !self.bundle.has(&found.source, namespace));
        // A class's content is in no manifest, so its absence is nothing to fix.
        let (classes, absent): (Vec<_>, Vec<_>) =
            absent.partition(|found| found.source.origin() == Origin::SecretProviderClass);
        let (published, absent): (Vec<_>, Vec<_>) =
            absent.into_iter().partition(|found| IN_EVERY_NAMESPACE.contains(&found.source.as_str()));
        let (required, optional): (Vec<_>, Vec<_>) = absent.into_iter().partition(|found| found.required);
        let line = |sources: &[SourceEvaluation], cause: &str| {
            let names = Vec::from_iter(sources.iter().map(|found| found.source.to_string())).join(", ");
            (!names.is_empty()).then(|| format!("{manifest}: cannot read {names}: {cause}"))
        };
        let cause = LookupError::NotAtHand;
        let remarks = [
            line(&required, &format!("{cause}; required, so no pod starts unless the cluster has it"))
                .map(Remark::Warning),
            line(&optional, &format!("{cause}; optional")).map(Remark::Note),
            line(&published, "the cluster publishes it in every namespace, so it is left to the policy")
                .map(Remark::Note),
            line(&classes, "only a cluster has its versions, so it is left to the policy").map(Remark::Note),
        ];
        remarks.into_iter().flatten().collect()
    }

    /// What Kubewarden would send.
    fn creation(&self, manifest: &Manifest) -> String {
        let kind = json!({"group": manifest.group(), "kind": manifest.kind()});
        let (namespace, object) = (json!(manifest.namespace_or(self.namespace)), &manifest.object);
        let request =
            format_args!(r#"{{"operation":"CREATE","kind":{kind},"namespace":{namespace},"object":{object}}}"#);
        format!(r#"{{"request":{request},"settings":{}}}"#, self.settings)
    }
}

fn about(manifest: &Manifest, line: &str) -> String {
    format!("{manifest}: {}", line.trim_start_matches("restamp: "))
}

fn tells_of_absence(warning: &str) -> bool {
    let cause = warning.strip_prefix("restamp: cannot read ").and_then(|rest| rest.split_once(": "));
    cause.is_some_and(|(_, cause)| cause == LookupError::NotAtHand.to_string())
}

fn take_record(object: &mut Value) -> Option<Value> {
    let record = object.pointer_mut("/metadata/annotations")?.as_object_mut()?.remove(record::ANNOTATION)?;
    serde_json::from_str(record.as_str()?).ok()
}
