//! `restamp status` and `restamp sync`.

use restamp_e2e::{
    cluster::{Finished, Kubectl, eventually, pods},
    objects::deployment,
};
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::{
    Scenario, scenarios,
    scene::{Scene, Stage, app},
    workload::{Kind, Workload},
};

pub const SCENARIOS: &[Scenario] = scenarios![
    status_writes_nothing_and_sync_rolls_what_is_stale,
    status_and_sync_cover_the_kinds_of_the_workloads_setting,
    status_and_sync_say_when_the_policy_is_not_answering,
    sync_does_not_claim_a_rollout_that_monitor_mode_dropped,
    a_missing_right_is_named_once,
    workloads_are_chosen_as_for_kubectl,
    status_tells_of_pods_that_will_not_follow_their_template,
    status_tells_whoever_asked_for_restarts_in_vain,
    a_denial_is_an_error_only_where_restamp_has_something_to_write,
    sync_waits_for_rollouts_and_fails_if_one_does,
    sync_records_a_change_without_a_restart,
    a_paced_change_waits_for_a_watcher_or_for_sync_now,
];

/// The lines of a table below its header, without the namespace and with single spaces.
pub fn rows(result: &Finished) -> Vec<String> {
    result.stdout.lines().skip(1).map(|line| Vec::from_iter(line.split_whitespace().skip(1)).join(" ")).collect()
}

/// The workload with these fields laid over its spec, created, and with all its pods ready.
pub fn started(mut workload: Workload, spec: Value) -> Workload {
    json_patch::merge(&mut workload.manifest["spec"], &spec);
    workload.send(&["apply"]);
    workload.wait_for_ready_pods(spec["replicas"].as_u64().unwrap_or(1) as usize);
    workload
}

pub fn tracked(scene: &Scene, kind: Kind, name: &str) -> Workload {
    Workload::new(&scene.kubectl, kind, name, json!({"restamp/track": "true"}))
}

#[track_caller]
pub fn assert_says(result: &Finished, text: &str) {
    assert!(result.stderr.contains(text), "{text:?} is not in {result:?}");
}

/// An account with these verbs on workloads, and no right on any source.
fn account(scene: &Scene, verbs: &str) -> Kubectl {
    let resources = "--resource=deployments,statefulsets,daemonsets,cronjobs,fleets.example.com";
    scene.kubectl.run(&["create", "role", "ci", "--verb", verbs, resources]);
    scene.account("ci", "--role=ci")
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
    assert_eq!(Vec::from_iter(status.stdout.split_whitespace().take(4)), ["NAMESPACE", "WORKLOAD", "STATE", "SOURCES"]);
    let expected =
        ["fleet/fleet stale configmap/app", "deployment/held waiting configmap/app", "cronjob/nightly current"];
    assert_eq!(rows(&status), expected);
    assert_eq!((status.code, fleet.resource_version()), (Some(1), version));

    let sync = restamp(&["sync", "--output=json"]);
    let rolled = json!({
        "namespace": scene.namespace, "kind": "Fleet", "name": "fleet", "state": "rolled",
        "sources": ["configmap/app"], "warnings": ["rolling: configmap/app changed"],
    });
    assert_eq!((sync.code, &sync.json()["workloads"][2]), (Some(1), &rolled));
    assert_eq!(sync.json()["workloads"][0]["sources"], json!(["secret/db"]), "the sources of a current workload");
    scene.kubectl.run(&["delete", "deployment/held"]);
    assert_eq!(restamp(&["sync"]).ok().stdout, "");
    fleet.assert_current_at(2);
}

/// The flag that gives the command these settings, and the file that it names.
pub fn settings_flag(settings: Value) -> (String, NamedTempFile) {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, settings.to_string()).unwrap();
    (format!("--settings={}", file.path().display()), file)
}

