//! What a canary's pods show. Its new pods are the evidence, and its old ones the control.

use jiff::Timestamp;
use restamp_policy::record::{Trial, Verdict, Versions};
use serde_json::Value;

use super::control::{self, Baseline, Crash};
use crate::workload::{
    Stored,
    pods::{self, Pod, PodState},
    text, window,
};

#[derive(Clone, Debug, PartialEq)]
pub enum Evidence {
    /// A new pod keeps crashing.
    Crashing(String),
    /// A new pod is no longer ready.
    Collapsed(String),
    /// New pods are not ready, and nor are those on the good version.
    Outage,
    /// This new pod has not become ready yet.
    NotReady(String),
    /// New pods cannot start, for a reason that no configuration causes.
    Blocked(String),
    /// The same while they wait for a node, which an autoscaler takes minutes to add.
    NoNode(String),
    /// The same, and only a person can end it.
    NeedsAPerson(String),
    /// The workload has all its pods, and no further one may be evicted for now.
    RestartWaits,
    NoNewPods,
    /// No new pod gives cause for concern.
    Progressing,
    /// The pods cannot be listed.
    Unknown,
}

pub enum Inspection {
    Found(Evidence, Vec<Crash>),
    /// This pod failed on earlier content, and the workload's controller waits for it for ever.
    InTheWay(Box<Pod>),
}

impl Inspection {
    pub fn of(workload: &Stored, pods: Vec<Pod>, trial: &Trial, baseline: &Baseline) -> Self {
        let (stamps, released) =
            (workload.stamps(), Timestamp::from_second(trial.at.cast_signed()).unwrap_or_default());
        // A restart through `restartAt` leaves the template as it is.
        let restart_at = text(&workload.spec()["restartAt"]).parse::<Timestamp>().ok();
        let is_restarted =
            restart_at.is_some_and(|at| at >= released) || (stamps.is_empty() && workload.has_pending_restart());
        let is_new = |pod: &Pod| pod.has_stamps(&stamps) && !(is_restarted && pod.created < released);
        let is_terminating = pods.iter().any(|pod| pod.state == PodState::Terminating);
        let (new, old): (Vec<Pod>, Vec<Pod>) =
            pods.into_iter().filter(|pod| pod.state != PodState::Terminating).partition(is_new);

        let has_all_pods = (new.len() + old.len()) as u64 >= workload.health().desired;
        let evidence = of_new_pods(&new, workload, trial, baseline).unwrap_or_else(|| {
            match cannot_create_pods(&workload.object["status"]) {
                Some(cause) => Evidence::Blocked(cause),
                None if window::restart_waits(workload.changes()) && has_all_pods && !is_terminating => {
                    Evidence::RestartWaits
                }
                None if new.is_empty() && !is_terminating => Evidence::NoNewPods,
                None => Evidence::Progressing,
            }
        });
        let is_trouble = matches!(evidence, Evidence::Crashing(_) | Evidence::Collapsed(_) | Evidence::NotReady(_));
        if is_trouble && !trial.rolled_back && control::fails_among(&old, workload.changes()) {
            return Self::Found(Evidence::Outage, Vec::new());
        }
        let waits_for_every_pod = restart_at.is_some_and(|at| at >= released)
            || (workload.id.is("apps", "StatefulSet") && workload.spec()["updateStrategy"]["type"] != "OnDelete");
        // Until its controller has seen the fix, a replacement would be made from the old template.
        let is_stalled = matches!(evidence, Evidence::NoNewPods | Evidence::Progressing)
            && !is_terminating
            && workload.is_observed();
        let failed = old.into_iter().filter(|pod| !pod.is_ready() && pod.created <= released);
        match pods::lowest_ordinal(failed) {
            Some(pod) if trial.failing_since.is_some() && waits_for_every_pod && is_stalled => {
                Self::InTheWay(Box::new(pod))
            }
            _ => Self::Found(evidence, new.iter().filter_map(|pod| baseline.unusual_crash(pod)).collect()),
        }
    }
}

/// The worst that one of them shows.
fn of_new_pods(pods: &[Pod], workload: &Stored, trial: &Trial, baseline: &Baseline) -> Option<Evidence> {
    // In the minutes after a pass, some pod fails a probe for reasons of its own.
    let may_collapse =
        trial.verdict != Verdict::Passed || pods.iter().filter(|pod| pod.is_ready()).count() * 2 <= pods.len();
    let has_other_content = |source: &&_| workload.changes().versions_of(source).is_some_and(Versions::is_superseded);
    let all = pods.iter().filter_map(|pod @ Pod { name, state, error, unpinned, .. }| {
        Some(match state {
            PodState::Ready { .. } | PodState::Terminating => return None,
            _ if let Some(source) = unpinned.iter().find(has_other_content) => {
                (3, Evidence::Blocked(format!("pod {name} has started on the live {source}")))
            }
            PodState::Crashing(cause) if baseline.crashes(pod) => {
                (0, Evidence::Crashing(format!("pod {name} keeps crashing ({cause})")))
            }
            _ if may_collapse && baseline.has_collapsed(pod) => {
                (1, Evidence::Collapsed(format!("pod {name} is no longer ready")))
            }
            PodState::Crashing(_) | PodState::NoLongerReady { .. } | PodState::Starting => {
                let error = error.as_ref().map(|error| format!(" ({error})")).unwrap_or_default();
                (2, Evidence::NotReady(format!("pod {name} is not ready{error}")))
            }
            PodState::Blocked(cause) => (3, Evidence::Blocked(format!("pod {name} {cause}"))),
            PodState::Unscheduled => (4, Evidence::NoNode(format!("pod {name} cannot be scheduled"))),
        })
    });
    all.min_by_key(|(rank, _)| *rank).map(|(_, evidence)| evidence)
}

/// Such as for a full quota.
fn cannot_create_pods(status: &Value) -> Option<String> {
    let mut conditions = status["conditions"].as_array().into_iter().flatten();
    let failure =
        conditions.find(|condition| condition["type"] == "ReplicaFailure" && condition["status"] == "True")?;
    Some(format!("it cannot create pods: {}", text(&failure["message"])))
}
