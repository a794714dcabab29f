//! `restamp status` and `restamp sync`.

use restamp_e2e::{cluster::Kubectl, objects::deployment};
use serde_json::json;

use crate::{
    Scenario, scenarios,
    scene::{Scene, Stage},
    workload::{Kind, Workload},
};

pub const SCENARIOS: &[Scenario] = scenarios![
    status_writes_nothing_and_sync_rolls_what_is_stale,
    status_and_sync_say_when_the_policy_is_not_answering,
    sync_does_not_claim_a_rollout_that_monitor_mode_dropped,
    a_missing_right_is_named_once,
];

/// An account with these verbs on workloads, and no right on any source.
fn account(scene: &Scene, verbs: &str) -> Kubectl {
    scene.kubectl.run(&["create", "serviceaccount", "ci"]);
    scene.kubectl.run(&[
        "create",
        "role",
        "ci",
        "--verb",
        verbs,
        "--resource=deployments,statefulsets,daemonsets,cronjobs,fleets.example.com",
    ]);
    scene.kubectl.run(&[
        "create",
        "rolebinding",
        "ci",
        "--role=ci",
        &format!("--serviceaccount={}:ci", scene.namespace),
    ]);
    scene.stage.plane.service_account(&scene.namespace, "ci")
}

fn status_writes_nothing_and_sync_rolls_what_is_stale(stage: &Stage) {
    let scene = stage.scene(json!({}));
    let ci = account(&scene, "list,patch");
    let fleet = Workload::running(&scene.kubectl, Kind::Fleet, "fleet");
    let mut cron_job = deployment("nightly", json!({"restamp/also": "secret/db"}), &[]);
    cron_job["spec"]["template"]["spec"]["restartPolicy"] = "Never".into();
    cron_job["spec"] =
        json!({"schedule": "0 0 * * *", "jobTemplate": {"spec": {"template": cron_job["spec"]["template"]}}});
    (cron_job["apiVersion"], cron_job["kind"]) = ("batch/v1".into(), "CronJob".into());
    let held = deployment("held", json!({"restamp/track": "true", "restamp/hold": "true"}), &["configmap/app"]);
    scene.kubectl.apply(&[cron_job, held, deployment("untracked", json!({}), &["configmap/app"])]);
    let restamp =
        |verb: &[&str]| scene.restamp(&ci, &[verb, &["--workload=fleets.example.com,Absent.example.org"]].concat());
    assert_eq!(restamp(&["status"]).ok().stderr, "the cluster has no absent.example.org\n3 current\n");

    scene.set_level("1");
    let version = fleet.resource_version();
    let status = restamp(&["status"]);
    let rows: Vec<Vec<&str>> = status.stdout.lines().map(|line| line.split_whitespace().skip(1).collect()).collect();
    let expected = [
        &["WORKLOAD", "STATE", "SOURCES"][..],
        &["cronjob/nightly", "current"],
        &["deployment/held", "waiting", "configmap/app"],
        &["fleet/fleet", "stale", "configmap/app"],
    ];
    assert_eq!(rows, expected);
    assert_eq!((status.code, fleet.resource_version()), (Some(1), version));

    let sync = restamp(&["sync", "--output=json"]);
    let rolled = json!({
        "namespace": scene.namespace, "kind": "Fleet", "name": "fleet", "state": "rolled",
        "sources": ["configmap/app"], "warnings": ["rolling: configmap/app changed"],
    });
    assert_eq!((sync.code, &sync.json()["workloads"][2]), (Some(1), &rolled));
    scene.kubectl.run(&["delete", "deployment/held"]);
    assert_eq!(restamp(&["sync"]).ok().stdout, "");
    fleet.assert_current_at(2);
}

fn status_and_sync_say_when_the_policy_is_not_answering(stage: &Stage) {
    let mut scene = stage.bare_scene(json!({}));
    Workload::running(&scene.kubectl, Kind::Deployment, "web");
    let assert_silence = |scene: &Scene| {
        for verb in ["status", "sync"] {
            let result = scene.restamp(&scene.kubectl, &[verb]);
            assert!(
                result.code == Some(2) && result.stderr.contains("the policy is not answering for 1 of 1"),
                "{result:?}"
            );
        }
    };
    assert_silence(&scene);
    scene.install();
    scene.restamp(&scene.kubectl, &["sync"]).ok();
    scene.server().process.kill();
    assert_silence(&scene);
}

fn sync_does_not_claim_a_rollout_that_monitor_mode_dropped(stage: &Stage) {
    let mut scene = stage.scene(json!({}));
    let web = Workload::running(&scene.kubectl, Kind::Deployment, "web");
    scene.chart.object_mut("ClusterAdmissionPolicy")["spec"]["mode"] = "monitor".into();
    scene.install();
    scene.set_level("1");
    let sync = scene.restamp(&scene.kubectl, &["sync"]);
    assert!(sync.code == Some(2) && sync.stderr.contains("in protect mode?"), "{sync:?}");
    web.assert_revisions(1);
}

fn a_missing_right_is_named_once(stage: &Stage) {
    let scene = stage.bare_scene(json!({}));
    scene.kubectl.apply(&["a", "b"].map(|name| deployment(name, json!({}), &[])));
    let status = scene.restamp(&account(&scene, "list"), &["status"]);
    assert_eq!(
        (status.code, &*status.stderr),
        (Some(2), "error: not allowed to patch deployments.apps; grant that right\n")
    );
}
