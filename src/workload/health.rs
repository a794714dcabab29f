//! How far a workload's rollout has come, read from its status as its own tools read it.

use serde_json::Value;

use crate::model::kinds::{Health, Kind};

/// What a workload's status says of the pods of its present template.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Progress {
    /// They have replaced the old ones, and are available.
    Complete,
    /// Not yet, or no longer; with what is lacking.
    Underway(String),
    /// The workload's controller has given up; with its reason.
    Failed(String),
    /// The workload cannot show whether a template works; with why not.
    Inert(String),
}

/// A workload's pods as its status counts them. What a kind does not report is zero.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct PodCounts {
    /// Of any template.
    pub total: u64,
    /// Those of the present template.
    pub updated: u64,
    /// Of any template.
    pub ready: u64,
    /// How many a DaemonSet should have. Other kinds have that in their spec.
    pub scheduled: Option<u64>,
}

impl PodCounts {
    /// From a workload's `status`.
    pub fn of(status: &Value) -> Self {
        let number = |name: &str| status.get(name)?.as_u64();
        let count = |names: [&str; 2]| names.into_iter().find_map(number);
        Self {
            total: count(["replicas", "currentNumberScheduled"]).unwrap_or(0),
            updated: count(["updatedReplicas", "updatedNumberScheduled"]).unwrap_or(0),
            ready: count(["readyReplicas", "numberReady"]).unwrap_or(0),
            scheduled: number("desiredNumberScheduled"),
        }
    }

    /// Whether some are of an earlier template.
    pub fn has_old_pods(self) -> bool {
        self.total > self.updated
    }
}

/// A step either passes, or ends the reading with what it found.
type Step = Result<(), Progress>;

impl Kind {
    /// How far the rollout of this workload has come.
    pub fn progress(&self, object: &Value) -> Progress {
        progress(self.health, object)
    }

    /// Whether a workload of this kind keeps pods running, unlike a CronJob.
    pub(crate) fn keeps_pods(&self) -> bool {
        !matches!(self.health, Health::None)
    }
}

fn progress(health: Health, object: &Value) -> Progress {
    let read = match health {
        Health::Deployment => deployment,
        Health::StatefulSet => stateful_set,
        Health::DaemonSet => daemon_set,
        Health::Rollout => argo_rollout,
        Health::DeploymentConfig => deployment_config,
        Health::Knative => knative,
        Health::Conditions => other_kind,
        Health::None => return Progress::Inert("it keeps no pods running".to_owned()),
    };
    let object = Object(object);
    replaces_pods(object).and_then(|()| read(object)).err().unwrap_or(Progress::Complete)
}

fn replaces_pods(object: Object) -> Step {
    inert_if(*object.at("/spec/paused") == true, "it is paused")?;
    inert_if(object.replicas() == 0, "it has no replicas")?;
    inert_if(object.text("/spec/updateStrategy/type") == "OnDelete", "its update strategy is OnDelete")
}

fn deployment(object: Object) -> Step {
    observed(object, object.number("/status/observedGeneration"))?;
    if object.condition("Progressing").text("/reason") == "ProgressDeadlineExceeded" {
        return Err(Progress::Failed("it exceeded its progress deadline".to_owned()));
    }
    let updated = object.count("/status/updatedReplicas");
    reached(updated, object.replicas(), "updated")?;
    reached(updated, object.count("/status/replicas"), "new")?;
    reached(object.count("/status/availableReplicas"), updated, "available")
}

fn stateful_set(object: Object) -> Step {
    let above_partition =
        object.replicas().saturating_sub(object.count("/spec/updateStrategy/rollingUpdate/partition"));
    inert_if(above_partition == 0, "its partition keeps every pod as it is")?;
    observed(object, object.number("/status/observedGeneration"))?;
    reached(object.count("/status/updatedReplicas"), above_partition, "updated")?;
    reached(object.count("/status/readyReplicas"), object.replicas(), "ready")
}

fn daemon_set(object: Object) -> Step {
    observed(object, object.number("/status/observedGeneration"))?;
    let desired = object.count("/status/desiredNumberScheduled");
    inert_if(desired == 0, "it runs on no node")?;
    reached(object.count("/status/updatedNumberScheduled"), desired, "updated")?;
    reached(object.count("/status/numberAvailable"), desired, "available")
}

