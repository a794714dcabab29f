use std::{collections::BTreeSet, sync::Arc};

use k8s_openapi::api::apps::v1::Deployment;
use kube::api::ApiResource;
use rstest::rstest;
use tokio::time::advance;

use super::*;
use crate::touch::WorkloadId;

const TICK: Duration = Duration::from_millis(10);
const APP: &str = "shop/configmap/app";

/// An agenda, and a cluster that answers each knock at once.
struct World {
    agenda: Agenda,
    start: Instant,
    workloads: BTreeMap<String, Outline>,
    /// The workloads that a knock would roll.
    stale: BTreeSet<String>,
    answer: fn(&str) -> Footing,
    settings: Option<u64>,
    knocks: Vec<(f64, String)>,
    rollouts: Vec<f64>,
}

fn id(name: &str) -> Key {
    let resource = Arc::new(ApiResource::erase::<Deployment>(&()));
    Key::new(WorkloadId { resource, namespace: "shop".into(), name: name.into() })
}

fn using(source: &str) -> Outline {
    let interests = Interests { sources: [source.parse().unwrap()].into(), ..Interests::default() };
    Outline { is_tracked: true, interests, ..Outline::default() }
}

fn current(written: Option<Outline>) -> Ending {
    Ending { footing: Footing::Current, written, settings: Some(0) }
}

fn only_w0_is_covered(name: &str) -> Footing {
    if name == "w0" { Footing::Current } else { Footing::Unanswered }
}

impl World {
    /// Just after the first lists, with the workloads `w0`, `w1`, … that all use `APP`.
    fn starting(settle: u64, rate: &str, workloads: usize) -> Self {
        let mut world = Self {
            agenda: Agenda::new(Duration::from_secs(settle), rate.parse().unwrap(), false),
            start: Instant::now(),
            workloads: BTreeMap::new(),
            stale: BTreeSet::new(),
            answer: |_| Footing::Current,
            settings: Some(0),
            knocks: Vec::new(),
            rollouts: Vec::new(),
        };
        (0..workloads).for_each(|index| world.see(&format!("w{index}"), using(APP), Via::FirstList));
        world
    }

    async fn at_rest(settle: u64) -> Self {
        let mut world = Self::starting(settle, "0", 1);
        world.rest().await;
        world
    }

    /// Lets pending knocks pass, and counts time and knocks anew.
    async fn rest(&mut self) {
        self.run(5.0).await;
        self.start = Instant::now();
        self.knocks.clear();
    }

    fn see(&mut self, name: &str, outline: Outline, via: Via) {
        self.agenda.workload_seen(&id(name), &outline, via);
        self.workloads.insert(name.into(), outline);
    }

    fn put(&mut self, name: &str, outline: Outline) {
        self.see(name, outline, Via::Watch);
    }

    fn write(&mut self, source: &str) {
        self.stale.insert("w0".into());
        self.agenda.source_written(&source.parse().unwrap(), true);
    }

    fn resync(&mut self) {
        let origins = [Origin::ConfigMap, Origin::SecretProviderClass];
        self.agenda.resync(&origins.map(|origin| Reach { origin, namespace: Some("shop".into()) }));
    }

    /// The workloads that a resync knocks at.
    async fn resynced(&mut self) -> Vec<String> {
        self.rest().await;
        self.resync();
        self.run(5.0).await;
        self.knocks.iter().map(|(_, name)| name.clone()).collect()
    }

    async fn run(&mut self, seconds: f64) {
        let end = Instant::now() + Duration::from_secs_f64(seconds);
        while Instant::now() < end {
            while let Some(visit) = self.agenda.start() {
                self.finish(&visit);
            }
            advance((self.agenda.next_due().unwrap_or(end).min(end) - Instant::now()).max(TICK)).await;
        }
    }

    fn finish(&mut self, visit: &Visit) {
        let (name, now) = (&visit.workload.name, self.start.elapsed().as_secs_f64());
        self.knocks.push((now, name.clone()));
        let mut outline = self.workloads[name].clone();
        let mut ending = Ending { footing: (self.answer)(name), written: None, settings: self.settings };
        if ending.footing == Footing::Current && self.stale.contains(name) {
            if !visit.may_roll || self.agenda.writes_nothing {
                ending.footing = Footing::Withheld;
            } else {
                (outline.rolls, outline.revision) = (outline.rolls + 1, outline.revision + 1);
                ending.written = Some(outline.clone());
                self.stale.remove(name);
                self.rollouts.push(now);
            }
        }
        self.agenda.finish(&visit.workload, &ending);
        self.put(name, outline);
    }

    fn times(&self) -> Vec<f64> {
        self.knocks.iter().map(|(time, _)| *time).collect()
    }
}

