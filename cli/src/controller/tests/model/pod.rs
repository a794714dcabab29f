//! A pod and its kubelet. It reads its sources when it is put on a node, and again after each crash.

use serde_json::{Value, json};

use super::{App, Content, Program, Setting, Sources};
use crate::controller::tests::{now, timestamp};

/// Why a workload's new pods cannot start, whatever they would read.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Obstacle {
    Quota,
    NoNode,
    BadImage,
    /// The pull goes on, with no error.
    SlowImage,
    /// Each container that starts exits at once, for a reason of the workload's own.
    Crash,
}

#[derive(Clone, Debug)]
pub struct Pod {
    pub serial: u32,
    /// Its place in a StatefulSet.
    pub ordinal: usize,
    /// Which of its workload's templates it was made from.
    pub revision: usize,
    pub created: f64,
    /// When it last read its sources, and what they held.
    pub read: Option<(f64, Content)>,
    /// If its template has pins: its spec as admitted, the sources that it does not read live, what it gets from
    /// their copies, and whether one is missing.
    pub spec: Value,
    pub pinned: Vec<&'static str>,
    pub on_copies: Content,
    pub lacks_a_copy: bool,
    pub program: Program,
    /// Its container exits at once, for its program or an obstacle.
    pub exits: bool,
    /// How often it has yet to crash before it runs.
    pub false_starts: u32,
    /// Until then, something that it depends on is away.
    pub unready_until: f64,
    pub node: usize,
    /// While its node is lost: whether its container was ready at the kubelet's last report.
    pub last_report: Option<bool>,
    pub started: Option<f64>,
    pub is_ready: bool,
    /// When `is_ready` last changed.
    transition: f64,
    restarts: u32,
    last_crash: Option<f64>,
    /// How long the container had run by then.
    last_run: f64,
    /// Each container exits after this many seconds, for a reason of the workload's own.
    pub lifetime: Option<u32>,
}

impl Pod {
    pub fn new(serial: u32, ordinal: usize, revision: usize, created: f64) -> Self {
        Self {
            serial,
            ordinal,
            revision,
            created,
            read: None,
            spec: Value::Null,
            pinned: Vec::new(),
            on_copies: Content::new(),
            lacks_a_copy: false,
            program: Program::Plain,
            exits: false,
            false_starts: 0,
            unready_until: f64::MIN,
            node: 0,
            last_report: None,
            started: None,
            is_ready: false,
            transition: created,
            restarts: 0,
            last_crash: None,
            last_run: 0.0,
            lifetime: None,
        }
    }

    pub fn uid(&self) -> String {
        format!("pod-{}", self.serial)
    }

    pub fn settings(&self) -> impl Iterator<Item = Setting> {
        self.read.iter().flat_map(|(_, content)| content).map(|(.., setting)| *setting)
    }

    pub fn crashes(&self) -> bool {
        self.exits || self.settings().any(|setting| matches!(setting, Setting::Crashes(_)))
    }

    /// The seconds after which a container that has got ready exits.
    pub fn exits_after(&self) -> Option<u32> {
        let by_value = |setting| if let Setting::ExitsAfter(seconds) = setting { Some(seconds) } else { None };
        self.settings().filter_map(by_value).chain(self.lifetime).min()
    }

    /// The kubelet restarts a container at once the first time, and then backs off from 10 s.
    fn back_off(&self) -> f64 {
        f64::from(self.restarts.checked_sub(1).map_or(0, |earlier| (10 << earlier.min(5)).min(300)))
    }

    /// It has crashed, has not been ready for 10 s, or has been starting for 30 s. Times are rounded by up to 2 s.
    pub fn is_failing(&self) -> bool {
        let patience = if self.transition > self.created { 10.0 } else { 30.0 };
        !self.is_ready && (self.last_crash.is_some() || self.transition + patience < now() + 2.0)
    }

    pub fn backdate_false_starts(&mut self, count: u32) {
        self.restarts += count;
        self.last_crash.get_or_insert(self.created);
    }

    /// With no kubelet to report, the status stays as it is. Only `Ready` is set, by the node controller.
    pub fn tick_on_a_lost_node(&mut self, now: f64) {
        self.last_report.get_or_insert(self.is_ready);
        self.set_ready(false, now);
    }

    fn set_ready(&mut self, is_ready: bool, now: f64) {
        if std::mem::replace(&mut self.is_ready, is_ready) != is_ready {
            self.transition = now;
        }
    }

