//! `restamp rollout history`: the versions of a source that copies still hold. It shows no Secret's values.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use restamp_policy::{pins::Pins, source::SourceKind};
use serde::Serialize;
use serde_json::json;
use similar::TextDiff;

use super::users::RolloutOptions;
use crate::{
    cmd::common::{
        answer::{Answer, BAD, Format, GOOD, HEADING, PLAIN, some_of, table},
        selection,
        statuses::Statuses,
    },
    evaluate::SourceRef,
    report::one_line,
    workload::{
        Stored, copies,
        pods::{self, PodState},
    },
};

/// A diff of two large values that have little in common is then only approximate.
const DIFF_TIME: std::time::Duration = std::time::Duration::from_secs(1);

#[derive(clap::Args)]
pub(crate) struct HistoryOptions {
    /// A ConfigMap or Secret, such as configmap/app
    #[arg(value_name = "SOURCE", required = true, num_args = 1..=2)]
    source: Vec<String>,
    /// Show the lines that each version of a ConfigMap changed; of a Secret, only the names of its keys
    #[arg(long)]
    diff: bool,
    #[command(flatten)]
    common: RolloutOptions,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct VersionRow {
    namespace: String,
    version: String,
    /// The source holds it now.
    current: bool,
    time: Option<String>,
    writer: Option<String>,
    /// Since the version before. `None` for the oldest.
    changed_keys: Option<Vec<String>>,
    workloads: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    diff: Option<String>,
}

/// For each source, the workloads that run each of its versions.
type UsersByVersion = BTreeMap<SourceRef, BTreeMap<String, Vec<String>>>;

pub(super) async fn run(options: HistoryOptions) -> Result<Answer> {
    let (source, format) = (selection::source(&options.source)?, options.common.output);
    let mut statuses = options.common.connect(Some(&source)).await?;
    let mut users = UsersByVersion::from_iter(
        statuses.connection.namespaces.iter().map(|it| (SourceRef::of(&source, it), BTreeMap::new())),
    );
    for workload in statuses.list().await? {
        add_user(&mut users, &SourceRef::of(&source, &workload.id.namespace), &workload, &mut statuses).await;
    }

    let mut versions = Vec::new();
    for (source_ref, mut users) in users {
        let copies = match copies::list(&statuses.connection.client, &source_ref.namespace, &source).await {
            Ok(copies) => copies,
            Err(error) => {
                statuses.remarks.add_error(&format!("cannot list the copies of {source_ref}"), &error);
                continue;
            }
        };
        let present = statuses.evaluator.present_version(&source_ref).await;
        for (index, copy) in copies.iter().enumerate() {
            let before = index.checked_sub(1).map(|index| &copies[index].data);
            versions.push(VersionRow {
                namespace: source_ref.namespace.clone(),
                version: copy.version.clone(),
                current: present.as_ref() == Some(&copy.version),
                time: copy.written.map(|time| time.to_string()),
                writer: copy.writer.clone(),
                changed_keys: before.map(|before| changed_keys(before, &copy.data)),
                workloads: users.remove(&copy.version).unwrap_or_default(),
                diff: before.filter(|_| options.diff).map(|before| diff(source.kind(), before, &copy.data)),
            });
        }
    }

    let mut remarks = statuses.remarks;
    if versions.is_empty() && remarks.errors.is_empty() {
        let scope = statuses.connection.scope_name();
        remarks.add_note(format!(
            "no copies of {source} are kept in {scope}; they are made only for workloads that pin it"
        ));
    }
    let text = match format {
        Format::Table => page(&versions),
        Format::Json => remarks.with_json(json!({"versions": versions})),
    };
    Ok(Answer { text, remarks, has_findings: false })
}

/// By its pods, since a rollout runs two versions. Where it has none to look at, by its template.
async fn add_user(users: &mut UsersByVersion, source_ref: &SourceRef, workload: &Stored, statuses: &mut Statuses) {
    let Some(source) = source_ref.seen_from(&workload.id.namespace) else { return };
    let Some(of_template) = Pins::of(workload.template()).version(&source).map(String::from) else { return };
    let pods = pods::list(&statuses.connection.client, workload).await;
    let mut pods = pods
        .inspect_err(|error| statuses.remarks.add_unchecked("the versions of pods", error))
        .ok()
        .flatten()
        .unwrap_or_default();
    pods.retain(|pod| pod.state != PodState::Terminating);
    let mut versions = BTreeSet::from_iter(pods.iter().filter_map(|pod| pod.pins.version(&source)).map(String::from));
    versions.extend(pods.is_empty().then_some(of_template));
    let name = if workload.id.namespace == source_ref.namespace { workload.id.path() } else { workload.id.to_string() };
    let by_version = users.entry(source_ref.clone()).or_default();
    for version in versions {
        by_version.entry(version).or_default().push(name.clone());
    }
}

fn changed_keys(before: &BTreeMap<String, String>, after: &BTreeMap<String, String>) -> Vec<String> {
    let keys = BTreeSet::from_iter(before.keys().chain(after.keys()));
    keys.into_iter().filter(|key| before.get(*key) != after.get(*key)).cloned().collect()
}

fn diff(kind: SourceKind, before: &BTreeMap<String, String>, after: &BTreeMap<String, String>) -> String {
    let of_key = |key: String| {
        let (old, new) = (before.get(&key), after.get(&key));
        let verb = match (old, new) {
            (None, _) => "added",
            (_, None) => "removed",
            _ => "changed",
        };
        let [old, new] =
            [old, new].map(|value| value.filter(|_| kind == SourceKind::ConfigMap).map_or("", String::as_str));
        let lines = TextDiff::configure().timeout(DIFF_TIME).diff_lines(old, new);
        format!("key {key} {verb}\n{}", lines.unified_diff().missing_newline_hint(false))
    };
    changed_keys(before, after).into_iter().map(of_key).collect()
}

fn page(versions: &[VersionRow]) -> String {
    let cells = |version: &VersionRow| {
        let or_dash = |text: Option<String>| text.unwrap_or("-".to_owned());
        let name = if version.current { format!("{} (current)", version.version) } else { version.version.clone() };
        let (time, writer) = (or_dash(version.time.clone()), or_dash(version.writer.clone()));
        let keys = or_dash(version.changed_keys.as_deref().map(some_of));
        (PLAIN, [version.namespace.clone(), name, time, writer, keys, some_of(&version.workloads)])
    };
    let mut page =
        table(["NAMESPACE", "VERSION", "TIME", "WRITER", "CHANGED KEYS", "RUN BY"], versions.iter().map(cells));
    for VersionRow { namespace, version, diff, .. } in versions {
        let Some(diff) = diff else { continue };
        page += &format!("\n{HEADING}{namespace} {}{HEADING:#}\n", one_line(version));
        for line in diff.lines() {
            let style = match line.chars().next() {
                Some('+') => GOOD,
                Some('-') => BAD,
                _ => PLAIN,
            };
            page += &format!("{style}{}{style:#}\n", one_line(line));
        }
    }
    page
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case(
        SourceKind::ConfigMap,
        "key a changed\n@@ -1,2 +1,2 @@\n same\n-old\n+new\nkey b removed\n@@ -1 +0,0 @@\n-gone\n"
    )]
    #[case(SourceKind::Secret, "key a changed\nkey b removed\n")]
    fn a_diff_has_a_config_maps_lines_and_only_a_secrets_keys(#[case] kind: SourceKind, #[case] expected: &str) {
        let [before, after] = [json!({"a": "same\nold", "b": "gone", "c": "1"}), json!({"a": "same\nnew", "c": "1"})]
            .map(|data| serde_json::from_value(data).unwrap());
        assert_eq!(diff(kind, &before, &after), expected);
    }
}
