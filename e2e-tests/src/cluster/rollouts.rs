//! Every rollout of a namespace's Deployments, in the order in which the API server saw them.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::{Kubectl, Process};

pub struct Rollouts {
    watch: Process,
    bytes_read: usize,
    templates: BTreeMap<String, Value>,
    unfinished: BTreeSet<String>,
    /// Those among the unfinished whose template has changed.
    in_flight: BTreeSet<String>,
    /// The name of each Deployment whose template changed, and how many others were then in flight.
    started: Vec<(String, usize)>,
}

impl Rollouts {
    /// Starts watching, and waits until this many Deployments are there and `ready` of them are available.
    pub fn watch(kubectl: &Kubectl, namespace: &str, count: usize, ready: usize) -> Self {
        let mut command = kubectl.command("kubectl");
        command.args(["get", &format!("--raw=/apis/apps/v1/namespaces/{namespace}/deployments?watch=true")]);
        let mut rollouts = Self {
            watch: Process::start(command),
            bytes_read: 0,
            templates: BTreeMap::new(),
            unfinished: BTreeSet::new(),
            in_flight: BTreeSet::new(),
            started: Vec::new(),
        };
        super::eventually("the Deployments are available", || {
            rollouts.catch_up();
            rollouts.templates.len() == count && rollouts.unfinished.len() == count - ready
        });
        rollouts
    }

    /// The Deployments that have got a new template, in order, once for each.
    pub fn started(&mut self) -> Vec<String> {
        self.catch_up();
        self.started.iter().map(|(name, _)| name.clone()).collect()
    }

    /// Whether this many rollouts have started, and all have finished.
    pub fn have_finished(&mut self, count: usize) -> bool {
        self.catch_up();
        self.started.len() >= count && self.in_flight.is_empty()
    }

    /// The most that have been in flight at once.
    pub fn peak(&mut self) -> usize {
        self.catch_up();
        self.started.iter().map(|(_, others)| others + 1).max().unwrap_or(0)
    }

    /// How many templates have an annotation with this value.
    pub fn stamped_with(&mut self, stamp: &str) -> usize {
        self.catch_up();
        let annotations =
            self.templates.values().filter_map(|template| template["metadata"]["annotations"].as_object());
        annotations.filter(|all| all.iter().any(|(key, value)| key.starts_with("checksum/") && value == stamp)).count()
    }

    fn catch_up(&mut self) {
        let log = self.watch.log();
        for line in log[self.bytes_read..].split_inclusive('\n').filter(|line| line.ends_with('\n')) {
            self.bytes_read += line.len();
            let event: Value = serde_json::from_str(line).unwrap_or_else(|_| panic!("the watch failed: {line}"));
            self.take(&event["object"], event["type"] == "DELETED");
        }
    }

    fn take(&mut self, deployment: &Value, is_deleted: bool) {
        let name = deployment["metadata"]["name"].as_str().unwrap().to_owned();
        let (spec, status) = (&deployment["spec"], &deployment["status"]);
        if self.templates.insert(name.clone(), spec["template"].clone()).is_some_and(|old| old != spec["template"]) {
            self.in_flight.insert(name.clone());
            self.started.push((name.clone(), self.in_flight.len() - 1));
        }
        let is_whole = |field: &&str| spec["replicas"] == status[*field].as_u64().unwrap_or(0);
        let is_finished = status["observedGeneration"] == deployment["metadata"]["generation"]
            && ["replicas", "updatedReplicas", "availableReplicas"].iter().all(is_whole);
        if is_finished || is_deleted {
            self.unfinished.remove(&name);
            self.in_flight.remove(&name);
        } else {
            self.unfinished.insert(name);
        }
    }
}
