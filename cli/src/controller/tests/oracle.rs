//! What people did and what came of it, held to restamp's promises as it happens.

mod alerts;
mod delivery;
mod freedoms;
mod pacing;
mod pinning;
mod steering;
mod tally;

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
};

pub use self::tally::Tally;
use super::{
    model::{Content, Setting, Sources, Workload},
    now,
};
use crate::{cluster::hash, controller::Limits};

/// After its sources have been quiet for this long, a watcher has had the policy look at a workload.
const SEEN_AFTER: f64 = 5.0;

/// No watch of a history is further behind.
const WATCH_LAG: f64 = 0.6;

/// What a workload would have got from some time on.
struct Update {
    at: f64,
    content: Content,
    /// The write that brought it: its source, its number, and a hash of all that the source then held.
    write: (&'static str, u32, u64),
    /// It lasted long enough, and a watcher ran. Otherwise nothing can know that it was there.
    was_visible: bool,
    /// Another key was written before then, so two namespaces may have been seen with different sources.
    is_overtaken: bool,
    /// The first write of its burst. A watcher sees no content, so for all it knows the change began then.
    began: f64,
    /// The policy may have found it before any watcher saw the write, or the workload was made again.
    is_undated: bool,
}

/// A change of a workload's template.
pub struct Rollout {
    pub at: f64,
    pub is_by_watcher: bool,
    version: usize,
    /// What it stands for. That is the version's content, unless pins mix it with an earlier one.
    content: Content,
    /// Which template it is, and whether it is sure to stand for that content.
    revision: usize,
    is_content_known: bool,
    /// It was a release of a workload that was healthy, and nothing but its content has kept its pods down.
    gives_evidence: bool,
    is_complete: bool,
    /// For how many seconds on end a watcher has seen it complete, at most.
    healthy_for: u32,
    /// The values that it was released with, and on which its new pods have failed.
    failed_on: Vec<Setting>,
    is_failing: bool,
    /// For how many seconds a watcher could see that, and whether that is enough for a verdict.
    failing_for: u32,
    is_conclusive: bool,
    /// For how many seconds a failure has proved nothing, since pods on the good version did the same, and until when.
    doubted_for: u32,
    last_doubt: f64,
    /// For how many seconds on end a watcher could have learnt of an alert that this release has caused.
    alerting_for: u32,
}

#[derive(Default)]
struct Timeline {
    versions: Vec<Update>,
    /// The first stands for its creation.
    rollouts: Vec<Rollout>,
    last_write: f64,
    burst_began: f64,
    /// A source was written so soon after a rollout that its version may not have been copied.
    may_lack_a_copy: bool,
    /// When one of its containers last started, or could have at any moment.
    last_start: f64,
    /// When it was last unhealthy, and when it was last held, outside its window or unable to start pods.
    last_unhealthy: f64,
    last_hindered: f64,
    /// When it was last healthy, and when it was last down or had a pod that failed since a write.
    last_healthy: f64,
    last_stranded: f64,
    /// The last outage of a dependency, so far.
    outage: Range<f64>,
}

#[derive(Default)]
pub struct Oracle {
    timelines: Vec<Timeline>,
    pub limits: Option<Limits>,
    pub has_checks: bool,
    pub namespace_orders: BTreeMap<&'static str, i32>,
    /// From this time on, the watcher and the policy have been able to work.
    calm_from: f64,
    /// Until this time the leader may not see what is written to workloads.
    pub blind_until: f64,
    /// Each kill may cost a second Job.
    pub kills: usize,
    /// When a pod last failed on each source.
    last_failures: BTreeMap<&'static str, f64>,
    /// The sources that a pod has failed with, whether or not they were the cause, or that a person has
    /// paused or undone.
    suspects: BTreeSet<&'static str>,
    /// The values that a person has promoted.
    promoted: Vec<Setting>,
    writes: u32,
    pub violations: Vec<String>,
}

fn part(content: &Content, source: &str) -> Content {
    content.iter().filter(|entry| entry.0 == source).copied().collect()
}

impl Update {
    fn new(at: f64, began: f64, content: Content, write: (&'static str, u32, u64)) -> Self {
        Self { at, content, write, was_visible: false, is_overtaken: false, began, is_undated: false }
    }
}

impl Rollout {
    fn new(version: usize, content: Content, revision: usize, is_by_watcher: bool, gives_evidence: bool) -> Self {
        Self {
            at: now(),
            is_by_watcher,
            version,
            content,
            revision,
            is_content_known: true,
            gives_evidence,
            is_complete: false,
            healthy_for: 0,
            failed_on: Vec::new(),
            is_failing: false,
            failing_for: 0,
            is_conclusive: false,
            doubted_for: 0,
            last_doubt: f64::NEG_INFINITY,
            alerting_for: 0,
        }
    }
}

impl Timeline {
    fn last_rollout(&self) -> &Rollout {
        self.rollouts.last().unwrap()
    }

    fn content(&self) -> &Content {
        &self.versions.last().unwrap().content
    }

