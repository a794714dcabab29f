//! A model of workloads, their controllers, the policy and the watcher, around a [`Schedule`] on a paused clock.
//!
//! A value is a number. Pods fail with one from [`BAD`] up.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
    time::Duration,
};

use k8s_openapi::api::apps::v1::Deployment;
use kube::api::ApiResource;
use restamp_policy::{
    record::{Change, Hindrance, Released, Verdict, Wait},
    source::SourceId,
    touch::Purpose,
    workload::Progress,
};

use super::{Errand, Limits, Observation, Overview, Papers, Schedule, Time, Written};
use crate::touch::WorkloadId;

pub const BAD: u32 = 1000;
pub const LIMITS: Limits =
    Limits { max_rolling: 10, bake: Duration::from_secs(30), deadline: Duration::from_secs(120) };

/// Monday 5 January 2026, 12:00 UTC.
pub const START: u64 = 1_767_614_400;

const TICK: Duration = Duration::from_secs(1);

/// As the watcher's `--rate` does, this spreads the checks of a source's users over time.
const CHECKS_A_TICK: usize = 4;

/// A source's namespace and name.
pub type Place = (&'static str, &'static str);

#[derive(Clone, Default)]
pub struct App {
    pub namespace: &'static str,
    pub uses: Vec<&'static str>,
    pub order: i32,
    pub window: Option<&'static str>,
    pub is_held: bool,
    pub is_inert: bool,
    /// Unhealthy whatever its configuration.
    pub is_broken: bool,
    /// Admission refuses every touch that pacing sends.
    pub is_refusing: bool,
    pub is_deleted: bool,
    pub rollout_seconds: u64,
    pub papers: Papers,
    /// The values that its template is stamped with.
    pub stamped: BTreeMap<&'static str, u32>,
    /// The values that its newest container read, and when.
    pub read: BTreeMap<&'static str, u32>,
    pub started: u64,
    pub rolled: Option<u64>,
    pub generation: i64,
}

impl App {
    pub fn using(uses: &[&'static str]) -> Self {
        let stamped = BTreeMap::from_iter(uses.iter().map(|name| (*name, 0)));
        Self {
            namespace: "shop",
            uses: uses.to_vec(),
            rollout_seconds: 5,
            read: stamped.clone(),
            stamped,
            ..Self::default()
        }
    }

    pub fn is_mid_rollout(&self, now: u64) -> bool {
        !self.is_inert && self.rolled.is_some_and(|rolled| now < rolled + self.rollout_seconds)
    }

    pub fn is_healthy(&self, now: u64) -> bool {
        !self.is_broken && !self.is_mid_rollout(now) && self.stamped.values().all(|value| *value < BAD)
    }
}

pub struct Rollout {
    pub app: usize,
    /// Seconds after the start.
    pub at: u64,
    pub changes: Vec<(&'static str, u32)>,
    pub verdict: Verdict,
}

pub struct World {
    pub apps: Vec<App>,
    pub values: BTreeMap<Place, u32>,
    pub rollouts: Vec<Rollout>,
    pub limits: Limits,
    pub is_leading: bool,
    pub reads: usize,
    ids: Vec<WorkloadId>,
    schedule: Schedule,
    unchecked: VecDeque<usize>,
    now: Time,
}

fn source(name: &str) -> SourceId {
    format!("configmap/{name}").parse().unwrap()
}

impl World {
    pub fn new(limits: Limits, apps: Vec<App>) -> Self {
        let resource = Arc::new(ApiResource::erase::<Deployment>(&()));
        let id = |(index, app): (usize, &App)| WorkloadId {
            resource: resource.clone(),
            namespace: app.namespace.to_owned(),
            name: format!("{index:03}"),
        };
        let mut world = Self {
            ids: apps.iter().enumerate().map(id).collect(),
            values: apps.iter().flat_map(|app| app.uses.iter().map(|name| ((app.namespace, *name), 0))).collect(),
            apps,
            rollouts: Vec::new(),
            limits,
            is_leading: true,
            reads: 0,
            schedule: Schedule::new(limits),
            unchecked: VecDeque::new(),
            now: Time::from_secs(START - 60),
        };
        world.kill();
        world.run(60);
        world
    }

    pub fn now(&self) -> u64 {
        self.now.as_secs()
    }

    pub fn overview(&self) -> &Overview {
        self.schedule.overview()
    }

    pub fn culprits(&self) -> Vec<usize> {
        self.overview().culprits.keys().map(|workload| workload.name.parse().unwrap()).collect()
    }

    pub fn is_behind_halt(&self, index: usize) -> bool {
        self.overview().behind_halts.contains(&self.ids[index])
    }

    /// The watcher starts again, with nothing but the records.
    pub fn kill(&mut self) {
        self.schedule = Schedule::new(self.limits);
        self.unchecked = (0..self.apps.len()).collect();
        (0..self.apps.len()).for_each(|index| self.show(index));
        self.schedule.listing_ended(self.now);
    }

    /// Writes a source in every namespace that has it.
    pub fn set(&mut self, name: &'static str, value: u32) {
        for place in Vec::from_iter(self.values.keys().copied().filter(|place| place.1 == name)) {
            self.set_copy(place, value);
        }
    }

    pub fn set_copy(&mut self, (namespace, name): Place, value: u32) {
        self.values.insert((namespace, name), value);
        let is_user = |app: &App| app.namespace == namespace && app.uses.contains(&name) && !app.is_deleted;
        let users = Vec::from_iter((0..self.apps.len()).filter(|index| is_user(&self.apps[*index])));
        let concerned = users.iter().map(|index| &self.ids[*index]);
        self.schedule.source_written(&source(name), Written::sure_at(self.now), concerned, self.now);
        self.unchecked.retain(|index| !users.contains(index));
        self.unchecked.extend(users);
    }

