use k8s_openapi::api::apps::v1::Deployment;
use rstest::rstest;
use tokio::time::advance;

use super::*;

const TICK: Duration = Duration::from_millis(10);
const APP: &str = "shop/configmap/app";

/// A planner, and a cluster that answers each touch at once.
struct World {
    planner: Planner,
    start: Instant,
    workloads: BTreeMap<String, Summary>,
    /// The workloads that a touch would roll.
    stale: BTreeSet<String>,
    answer: fn(&str, Summary) -> Outcome,
    version: u64,
    touches: Vec<(f64, String)>,
    rollouts: Vec<f64>,
}

fn resource() -> Arc<ApiResource> {
    Arc::new(ApiResource::erase::<Deployment>(&()))
}

fn id(name: &str) -> WorkloadId {
    WorkloadId { resource: resource(), namespace: "shop".into(), name: name.into() }
}

fn using(source: &str) -> Summary {
    let interests = Interests { sources: [source.parse().unwrap()].into(), ..Interests::default() };
    Summary { has_record: true, interests, ..Summary::default() }
}

impl World {
    /// Just after the first lists, with the workloads `w0`, `w1`, … that all use `APP`.
    fn starting(settle: u64, rate: &str, workloads: usize) -> Self {
        let mut world = Self {
            planner: Planner::new(Duration::from_secs(settle), rate.parse().unwrap()),
            start: Instant::now(),
            workloads: BTreeMap::new(),
            stale: BTreeSet::new(),
            answer: |_, summary| Outcome::Confirmed(summary),
            version: 0,
            touches: Vec::new(),
            rollouts: Vec::new(),
        };
        world.relist(&[(APP, 0)]);
        (0..workloads).for_each(|index| world.put(&format!("w{index}"), using(APP)));
        world.planner.apply(Update::WorkloadListEnded(resource()));
        world
    }

    async fn at_rest(settle: u64) -> Self {
        let mut world = Self::starting(settle, "0", 1);
        world.rest().await;
        world
    }

    /// Lets pending touches pass, and counts time and touches anew.
    async fn rest(&mut self) {
        self.run(5.0).await;
        self.start = Instant::now();
        self.touches.clear();
    }

    fn put(&mut self, name: &str, summary: Summary) {
        self.workloads.insert(name.into(), summary.clone());
        self.planner.apply(Update::Workload(id(name), summary));
    }

    fn relist(&mut self, sources: &[(&str, u64)]) {
        self.planner.apply(Update::SourceListStarted(SourceKind::ConfigMap));
        sources
            .iter()
            .for_each(|(source, version)| self.planner.apply(Update::Source(source.parse().unwrap(), *version)));
        self.planner.apply(Update::SourceListEnded(SourceKind::ConfigMap));
    }

    fn write(&mut self, source: &str) {
        self.version += 1;
        self.stale.insert("w0".into());
        self.planner.apply(Update::Source(source.parse().unwrap(), self.version));
    }

    async fn run(&mut self, seconds: f64) {
        let end = Instant::now() + Duration::from_secs_f64(seconds);
        while Instant::now() < end {
            while let Some((workload, _)) = self.planner.start_touch() {
                self.finish(&workload);
            }
            advance((self.planner.next_due().unwrap_or(end).min(end) - Instant::now()).max(TICK)).await;
        }
    }

    fn finish(&mut self, workload: &WorkloadId) {
        let (name, now) = (&workload.name, self.start.elapsed().as_secs_f64());
        self.touches.push((now, name.clone()));
        let mut summary = self.workloads[name].clone();
        if matches!((self.answer)(name, summary.clone()), Outcome::Confirmed(_)) && self.stale.remove(name) {
            (summary.rolls, summary.revision) = (summary.rolls + 1, summary.revision + 1);
            self.rollouts.push(now);
        }
        self.planner.finish_touch(workload, &(self.answer)(name, summary.clone()));
        self.put(name, summary);
    }

    fn times(&self) -> Vec<f64> {
        self.touches.iter().map(|(time, _)| *time).collect()
    }
}

#[tokio::test(start_paused = true)]
async fn a_start_and_a_resync_touch_each_workload_once_at_the_rate() {
    let mut world = World::starting(2, "2", 3);
    world.run(100.0).await;
    world.planner.resync();
    world.run(100.0).await;
    assert_eq!(world.times(), [0.0, 0.5, 1.0, 100.0, 100.5, 101.0]);
    assert_eq!(world.planner.counts().pending, 0);
}