#[tokio::test(start_paused = true)]
async fn a_start_knocks_at_each_workload_once_at_the_rate() {
    let mut world = World::starting(2, "2", 3);
    world.run(100.0).await;
    assert_eq!((world.times(), world.agenda.counts().pending), (vec![0.0, 0.5, 1.0], 0));
}

#[tokio::test(start_paused = true)]
async fn a_resync_probes_one_workload_in_turn_and_the_rest_only_under_new_settings() {
    let mut world = World::starting(0, "0", 3);
    assert_eq!(world.resynced().await, ["w0"]);
    assert_eq!(world.resynced().await, ["w1"]);
    world.settings = Some(1);
    assert_eq!(world.resynced().await, ["w2", "w0", "w1"]);
    assert_eq!(world.resynced().await, ["w2"]);
}

#[tokio::test(start_paused = true)]
async fn a_resync_knocks_at_all_for_a_policy_that_does_not_tell_its_settings() {
    let mut world = World::starting(0, "0", 3);
    world.settings = None;
    assert_eq!(world.resynced().await, ["w0", "w1", "w2"]);
}

#[rstest]
#[case::another_namespace(using("ops/configmap/app"), |_: &str| Footing::Current)]
#[case::another_kind(using("shop/secret/db"), |_: &str| Footing::Current)]
#[case::a_pattern_of_another_kind(
    Outline { interests: Interests { patterns: ["secret/db-.*".into()].into(), ..Interests::default() }, ..using(APP) },
    |_: &str| Footing::Current
)]
#[case::waiting(using(APP), |name: &str| if name == "z" { Footing::Waiting } else { Footing::Current })]
#[case::deferred(using(APP), |name: &str| if name == "z" { Footing::Deferred } else { Footing::Current })]
#[tokio::test(start_paused = true)]
async fn a_resync_knocks_where_a_change_would_go_unseen(#[case] outline: Outline, #[case] answer: fn(&str) -> Footing) {
    let mut world = World::starting(0, "0", 3);
    world.answer = answer;
    world.see("z", outline, Via::FirstList);
    assert_eq!(world.resynced().await, ["w0", "z"]);
}

#[tokio::test(start_paused = true)]
async fn a_resync_finds_that_the_policys_rules_now_cover_a_namespace() {
    let mut world = World::at_rest(0).await;
    world.answer = only_w0_is_covered;
    for name in ["x", "y", "z"] {
        world.put(name, Outline::default());
    }
    assert_eq!(world.resynced().await, ["w0", "x"]);
    world.answer = |_| Footing::Current;
    assert_eq!(world.resynced().await, ["w0", "y", "x", "z"]);
}

#[tokio::test(start_paused = true)]
async fn a_class_gets_a_second_look_and_one_at_the_next_resync() {
    let mut world = World::starting(0, "0", 2);
    world.put("z", using("shop/secretproviderclass/vault"));
    world.rest().await;
    world.agenda.source_written(&"shop/secretproviderclass/vault".parse().unwrap(), true);
    world.run(100.0).await;
    assert_eq!(world.times(), [0.0, 5.0]);
    assert_eq!(world.resynced().await, ["w0", "z"]);
    assert_eq!(world.resynced().await, ["w1"]);
}

#[rstest]
#[tokio::test(start_paused = true)]
async fn a_workload_that_the_policy_leaves_out_does_not_count_as_retrying(#[values(false, true)] is_tracked: bool) {
    let mut world = World::at_rest(0).await;
    world.answer = only_w0_is_covered;
    world.put("system", Outline { is_tracked, ..Outline::default() });
    world.run(1000.0).await;
    assert_eq!(world.knocks[..3], [(0.0, "system".into()), (0.0, "w0".into()), (1.0, "system".into())]);
    // One with a record may only have been unlucky twice, so it is still tried.
    assert_eq!((world.agenda.counts().retrying, world.knocks.len() > 3), (0, is_tracked));
}

#[tokio::test(start_paused = true)]
async fn a_workload_made_during_an_outage_is_tried_until_the_policy_answers() {
    let mut world = World::starting(0, "0", 5);
    world.rest().await;
    world.answer = |_| Footing::Unanswered;
    world.put("new", Outline::default());
    world.run(100.0).await;
    assert_eq!(BTreeSet::from_iter(world.knocks.drain(..).map(|(_, name)| name)), ["new".into(), "w0".into()].into());
    world.answer = |_| Footing::Current;
    world.run(1000.0).await;
    assert_eq!(world.knocks, [(123.0, "w0".into()), (127.0, "new".into())]);
}

