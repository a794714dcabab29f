//! A workload's last rollouts and their causes, from the revisions that its controller keeps.

use std::collections::{BTreeMap, BTreeSet};

use restamp_policy::{source::SourceId, workload::TemplateParts};
use serde::Serialize;
use serde_json::Value;

use crate::{
    evaluate::StampSources,
    workload::{Stored, revisions::Revision},
};

const SHOWN: usize = 10;

/// Controllers label the copy of a template that they keep.
const REVISION_LABELS: [&str; 2] = ["pod-template-hash", "rollouts-pod-template-hash"];
const RESTARTED_AT: &str = "kubectl.kubernetes.io/restartedAt";

#[derive(Clone, Debug, PartialEq, Serialize)]
pub(super) struct PastRollout {
    pub revision: u64,
    /// `None` where a controller took an older revision up again, and kept no time for that.
    pub time: Option<String>,
    pub cause: String,
    /// The sources that are known to have changed.
    pub sources: Vec<String>,
}

/// The newest first.
pub(super) fn rollouts(
    workload: &Stored,
    revisions: &BTreeMap<u64, Revision>,
    stamps: &StampSources,
) -> Vec<PastRollout> {
    let rollout = |(&revision, this): (&u64, &Revision)| {
        let (cause, sources) = match revisions.get(&revision.wrapping_sub(1)) {
            Some(previous) => {
                let first = this.record.as_ref().map_or(&[][..], |record| &record.stamped_for);
                cause(&Parts::of(workload, &previous.template), &Parts::of(workload, &this.template), stamps, first)
            }
            None if revision == 1 => ("created".to_owned(), Vec::new()),
            None => ("not known: the revision before it is gone".to_owned(), Vec::new()),
        };
        PastRollout { revision, time: this.time.map(|time| time.to_string()), cause, sources }
    };
    revisions.iter().rev().take(SHOWN).map(rollout).collect()
}

/// `first` are the sources that the record names for a first rollout.
fn cause(before: &Parts, after: &Parts, stamps: &StampSources, first: &[SourceId]) -> (String, Vec<String>) {
    let is_edited = before.rest != after.rest;
    let is_restarted = before.restarted_at != after.restarted_at;
    let names = BTreeSet::from_iter(before.stamps.keys().chain(after.stamps.keys()));
    let differing = names.into_iter().filter(|name| before.stamps.get(*name) != after.stamps.get(*name));
    let (changed, come_or_gone): (Vec<_>, Vec<_>) =
        differing.partition(|name| before.stamps.contains_key(*name) && after.stamps.contains_key(*name));
    // Stamps also come and go with an edit, and all at once with an adopted workload's first rollout.
    let telling = if changed.is_empty() && !is_edited && !is_restarted { come_or_gone } else { changed };
    let is_first = before.stamps.is_empty() && (telling.len() > 1 || !first.is_empty());
    let sources =
        if is_first { first.iter().map(ToString::to_string).collect() } else { stamps.of(telling.iter().copied()) };

    let causes = [
        (!sources.is_empty()).then(|| format!("{} changed", sources.join(", "))),
        (sources.is_empty() && !telling.is_empty()).then(|| "configuration changed".to_owned()),
        is_edited.then(|| "the template was edited".to_owned()),
        is_restarted.then(|| "kubectl rollout restart".to_owned()),
    ];
    (Vec::from_iter(causes.into_iter().flatten()).join("; "), sources)
}

/// A template, taken apart by who writes what.
struct Parts {
    stamps: BTreeMap<String, String>,
    restarted_at: Option<Value>,
    /// The labels, the annotations and the spec.
    rest: [Value; 3],
}

impl Parts {
    fn of(workload: &Stored, template: &Value) -> Self {
        let TemplateParts { stamps, user } = workload.parts_of(template);
        let [mut labels, mut annotations] =
            ["labels", "annotations"].map(|field| user["metadata"][field].as_object().cloned().unwrap_or_default());
        labels.retain(|name, _| !REVISION_LABELS.contains(&name.as_str()));
        let restarted_at = annotations.remove(RESTARTED_AT);
        Self { stamps, restarted_at, rest: [labels.into(), annotations.into(), user["spec"].clone()] }
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;
    use serde_json::json;

    use super::*;
    use crate::workload::WorkloadId;

    /// Its template has the stamps on record, and a checksum of the chart's in the form of one.
    fn workload() -> Stored {
        let record =
            json!({"v": 1, "stamps": {"annotations": ["checksum/configmap-app"], "env": ["FABRIC8_DB_SECRET"]}});
        let template = template("checksum/configmap-app=z FABRIC8_DB_SECRET=z checksum/secret-chart=z");
        let object = json!({"metadata": {"annotations": {"restamp/record": record.to_string()}}, "spec": {"template": template}});
        Stored::of(&WorkloadId::for_tests("Deployment", "shop", "web").resource, object)
    }

    /// From words such as `image=2 FABRIC8_DB_SECRET=a updatedHash=b`.
    fn template(words: &str) -> Value {
        let mut template =
            json!({"metadata": {"labels": {"pod-template-hash": words}}, "spec": {"containers": [{"image": "1"}]}});
        for (name, value) in words.split_whitespace().filter_map(|word| word.split_once('=')) {
            let container = &mut template["spec"]["containers"][0];
            match name {
                "image" => container["image"] = value.into(),
                "FABRIC8_DB_SECRET" => container["env"] = json!([{"name": name, "value": value}]),
                _ => template["metadata"]["annotations"][name] = value.into(),
            }
        }
        template
    }

    #[rstest]
    #[case::annotation("checksum/configmap-app=a", "checksum/configmap-app=b", "configmap/app changed")]
    #[case::variable("FABRIC8_DB_SECRET=a", "FABRIC8_DB_SECRET=b", "secret/db changed")]
    #[case::combined("updatedHash=a", "updatedHash=b", "configuration changed")]
    #[case::appeared("updatedHash=a", "updatedHash=a FABRIC8_DB_SECRET=b", "secret/db changed")]
    #[case::first_stamps("", "checksum/configmap-app=a FABRIC8_DB_SECRET=b", "configuration changed")]
    #[case::stamped_with_an_edit("", "image=2 FABRIC8_DB_SECRET=b", "the template was edited")]
    #[case::of_a_source_since_dropped("checksum/secret-old=a", "checksum/secret-old=b", "configuration changed")]
    #[case::a_charts_checksum("checksum/config=a", "checksum/config=b", "the template was edited")]
    #[case::one_in_the_form_of_a_stamp("checksum/secret-chart=a", "checksum/secret-chart=b", "the template was edited")]
    #[case::both("FABRIC8_DB_SECRET=a", "image=2 FABRIC8_DB_SECRET=b", "secret/db changed; the template was edited")]
    #[case::restart("", "kubectl.kubernetes.io/restartedAt=now updatedHash=a", "kubectl rollout restart")]
    fn a_cause_is_what_differs(#[case] before: &str, #[case] after: &str, #[case] expected: &str) {
        let stamps = [("checksum/configmap-app", "configmap/app"), ("FABRIC8_DB_SECRET", "secret/db")];
        let stamps = StampSources(stamps.map(|(name, source)| (name.to_owned(), vec![source.to_owned()])).into());
        let [before, after] = [before, after].map(|words| Parts::of(&workload(), &template(words)));
        assert_eq!(cause(&before, &after, &stamps, &[]).0, expected);
    }
}
