//! What a workload's spec and status say of its pods, in a few bytes.

use std::time::Duration;

use restamp_policy::{
    record::Record,
    workload::{PodCounts, Progress},
};
use serde_json::{Value, json};

use super::{WorkloadId, WorkloadObject, window};

/// Where an Argo Rollout shows that it waits at a step. Its own progress deadline leaves these out too.
const ARGO_STEPS: [(&str, &str); 4] = [
    ("/phase", "Paused"),
    ("/canary/currentStepAnalysisRunStatus/status", "Running"),
    ("/blueGreen/prePromotionAnalysisRunStatus/status", "Running"),
    ("/blueGreen/postPromotionAnalysisRunStatus/status", "Running"),
];

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Health {
    /// As of the last generation that its controller has seen. A write to the record gives a
    /// Deployment a new generation, and that must not make it look unhealthy.
    progress: Progress,
    /// Whether that is the present generation.
    pub is_observed: bool,
    pub pods: PodCounts,
    pub desired: u64,
    pub is_on_delete: bool,
    pub waits_at_a_step: bool,
    /// Its `progressDeadlineSeconds`, unless that is only Kubernetes' default.
    pub own_deadline: Duration,
    /// It is an Argo Rollout that stops until someone promotes it.
    pub needs_a_person: bool,
    /// It has stopped there now.
    pub waits_for_a_person: bool,
    /// Whether a new template starts pods, although its status may not show them.
    pub starts_pods: bool,
    /// How much a failed rollout takes down. Less is better.
    pub risk: Risk,
}

#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub(crate) enum Risk {
    /// Several replicas, and the old pods stay until new ones are ready.
    KeepsSeveralPods,
    KeepsItsOnlyPod,
    /// An old pod goes before its replacement starts, and others remain.
    LosesSomePods,
    /// A DaemonSet's pod is the only one on its node.
    LosesANode,
    LosesAllPods,
}

impl Health {
    pub fn of(id: &WorkloadId, WorkloadObject { metadata, spec, status, .. }: &WorkloadObject) -> Self {
        let generation = metadata.generation.unwrap_or_default();
        let behind = status["observedGeneration"].as_i64().filter(|observed| *observed < generation);
        let object = json!({"metadata": {"generation": behind.unwrap_or(generation)}, "spec": spec, "status": status});
        let progress = id.kind().progress(&object);
        let pods = PodCounts::of(status);
        let desired = pods.scheduled.or(spec["replicas"].as_u64()).unwrap_or(1);
        let is_on_delete = spec["updateStrategy"]["type"] == "OnDelete";
        // Of a kind that is not built in, `Inert` may mean only that its status cannot be read.
        let may_start_pods = !id.is_built_in() && desired > 0 && spec["paused"] != true && !is_on_delete;
        let steps = spec["strategy"]["canary"]["steps"].as_array().map_or(&[][..], Vec::as_slice);
        let step = status["currentStepIndex"].as_u64().and_then(|index| steps.get(usize::try_from(index).ok()?));
        let is_promoted_by_hand = spec["strategy"]["blueGreen"]["autoPromotionEnabled"] == false;
        Self {
            needs_a_person: is_promoted_by_hand || steps.iter().any(is_endless_pause),
            waits_for_a_person: status["phase"] == "Paused"
                && (is_promoted_by_hand || step.is_some_and(is_endless_pause)),
            starts_pods: may_start_pods || !matches!(progress, Progress::Inert(_)),
            progress,
            is_observed: behind.is_none(),
            pods,
            desired,
            is_on_delete,
            waits_at_a_step: ARGO_STEPS.iter().any(|(at, value)| status.pointer(at).is_some_and(|it| it == value)),
            own_deadline: Duration::from_secs(
                spec["progressDeadlineSeconds"].as_u64().filter(|it| *it != 600).unwrap_or(0),
            ),
            risk: risk(id, spec, desired),
        }
    }

    /// Whether it may have pods of an earlier template, as far as its status tells.
    pub fn may_have_old_pods(&self) -> bool {
        let is_unknown = self.starts_pods && matches!(self.progress, Progress::Inert(_));
        self.is_on_delete || !self.is_observed || self.pods.has_old_pods() || is_unknown
    }

    /// How far its rollout has come, with the restart that the command carries out for it.
    pub fn progress(&self, record: &Record) -> Progress {
        // The pods that a canary's evictions have replaced so far are evidence, even while the rest must wait.
        let is_judged_by_pods = record.evicts && record.has_pending_trial();
        match self.progress_of_pods(record) {
            _ if window::restart_waits(record) && !is_judged_by_pods => Progress::Inert("its restart waits".to_owned()),
            Progress::Complete if record.pending_restart.is_some() => {
                Progress::Underway("its restart is not finished".to_owned())
            }
            shown => shown,
        }
    }

    /// How it stands for its next release. A restart that waits for that very release is no reason to pass it over.
    pub fn progress_before_release(&self, record: &Record) -> Progress {
        let waits_for_release =
            record.is_paced_now() && record.pending_restart.as_ref().is_some_and(|restart| restart.held);
        if waits_for_release { self.progress_of_pods(record) } else { self.progress(record) }
    }

