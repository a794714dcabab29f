//! An Argo Rollout that waits for a person holds up no other workload.

use rstest::rstest;
use serde_json::{Value, json};

use super::{
    model::{App, Kind, Setting::*},
    world::World,
};

/// The Rollout would be the canary, since the two Deployments have one replica.
fn apps(strategy: Value) -> [App; 3] {
    let rollout = App { kind: Kind::ArgoRollout, extra: json!({"spec": {"strategy": strategy}}), ..App::paced(&["a"]) };
    let deployment = App { replicas: 1, ..App::paced(&["a"]) };
    [rollout, deployment.clone(), deployment]
}

fn canary() -> Value {
    json!({"canary": {"steps": [{"setWeight": 20}, {"pause": {"duration": "1h"}}, {"pause": {}}]}})
}

fn blue_green() -> Value {
    json!({"blueGreen": {"autoPromotionEnabled": false}})
}

#[rstest]
#[case::a_pause_with_no_duration(canary(), [1, 2, 0])]
#[case::manual_promotion(blue_green(), [1, 2, 0])]
#[case::a_timed_pause(json!({"canary": {"steps": [{"setWeight": 20}, {"pause": {"duration": 30}}]}}), [0, 1, 2])]
#[case::automatic_promotion(json!({"blueGreen": {"autoPromotionSeconds": 30}}), [0, 1, 2])]
#[tokio::test(start_paused = true)]
async fn it_goes_last(#[case] strategy: Value, #[case] order: [usize; 3]) {
    let mut world = World::changed(apps(strategy), Good(1)).await;
    world.run(150).await;
    assert_eq!(world.steps().concat(), order);
}

#[rstest]
#[case::at_that_step(canary(), json!({"currentStepIndex": 2}), &[1, 2])]
#[case::at_a_timed_step(canary(), json!({"currentStepIndex": 1}), &[])]
#[case::before_its_promotion(blue_green(), json!({}), &[1, 2])]
#[tokio::test(start_paused = true)]
async fn on_trial_by_an_edit_it_is_not_waited_for_while_it_waits_for_a_person(
    #[case] strategy: Value,
    #[case] mut status: Value,
    #[case] rolled: &[usize],
) {
    let mut world = World::changed(apps(strategy), Good(1)).await;
    world.patch(0, json!({"spec": {"template": {"metadata": {"annotations": {"edited": "yes"}}}}}));
    world.run(2).await;
    status["phase"] = "Paused".into();
    world.cluster().workloads[0].stopped_with = Some(status);
    world.run(150).await;
    assert_eq!((world.rolled(), world.blamed()), (rolled.to_vec(), vec![]));
}