    /// Someone writes the workload.
    pub fn edit(&mut self, index: usize, edit: impl FnOnce(&mut App)) {
        edit(&mut self.apps[index]);
        self.admit(index, &Purpose::Check);
    }

    /// A container starts, and reads the live sources.
    pub fn start_container(&mut self, index: usize) {
        let app = &mut self.apps[index];
        app.read = app.uses.iter().map(|name| (*name, self.values[&(app.namespace, *name)])).collect();
        app.started = self.now.as_secs();
    }

    pub fn run(&mut self, seconds: u64) {
        (0..seconds).for_each(|_| self.tick());
    }

    pub fn tick(&mut self) {
        self.now += TICK;
        for index in Vec::from_iter(self.unchecked.drain(..self.unchecked.len().min(CHECKS_A_TICK))) {
            self.admit(index, &Purpose::Check);
            self.schedule.checked(&self.ids[index], self.now);
        }
        // Requests take no time, so a read and the release that it allows fall into one tick.
        for _ in 0..3 {
            let errands = self.schedule.advance(self.is_leading, self.now);
            if errands.is_empty() {
                break;
            }
            for (workload, errand) in errands {
                let has_worked = self.carry_out(workload.name.parse().unwrap(), &errand);
                self.schedule.finished(&workload, errand.sort(), has_worked, self.now);
            }
        }
    }

    fn carry_out(&mut self, index: usize, errand: &Errand) -> bool {
        let (app, id) = (&self.apps[index], &self.ids[index]);
        match errand {
            Errand::Read => {
                let progress = match (app.is_inert, app.is_healthy(self.now())) {
                    (true, _) => Progress::Inert("no replicas".to_owned()),
                    (_, true) => Progress::Complete,
                    (_, false) => Progress::Underway("0 of 1 available".to_owned()),
                };
                self.reads += 1;
                self.schedule
                    .observe(id, Observation { at: self.now, progress, generation: app.generation, is_observed: true });
            }
            Errand::ListPods { token, since } => self.schedule.pods_seen(id, token, app.started >= *since),
            Errand::Touch(_) if app.is_refusing => return false,
            Errand::Touch(purpose) => self.admit(index, purpose),
        }
        true
    }

    fn show(&mut self, index: usize) {
        match &self.apps[index] {
            app if app.is_deleted => self.schedule.forget(&self.ids[index], self.now),
            app => self.schedule.see(&self.ids[index], app.papers.clone(), self.now),
        };
    }

    /// The policy, as docs/record.md describes it.
    fn admit(&mut self, index: usize, purpose: &Purpose) {
        let app = &mut self.apps[index];
        let before = app.papers.wait.take();
        let changes = app.uses.iter().filter_map(|name| {
            let (source, value) = (source(name), self.values[&(app.namespace, *name)]);
            let was_waiting = before.iter().flat_map(|wait| &wait.changes).any(|change| change.source == source);
            let undone = value == app.stamped[name];
            (!undone || was_waiting).then(|| Change { source, id: value.to_string(), seen: value.to_string(), undone })
        });
        let mut wait = Wait {
            reason: if app.is_held { Hindrance::Hold } else { Hindrance::Paced },
            changes: changes.collect(),
            since: before.as_ref().and_then(|wait| wait.since),
            sure: before.as_ref().is_some_and(|wait| wait.sure),
            window: app.window.map(String::from),
            order: app.order,
        };
        match purpose {
            Purpose::NoteWait { since, sure } if wait.since.is_none() => {
                (wait.since, wait.sure) = (Some(*since), *sure)
            }
            Purpose::Dismiss { token } if *token == wait.token() => wait.changes.retain(|change| !change.undone),
            Purpose::Judge { at, verdict } => {
                let is_open = |entry: &&mut Released| matches!(entry.verdict, Verdict::Pending | Verdict::Failed);
                let open = app.papers.releases.iter_mut().filter(is_open);
                open.filter(|entry| entry.at <= *at).for_each(|entry| entry.verdict = *verdict);
            }
            Purpose::Release { at, token, verdict } if *token == wait.token() && !app.is_held => {
                self.roll(index, std::mem::take(&mut wait.changes), *at, *verdict);
            }
            _ => {}
        }
        let papers = &mut self.apps[index].papers;
        papers.is_undated = !wait.changes.is_empty() && wait.since.is_none();
        papers.wait = Some(wait).filter(|wait| !wait.changes.is_empty());
        self.show(index);
    }

    fn roll(&mut self, index: usize, changes: Vec<Change>, at: u64, verdict: Verdict) {
        self.start_container(index);
        let (now, app) = (self.now(), &mut self.apps[index]);
        let is_changed = |name: &str| changes.iter().any(|change| change.source.name() == name);
        let delivered = app.read.iter().filter(|(name, _)| is_changed(name)).map(|(name, value)| (*name, *value));
        self.rollouts.push(Rollout { app: index, at: now - START, changes: delivered.collect(), verdict });
        app.papers.releases.retain(|entry| !is_changed(entry.change.source.name()));
        app.papers.releases.extend(changes.into_iter().map(|change| Released { change, at, verdict }));
        (app.stamped, app.rolled) = (app.read.clone(), Some(now));
        app.generation += 1;
    }
}