    fn progress_of_pods(&self, record: &Record) -> Progress {
        match self.pods.ready {
            _ if !(record.evicts && self.is_on_delete && self.desired > 0) => self.progress.clone(),
            ready if ready < self.desired => Progress::Underway(format!("{ready} of {} pods are ready", self.desired)),
            _ => Progress::Complete,
        }
    }
}

fn is_endless_pause(step: &Value) -> bool {
    step["pause"].is_object() && step["pause"]["duration"].is_null()
}

fn risk(id: &WorkloadId, spec: &Value, desired: u64) -> Risk {
    let rolling = [&spec["strategy"]["rollingUpdate"], &spec["strategy"]["rollingParams"], &spec["strategy"]["canary"]];
    let max_unavailable = rolling.iter().map(|update| &update["maxUnavailable"]).find(|value| !value.is_null());
    // A percentage is rounded down, and the default of a quarter never takes the last pod.
    let unavailable = max_unavailable.and_then(|value| {
        let percent = value.as_str().and_then(|text| text.trim_end_matches('%').parse::<u64>().ok());
        value.as_u64().or(percent.map(|percent| desired.saturating_mul(percent) / 100))
    });
    let surges = spec["strategy"].is_object() || id.is("apps", "Deployment");
    match id.resource.kind.as_str() {
        "DaemonSet" => Risk::LosesANode,
        _ if spec["strategy"]["type"] == "Recreate" || unavailable >= Some(desired) => Risk::LosesAllPods,
        _ if surges && desired > 1 => Risk::KeepsSeveralPods,
        _ if surges => Risk::KeepsItsOnlyPod,
        _ if desired > 1 => Risk::LosesSomePods,
        _ => Risk::LosesAllPods,
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;
    use serde::Deserialize;

    use super::*;

    fn health(kind: &str, spec: Value, status: Value) -> Health {
        let object = json!({"metadata": {"generation": 5}, "spec": spec, "status": status});
        Health::of(&WorkloadId::for_tests(kind, "shop", "web"), &WorkloadObject::deserialize(object).unwrap())
    }

    fn sound(observed: i64) -> Value {
        json!({"observedGeneration": observed, "replicas": 1, "updatedReplicas": 1, "readyReplicas": 1, "availableReplicas": 1})
    }

    #[rstest]
    fn a_controller_that_lags_does_not_make_a_workload_unhealthy(#[values(4, 5)] observed: i64) {
        let health = health("Deployment", json!({"replicas": 1}), sound(observed));
        assert_eq!((health.progress(&Record::default()), health.is_observed), (Progress::Complete, observed == 5));
    }

    #[rstest]
    #[case::under_way(false, None, true)]
    #[case::held(true, None, false)]
    #[case::outside_its_window(false, Some("soon"), false)]
    fn a_pending_restart_is_under_way_unless_it_has_to_wait(
        #[case] held: bool,
        #[case] window: Option<&str>,
        #[case] is_under_way: bool,
    ) {
        let restart =
            json!({"restart": "evict", "roll": 1, "sources": ["configmap/app"], "held": held, "window": window});
        let record = json!({"v": 1, "owed": restart, "pacing": {"evicts": true}});
        let record = Record::parse(&record.to_string()).unwrap();
        let progress =
            health("StatefulSet", json!({"updateStrategy": {"type": "OnDelete"}}), sound(5)).progress(&record);
        assert_eq!(matches!(progress, Progress::Underway(_)), is_under_way, "{progress:?}");
    }

    #[rstest]
    #[case::a_newer_value(Some("configmap/app"), true)]
    #[case::another_source(Some("secret/db"), true)]
    #[case::a_hold(None, false)]
    fn a_restart_that_waits_for_the_next_release_does_not_stand_in_its_way(
        #[case] waiting: Option<&str>,
        #[case] is_ready: bool,
    ) {
        let restart = json!({"restart": "evict", "roll": 1, "sources": ["configmap/app"], "held": true});
        let wait =
            waiting.map(|source| json!({"reason": "paced", "changes": [{"source": source, "id": "2", "seen": "2"}]}));
        let record = json!({"v": 1, "owed": restart, "wait": wait, "pacing": {"evicts": true}});
        let record = Record::parse(&record.to_string()).unwrap();
        let health = health("StatefulSet", json!({"updateStrategy": {"type": "OnDelete"}}), sound(5));
        assert_eq!(health.progress_before_release(&record) == Progress::Complete, is_ready);
    }

    #[test]
    fn the_safest_workload_has_several_replicas_and_keeps_its_old_pods() {
        let all_at_once = json!({"rollingUpdate": {"maxUnavailable": "100%"}});
        let risks = [
            ("Deployment", json!({"replicas": 3})),
            ("Deployment", json!({"replicas": 1})),
            ("StatefulSet", json!({"replicas": 3})),
            ("DaemonSet", json!({})),
            ("StatefulSet", json!({"replicas": 1})),
            ("Deployment", json!({"replicas": 3, "strategy": {"type": "Recreate"}})),
            ("Deployment", json!({"replicas": 3, "strategy": all_at_once})),
        ];
        let risks = risks.map(|(kind, spec)| health(kind, spec, json!({})).risk);
        assert!(risks[..5].is_sorted_by(|one, next| one < next) && risks[4..] == [Risk::LosesAllPods; 3], "{risks:?}");
    }
}
