//! `job`: one Job from a CronJob's template for each change.

use k8s_openapi::api::batch::v1::{Job, JobStatus};
use kube::{
    ResourceExt,
    api::{ApiResource, NotUsed, Object},
    core::Selector,
};
use restamp_policy::record::Record;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{Debt, Mechanism, Next, RestartState, Step};
use crate::failure::Failure;

/// A Job's name becomes the value of a label.
const MAX_NAME_LENGTH: usize = 63;

type JobState = Object<NotUsed, JobStatus>;

pub(super) struct RunJob;

impl Mechanism for RunJob {
    async fn next(debt: &Debt) -> Result<Next, Failure> {
        let name = job_name(&debt.id.name, &change(debt));
        let keep = |job: JobState| (job.name_any(), has_ended(&job));
        let jobs = debt.owned::<Job, _, _>(&Selector::default(), keep).await?;
        if jobs.iter().any(|(existing, _)| *existing == name) {
            return Ok(Next::Finish(format!("job {name} has the change")));
        }
        if debt.spec()["suspend"] == true {
            return Ok(Next::Finish("started no Job, since the CronJob is suspended".to_owned()));
        }
        let policy = debt.spec()["concurrencyPolicy"].as_str().unwrap_or("Allow");
        if let Some((running, _)) = jobs.iter().find(|(_, has_ended)| policy != "Allow" && !has_ended) {
            let reason = format!("job {running} is running, and concurrencyPolicy is {policy}");
            return Ok(Next::Stay(RestartState::Waiting(reason)));
        }
        Ok(Next::Step(Step {
            resource: ApiResource::erase::<Job>(&()),
            path: "jobs".to_owned(),
            object: job(debt, &name),
            to_do: format!("start job {name}"),
            done: format!("started job {name}"),
        }))
    }
}

/// What tells this change from all others. The count alone starts again when a record is lost.
fn change(debt: &Debt) -> Value {
    let template = &debt.spec()["jobTemplate"]["spec"]["template"];
    json!([debt.workload.uid(), debt.owed.roll, stamps(template, &debt.record)])
}

fn stamps<'a>(template: &'a Value, record: &Record) -> Vec<&'a Value> {
    let annotations = template["metadata"]["annotations"].as_object().into_iter().flatten();
    let annotations = annotations.filter(|(name, _)| record.owns_annotation(name)).map(|(_, value)| value);
    let variables = template["spec"]["containers"][0]["env"].as_array().into_iter().flatten();
    let is_stamp = |variable: &&Value| variable["name"].as_str().is_some_and(|name| record.owns_variable(name));
    annotations.chain(variables.filter(is_stamp)).collect()
}

/// The same for one change, so that the API server refuses a second Job.
fn job_name(cron_job: &str, change: &Value) -> String {
    let hash: String = Sha256::digest(change.to_string()).iter().take(5).map(|byte| format!("{byte:02x}")).collect();
    let suffix = format!("-restamp-{hash}");
    let prefix: String = cron_job.chars().take(MAX_NAME_LENGTH - suffix.len()).collect();
    [prefix.trim_end_matches(['.', '-']), &suffix].concat()
}

fn has_ended(job: &JobState) -> bool {
    let mut conditions = job.status.iter().flat_map(|status| &status.conditions).flatten();
    conditions.any(|condition| matches!(&*condition.type_, "Complete" | "Failed") && condition.status == "True")
}

/// What `kubectl create job --from` makes.
fn job(debt: &Debt, name: &str) -> Value {
    let template = &debt.spec()["jobTemplate"];
    let mut annotations = template["metadata"]["annotations"].as_object().cloned().unwrap_or_default();
    annotations.entry("cronjob.kubernetes.io/instantiate").or_insert("manual".into());
    let owner = json!({
        "apiVersion": debt.id.resource.api_version,
        "kind": debt.id.resource.kind,
        "name": debt.id.name,
        "uid": debt.workload.uid(),
        "controller": true,
    });
    json!({
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {
            "name": name,
            "labels": template["metadata"]["labels"],
            "annotations": annotations,
            "ownerReferences": [owner],
        },
        "spec": template["spec"],
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_name_is_cut_to_a_valid_one() {
        let name = |cron_job: String| job_name(&cron_job, &json!(1));
        // The SHA-256 of `1` begins with these digits.
        assert_eq!(name("a".repeat(52)), format!("{}-restamp-6b86b273ff", "a".repeat(44)));
        assert_eq!(name("a".repeat(43) + ".b"), format!("{}-restamp-6b86b273ff", "a".repeat(43)));
    }
}
