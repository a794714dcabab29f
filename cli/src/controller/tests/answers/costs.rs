//! What an answer takes, in requests and in looks at workloads.

use rstest::rstest;

use super::pinned;
use crate::{
    controller::tests::{
        model::{APP, App, Setting, Setting::*},
        world::World,
    },
    workload::Stored,
};

/// The requests and the looks that it takes to list so many changes, each with two workloads of its own.
async fn cost_of_listing(changes: usize, value: Setting) -> [usize; 2] {
    let sources = Vec::from_iter((0..changes).map(|number| &*format!("configmap/c{number}").leak()));
    let users = |source: &&'static str| vec![App { reads: vec![(*source, &["a"])], ..App::paced(&[]) }; 2];
    let mut world = World::new(sources.iter().flat_map(users)).started().await;
    sources.iter().for_each(|source| world.set_everywhere(source, &[("a", value)]));
    world.run(25).await;
    world.kill_watcher(0);

    let (requests, looks) = (world.cluster().requests, Stored::looks());
    let (_, output) = world.restamp("rollout status").await;
    assert_eq!(output.lines().filter(|line| line.contains(" 0 of 2")).count(), changes, "{output}");
    [world.cluster().requests - requests, Stored::looks() - looks]
}

#[rstest]
#[tokio::test(start_paused = true)]
async fn ten_times_the_changes_take_ten_times_the_work(#[values(Good(1), Crashes(1))] value: Setting) {
    let (few, many) = (cost_of_listing(3, value).await, cost_of_listing(30, value).await);
    assert!(few.iter().zip(many).all(|(few, many)| *few > 0 && many <= 11 * few), "{few:?} and {many:?}");
}

#[rstest]
#[case::a_config_map(APP, "configmap/app-2")]
#[case::a_secret("secret/app", "secret/app-2")]
#[tokio::test(start_paused = true)]
async fn the_history_of_a_source_reads_the_content_of_no_other_copy(
    #[case] source: &'static str,
    #[case] other: &'static str,
) {
    let mut world = World::new([App { reads: vec![(source, &["a"]), (other, &["a"])], ..pinned() }]).started().await;
    [source, other].iter().for_each(|source| world.set_everywhere(source, &[("a", Good(1))]));
    world.run(60).await;
    let (exit_code, output) = world.restamp(&format!("rollout history {source} --diff")).await;
    assert!(exit_code == 0 && output.contains("key a changed"), "{output}");

    let reads = world.cluster().network.content_reads.clone();
    let copies = reads.iter().filter(|read| read.contains("app-restamp-")).count();
    assert!(
        copies == 2 && reads.iter().all(|read| read.contains("app-restamp-") || read.ends_with("/app")),
        "{reads:#?}"
    );
}
