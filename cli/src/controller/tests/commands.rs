//! What the commands say while the watcher works on the same change.

use std::time::Duration;

use rstest::rstest;

use super::{
    model::{App, Setting::*},
    now,
    world::World,
};

/// The watcher checks the workloads 2 s after the write, and then releases the canary.
#[rstest]
#[tokio::test(start_paused = true)]
async fn a_race_with_the_watcher_is_no_error(
    #[values("promote", "pause", "resume")] verb: &str,
    #[values(false, true)] is_pinned: bool,
    #[values(7, 40)] delay_ms: u64,
) {
    let delay = Duration::from_millis(delay_ms);
    for step in 0..24 {
        let mut world = World::new(vec![App { is_pinned, ..App::paced(&["a"]) }; 3]).started().await;
        world.cluster().network.request_delay = delay;
        world.cluster().network.response_delay = delay;
        world.set("a", Good(1));
        if verb == "resume" {
            assert_eq!(world.restamp("rollout pause configmap/app").await.0, 0);
        }
        let start = 2.3 - f64::from(step) * (0.012 + 0.75 * delay.as_secs_f64());
        world.run((start - now()).max(0.0)).await;
        let (exit_code, output) = world.restamp(&format!("rollout {verb} configmap/app")).await;
        assert!(exit_code == 0 && !output.contains("failure"), "at {start} s: {output}");
        world.run(5).await;
        let rolled: usize = world.template_changes().iter().sum();
        let paused = world.reasons().iter().flatten().filter(|reason| *reason == "paused").count();
        let expected: &[_] = match verb {
            "promote" => &[(3, 0)],
            "resume" => &[(1, 0)],
            _ => &[(0, 3), (1, 2)],
        };
        assert!(expected.contains(&(rolled, paused)), "at {start} s, {rolled} rolled and {paused} paused: {output}");
    }
}

/// The watcher halts the change a few seconds after the write, which may be between the command's read and its writes.
#[rstest]
#[tokio::test(start_paused = true)]
async fn a_halt_that_comes_meanwhile_is_not_blamed_on_the_policy(#[values("promote", "resume")] verb: &str) {
    let halted_at = {
        let mut world = World::changed(App::many(2), Crashes(1)).await;
        world.run_until(60, |world| world.metric("halted_changes") == 1).await;
        now()
    };
    let mut outputs = String::new();
    for step in 0..8 {
        let mut world = World::changed(App::many(2), Crashes(1)).await;
        world.run(5).await;
        assert_eq!(world.restamp("rollout pause configmap/app").await.0, 0);
        world.run(halted_at - now() - 0.1 * f64::from(step)).await;
        world.cluster().network.request_delay = Duration::from_millis(40);
        let (exit_code, output) = world.restamp(&format!("rollout {verb} configmap/app")).await;
        assert!(exit_code < 2 && !output.contains("another change"), "step {step}: {output}");
        outputs += &output;
    }
    assert!(outputs.contains("halted meanwhile"), "no step met the race: {outputs}");
}

#[rstest]
#[case::a_secret("secret/db", true)]
#[case::a_config_map("configmap/app", false)]
#[tokio::test(start_paused = true)]
async fn the_remedy_for_a_halted_secret_names_the_order(#[case] source: &'static str, #[case] names_it: bool) {
    let mut world = World::new(vec![App { reads: vec![(source, &["a"])], ..App::paced(&[]) }; 2]).started().await;
    world.set_everywhere(source, &[("a", Crashes(1))]);
    world.run(40).await;
    for command in ["status".to_owned(), format!("rollout status {source}"), "explain deployment/w01".to_owned()] {
        let (_, output) = world.restamp(&command).await;
        assert!(output.contains("revert or fix"), "{command}: {output}");
        assert_eq!(output.contains("lower restamp/order"), names_it, "{command}: {output}");
    }
}