    /// The versions since its last rollout.
    fn undelivered(&self) -> &[Update] {
        &self.versions[self.last_rollout().version + 1..]
    }
}

impl Oracle {
    pub fn created(&mut self, workload: &Workload, sources: &Sources) {
        let never = f64::NEG_INFINITY;
        let content = sources.content(&workload.app);
        self.timelines.push(Timeline {
            versions: vec![Update { was_visible: true, ..Update::new(never, never, content.clone(), ("", 0, 0)) }],
            rollouts: vec![Rollout::new(0, content, 0, false, false)],
            last_write: never,
            burst_began: 0.0,
            last_start: never,
            last_unhealthy: never,
            last_hindered: never,
            last_healthy: never,
            last_stranded: never,
            outage: never..never,
            may_lack_a_copy: false,
        });
    }

    pub fn rollouts(&self, index: usize) -> &[Rollout] {
        &self.timelines[index].rollouts[1..]
    }

    /// The watcher or the policy may be unable to work for this long.
    pub fn disturb(&mut self, seconds: f64) {
        self.calm_from = self.calm_from.max(now() + seconds);
    }

    pub fn is_calm_since(&self, time: f64) -> bool {
        self.calm_from <= time
    }

    /// One person has written a source, in these namespaces.
    pub fn written(&mut self, namespaces: &[&str], source: &'static str, sources: &Sources, workloads: &[Workload]) {
        self.writes += 1;
        for (timeline, Workload { app, .. }) in self.timelines.iter_mut().zip(workloads) {
            if namespaces.contains(&app.namespace) && app.reads.iter().any(|(read, _)| *read == source) {
                let (content, whole) = (sources.content(app), hash(&sources.data(app.namespace, source)));
                if timeline.last_write.max(self.calm_from) + SEEN_AFTER < now() {
                    timeline.burst_began = now();
                }
                timeline.last_write = now();
                timeline.may_lack_a_copy |= timeline.last_rollout().at + 2.0 * WATCH_LAG > now();
                if let Some(last) = timeline.versions.iter_mut().rfind(|version| version.write.0 == source) {
                    last.is_overtaken |= !last.was_visible;
                }
                if content != *timeline.content() {
                    let write = (source, self.writes, whole);
                    timeline.versions.push(Update::new(now(), timeline.burst_began, content, write));
                }
            }
        }
    }

    /// For any write of a workload that the policy sees.
    pub fn admitted(&mut self, index: usize, is_restored: bool) {
        let Some(timeline) = self.timelines.get_mut(index) else { return };
        let is_early = timeline.last_write + WATCH_LAG > now();
        timeline.versions.last_mut().unwrap().is_undated |= is_early || is_restored;
    }

    pub fn rolled(&mut self, index: usize, is_by_watcher: bool, workloads: &[Workload]) {
        let workload = &workloads[index];
        let has_pods = !workload.pods.is_empty() || workload.app.replicas > 0;
        let is_release = is_by_watcher && workload.app.is_paced && has_pods;
        if is_by_watcher && has_pods {
            self.check_cause(index, workload);
        }
        if is_release {
            self.note_hindrances(workloads);
            self.check_release(index, &self.timelines[index].content().clone(), workloads);
        }
        let timeline = &mut self.timelines[index];
        timeline.may_lack_a_copy |= timeline.last_write + WATCH_LAG > now();
        let was_healthy = timeline.last_unhealthy < now() - 2.0 && workload.app.kind.shows_its_health();
        let (version, content) = (timeline.versions.len() - 1, timeline.content().clone());
        timeline.rollouts.push(Rollout::new(
            version,
            content,
            workload.revision,
            is_by_watcher,
            is_release && was_healthy,
        ));
        if is_release && !was_healthy {
            self.check_rescue(index, workloads);
        }
    }

    /// For a write that has lost the record. No record shows what it has delivered, so that may roll again.
    pub fn rolled_unrecorded(&mut self, index: usize, workload: &Workload) {
        let timeline = &mut self.timelines[index];
        let last = timeline.last_rollout();
        let rollout = Rollout::new(last.version, last.content.clone(), workload.revision, false, false);
        timeline.rollouts.push(Rollout { is_content_known: false, ..rollout });
    }

    pub fn tick(&mut self, workloads: &[Workload]) {
        let now = now();
        self.note_hindrances(workloads);
        for (index, workload) in workloads.iter().enumerate() {
            let (timeline, is_complete) = (&mut self.timelines[index], workload.is_complete());
            timeline.versions.last_mut().unwrap().was_visible |=
                timeline.last_write.max(self.calm_from) + SEEN_AFTER < now;
            let starts = workload.pods.iter().map(|pod| pod.started.filter(|_| !pod.crashes()).unwrap_or(now));
            timeline.last_start = starts.fold(timeline.last_start, f64::max);
            if !is_complete || workload.wanted() == 0 {
                timeline.last_unhealthy = now;
            } else {
                timeline.last_healthy = now;
            }
            // To kubectl, a pod that is being scaled away stands in for one that is not ready.
            let has_enough = workload.pods.iter().filter(|pod| pod.is_ready).count() >= workload.wanted()
                && workload.pods.iter().all(|pod| pod.revision == workload.revision);
            let rollout = timeline.rollouts.last_mut().unwrap();
            rollout.is_complete |= has_enough;
            let healthy_since = timeline.last_unhealthy.max(self.calm_from).max(rollout.at);
            rollout.healthy_for = rollout.healthy_for.max((now - healthy_since) as u32);
            self.follow_faults(index, workload);
            self.follow_failures(index, workloads);
        }
    }

    fn violated(&mut self, text: String) {
        self.violations.push(format!("at {:.1} s: {text}", now()));
    }
}