#[tokio::test(start_paused = true)]
async fn a_burst_is_one_touch_even_across_a_resync() {
    let mut world = World::at_rest(2).await;
    for _ in 0..10 {
        world.write(APP);
        world.planner.resync();
        world.run(1.0).await;
    }
    world.run(100.0).await;
    assert_eq!(world.times(), [11.0]);
}

#[tokio::test(start_paused = true)]
async fn endless_writes_put_a_touch_off_for_thirty_seconds_at_most() {
    let mut world = World::at_rest(2).await;
    for _ in 0..40 {
        world.write(APP);
        world.run(1.0).await;
    }
    assert_eq!(world.times(), [30.0]);
}

#[tokio::test(start_paused = true)]
async fn a_write_to_another_source_touches_nothing() {
    let mut world = World::at_rest(0).await;
    for source in ["shop/configmap/other", "bank/configmap/app", "shop/secret/app"] {
        world.write(source);
    }
    world.run(100.0).await;
    assert_eq!(world.touches, []);
}

#[tokio::test(start_paused = true)]
async fn a_fresh_change_goes_ahead_of_a_resync() {
    let mut world = World::starting(0, "1", 50);
    world.put("z", using("shop/configmap/z"));
    world.run(100.0).await;
    world.rest().await;
    world.planner.resync();
    world.run(2.5).await;
    world.write("shop/configmap/z");
    world.run(1.0).await;
    assert_eq!(world.touches[3], (3.0, "z".into()));
}

#[tokio::test(start_paused = true)]
async fn slow_background_touches_leave_room_for_a_fresh_one() {
    let mut world = World::starting(0, "0", 50);
    assert_eq!(std::iter::from_fn(|| world.planner.start_touch()).count(), 8);
    assert_eq!(world.planner.next_due(), None);
    world.put("z", using(APP));
    assert_eq!(world.planner.start_touch().unwrap().0.name, "z");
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
    world.put("w0", Summary { rolls, pause_period: Some(Duration::from_secs(120)), ..using(APP) });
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
    world.put("w0", Summary { rolls: 1, revision: 1, pause_period: Some(Duration::from_secs(60)), ..using(APP) });
    world.write(APP);
    world.run(100.0).await;
    assert_eq!(world.rollouts, [60.0]);
}

#[rstest]
#[case::unanswered(|_: &str, summary| Outcome::Unanswered(summary), 123.0)]
#[case::failed(|_: &str, _| Outcome::Failed, 123.0)]
#[case::unreadable(|_: &str, summary| Outcome::Unreadable(summary), 127.0)]
#[tokio::test(start_paused = true)]
async fn an_unconfirmed_touch_is_retried_with_back_off(
    #[case] answer: fn(&str, Summary) -> Outcome,
    #[case] last: f64,
) {
    let mut world = World::at_rest(0).await;
    world.answer = answer;
    world.write(APP);
    world.run(100.0).await;
    assert_eq!(world.planner.counts().retrying, 1);
    world.answer = |_, summary| Outcome::Confirmed(summary);
    world.run(1000.0).await;
    assert_eq!(world.times(), [0.0, 1.0, 3.0, 7.0, 15.0, 31.0, 63.0, last]);
    assert_eq!((world.rollouts, world.planner.counts().retrying), (vec![last], 0));
}

#[tokio::test(start_paused = true)]
async fn a_workload_with_no_record_is_retried_until_the_policy_is_known_to_be_up() {
    let mut world = World::at_rest(0).await;
    world.answer =
        |name, summary| if name == "w0" { Outcome::Confirmed(summary) } else { Outcome::Unanswered(summary) };
    world.put("system", Summary::default());
    world.run(5.0).await;
    world.write(APP);
    world.run(1000.0).await;
    assert_eq!(world.times(), [0.0, 1.0, 3.0, 5.0, 7.0]);
}

#[tokio::test(start_paused = true)]
async fn a_write_during_a_touch_gets_another_touch_after_it() {
    let mut world = World::at_rest(0).await;
    world.write(APP);
    let (workload, _) = world.planner.start_touch().unwrap();
    world.write(APP);
    assert!(world.planner.start_touch().is_none());
    world.planner.finish_touch(&workload, &Outcome::Confirmed(using(APP)));
    assert!(world.planner.start_touch().is_some());
}

