//! Each rule of docs/pacing.md, in a small history.

use std::time::Duration;

use rstest::rstest;

use super::{
    Limits,
    world::{App, BAD, LIMITS, World},
};

const HOUR: u64 = 3600;

fn apps(count: usize) -> Vec<App> {
    vec![App::using(&["app"]); count]
}

/// A world in which `app` has just been given this value.
fn changed(apps: Vec<App>, value: u32) -> World {
    let mut world = World::new(LIMITS, apps);
    world.set("app", value);
    world
}

/// Workload 0 has failed with a bad value, and the others wait.
fn halted(apps: Vec<App>) -> World {
    let mut world = changed(apps, BAD);
    world.run(200);
    assert_eq!((steps(&world), world.culprits()), (vec![vec![0]], vec![0]));
    world
}

/// The workloads that rolled, grouped by when.
fn steps(world: &World) -> Vec<Vec<usize>> {
    let steps = world.rollouts.chunk_by(|first, second| first.at == second.at);
    steps.map(|step| step.iter().map(|rollout| rollout.app).collect()).collect()
}

fn sizes(world: &World) -> Vec<usize> {
    steps(world).iter().map(Vec::len).collect()
}

#[test]
fn steps_double_up_to_the_cap_and_each_follows_a_rollout_and_a_bake() {
    let mut world = changed(apps(40), 1);
    world.run(400);
    assert_eq!(sizes(&world), [1, 2, 4, 8, 10, 10, 5]);
    let mut times = Vec::from_iter(world.rollouts.iter().map(|rollout| rollout.at));
    times.dedup();
    assert!(times.windows(2).all(|pair| (35..=37).contains(&(pair[1] - pair[0]))), "{times:?}");
}

#[test]
fn nothing_is_read_outside_a_change() {
    let mut world = changed(apps(3), 1);
    assert_eq!(world.reads, 0);
    world.run(100);
    let reads = world.reads;
    world.kill();
    world.run(100);
    assert_eq!((world.rollouts.len(), world.reads, world.overview().wake), (3, reads, None));
}

#[test]
fn a_slow_workload_keeps_the_next_step_waiting() {
    let mut all = apps(7);
    all[2].rollout_seconds = 100;
    let mut world = changed(all, 1);
    world.run(160);
    assert_eq!(sizes(&world), [1, 2]);
    world.run(20);
    assert_eq!(sizes(&world), [1, 2, 4]);
}

#[test]
fn the_cap_is_shared_by_all_changes() {
    let names = ["a", "b", "c", "d", "e"];
    let mut world = World::new(Limits { max_rolling: 2, ..LIMITS }, names.map(|name| App::using(&[name])).into());
    names.into_iter().for_each(|name| world.set(name, 1));
    world.run(30);
    assert_eq!(sizes(&world), [2, 2, 1]);
}

#[test]
fn a_long_change_does_not_starve_a_later_one() {
    let limits = Limits { max_rolling: 1, bake: Duration::ZERO, ..LIMITS };
    let mut world = World::new(limits, [apps(20), vec![App::using(&["other"])]].concat());
    world.set("app", 1);
    world.run(20);
    world.set("other", 1);
    world.run(10);
    assert!(world.rollouts.len() < 10 && world.rollouts.iter().any(|rollout| rollout.app == 20));
}

#[test]
fn a_lower_order_goes_first_even_if_it_is_checked_last() {
    let mut all = apps(40);
    (all[39].order, all[0].order) = (-5, 10);
    let mut world = changed(all, 1);
    world.run(400);
    let steps = steps(&world);
    assert_eq!((&steps[0], steps.last().unwrap()), (&vec![39], &vec![0]));
}

#[test]
fn a_kill_among_the_checks_keeps_the_order() {
    let mut all = apps(40);
    all[39].order = -1;
    let mut world = changed(all, 1);
    world.run(3);
    world.kill();
    world.run(30);
    assert_eq!(steps(&world), [[39]]);
}

#[test]
fn a_source_that_is_written_without_end_still_travels() {
    let mut world = changed(apps(12), 1);
    for _ in 0..400 {
        world.run(2);
        world.set("app", 1);
    }
    assert!(world.rollouts.len() >= 8, "{:?}", steps(&world));
}