fn status_and_sync_cover_the_kinds_of_the_workloads_setting(stage: &Stage) {
    let scene = stage.scene(json!({}));
    let fleet = Workload::running(&scene.kubectl, Kind::Fleet, "fleet");
    let (settings, _file) = settings_flag(
        json!({"workloads": [{"group": "example.com", "kind": "Fleet", "templatePath": "/spec/template"}]}),
    );
    scene.set_level("1");
    let status = scene.restamp(&scene.kubectl, &["status", &settings]);
    assert_eq!((status.code, rows(&status)), (Some(1), vec!["fleet/fleet stale configmap/app".to_owned()]));
    scene.restamp(&scene.kubectl, &["sync", &settings, "--skip-workload=fleets.example.com"]).ok();
    fleet.assert_revisions(1);
    scene.restamp(&scene.kubectl, &["sync", &settings]).ok();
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
    let sync = scene.restamp(&account(&scene, "list"), &["sync"]);
    assert_eq!(
        (sync.code, &*sync.stderr),
        (Some(2), "error: not allowed to patch deployments.apps; grant that permission\n")
    );
}

fn workloads_are_chosen_as_for_kubectl(stage: &Stage) {
    let scene = stage.scene(json!({}));
    let [web, api] = ["web", "api"].map(|name| Workload::running(&scene.kubectl, Kind::Deployment, name));
    let db = Workload::running(&scene.kubectl, Kind::StatefulSet, "db");
    scene.kubectl.apply(&[deployment("plain", json!({}), &["configmap/app"])]);
    scene.kubectl.run(&["label", "deployment/api", "statefulset/db", "tier=back"]);
    scene.set_level("1");
    let restamp = |line: &str| scene.restamp(&scene.kubectl, &Vec::from_iter(line.split(' ')));
    let chosen =
        |line: &str| Vec::from_iter(rows(&restamp(line)).iter().map(|row| row.replace(" stale configmap/app", "")));

    assert_eq!(chosen("status deploy/web sts/db"), ["deployment/web", "statefulset/db"]);
    assert_eq!(chosen("status Deployments.apps web api"), ["deployment/api", "deployment/web"]);
    assert_eq!(chosen("status deploy -l tier=back"), ["deployment/api"]);
    assert_eq!(chosen(&format!("-n {} status sts", scene.namespace)), ["statefulset/db"]);
    assert_eq!(chosen("status deploy/plain"), ["deployment/plain untracked"]);
    for (line, cause) in [
        ("status deploy/wbe", "deployment/wbe not found in"),
        ("sync web", "\"web\" is not a kind of workload"),
        ("sync -l tier===back", "unable to parse requirement"),
    ] {
        let result = restamp(line);
        assert_eq!(result.code, Some(2), "{result:?}");
        assert_says(&result, cause);
    }
    restamp("sync -l tier=back").ok();
    assert_eq!([web, api, db].map(|workload| workload.revisions()), [1, 2, 2]);
}

fn status_tells_of_pods_that_will_not_follow_their_template(stage: &Stage) {
    let scene = stage.scene(json!({}));
    let mut failing = tracked(&scene, Kind::Deployment, "failing");
    pods::fail_on(&mut failing.manifest, &[app("1")]);
    started(failing, json!({}));
    started(tracked(&scene, Kind::Deployment, "paused"), json!({}));
    started(tracked(&scene, Kind::StatefulSet, "manual"), json!({"updateStrategy": {"type": "OnDelete"}}));
    let partition = json!({"replicas": 2, "updateStrategy": {"rollingUpdate": {"partition": 1}}});
    started(tracked(&scene, Kind::StatefulSet, "staged"), partition);
    scene.kubectl.run(&["rollout", "pause", "deployment/paused"]);
    // Old pods that differ only in their image are none of restamp's business.
    scene.kubectl.run(&["set", "image", "deployment/paused", "app=app:2"]);
    let status = || scene.restamp(&scene.kubectl, &["status"]);
    let before = status().ok();
    assert_says(&before, "deployment/paused: pods will not restart by themselves");
    assert_says(&before, "\n4 current\n");

    scene.set_level("1");
    assert_eq!(scene.restamp(&scene.kubectl, &["sync"]).code, Some(1));
    let stuck = ["deployment/failing", "deployment/paused", "statefulset/manual", "statefulset/staged"]
        .map(|it| format!("{it} stuck configmap/app"));
    eventually("a new pod crashes", || rows(&status()) == stuck);
    assert_says(&status(), "keeps crashing");
    scene.kubectl.merge("deployment/failing", &json!({"spec": {"progressDeadlineSeconds": 1}}));
    eventually("it has failed", || status().stderr.contains("exceeded its progress deadline"));
    let after = status();
    assert_eq!((after.code, rows(&after)), (Some(1), stuck.to_vec()));
    ["exceeded its progress deadline", "it is paused", "is OnDelete", "its partition is 1"]
        .iter()
        .for_each(|why| assert_says(&after, why));
    let without_pods = scene.restamp(&account(&scene, "list,patch"), &["status", "sts/manual"]);
    assert_eq!(rows(&without_pods), ["statefulset/manual stuck"]);

    scene.kubectl.run(&["delete", "--wait=false", "pod/manual-0"]);
    eventually("its new pod counts", || rows(&status()).contains(&"statefulset/manual current".to_owned()));
}

