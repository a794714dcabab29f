//! `job`: one Job from a CronJob's template for each change.

use k8s_openapi::api::batch::v1::Job;
use kube::{Client, ResourceExt, api::ListParams};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::step::{Next, RestartState, Step};
use crate::{
    cluster::{error::RequestError, request},
    workload::{Stored, text},
};

/// A Job's name becomes the value of a label, and with an index the host name of a pod.
const MAX_NAME_LENGTH: usize = 63;

pub(super) async fn next(client: &Client, workload: &Stored, roll: u64) -> Result<Next, RequestError> {
    let name = name(workload, roll);
    let keep = |job: Job| workload.owns(&job.metadata).then(|| (job.name_any(), has_ended(&job)));
    let jobs = request::list(client, &workload.id.namespace, ListParams::default(), keep).await?;
    if jobs.iter().any(|(existing, _)| *existing == name) {
        return Ok(created(workload, roll));
    }
    if workload.spec()["suspend"] == true {
        return Ok(Next::Finish("started no Job, since the CronJob is suspended".to_owned()));
    }
    let policy = workload.spec()["concurrencyPolicy"].as_str().unwrap_or("Allow");
    if let Some((running, _)) = jobs.iter().find(|(_, has_ended)| policy != "Allow" && !has_ended) {
        let reason = format!("job {running} is running, and concurrencyPolicy is {policy}");
        return Ok(Next::Stay(RestartState::Waiting(reason)));
    }
    Ok(Next::Step(Step::CreateJob { job: job(workload, &name), name }))
}

/// For a Job that was created, whether or not it is still there.
pub(super) fn created(workload: &Stored, roll: u64) -> Next {
    Next::Finish(format!("job {} has the change", name(workload, roll)))
}

/// The same for one change, so that the API server refuses a second Job. The count of rollouts alone
/// starts again when a record is lost. Another hash would create a Job again across an upgrade.
fn name(workload: &Stored, roll: u64) -> String {
    let (template, stamps) = (workload.template(), workload.stamps());
    let annotations = template["metadata"]["annotations"].as_object().into_iter().flatten();
    let annotations = annotations.filter(|(name, _)| stamps.contains_key(*name)).map(|(_, value)| value);
    let variables = template["spec"]["containers"][0]["env"].as_array().into_iter().flatten();
    let stamps = Vec::from_iter(annotations.chain(variables.filter(|it| stamps.contains_key(text(&it["name"])))));
    job_name(&workload.id.name, &workload.spec()["jobTemplate"]["spec"], &json!([workload.uid(), roll, stamps]))
}

fn job_name(cron_job: &str, job_spec: &Value, change: &Value) -> String {
    let hash: String = Sha256::digest(change.to_string()).iter().take(5).map(|byte| format!("{byte:02x}")).collect();
    let suffix = format!("-restamp-{hash}");
    let (prefix, last_index) = match job_spec["completions"].as_u64().unwrap_or(1).saturating_sub(1) {
        last if job_spec["completionMode"] == "Indexed" => (cron_job.replace('.', "-"), format!("-{last}")),
        _ => (cron_job.to_owned(), String::new()),
    };
    let prefix: String = prefix.chars().take(MAX_NAME_LENGTH - suffix.len() - last_index.len()).collect();
    [prefix.trim_end_matches(['.', '-']), &suffix].concat()
}

fn has_ended(job: &Job) -> bool {
    let mut conditions = job.status.iter().flat_map(|status| &status.conditions).flatten();
    conditions.any(|condition| matches!(&*condition.type_, "Complete" | "Failed") && condition.status == "True")
}

/// What `kubectl create job --from` makes. A typed Job would lose the fields of later Kubernetes versions.
fn job(workload: &Stored, name: &str) -> Value {
    let template = &workload.spec()["jobTemplate"];
    let mut annotations = template["metadata"]["annotations"].as_object().cloned().unwrap_or_default();
    annotations.entry("cronjob.kubernetes.io/instantiate").or_insert("manual".into());
    let owner = json!({
        "apiVersion": workload.id.resource.api_version,
        "kind": workload.id.resource.kind,
        "name": workload.id.name,
        "uid": workload.uid(),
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
        let name = |cron_job: String| job_name(&cron_job, &json!({}), &json!(1));
        // The SHA-256 of `1` begins with these digits.
        assert_eq!(name("a".repeat(52)), format!("{}-restamp-6b86b273ff", "a".repeat(44)));
        assert_eq!(name("a".repeat(43) + ".b"), format!("{}-restamp-6b86b273ff", "a".repeat(43)));
    }

    #[test]
    fn an_indexed_jobs_name_leaves_a_host_name_for_its_last_pod() {
        let spec = json!({"completionMode": "Indexed", "completions": 101});
        let host_name = format!("{}-100", job_name(&format!("a.{}", "b".repeat(43)), &spec, &json!(1)));
        assert_eq!((host_name.len(), host_name.contains('.')), (63, false), "{host_name}");
    }
}