#[rstest]
#[case::its_own_write(1, false)]
#[case::someone_elses(2, true)]
#[tokio::test(start_paused = true)]
async fn a_revision_seen_during_a_touch(#[case] revision: u64, #[case] touches_again: bool) {
    let mut world = World::at_rest(0).await;
    world.write(APP);
    let (workload, _) = world.planner.start_touch().unwrap();
    world.put("w0", Summary { revision, ..using(APP) });
    world.planner.finish_touch(&workload, &Outcome::Confirmed(Summary { revision: 1, ..using(APP) }));
    assert_eq!(world.planner.start_touch().is_some(), touches_again);
}

#[rstest]
#[case::status_only(using(APP), &[])]
#[case::edited(Summary { revision: 1, ..using(APP) }, &[2.0])]
#[case::recreated_unseen(Summary { identity: 1, ..using(APP) }, &[2.0])]
#[tokio::test(start_paused = true)]
async fn a_workloads_own_write_may_have_raced_with_a_change(#[case] summary: Summary, #[case] expected: &[f64]) {
    let mut world = World::at_rest(2).await;
    world.put("w0", summary);
    world.run(100.0).await;
    assert_eq!(world.times(), expected);
}

#[tokio::test(start_paused = true)]
async fn a_source_written_during_its_adoption_is_not_missed() {
    let mut world = World::starting(0, "0", 0);
    world.put("w0", Summary::default());
    let (workload, _) = world.planner.start_touch().unwrap();
    world.write(APP);
    let adopted = Summary { revision: 1, ..using(APP) };
    world.planner.finish_touch(&workload, &Outcome::Confirmed(adopted.clone()));
    world.put("w0", adopted);
    world.run(1.0).await;
    assert_eq!(world.rollouts, [0.0]);
}

#[rstest]
#[case::unchanged(&[(APP, 0)], &[])]
#[case::written(&[(APP, 1)], &[2.0])]
#[case::deleted(&[], &[2.0])]
#[tokio::test(start_paused = true)]
async fn a_new_list_shows_what_the_watch_missed(#[case] sources: &[(&str, u64)], #[case] expected: &[f64]) {
    let mut world = World::at_rest(2).await;
    world.relist(sources);
    world.run(100.0).await;
    assert_eq!(world.times(), expected);
}

#[rstest]
#[tokio::test(start_paused = true)]
async fn a_first_list_that_comes_after_the_first_touch_calls_for_another(#[values(true, false)] exists: bool) {
    let mut world = World::starting(0, "0", 0);
    world.put("w0", using("shop/secret/db"));
    world.rest().await;
    if exists {
        world.write("shop/secret/db");
    }
    world.planner.apply(Update::SourceListEnded(SourceKind::Secret));
    world.run(100.0).await;
    assert_eq!(world.times(), [0.0]);
}

#[tokio::test(start_paused = true)]
async fn a_new_match_of_a_pattern_is_tried_until_it_is_on_record() {
    let mut world = World::at_rest(0).await;
    let mut summary = using(APP);
    summary.interests.patterns.insert("configmap/feature-.*".into());
    world.put("w0", summary);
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
    assert_eq!(world.touches.len(), 6);
}

#[rstest]
#[case::deleted(|planner: &mut Planner| planner.apply(Update::WorkloadDeleted(id("w0"))))]
#[case::kind_removed(|planner: &mut Planner| planner.forget_kind(&resource()))]
#[case::not_in_a_new_list(|planner: &mut Planner| {
    planner.apply(Update::WorkloadListStarted(resource()));
    planner.apply(Update::WorkloadListEnded(resource()));
})]
#[tokio::test(start_paused = true)]
async fn a_workload_that_is_gone_is_forgotten(#[case] remove: fn(&mut Planner)) {
    let mut world = World::at_rest(2).await;
    world.write(APP);
    remove(&mut world.planner);
    world.write(APP);
    world.run(100.0).await;
    assert_eq!(world.touches, []);
    assert_eq!((world.planner.counts().workloads, world.planner.index.sources().count()), (0, 0));
}
