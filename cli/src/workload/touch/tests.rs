use std::{
    convert::Infallible,
    sync::{Arc, Mutex},
};

use http::{Method, Request, Response, header::WARNING};
use k8s_openapi::api::apps::v1::Deployment;
use kube::{api::ApiResource, client::Body};
use rstest::rstest;
use serde_json::{Value, json};

use super::*;
use crate::cluster::transport::with_limits;

const OLD: &str = r#"{"v":1,"sources":{"secret/db":{"seen":"missing"}}}"#;
const STAMPED: &str = r#"{"v":1,"sources":{"secret/db":{"seen":"missing"}},"stamps":{"annotations":["updatedHash"]}}"#;
const ROLLED: &str = r#"{"v":1,"rolls":1}"#;
const OPTED_OUT: &str = r#"{"v":1,"optedOut":true}"#;
const DENIAL: &str = r#"admission webhook "freeze" denied the request: you cannot deploy today"#;

/// An API server with one workload, and admission that always answers the same.
#[derive(Default)]
struct Server {
    record: Option<&'static str>,
    version: u32,
    /// The policy's receipt, and the record that it writes.
    policy: Option<(&'static str, Option<&'static str>)>,
    webhook_edits_template: bool,
    denies: bool,
    /// Another replica makes the same write just after the first dry run.
    has_rival: bool,
    /// The policy's changes are dropped, as in monitor mode.
    only_monitors: bool,
    instruction: Instruction,
    requests: Vec<&'static str>,
}

impl Server {
    fn new(record: Option<&'static str>, receipt: &'static str, next_record: Option<&'static str>) -> Self {
        Self { record, policy: Some((receipt, next_record)), ..Self::default() }
    }

    fn object(&self, record: Option<&str>, is_edited: bool) -> Value {
        let annotations = record.map(|record| json!({"restamp/record": record}));
        json!({
            "metadata": {"resourceVersion": self.version.to_string(), "annotations": annotations},
            "spec": {"template": {"metadata": {"annotations": {"injected": is_edited.to_string()}}}},
        })
    }

    fn answer(&mut self, method: &Method, query: &str, patch: &Value) -> (u16, Value) {
        if method == Method::GET {
            self.requests.push("read");
            return (200, json!({"items": [self.object(self.record, false)]}));
        }
        let is_dry = query.contains("dryRun=All");
        self.requests.push(if is_dry { "dry run" } else { "write" });
        let record = self.policy.map_or(self.record, |(_, record)| record);
        if self.only_monitors || (self.policy.is_none() && !self.denies) {
            return (422, json!({"message": "metadata.labels: Invalid value"}));
        }
        if self.denies {
            return (403, json!({"message": DENIAL}));
        }
        if patch["metadata"]["resourceVersion"].as_str().is_some_and(|version| version != self.version.to_string()) {
            return (409, json!({"reason": "Conflict"}));
        }
        if !is_dry {
            (self.record, self.version) = (record, self.version + 1);
        }
        (200, self.object(record, self.webhook_edits_template))
    }

    async fn touch(self, has_seen: bool, dry_run: bool) -> (Result<Touched, RequestError>, Vec<&'static str>) {
        let stored = serde_json::from_value(self.object(self.record, false)).unwrap();
        let instruction = self.instruction.clone();
        let shared = Arc::new(Mutex::new(self));
        let server = shared.clone();
        let service = tower::service_fn(move |request: Request<Body>| {
            let server = server.clone();
            async move {
                let (head, body) = request.into_parts();
                let patch = serde_json::from_slice(&body.collect_bytes().await.unwrap()).unwrap_or_default();
                let mut server = server.lock().unwrap();
                let is_unchanged = server.policy.is_some_and(|(_, record)| record == server.record);
                let handling = if is_unchanged { "unchanged" } else { "applied" };
                let (code, body) = server.answer(&head.method, head.uri.query().unwrap(), &patch);
                let mut response = Response::builder().status(code);
                if let Some((receipt, record)) = server.policy {
                    response = response.header(WARNING, format!("299 - \"restamp: receipt: {receipt}\""));
                    response = response.header(WARNING, format!("299 - \"restamp: receipt: {handling}\""));
                    if std::mem::take(&mut server.has_rival) {
                        (server.record, server.version, server.policy) = (record, 1, Some(("current", record)));
                    }
                }
                Ok::<_, Infallible>(response.body(Body::from(body.to_string().into_bytes())).unwrap())
            }
        });
        let client = with_limits(Client::new(service, "shop"));
        let resource = Arc::new(ApiResource::erase::<Deployment>(&()));
        let workload = WorkloadId { resource, namespace: "shop".into(), name: "web".into() };
        let mut touch = Touch::new(&client, &workload, instruction);
        (touch.dry_run, touch.seen) = (dry_run, has_seen.then(|| WorkloadHashes::of(&stored)));
        let result = touch.send().await;
        let requests = shared.lock().unwrap().requests.clone();
        (result, requests)
    }
}