/// Argo's controller sums a Rollout up in its phase. That covers `restartAt`: setting it makes a new
/// generation, which is `Progressing` until `status.restartedAt` has caught up.
fn argo_rollout(object: Object) -> Step {
    observed(object, object.number("/status/observedGeneration"))?;
    let message = object.text("/status/message");
    match object.text("/status/phase") {
        "Healthy" => Ok(()),
        "Degraded" => Err(Progress::Failed(with_detail("it is degraded", message))),
        "Paused" => Err(Progress::Underway(with_detail("it pauses at a step", message))),
        _ => Err(Progress::Underway(with_detail("it is progressing", message))),
    }
}

/// With no `triggers` field at all, OpenShift adds a ConfigChange trigger.
pub(super) fn lacks_config_change_trigger(deployment_config: &Value) -> bool {
    let triggers = Object(deployment_config).at("/spec/triggers").as_array();
    triggers.is_some_and(|all| all.iter().all(|trigger| Object(trigger).text("/type") != "ConfigChange"))
}

fn deployment_config(object: Object) -> Step {
    inert_if(lacks_config_change_trigger(object.0), "it has no ConfigChange trigger")?;
    observed(object, object.number("/status/observedGeneration"))?;
    if object.condition("Progressing").text("/reason") == "RolloutCancelled" {
        return Err(Progress::Failed("its rollout was cancelled".to_owned()));
    }
    deployment(object)?;
    match object.condition("Progressing").text("/reason") {
        "NewReplicationControllerAvailable" => Ok(()),
        _ => Err(Progress::Underway("its deployer has not finished".to_owned())),
    }
}

/// Knative's `Ready` is `Unknown` while it makes progress, and `False` once it has given up.
fn knative(object: Object) -> Step {
    observed(object, object.number("/status/observedGeneration"))?;
    let ready = object.condition("Ready");
    if ready.text("/status") == "False" {
        return Err(Progress::Failed(with_detail("it is not Ready", ready.text("/message"))));
    }
    underway_if(ready.text("/status") != "True", with_detail("it is not Ready", ready.text("/message")))
}

fn other_kind(object: Object) -> Step {
    let has = |field: &str| !object.at(field).is_null();
    match ["Ready", "Available"].map(|name| object.condition(name)).into_iter().find(|found| !found.0.is_null()) {
        Some(condition) => ready_condition(object, condition),
        None if has("/status/desiredNumberScheduled") => daemon_set(object),
        None if has("/status/updatedReplicas") || has("/status/updateRevision") => replica_counts(object),
        None => inert_if(true, "it reports no Ready or Available condition"),
    }
}

/// As OpenKruise's CloneSet and StatefulSet report them. An update in place leaves a pod ready for a
/// moment, so only those count that are both updated and ready.
fn replica_counts(object: Object) -> Step {
    let partition = object.count("/spec/updateStrategy/rollingUpdate/partition");
    let goal = object.number("/status/expectedUpdatedReplicas").unwrap_or(object.replicas().saturating_sub(partition));
    observed(object, object.number("/status/observedGeneration"))?;
    inert_if(goal == 0, "its partition keeps every pod as it is")?;
    reached(object.count("/status/updatedReplicas"), goal, "updated")?;
    reached(object.number("/status/updatedReadyReplicas").unwrap_or(goal), goal, "updated and ready")?;
    reached(object.count("/status/readyReplicas"), object.replicas(), "ready")
}

fn ready_condition(object: Object, condition: Object) -> Step {
    // A condition without a generation may describe the template before this one.
    let generation = condition.number("/observedGeneration").or_else(|| object.number("/status/observedGeneration"));
    inert_if(generation.is_none(), "its status names no generation")?;
    observed(object, generation)?;
    let lack = format!("it is not {}", condition.text("/type"));
    underway_if(condition.text("/status") != "True", with_detail(&lack, condition.text("/message")))
}

fn observed(object: Object, generation: Option<u64>) -> Step {
    let is_seen = generation.is_some_and(|seen| seen >= object.count("/metadata/generation"));
    underway_if(!is_seen, "its controller has not seen the last change".to_owned())
}

fn reached(count: u64, goal: u64, state: &str) -> Step {
    underway_if(count < goal, format!("{count} of {goal} pods are {state}"))
}

