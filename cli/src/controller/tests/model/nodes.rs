//! Nodes. Each workload has its own, with one pod on each, so that a lost node takes one pod.

use serde_json::{Value, json};

use super::{Kind, Workload};
use crate::controller::tests::{now, timestamp};

#[derive(Clone, Copy, Debug)]
pub struct LostNode {
    pub node: usize,
    pub since: f64,
    pub until: f64,
}

impl Workload {
    pub fn is_lost(&self, node: usize) -> bool {
        self.lost_node.is_some_and(|lost| lost.node == node && now() < lost.until)
    }

    /// Only a DaemonSet puts a pod on a node that is lost.
    pub(super) fn free_node(&self) -> usize {
        let is_usable = |node: usize| self.app.kind == Kind::DaemonSet || !self.is_lost(node);
        (0..usize::MAX).find(|node| is_usable(*node) && self.pods.iter().all(|pod| pod.node != *node)).unwrap()
    }

    pub(super) fn node_name(&self, node: usize) -> String {
        format!("{}-node-{node}", self.app.name)
    }

    /// `None` if that is no node of this workload.
    pub fn node_object(&self, name: &str) -> Option<Value> {
        let node = name.strip_prefix(&self.app.name)?.strip_prefix("-node-")?.parse().ok()?;
        let (status, since) = match self.lost_node.filter(|lost| lost.node == node) {
            Some(lost) if self.is_lost(node) => ("Unknown", lost.since),
            Some(lost) => ("True", lost.until),
            None => ("True", -7200.0),
        };
        let ready = json!({"type": "Ready", "status": status, "lastTransitionTime": timestamp(since)});
        Some(json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}, "status": {"conditions": [ready]}}))
    }
}