    fn start(&mut self, now: f64, obstacle: Option<Obstacle>) {
        self.started = Some(now);
        self.exits = obstacle == Some(Obstacle::Crash) || self.program.exits_on(&self.read.as_ref().unwrap().1);
    }

    /// What it would read now.
    fn content(&self, app: &App, sources: &Sources) -> Content {
        let live = sources.content(app);
        let entries = app.reads.iter().flat_map(|(source, _)| {
            let from = if self.pinned.contains(source) { &self.on_copies } else { &live };
            from.iter().filter(move |entry| entry.0 == *source)
        });
        entries.copied().collect()
    }

    pub fn tick(&mut self, now: f64, app: &App, obstacle: Option<Obstacle>, sources: &Sources) {
        self.last_report = None;
        match (self.started, &self.read, obstacle) {
            (None, None, Some(Obstacle::NoNode)) => {}
            (None, None, _) if self.lacks_a_copy => {}
            (None, None, _) => self.read = Some((now, self.content(app, sources))),
            (None, Some(_), Some(Obstacle::BadImage | Obstacle::SlowImage)) => {}
            (None, Some(_), _) => self.start(now, obstacle),
            (Some(started), ..) if self.crashes() || self.false_starts > 0 => {
                (self.last_crash, self.last_run) = (Some(started), 0.0);
                if now > started + self.back_off() {
                    (self.restarts, self.false_starts) = (self.restarts + 1, self.false_starts.saturating_sub(1));
                    self.read = Some((now, self.content(app, sources)));
                    self.start(now, obstacle);
                }
            }
            // With no readiness probe, a restart that comes at once never shows in the pod's conditions.
            (Some(started), ..)
                if let Some(run) = self.exits_after().map(f64::from).filter(|it| now >= started + it) =>
            {
                (self.last_crash, self.last_run) = (Some(started + run), run);
                self.set_ready(self.is_ready && self.restarts == 0, now);
                if now >= started + run + self.back_off() {
                    self.restarts += 1;
                    self.read = Some((now, self.content(app, sources)));
                    self.start(now, obstacle);
                }
            }
            (Some(started), ..) => {
                let works = |setting| match setting {
                    Setting::CollapsesAfter(seconds) => now < started + app.startup + f64::from(seconds),
                    setting => !setting.keeps_pods_unready(),
                };
                // Ticks are a second apart, give or take rounding.
                let is_ready = now + 0.01 >= started + app.startup && self.settings().all(works);
                self.set_ready(is_ready && now >= self.unready_until, now);
            }
        }
    }

    pub fn status(&self, app: &App, obstacle: Option<Obstacle>) -> Value {
        if self.read.is_none() {
            let unschedulable = json!({"type": "PodScheduled", "status": "False"});
            let conditions = Vec::from_iter((obstacle == Some(Obstacle::NoNode)).then_some(unschedulable));
            return json!({"phase": "Pending", "conditions": conditions});
        }
        let exit = |at: f64| json!({"terminated": {"reason": "Error", "exitCode": 1, "startedAt": timestamp(at - self.last_run), "finishedAt": timestamp(at)}});
        let state = match self.started {
            None if obstacle == Some(Obstacle::BadImage) => json!({"waiting": {"reason": "ImagePullBackOff"}}),
            None => json!({"waiting": {"reason": "ContainerCreating"}}),
            Some(started) if self.last_crash == Some(started + self.last_run) => {
                json!({"waiting": {"reason": "CrashLoopBackOff"}})
            }
            Some(started) => json!({"running": {"startedAt": timestamp(started)}}),
        };
        let (is_container_ready, since) = (self.last_report.unwrap_or(self.is_ready), timestamp(self.transition));
        let condition = |name, holds| json!({"type": name, "status": if holds { "True" } else { "False" }, "lastTransitionTime": since});
        let probed_for = if app.startup_probe.is_some() { app.startup } else { 0.0 };
        let has_started = state["running"].is_object() && self.started.is_some_and(|it| it + probed_for < now() + 0.01);
        json!({
            "phase": if self.started.is_some() { "Running" } else { "Pending" },
            "startTime": timestamp(self.created),
            "conditions": [condition("Ready", self.is_ready), condition("ContainersReady", is_container_ready)],
            "containerStatuses": [{
                "name": "app",
                "ready": is_container_ready,
                "started": has_started,
                "restartCount": self.restarts,
                "state": state,
                "lastState": self.last_crash.map(exit),
            }],
        })
    }
}