fn status_tells_whoever_asked_for_restarts_in_vain(stage: &Stage) {
    let scene = stage.scene(json!({}));
    let job = |name: &str, annotations: Value| {
        let mut job = deployment(name, annotations, &["configmap/app"]);
        job["spec"] = json!({"template": job["spec"]["template"]});
        job["spec"]["template"]["spec"]["restartPolicy"] = "Never".into();
        (job["apiVersion"], job["kind"]) = ("batch/v1".into(), "Job".into());
        job
    };
    scene.kubectl.apply(&[
        job("migrate", json!({"reloader.stakater.com/auto": "true"})),
        job("plain", json!({})),
        deployment("glob", json!({"configmap.reloader.stakater.com/reload": "my_conf"}), &["configmap/app"]),
        deployment("half", json!({"deployment.reloader.stakater.com/pause-period": "5m"}), &["configmap/app"]),
    ]);
    let status = scene.restamp(&scene.kubectl, &["status"]).ok();
    assert_eq!(rows(&status), ["deployment/half untracked", "job/migrate untracked", "deployment/glob current"]);
    ["deployment/half: ", "job/migrate: ", "my_conf"].iter().for_each(|reason| assert_says(&status, reason));
}

fn a_denial_is_an_error_only_where_restamp_has_something_to_write(stage: &Stage) {
    let scene = stage.scene(json!({}));
    let web = Workload::running(&scene.kubectl, Kind::Deployment, "web");
    let plain = started(Workload::new(&scene.kubectl, Kind::Deployment, "plain", json!({})), json!({}));
    let object = json!({"apiVersion": "admissionregistration.k8s.io/v1", "metadata": {"name": scene.namespace}});
    let [mut policy, mut binding] = [object.clone(), object];
    let rule =
        json!({"apiGroups": ["apps"], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["deployments"]});
    policy["kind"] = "ValidatingAdmissionPolicy".into();
    policy["spec"] = json!({
        "matchConstraints": {"resourceRules": [rule], "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": scene.namespace}}},
        "validations": [{"expression": "request.userInfo.username != 'admin'", "message": "you cannot deploy today", "reason": "Forbidden"}],
    });
    binding["kind"] = "ValidatingAdmissionPolicyBinding".into();
    binding["spec"] = json!({"policyName": scene.namespace, "validationActions": ["Deny"]});
    scene.kubectl.apply(&[policy, binding]);
    let touch = ["patch", "deployment/plain", "--patch={}", "--dry-run=server"];
    eventually("updates are denied", || scene.kubectl.attempt(&touch, "").code != Some(0));

    for verb in ["status", "sync"] {
        assert_eq!(scene.restamp(&scene.kubectl, &[verb]).ok().stderr, "1 current\n");
    }
    scene.set_level("1");
    let sync = scene.restamp(&scene.kubectl, &["sync"]);
    assert!(sync.code == Some(2) && !sync.stderr.contains("grant") && !sync.stderr.contains("plain"), "{sync:?}");
    ["deployment/web: ", "you cannot deploy today"].iter().for_each(|part| assert_says(&sync, part));
    assert_eq!([web.revisions(), plain.revisions()], [1, 1]);
}

