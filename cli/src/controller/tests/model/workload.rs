//! A workload as its controller has it: its revisions, its pods and its Jobs.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::{App, Content, Kind, LostNode, Obstacle, Pod, Setting, Sources, pin_of, status::Counts};
use crate::controller::tests::{api::Refusal, now, timestamp};

/// A Job is deleted as soon as it has run, as under `successfulJobsHistoryLimit: 0`.
const JOB_SECONDS: f64 = 1.0;

pub struct Job {
    name: String,
    pub started: f64,
    pub read: Content,
}

pub struct Workload {
    pub app: App,
    pub uid: String,
    pub generation: u64,
    pub is_deleted: bool,
    /// Each template that it has had, and which of them it has now.
    pub templates: Vec<Value>,
    pub revision: usize,
    /// The revision before, with the annotations that the workload had while that one was the newest.
    pub previous: Option<(usize, Value)>,
    annotations: Value,
    pub pods: Vec<Pod>,
    /// Each value that one of its pods has read.
    pub ever_read: HashSet<Setting>,
    /// Also those that are gone.
    pub jobs: Vec<Job>,
    pub obstacle: Option<Obstacle>,
    /// Until then, a dependency of all its pods is away.
    pub outage_until: f64,
    pub lost_node: Option<LostNode>,
    /// As each of its pods [has it](Pod::lifetime).
    pub lifetime: Option<u32>,
    /// Its controller replaces no pod, and lays these fields over its status.
    pub stopped_with: Option<Value>,
    pub(super) pods_made: u32,
    reported: Option<Counts>,
}

impl Workload {
    pub fn new(app: App) -> Self {
        Self {
            app,
            uid: String::new(),
            generation: 0,
            is_deleted: false,
            templates: Vec::new(),
            revision: 0,
            previous: None,
            annotations: Value::Null,
            pods: Vec::new(),
            ever_read: HashSet::new(),
            jobs: Vec::new(),
            obstacle: None,
            outage_until: f64::MIN,
            lost_node: None,
            lifetime: None,
            stopped_with: None,
            pods_made: 0,
            reported: None,
        }
    }

    /// Takes in the stored object, and tells whether its template has changed.
    pub fn take_up(&mut self, object: &Value) -> bool {
        let (uid, template) = (&object["metadata"]["uid"], object.pointer(self.app.kind.template_pointer()).unwrap());
        if *uid != self.uid {
            (self.uid, self.reported) = (uid.as_str().unwrap().to_owned(), None);
        }
        self.generation = object["metadata"]["generation"].as_u64().unwrap();
        // An earlier template's ReplicaSet is taken up again, with the pods that it still has.
        let revision = self.templates.iter().position(|earlier| earlier == template).unwrap_or_else(|| {
            self.templates.push(template.clone());
            self.templates.len() - 1
        });
        let annotations = std::mem::replace(&mut self.annotations, object["metadata"]["annotations"].clone());
        let before = std::mem::replace(&mut self.revision, revision);
        if before != revision {
            self.previous = Some((before, annotations));
        }
        before != revision
    }

    pub fn template(&self) -> &Value {
        &self.templates[self.revision]
    }

    /// As the Eviction API decides. A pod that is not ready may go only if the budget asks for pods and has them.
    pub fn may_evict(&self, pod: &Pod) -> bool {
        let (ready, needed) = (self.count(|pod| pod.is_ready), self.wanted().saturating_sub(1));
        !self.app.has_budget || ready > needed || (!pod.is_ready && needed > 0 && ready == needed)
    }

    /// Gives it pods that have been ready for an hour.
    pub fn populate(&mut self, sources: &Sources) {
        for ordinal in 0..self.wanted() {
            self.create_pod(ordinal, self.revision, now() - 3600.0);
            let (pod, mut time) = (&mut self.pods[ordinal], now() - 3600.0);
            while pod.started.is_none() || pod.false_starts > 0 {
                pod.tick(time, &self.app, None, sources);
                time += 1.0;
            }
            pod.tick(time + self.app.startup, &self.app, None, sources);
        }
    }

    /// Gives its status, if that has changed.
    pub fn tick(&mut self, sources: &Sources) -> Option<Value> {
        let now = now();
        let lost = self.lost_node.map(|lost| lost.node).filter(|node| self.is_lost(*node));
        for pod in &mut self.pods {
            pod.lifetime = self.lifetime;
            pod.unready_until = pod.unready_until.max(self.outage_until);
            if Some(pod.node) == lost {
                pod.tick_on_a_lost_node(now);
            } else {
                pod.tick(now, &self.app, self.obstacle, sources);
            }
            self.ever_read.extend(pod.settings());
        }
        if self.stopped_with.is_none() {
            self.control(now);
        }
        let counts = Counts::of(self);
        (self.reported.replace(counts) != Some(counts)).then(|| counts.status(self)).flatten()
    }

