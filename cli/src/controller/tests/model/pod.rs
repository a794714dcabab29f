//! A pod and its kubelet. It reads its sources when it is put on a node, and again after each crash.

use serde_json::{Value, json};

use super::{App, Content, Setting, Sources};
use crate::controller::tests::timestamp;

/// Why a workload's new pods cannot start, whatever they would read.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Obstacle {
    Quota,
    NoNode,
    BadImage,
    /// The pull goes on, with no error.
    SlowImage,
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
    /// Its image exits at once.
    pub is_broken: bool,
    pub started: Option<f64>,
    pub is_ready: bool,
    /// When `is_ready` last changed.
    transition: f64,
    restarts: u32,
    last_crash: Option<f64>,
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
            is_broken: false,
            started: None,
            is_ready: false,
            transition: created,
            restarts: 0,
            last_crash: None,
        }
    }

    pub fn uid(&self) -> String {
        format!("pod-{}", self.serial)
    }

    pub fn settings(&self) -> impl Iterator<Item = Setting> {
        self.read.iter().flat_map(|(_, content)| content).map(|(.., setting)| *setting)
    }

    pub fn crashes(&self) -> bool {
        self.is_broken || self.settings().any(|setting| matches!(setting, Setting::Crashes(_)))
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
        match (self.started, &self.read, obstacle) {
            (None, None, Some(Obstacle::NoNode)) => {}
            (None, None, _) if self.lacks_a_copy => {}
            (None, None, _) => self.read = Some((now, self.content(app, sources))),
            (None, Some(_), Some(Obstacle::BadImage | Obstacle::SlowImage)) => {}
            (None, Some(_), _) => self.started = Some(now),
            (Some(started), ..) if self.crashes() => {
                // The kubelet restarts a container at once the first time, and then backs off from 10 s.
                let back_off = self.restarts.checked_sub(1).map_or(0, |earlier| (10 << earlier.min(5)).min(300));
                self.last_crash = Some(started);
                if now > started + f64::from(back_off) {
                    (self.restarts, self.started, self.read) =
                        (self.restarts + 1, Some(now), Some((now, self.content(app, sources))));
                }
            }
            (Some(started), ..) => {
                let works = |setting| match setting {
                    Setting::CollapsesAfter(seconds) => now < started + app.startup + f64::from(seconds),
                    setting => !setting.keeps_pods_unready(),
                };
                // Ticks are a second apart, give or take rounding.
                let is_ready = now + 0.01 >= started + app.startup && self.settings().all(works);
                if std::mem::replace(&mut self.is_ready, is_ready) != is_ready {
                    self.transition = now;
                }
            }
        }
    }

    pub fn status(&self, obstacle: Option<Obstacle>) -> Value {
        if self.read.is_none() {
            let unschedulable = json!({"type": "PodScheduled", "status": "False"});
            let conditions = Vec::from_iter((obstacle == Some(Obstacle::NoNode)).then_some(unschedulable));
            return json!({"phase": "Pending", "conditions": conditions});
        }
        let exit = |at: f64| json!({"terminated": {"reason": "Error", "exitCode": 1, "startedAt": timestamp(at), "finishedAt": timestamp(at)}});
        let state = match self.started {
            None if obstacle == Some(Obstacle::BadImage) => json!({"waiting": {"reason": "ImagePullBackOff"}}),
            None => json!({"waiting": {"reason": "ContainerCreating"}}),
            Some(_) if self.started == self.last_crash => json!({"waiting": {"reason": "CrashLoopBackOff"}}),
            Some(started) => json!({"running": {"startedAt": timestamp(started)}}),
        };
        let (status, since) = (if self.is_ready { "True" } else { "False" }, timestamp(self.transition));
        let condition = |name| json!({"type": name, "status": status, "lastTransitionTime": since});
        json!({
            "phase": if self.started.is_some() { "Running" } else { "Pending" },
            "startTime": timestamp(self.created),
            "conditions": [condition("Ready"), condition("ContainersReady")],
            "containerStatuses": [{
                "ready": self.is_ready,
                "restartCount": self.restarts,
                "state": state,
                "lastState": self.last_crash.map(exit),
            }],
        })
    }
}
