//! A check's series that names no pod may be the doing of any workload in the namespace. This finds the other workloads
//! there that run the content on trial.

use std::{collections::BTreeMap, time::Duration};

use restamp_policy::record::{Doubt, Verdict};

use super::member::{Member, Tried};
use crate::workload::Key;

/// What one workload's neighbours mean for such a series.
#[derive(Default)]
pub struct Neighbours {
    /// The workload was rolled back, and one that had not passed before stays on the content. So a series that goes on
    /// does not acquit the content.
    pub stay_on_content: bool,
    /// The ids of the series that a neighbour was excused for, since its spec was edited too. They may have begun before
    /// this workload took the content, and still count against it.
    pub suspects: Vec<String>,
}

/// For each member that it concerns. A series is suspect only for `limit`, so that a person can resume the change.
pub fn find(members: &[Member], limit: Duration) -> BTreeMap<Key, Neighbours> {
    let trials = || members.iter().flat_map(|member| member.trials.iter().map(move |tried| (member.key, tried)));
    let mut found: BTreeMap<Key, Neighbours> = BTreeMap::new();
    for (key, Tried { content, trial: troubled, .. }) in trials().filter(|(_, it)| it.trial.series.is_some()) {
        let mut neighbours = trials().filter(|(other, it)| {
            let has_content = it.content.name() == content.name() && it.content.is_of_one_change_with(content);
            other.namespace == key.namespace && has_content && !it.trial.rolled_back
        });
        if troubled.rolled_back {
            let has_passed_before =
                |it: &Tried| it.trial.verdict == Verdict::Passed && it.trial.passed_at <= Some(troubled.at);
            found.entry(key.clone()).or_default().stay_on_content |= neighbours.any(|(_, it)| !has_passed_before(it));
        } else if troubled.doubt == Some(Doubt::SpecEdited) {
            for (neighbour, _) in neighbours.filter(|(_, it)| it.trial.at <= troubled.at + limit.as_secs()) {
                found.entry(neighbour.clone()).or_default().suspects.extend(troubled.series.clone());
            }
        }
    }
    found
}