#[rstest]
#[case::untracked(Server::new(None, "untracked", None), [Effect::Nothing; 2])]
#[case::opted_out(Server::new(Some(OPTED_OUT), "untracked", Some(OPTED_OUT)), [Effect::Nothing; 2])]
#[case::current(Server::new(Some(OLD), "current", Some(OLD)), [Effect::Nothing; 2])]
#[case::unanswered(Server { record: Some(OLD), ..Server::default() }, [Effect::Nothing; 2])]
#[case::changed(Server::new(Some(OLD), "rolled secret/db", Some(ROLLED)), [Effect::Rollout; 2])]
#[case::adopted(Server::new(None, "current", Some(OLD)), [Effect::Record, Effect::Deferred])]
#[case::no_restart(
    Server { instruction: Instruction::NoRestart, ..Server::new(Some(OLD), "current", Some(ROLLED)) },
    [Effect::Record, Effect::Deferred]
)]
#[case::restart_done(
    Server { instruction: Instruction::Done { roll: 1, at: 0 }, ..Server::new(Some(OLD), "current", Some(ROLLED)) },
    [Effect::Record; 2]
)]
#[case::only_stamped(Server::new(Some(OLD), "current", Some(STAMPED)), [Effect::Record, Effect::Nothing])]
#[tokio::test]
async fn a_touch_writes_only_what_is_restamps_own(
    #[case] server: Server,
    #[case] alone_and_with_a_webhook: [Effect; 2],
    #[values(false, true)] webhook_edits_template: bool,
    #[values(false, true)] has_seen: bool,
    #[values(false, true)] dry_run: bool,
) {
    let expected = alone_and_with_a_webhook[usize::from(webhook_edits_template)];
    let (result, requests) = Server { webhook_edits_template, ..server }.touch(has_seen, dry_run).await;
    let touched = result.unwrap();
    assert_eq!(touched.effect, expected);
    assert_eq!(requests.contains(&"write"), !dry_run && matches!(expected, Effect::Record | Effect::Rollout));
    assert_eq!(
        touched.warnings.iter().any(|warning| warning.text.starts_with("waiting: ")),
        expected == Effect::Deferred
    );
}

#[rstest]
#[case::current(Server::new(Some(OLD), "current", Some(OLD)), &["dry run"])]
#[case::changed(Server::new(Some(OLD), "rolled", Some(ROLLED)), &["dry run", "write"])]
#[tokio::test]
async fn a_workload_that_was_seen_is_not_read(#[case] server: Server, #[case] expected: &[&str]) {
    assert_eq!(server.touch(true, false).await.1, expected);
}

#[rstest]
#[tokio::test]
async fn of_two_replicas_only_the_first_writes(#[values(false, true)] has_seen: bool) {
    let server = Server { has_rival: true, ..Server::new(Some(OLD), "rolled", Some(ROLLED)) };
    let touched = server.touch(has_seen, false).await.0.unwrap();
    assert_eq!(
        (touched.effect, touched.object.unwrap().metadata.resource_version.as_deref()),
        (Effect::Nothing, Some("1"))
    );
}

#[rstest]
#[case::a_rollout(Server::new(Some(OLD), "rolled", Some(ROLLED)))]
#[case::an_adoption(Server::new(None, "current", Some(OLD)))]
#[tokio::test]
async fn a_policy_in_monitor_mode_is_found_out_with_no_write(#[case] server: Server) {
    let (result, requests) = Server { only_monitors: true, ..server }.touch(true, false).await;
    assert!(result.err().unwrap().to_string().contains("not applied"));
    assert!(!requests.contains(&"write"));
}

#[rstest]
#[case::untracked(Server::new(None, "untracked", None), false)]
#[case::left_out(Server::default(), false)]
#[case::current(Server::new(Some(OLD), "current", Some(OLD)), false)]
#[case::to_be_adopted(Server::new(None, "current", Some(OLD)), true)]
#[case::changed(Server::new(Some(OLD), "rolled", Some(ROLLED)), true)]
#[tokio::test]
async fn a_denial_counts_only_where_there_is_something_to_write(#[case] server: Server, #[case] counts: bool) {
    let (result, _) = Server { denies: true, ..server }.touch(true, false).await;
    assert_eq!(result.err(), counts.then(|| RequestError::Denied(DENIAL.to_owned())));
}

#[rstest]
#[case::older(&["restamp: receipt: rolled secret/db", "restamp: rolling: secret/db changed"])]
#[case::newer(&["restamp: receipt: untracked", "restamp: receipt: unsupported"])]
fn a_policy_of_another_version_gives_no_answer_and_is_named(#[case] lines: &[&str]) {
    let receipt = Receipt::parse(&Vec::from_iter(lines.iter().map(ToString::to_string)));
    let touched = of_refusal(receipt, RequestError::Invalid("metadata.labels".to_owned())).unwrap();
    assert!(touched.receipt.is_none() && touched.mismatch().unwrap().text.contains("versions"));
}
