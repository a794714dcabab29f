//! A SecretProviderClass against its entry in the record.
//!
//! Each pod reports the versions that it has mounted. They disagree while a rotation or a rollout is
//! under way, and versions have no order. So only a report that the driver has rewritten while its pod
//! ran can be a change, and only if it is not one that older pods were known to have at the last rollout.

use std::collections::BTreeSet;

use super::Diff;
use crate::{
    model::{
        fingerprint::Fingerprint,
        limits::{MAX_MOUNTS, MAX_UNSHARED_ROTATIONS},
        record::{Entry, Mount, Rotation, Seen},
    },
    read::PodReport,
};

/// A pod's report, with what the record adds to it.
struct Pod<'a> {
    report: &'a PodReport,
    mount: Option<Mount>,
    /// Whether the driver has rewritten the report since this pod started.
    is_rotated: bool,
    /// Whether the pod started after the record's digest was seen.
    is_newer: bool,
}

/// How the reports compare, and what the entry becomes once the pods have that.
pub fn compare(reports: &[PodReport], recorded: &Entry) -> (Diff, Option<(Fingerprint, Rotation)>) {
    let seen = recorded.seen.fingerprint();
    let mut earlier = recorded.rotation.clone().unwrap_or_default();
    let pods: Vec<Pod> = reports.iter().map(|report| Pod::of(report, &earlier)).collect();
    let is_seen = |pod: &Pod| seen.is_some_and(|seen| seen.digest() == pod.report.digest);
    let digests: BTreeSet<&str> = reports.iter().map(|report| report.digest.as_str()).collect();
    let pods_agree =
        digests.len() < pods.len() || pods.iter().any(|pod| pod.is_newer && !pod.is_rotated && is_seen(pod));
    if pods_agree {
        (earlier.unshared, earlier.remounted) = (0, false);
    }

    let is_past = |pod: &Pod| earlier.past.contains(&pod.report.digest);
    let lags = |pod: &Pod| is_past(pod) && !pod.is_newer;
    let rotated = newest(pods.iter().filter(|pod| pod.is_rotated && !is_seen(pod) && !lags(pod)));
    // The report of a pod that has ended stays on a past version, and shows no disagreement.
    let pods_disagree = !pods_agree && (earlier.remounted || pods.iter().filter(|pod| !is_past(pod)).count() > 1);
    if rotated.is_some() && pods_disagree {
        earlier.unshared = earlier.unshared.saturating_add(1).min(MAX_UNSHARED_ROTATIONS);
    }
    let unchanged = |rotation: Rotation| (Diff::Unchanged, seen.map(|seen| (seen.clone(), rotation)));
    let (diff, now) = match (&recorded.seen, rotated) {
        (Seen::Unread | Seen::Skipped, _) => (Diff::New, newest(pods.iter())),
        // The entry stands still too, or each poll of each pod would write the workload.
        _ if earlier.is_per_pod() => return unchanged(earlier),
        (_, Some(_)) => (Diff::Changed, rotated),
        _ if pods.is_empty() || pods.iter().any(is_seen) => {
            return unchanged(Rotation { mounts: earlier.mounts.as_ref().map(|_| mounts(&pods)), ..earlier });
        }
        // Every pod that had it is gone, and the others started on what they report.
        _ => (Diff::NoEffect, newest(pods.iter())),
    };
    let entry = now.map(|now| {
        let rotation = Rotation {
            past: digests.iter().filter(|digest| **digest != now.digest).map(|digest| (*digest).to_owned()).collect(),
            up_to: reports.iter().map(|report| &report.created).max().cloned().unwrap_or_default(),
            mounts: Some(mounts(&pods).into_iter().map(|mount| Mount { newer: false, ..mount }).collect()),
            remounted: diff == Diff::NoEffect && seen.is_some() && !pods_agree,
            unshared: earlier.unshared,
        };
        (Fingerprint::of_report(&now.digest), rotation)
    });
    (diff, entry)
}

impl<'a> Pod<'a> {
    fn of(report: &'a PodReport, earlier: &Rotation) -> Self {
        let PodReport { id, generation, .. } = report;
        let known = earlier.mounts.iter().flatten().find(|mount| mount.report == *id);
        let mount = report.pod.clone().map(|pod| match known {
            // A list may lag behind the record.
            Some(known) if *generation <= known.last => known.clone(),
            Some(known) if pod == known.pod => Mount { last: *generation, ..known.clone() },
            // Taking the report over was one rewrite. Any other that went unseen may be a rotation.
            Some(known) => Mount { report: id.clone(), pod, first: known.last + 1, last: *generation, newer: true },
            None => Mount { report: id.clone(), pod, first: 1, last: *generation, newer: false },
        });
        Self {
            report,
            is_rotated: *generation > mount.as_ref().map_or(1, |mount| mount.first),
            is_newer: report.created > earlier.up_to || mount.as_ref().is_some_and(|mount| mount.newer),
            mount,
        }
    }
}

fn newest<'a, 'p: 'a>(pods: impl Iterator<Item = &'a Pod<'p>>) -> Option<&'p PodReport> {
    pods.max_by_key(|pod| (pod.is_newer, &pod.report.created, &pod.report.digest)).map(|pod| pod.report)
}

/// In an order of their own, since that of a list may change.
fn mounts(pods: &[Pod]) -> Vec<Mount> {
    let sorted: BTreeSet<&Mount> = pods.iter().filter_map(|pod| pod.mount.as_ref()).collect();
    sorted.into_iter().take(MAX_MOUNTS).cloned().collect()
}