fn underway_if(holds: bool, lack: String) -> Step {
    if holds { Err(Progress::Underway(lack)) } else { Ok(()) }
}

fn inert_if(holds: bool, why: &str) -> Step {
    if holds { Err(Progress::Inert(why.to_owned())) } else { Ok(()) }
}

fn with_detail(summary: &str, detail: &str) -> String {
    if detail.is_empty() { summary.to_owned() } else { format!("{summary}: {detail}") }
}

/// JSON in which whatever is absent reads as null, zero or empty, as Kubernetes leaves those out.
#[derive(Clone, Copy)]
struct Object<'a>(&'a Value);

impl<'a> Object<'a> {
    fn at(self, pointer: &str) -> &'a Value {
        self.0.pointer(pointer).unwrap_or(&Value::Null)
    }

    fn text(self, pointer: &str) -> &'a str {
        self.at(pointer).as_str().unwrap_or_default()
    }

    /// Argo writes its observed generation as a string.
    fn number(self, pointer: &str) -> Option<u64> {
        self.at(pointer).as_u64().or_else(|| self.text(pointer).parse().ok())
    }

    fn count(self, pointer: &str) -> u64 {
        self.number(pointer).unwrap_or(0)
    }

    fn replicas(self) -> u64 {
        self.number("/spec/replicas").unwrap_or(1)
    }

    fn condition(self, name: &str) -> Self {
        let mut conditions = self.at("/status/conditions").as_array().into_iter().flatten().map(Self);
        conditions.find(|condition| condition.text("/type") == name).unwrap_or(Self(&Value::Null))
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;
    use serde_json::json;

    use super::*;

    /// The verdict on a workload of generation 2 with three replicas, after these fields are laid over a sound status.
    fn verdict(health: Health, spec: Value, status: Value) -> &'static str {
        let mut object =
            json!({"metadata": {"generation": 2}, "spec": {"replicas": 3}, "status": sound_status(health)});
        for (part, fields) in [("spec", spec), ("status", status)] {
            object[part].as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        }
        match progress(health, &object) {
            Progress::Complete => "complete",
            Progress::Underway(_) => "underway",
            Progress::Failed(_) => "failed",
            Progress::Inert(_) => "inert",
        }
    }

    fn sound_status(health: Health) -> Value {
        match health {
            Health::DaemonSet => json!({
                "observedGeneration": 2, "desiredNumberScheduled": 3, "updatedNumberScheduled": 3, "numberAvailable": 3,
            }),
            Health::Rollout => json!({"observedGeneration": "2", "phase": "Healthy"}),
            _ => json!({
                "observedGeneration": 2, "replicas": 3, "updatedReplicas": 3, "readyReplicas": 3, "availableReplicas": 3,
                "conditions": [
                    {"type": "Progressing", "reason": "NewReplicationControllerAvailable"},
                    {"type": "Ready", "status": "True"},
                ],
            }),
        }
    }

    fn progressing(reason: &str) -> Value {
        json!({"conditions": [{"type": "Progressing", "reason": reason}]})
    }

    #[rstest]
    fn a_sound_status_counts_only_at_the_current_generation_of_a_workload_that_replaces_pods(
        #[values(
            Health::Deployment,
            Health::StatefulSet,
            Health::DaemonSet,
            Health::Rollout,
            Health::DeploymentConfig,
            Health::Knative,
            Health::Conditions
        )]
        health: Health,
    ) {
        assert_eq!(verdict(health, json!({}), json!({})), "complete");
        assert_eq!(verdict(health, json!({}), json!({"observedGeneration": 1})), "underway");
        for spec in [json!({"paused": true}), json!({"replicas": 0}), json!({"updateStrategy": {"type": "OnDelete"}})] {
            assert_eq!(verdict(health, spec, json!({})), "inert");
        }
    }

    #[rstest]
    #[case::too_few_updated(Health::Deployment, json!({"replicas": 2, "updatedReplicas": 2}), "underway")]
    #[case::an_old_pod_is_left(Health::Deployment, json!({"replicas": 4}), "underway")]
    #[case::a_pod_is_unavailable(Health::Deployment, json!({"availableReplicas": 2}), "underway")]
    #[case::past_the_deadline(Health::Deployment, progressing("ProgressDeadlineExceeded"), "failed")]
    #[case::never_observed(Health::Deployment, json!({"observedGeneration": null}), "underway")]
    #[case::a_member_is_old(Health::StatefulSet, json!({"updatedReplicas": 2}), "underway")]
    #[case::a_member_is_not_ready(Health::StatefulSet, json!({"readyReplicas": 2}), "underway")]
    #[case::a_node_has_the_old_pod(Health::DaemonSet, json!({"updatedNumberScheduled": 2}), "underway")]
    #[case::a_node_has_no_available_pod(Health::DaemonSet, json!({"numberAvailable": 2}), "underway")]
    #[case::no_node(Health::DaemonSet, json!({"desiredNumberScheduled": 0}), "inert")]
    #[case::aborted(Health::Rollout, json!({"phase": "Degraded"}), "failed")]
    #[case::at_a_canary_step(Health::Rollout, json!({"phase": "Paused"}), "underway")]
    #[case::restart_not_seen(Health::Rollout, json!({"observedGeneration": "1"}), "underway")]
    #[case::restarting(Health::Rollout, json!({"phase": "Progressing", "message": "rollout is restarting"}), "underway")]
    #[case::deployer_runs(Health::DeploymentConfig, progressing("ReplicationControllerUpdated"), "underway")]
    #[case::deployer_failed(Health::DeploymentConfig, progressing("ProgressDeadlineExceeded"), "failed")]
    #[case::available(Health::Conditions, json!({"conditions": [{"type": "Available", "status": "True"}]}), "complete")]
    #[case::not_ready(Health::Conditions, json!({"conditions": [{"type": "Ready", "status": "False"}]}), "underway")]
    #[case::an_old_condition(
        Health::Conditions,
        json!({"conditions": [{"type": "Ready", "status": "True", "observedGeneration": 1}]}),
        "underway"
    )]
    #[case::no_condition(Health::Conditions, json!({"conditions": [], "updatedReplicas": null}), "inert")]
    #[case::clone_set(Health::Conditions, json!({"conditions": [], "updatedReadyReplicas": 3}), "complete")]
    #[case::clone_set_in_place(Health::Conditions, json!({"conditions": [], "updatedReadyReplicas": 2}), "underway")]
    #[case::clone_set_with_a_partition(
        Health::Conditions,
        json!({"conditions": [], "expectedUpdatedReplicas": 1, "updatedReplicas": 1, "updatedReadyReplicas": 1}),
        "complete"
    )]
    #[case::advanced_daemon_set(Health::Conditions, json!({"conditions": [], "desiredNumberScheduled": 3}), "underway")]
    #[case::knative_waits(Health::Knative, json!({"conditions": [{"type": "Ready", "status": "Unknown"}]}), "underway")]
    #[case::knative_gave_up(Health::Knative, json!({"conditions": [{"type": "Ready", "status": "False"}]}), "failed")]
    #[case::deployer_cancelled(Health::DeploymentConfig, progressing("RolloutCancelled"), "failed")]
    #[case::no_generation(Health::Conditions, json!({"observedGeneration": null}), "inert")]
    #[case::a_cron_job(Health::None, json!({}), "inert")]
    fn a_status_reads_as_the_kinds_own_tool_reads_it(#[case] health: Health, #[case] status: Value, #[case] is: &str) {
        assert_eq!(verdict(health, json!({}), status), is);
    }

    #[rstest]
    #[case::reached(2, 1, "complete")]
    #[case::not_reached(1, 1, "underway")]
    #[case::above_every_pod(3, 0, "inert")]
    fn a_partition_limits_how_many_pods_must_be_new(#[case] partition: u64, #[case] updated: u64, #[case] is: &str) {
        let spec = json!({"updateStrategy": {"rollingUpdate": {"partition": partition}}});
        assert_eq!(verdict(Health::StatefulSet, spec, json!({"updatedReplicas": updated})), is);
    }

    #[test]
    fn a_deployment_config_without_its_trigger_gives_no_evidence() {
        let with =
            |trigger: &str| verdict(Health::DeploymentConfig, json!({"triggers": [{"type": trigger}]}), json!({}));
        assert_eq!([with("ConfigChange"), with("ImageChange")], ["complete", "inert"]);
    }
}