fn sync_waits_for_rollouts_and_fails_if_one_does(stage: &Stage) {
    let scene = stage.scene(json!({}));
    let ci = account(&scene, "list,patch");
    let [web, _] = [(Kind::Deployment, "web"), (Kind::StatefulSet, "db")].map(|(kind, name)| {
        let mut workload = tracked(&scene, kind, name);
        pods::fail_on(&mut workload.manifest, &[app("bad")]);
        started(workload, json!({"template": {"metadata": {"annotations": {pods::START_DELAY: "2s"}}}}))
    });
    scene.set_level("1");
    let sync = scene.restamp(&ci, &["sync", "--wait"]).ok();
    assert_eq!(rows(&sync), ["deployment/web rolled configmap/app", "statefulset/db rolled configmap/app"]);
    for path in ["deployment/web", "statefulset/db"] {
        let status = scene.kubectl.run(&["rollout", "status", "--watch=false", path]).stdout;
        assert!(!status.contains("aiting"), "{status}");
    }

    scene.set_level("bad");
    let sync = scene.restamp(&ci, &["sync", "--wait", "--timeout=2s", "sts/db"]);
    assert_eq!((sync.code, rows(&sync)), (Some(1), vec!["statefulset/db stuck configmap/app".to_owned()]));
    assert_says(&sync, "has not finished within 2s");
    scene.kubectl.merge(&web.path, &json!({"spec": {"progressDeadlineSeconds": 1}}));
    let sync = scene.restamp(&ci, &["sync", "--wait", "deploy/web"]);
    assert_eq!(sync.code, Some(1), "a rollout that another write started counts too");
    assert_says(&sync, "exceeded its progress deadline");
}

fn sync_records_a_change_without_a_restart(stage: &Stage) {
    let scene = stage.scene(json!({}));
    let [web, api] = ["web", "api"].map(|name| Workload::running(&scene.kubectl, Kind::Deployment, name));
    scene.set_level("1");
    for too_wide in [&[][..], &["deploy"], &["-l", ""]] {
        let refused = scene.restamp(&scene.kubectl, &[&["sync", "--no-restart"], too_wide].concat());
        assert_eq!(refused.code, Some(2));
        assert_says(&refused, "name its workloads");
    }
    let sync = scene.restamp(&scene.kubectl, &["sync", "--no-restart", "deploy/web"]).ok();
    assert_eq!(rows(&sync), ["deployment/web recorded configmap/app"]);
    assert_eq!(rows(&scene.restamp(&scene.kubectl, &["sync"]).ok()), ["deployment/api rolled configmap/app"]);
    web.send(&["apply", "--server-side"]);
    assert_eq!([web.revisions(), api.revisions()], [1, 2]);

    scene.set_level("2");
    scene.restamp(&scene.kubectl, &["sync"]).ok();
    web.assert_current_at(2);
}

fn a_paced_change_waits_for_a_watcher_or_for_sync_now(stage: &Stage) {
    let scene = stage.scene(json!({}));
    let [paced, held] = [("paced", "false"), ("held", "true")].map(|(name, hold)| {
        let annotations = json!({"restamp/track": "true", "restamp/rollout": "paced", "restamp/hold": hold});
        started(Workload::new(&scene.kubectl, Kind::Deployment, name, annotations), json!({}))
    });
    scene.set_level("1");
    for verb in ["status", "sync"] {
        let result = scene.restamp(&scene.kubectl, &[verb, "deploy/paced"]);
        assert_eq!((result.code, rows(&result)), (Some(1), vec!["deployment/paced waiting configmap/app".to_owned()]));
        assert_says(&result, "no watcher is running");
    }
    let sync = scene.restamp(&scene.kubectl, &["sync", "--now"]);
    assert_eq!(rows(&sync), ["deployment/held waiting configmap/app", "deployment/paced rolled configmap/app"]);
    assert_eq!([paced.revisions(), held.revisions()], [2, 1]);
}