    pub fn wanted(&self) -> usize {
        if self.app.kind == Kind::CronJob { 0 } else { self.app.replicas }
    }

    pub fn is_in_outage(&self) -> bool {
        now() < self.outage_until
    }

    /// Whether it has all its pods, and they are new and ready.
    pub fn is_complete(&self) -> bool {
        self.pods.len() == self.wanted() && self.pods.iter().all(|pod| pod.is_ready && pod.revision == self.revision)
    }

    pub fn start_job(&mut self, job: &Value, sources: &Sources) -> Result<(), Refusal> {
        let name = job["metadata"]["name"].as_str().unwrap();
        let last_index = job["spec"]["completions"].as_u64().filter(|_| job["spec"]["completionMode"] == "Indexed");
        if name.len() + last_index.map_or(0, |count| format!("-{}", count - 1).len()) > 63 {
            return Err((422, "will not able to create pod with invalid DNS label".to_owned()));
        }
        if self.running_jobs().any(|job| job.name == name) {
            return Err((409, "already exists".to_owned()));
        }
        self.jobs.push(Job { name: name.to_owned(), started: now(), read: sources.content(&self.app) });
        Ok(())
    }

    pub fn pod_name(&self, pod: &Pod) -> String {
        match self.app.kind {
            Kind::StatefulSet | Kind::Evicted => format!("{}-{}", self.app.name, pod.ordinal),
            kind if kind.surges() => {
                format!("{}-{}", self.revision_name(pod.revision), generated(pod.serial as usize, 5))
            }
            _ => format!("{}-{}", self.app.name, generated(pod.serial as usize, 5)),
        }
    }

    pub fn pod_objects(&self) -> impl Iterator<Item = Value> {
        self.pods.iter().map(|pod| {
            let revision = self.revision_name(pod.revision);
            let owner =
                if self.app.kind.surges() { json!({"kind": "ReplicaSet", "name": revision}) } else { self.as_owner() };
            let mut object = json!({"metadata": {
                "name": self.pod_name(pod),
                "uid": pod.uid(),
                "creationTimestamp": timestamp(pod.created),
                "labels": {"controller-revision-hash": revision},
                "annotations": self.templates[pod.revision]["metadata"]["annotations"],
                "ownerReferences": [owner],
            }});
            // A pinned template's pod has no spec until it is admitted.
            let template = &self.templates[pod.revision];
            let has_pins = self.app.pinned().any(|source| pin_of(template, source).is_some());
            object["spec"] = if has_pins || !pod.spec.is_null() { &pod.spec } else { &template["spec"] }.clone();
            let is_scheduled = pod.read.is_some() || self.obstacle != Some(Obstacle::NoNode);
            if is_scheduled && !object["spec"].is_null() {
                object["spec"]["nodeName"] = self.node_name(pod.node).into();
            }
            object["status"] = pod.status(&self.app, self.obstacle);
            object
        })
    }

    pub fn revision_objects(&self) -> impl Iterator<Item = Value> {
        // A pinned workload keeps no history, so that its copies are collected.
        let is_kept = |(revision, _): &(usize, &Value)| {
            !self.app.is_pinned
                || (self.app.keeps_history && !self.is_deleted)
                || (*revision == self.revision && !self.is_deleted)
                || self.pods.iter().any(|pod| pod.revision == *revision)
        };
        self.templates.iter().enumerate().filter(is_kept).map(|(revision, template)| {
            let metadata = json!({"name": self.revision_name(revision), "ownerReferences": [self.as_owner()]});
            json!({"metadata": metadata, "data": {"spec": {"template": template}}})
        })
    }

    pub fn job_objects(&self) -> impl Iterator<Item = Value> {
        self.running_jobs().map(|job| json!({"metadata": {"name": job.name, "ownerReferences": [self.as_owner()]}}))
    }

    fn running_jobs(&self) -> impl Iterator<Item = &Job> {
        self.jobs.iter().filter(|job| now() < job.started + JOB_SECONDS)
    }

    fn revision_name(&self, revision: usize) -> String {
        format!("{}-{}", self.app.name, generated(revision, 9))
    }

    fn as_owner(&self) -> Value {
        json!({"kind": self.app.kind.row().kind, "name": self.app.name, "uid": self.uid})
    }
}

/// A number, as the part of a name that Kubernetes generates: its digits become consonants.
fn generated(number: usize, length: usize) -> String {
    format!("{number:0length$}").bytes().map(|digit| char::from(b"bcdfghjklm"[usize::from(digit - b'0')])).collect()
}
