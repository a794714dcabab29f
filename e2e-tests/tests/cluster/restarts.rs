//! The ways in which pods come to be restarted.

use restamp_e2e::cluster::{eventually, pods};
use serde_json::json;

use crate::{
    Scenario, scenarios,
    scene::{Stage, app},
    workload::{Kind, Workload},
};

pub const SCENARIOS: &[Scenario] = scenarios![a_bad_value_crashes_the_new_pod_and_its_undoing_is_a_rollout];

/// This also shows that the stage's own measures can tell a stale workload and a crashing pod.
fn a_bad_value_crashes_the_new_pod_and_its_undoing_is_a_rollout(stage: &Stage) {
    let scene = stage.scene(json!({}));
    let mut web = Workload::new(&scene.kubectl, Kind::Deployment, "web", json!({"restamp/track": "true"}));
    pods::fail_on(&mut web.manifest, &[app("bad")]);
    web.send(&["apply"]);
    web.wait_for_ready_pods(1);

    scene.set_level("bad");
    assert!(!web.is_current());
    web.touch();
    web.assert_current_at(2);
    eventually("a pod crashes", || json!(web.pods()).to_string().contains("CrashLoopBackOff"));

    scene.set_level("0");
    web.touch();
    web.assert_current_at(3);
    web.wait_for_ready_pods(1);
}