#[test]
fn copies_in_several_namespaces_are_one_change_while_their_content_is() {
    let all = ["a", "b", "c"].map(|namespace| App { namespace, ..App::using(&["app"]) });
    let mut world = halted(all.into());
    world.set_copy(("c", "app"), 1);
    world.run(100);
    assert_eq!((steps(&world), world.overview().halted_changes), (vec![vec![0], vec![2]], 1));
}

#[rstest]
fn a_halt_outlasts_kills_and_writes(#[values(10, 100, 200)] first_kill: u64) {
    let mut world = changed(apps(20), BAD);
    world.run(first_kill);
    for _ in 0..2 {
        world.kill();
        (0..20).for_each(|index| world.edit(index, |_| {}));
        world.run(200);
    }
    assert_eq!((steps(&world), world.culprits()), (vec![vec![0]], vec![0]));
    assert!((1..20).all(|index| world.is_behind_halt(index)) && !world.overview().is_travelling);
}

#[test]
fn a_replica_that_does_not_lead_releases_nothing_and_still_counts_halts() {
    let mut world = halted([apps(2), vec![App::using(&["other"])]].concat());
    world.is_leading = false;
    world.kill();
    world.set("other", 1);
    world.run(100);
    assert_eq!((world.rollouts.len(), world.overview().halted_changes), (1, 1));
}

#[test]
fn a_halt_stops_no_other_change() {
    let mut world = World::new(
        Limits { max_rolling: 1, ..LIMITS },
        vec![
            App::using(&["app"]),
            App { order: 1, ..App::using(&["app", "other"]) },
            App { order: 2, ..App::using(&["other"]) },
        ],
    );
    world.set("app", BAD);
    world.run(200);
    world.set("other", 1);
    world.run(200);
    assert_eq!(steps(&world), [[0], [2]]);
}

#[test]
fn the_failed_workload_takes_another_change_and_keeps_its_halt() {
    let mut world = halted(vec![App::using(&["app", "other"]), App::using(&["app"]), App::using(&["other"])]);
    world.set("other", 1);
    world.run(400);
    assert_eq!(steps(&world), [[0], [2], [0]]);
    assert_eq!((world.culprits(), world.overview().halted_changes), (vec![0], 1));
}

#[test]
fn degrading_in_the_bake_halts_until_a_whole_bake_has_passed() {
    let mut world = changed(apps(3), 1);
    world.run(20);
    for _ in 0..2 {
        world.apps[0].is_broken = true;
        world.run(6);
        world.apps[0].is_broken = false;
        world.run(25);
        assert_eq!((sizes(&world), world.culprits()), (vec![1], vec![0]));
    }
    world.run(15);
    assert_eq!((sizes(&world), world.culprits()), (vec![1, 2], vec![]));
}

#[test]
fn scaling_in_the_bake_starts_it_again_and_halts_nothing() {
    let mut world = changed(apps(3), 1);
    world.run(30);
    let now = world.now();
    world.edit(0, |app| (app.rolled, app.generation) = (Some(now), 99));
    world.run(30);
    assert_eq!((sizes(&world), world.culprits()), (vec![1], vec![]));
    world.run(10);
    assert_eq!(sizes(&world), [1, 2]);
}

#[test]
fn a_failure_after_the_bake_halts_nothing_even_after_a_kill() {
    let mut world = changed(vec![App::using(&["app"]), App { is_held: true, ..App::using(&["app"]) }], 1);
    world.run(100);
    world.apps[0].is_broken = true;
    world.kill();
    world.edit(1, |app| app.is_held = false);
    world.run(200);
    assert_eq!((steps(&world), world.culprits()), (vec![vec![0], vec![1]], vec![]));
}

#[test]
fn deleting_the_failed_workload_gives_the_value_to_one_more() {
    let mut world = halted(apps(5));
    world.edit(0, |app| app.is_deleted = true);
    world.run(400);
    assert_eq!((steps(&world), world.culprits()), (vec![vec![0], vec![1]], vec![1]));
}

#[test]
fn scaling_the_failed_workload_to_nothing_keeps_the_halt() {
    let mut world = halted(apps(5));
    world.edit(0, |app| app.is_inert = true);
    world.run(400);
    assert_eq!((sizes(&world), world.culprits()), (vec![1], vec![0]));
}