#[tokio::test(start_paused = true)]
async fn an_opt_out_ends_a_run_of_rollouts() {
    let mut world = World::at_rest(0).await;
    for _ in 0..2 {
        world.write(APP);
        world.run(1.0).await;
    }
    world.put("w0", Outline { rolls: 2, revision: 10, ..Outline::default() });
    world.put("w0", Outline { rolls: 2, revision: 11, ..using(APP) });
    world.write(APP);
    world.run(100.0).await;
    assert_eq!(world.rollouts, [0.0, 1.0, 2.0]);
}

#[tokio::test(start_paused = true)]
async fn a_watcher_that_writes_nothing_does_not_try_again() {
    let mut world = World::at_rest(0).await;
    world.agenda.writes_nothing = true;
    world.write(APP);
    world.run(1000.0).await;
    assert_eq!((world.times(), world.rollouts), (vec![0.0], vec![]));
}

#[tokio::test(start_paused = true)]
async fn a_burst_is_one_knock_even_across_a_resync() {
    let mut world = World::at_rest(2).await;
    for _ in 0..10 {
        world.write(APP);
        world.resync();
        world.run(1.0).await;
    }
    world.run(100.0).await;
    assert_eq!(world.times(), [11.0]);
}

#[tokio::test(start_paused = true)]
async fn endless_writes_put_a_knock_off_for_thirty_seconds_at_most() {
    let mut world = World::at_rest(2).await;
    for _ in 0..40 {
        world.write(APP);
        world.run(1.0).await;
    }
    assert_eq!(world.times(), [30.0]);
}

#[tokio::test(start_paused = true)]
async fn a_write_to_another_source_knocks_nowhere() {
    let mut world = World::at_rest(0).await;
    for source in ["shop/configmap/other", "bank/configmap/app", "shop/secret/app"] {
        world.write(source);
    }
    world.run(100.0).await;
    assert_eq!(world.knocks, []);
}

#[tokio::test(start_paused = true)]
async fn a_fresh_change_goes_ahead_of_a_resync() {
    let mut world = World::starting(0, "1", 50);
    world.put("z", using("shop/configmap/z"));
    world.run(100.0).await;
    world.rest().await;
    world.settings = Some(1);
    world.resync();
    world.run(2.5).await;
    world.write("shop/configmap/z");
    world.run(1.0).await;
    assert_eq!(world.knocks[3], (3.0, "z".into()));
}

#[tokio::test(start_paused = true)]
async fn slow_background_knocks_leave_room_for_a_fresh_one() {
    let mut world = World::starting(0, "0", 50);
    assert_eq!(std::iter::from_fn(|| world.agenda.start()).count(), 8);
    assert_eq!(world.agenda.next_due(), None);
    world.put("z", using(APP));
    assert_eq!(world.agenda.start().unwrap().workload.name, "z");
}

#[tokio::test(start_paused = true)]
async fn a_flapping_source_is_slowed_down_ends_on_its_last_content_and_is_forgiven() {
    let mut world = World::at_rest(0).await;
    for _ in 0..900 {
        world.write(APP);
        world.run(1.0).await;
    }
    world.run(1100.0).await;
    assert_eq!(world.rollouts, [0.0, 1.0, 6.0, 16.0, 36.0, 76.0, 156.0, 316.0, 616.0, 916.0]);
    for _ in 0..2 {
        world.write(APP);
        world.run(1.0).await;
    }
    assert_eq!(world.rollouts[10..], [2000.0, 2001.0]);
}

#[rstest]
#[case::own_rollout(0, &[0.0, 120.0])]
#[case::perhaps_just_before_the_start(3, &[115.0, 235.0])]
#[tokio::test(start_paused = true)]
async fn a_pause_period_is_the_least_time_between_rollouts(#[case] rolls: u64, #[case] expected: &[f64]) {
    let mut world = World::starting(0, "0", 0);
    world.put("w0", Outline { rolls, pause_period: Some(Duration::from_secs(120)), ..using(APP) });
    world.rest().await;
    for _ in 0..2 {
        world.write(APP);
        world.run(118.0).await;
    }
    assert_eq!(world.rollouts, expected);
}

#[tokio::test(start_paused = true)]
async fn another_replicas_rollout_starts_the_pause_too() {
    let mut world = World::at_rest(0).await;
    world.put("w0", Outline { rolls: 1, revision: 1, pause_period: Some(Duration::from_secs(60)), ..using(APP) });
    world.write(APP);
    world.run(100.0).await;
    assert_eq!(world.rollouts, [60.0]);
}

#[rstest]
#[case::unanswered(|_: &str| Footing::Unanswered, 123.0)]
#[case::failed(|_: &str| Footing::Failed, 123.0)]
#[case::denied(|_: &str| Footing::Denied, 127.0)]
#[case::unreadable(|_: &str| Footing::Unreadable, 127.0)]
#[tokio::test(start_paused = true)]
async fn an_unconfirmed_knock_is_retried_with_back_off(#[case] answer: fn(&str) -> Footing, #[case] last: f64) {
    let mut world = World::at_rest(0).await;
    world.answer = answer;
    world.write(APP);
    world.run(100.0).await;
    assert_eq!(world.agenda.counts().retrying, 1);
    world.answer = |_| Footing::Current;
    world.run(1000.0).await;
    assert_eq!(world.times(), [0.0, 1.0, 3.0, 7.0, 15.0, 31.0, 63.0, last]);
    assert_eq!((world.rollouts, world.agenda.counts().retrying), (vec![last], 0));
}

#[tokio::test(start_paused = true)]
async fn a_write_during_a_knock_gets_another_knock_after_it() {
    let mut world = World::at_rest(0).await;
    world.write(APP);
    let workload = world.agenda.start().unwrap().workload;
    world.write(APP);
    assert!(world.agenda.start().is_none());
    world.agenda.finish(&workload, &current(None));
    assert!(world.agenda.start().is_some());
}

#[rstest]
#[case::its_own_write(1, false)]
#[case::someone_elses(2, true)]
#[tokio::test(start_paused = true)]
async fn a_revision_seen_during_a_knock(#[case] revision: u64, #[case] knocks_again: bool) {
    let mut world = World::at_rest(0).await;
    world.write(APP);
    let workload = world.agenda.start().unwrap().workload;
    world.put("w0", Outline { revision, ..using(APP) });
    world.agenda.finish(&workload, &current(Some(Outline { revision: 1, ..using(APP) })));
    assert_eq!(world.agenda.start().is_some(), knocks_again);
}

#[rstest]
#[case::status_only(using(APP), &[])]
#[case::edited(Outline { revision: 1, ..using(APP) }, &[2.0])]
#[case::recreated_unseen(Outline { identity: 1, ..using(APP) }, &[2.0])]
#[tokio::test(start_paused = true)]
async fn a_workloads_own_write_may_have_raced_with_a_change(#[case] outline: Outline, #[case] expected: &[f64]) {
    let mut world = World::at_rest(2).await;
    world.put("w0", outline);
    world.run(100.0).await;
    assert_eq!(world.times(), expected);
}

#[tokio::test(start_paused = true)]
async fn a_source_written_during_its_adoption_is_not_missed() {
    let mut world = World::starting(0, "0", 0);
    world.put("w0", Outline::default());
    let workload = world.agenda.start().unwrap().workload;
    world.write(APP);
    let adopted = Outline { revision: 1, ..using(APP) };
    world.agenda.finish(&workload, &current(Some(adopted.clone())));
    world.put("w0", adopted);
    world.run(1.0).await;
    assert_eq!(world.rollouts, [0.0]);
}

#[tokio::test(start_paused = true)]
async fn a_new_match_of_a_pattern_is_tried_until_it_is_on_record() {
    let mut world = World::at_rest(0).await;
    let mut outline = using(APP);
    outline.interests.patterns.insert("configmap/feature-.*".into());
    world.put("w0", outline);
    world.rest().await;
    world.write("bank/configmap/feature-1");
    world.write("shop/configmap/feature-1");
    world.run(2.0).await;
    world.workloads.get_mut("w0").unwrap().interests.sources.insert("shop/configmap/feature-1".parse().unwrap());
    world.run(100.0).await;
    // The last one is for the name that the record gained.
    assert_eq!(world.times(), [0.0, 1.0, 3.0, 3.0]);

    world.rest().await;
    world.write("shop/configmap/feature-never-recorded");
    world.run(1000.0).await;
    assert_eq!(world.knocks.len(), 6);
}

#[tokio::test(start_paused = true)]
async fn a_first_list_that_comes_after_the_first_knock_calls_for_another() {
    let mut world = World::starting(0, "0", 1);
    world.put("z", using("shop/secret/db"));
    world.rest().await;
    world.agenda.sources_listed(&Reach { origin: Origin::Secret, namespace: None });
    world.run(100.0).await;
    assert_eq!(world.knocks, [(0.0, "z".into())]);
}

#[tokio::test(start_paused = true)]
async fn a_workload_that_is_gone_is_forgotten() {
    let mut world = World::at_rest(2).await;
    world.write(APP);
    world.agenda.workload_gone(&id("w0"));
    world.run(100.0).await;
    assert_eq!(world.knocks, []);
    assert_eq!((world.agenda.counts().workloads, world.agenda.index.concerned_by(&APP.parse().unwrap()).len()), (0, 0));
}