#[rstest]
fn a_new_value_starts_at_the_one_that_has_the_bad_one(#[values(20, 200)] after: u64, #[values(1, 10)] cap: usize) {
    let mut all = apps(3);
    all[0].is_held = true;
    let mut world = World::new(Limits { max_rolling: cap, ..LIMITS }, all);
    world.set("app", BAD);
    world.run(after);
    world.set("app", 1);
    world.edit(0, |app| app.is_held = false);
    world.run(10);
    assert_eq!((steps(&world), world.culprits()), (vec![vec![1], vec![1]], vec![]));
    world.run(100);
    assert_eq!(world.rollouts.len(), 4);
}

#[test]
fn a_value_that_passed_long_ago_starts_at_one_again() {
    let mut world = changed(apps(7), 1);
    world.run(200);
    world.set("app", 2);
    world.run(45);
    world.set("app", 1);
    world.run(200);
    assert_eq!(sizes(&world), [1, 2, 4, 1, 2, 1, 2]);
}

#[rstest]
#[case::inert(App { is_inert: true, ..App::using(&["app"]) })]
#[case::unhealthy(App { is_broken: true, ..App::using(&["app"]) })]
fn a_workload_without_evidence_goes_last_and_never_halts(#[case] app: App) {
    let mut world = changed([vec![App { order: -1, ..app }], apps(3)].concat(), 1);
    world.run(100);
    world.kill();
    world.run(400);
    assert_eq!((steps(&world), world.culprits()), (vec![vec![1], vec![2, 3], vec![0]], vec![]));
}

#[test]
fn where_none_can_give_evidence_all_roll_within_the_cap() {
    let mut world = changed(vec![App { is_broken: true, ..App::using(&["app"]) }; 25], 1);
    world.run(100);
    assert_eq!(sizes(&world), [10, 10, 5]);
}

#[test]
fn a_first_workload_that_is_scaled_to_nothing_proves_nothing() {
    let mut world = changed(apps(4), BAD);
    world.run(20);
    world.edit(0, |app| app.is_inert = true);
    world.run(400);
    assert_eq!((steps(&world), world.culprits()), (vec![vec![0], vec![1]], vec![1]));
}

#[test]
fn a_hold_or_a_closed_window_blocks_no_other() {
    let mut all = apps(4);
    (all[0].is_held, all[1].window, all[2].window, all[3].order) = (true, Some("13:00-14:00"), Some("soon"), 1);
    let mut world = changed(all, 1);
    world.run(HOUR - 1);
    assert_eq!(steps(&world), [[3]]);
    world.run(100);
    assert_eq!(steps(&world), [[3], [1]]);
}

#[test]
fn a_release_that_is_refused_blocks_only_higher_orders() {
    let mut all = apps(3);
    (all[0].is_refusing, all[2].order) = (true, 1);
    let mut world = changed(all, 1);
    world.run(400);
    assert_eq!(steps(&world), [[1]]);
    world.apps[0].is_refusing = false;
    world.run(400);
    assert_eq!(steps(&world), [[1], [0], [2]]);
}

#[test]
fn a_verdict_that_cannot_be_written_still_counts() {
    let mut world = changed(apps(3), 1);
    world.run(10);
    world.apps[0].is_refusing = true;
    world.run(100);
    assert_eq!(sizes(&world), [1, 2]);
}

#[test]
fn an_undone_change_rolls_only_where_a_container_started() {
    let mut world = halted(apps(20));
    world.start_container(7);
    world.kill();
    world.run(20);
    world.set("app", 0);
    world.run(200);
    assert_eq!(steps(&world), [[0], [0], [7]]);
    assert!(world.apps.iter().all(|app| app.papers.wait.is_none()));
}

#[test]
fn an_undone_change_under_a_hold_is_forgotten_unless_a_container_started() {
    let mut world = changed(vec![App { is_held: true, ..App::using(&["app"]) }; 2], 1);
    world.run(20);
    world.start_container(1);
    world.set("app", 0);
    world.run(20);
    assert_eq!(Vec::from_iter(world.apps.iter().map(|app| app.papers.wait.is_some())), [false, true]);
    (0..2).for_each(|index| world.edit(index, |app| app.is_held = false));
    world.run(100);
    assert_eq!(steps(&world), [[1]]);
}

#[test]
fn an_undone_change_whose_start_no_watcher_saw_rolls() {
    let mut world = changed(vec![App { is_held: true, ..App::using(&["app"]) }], 1);
    world.kill();
    world.run(20);
    world.set("app", 0);
    world.edit(0, |app| app.is_held = false);
    world.run(100);
    assert_eq!(steps(&world), [[0]]);
}
