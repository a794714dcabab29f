//! How each kind's controller replaces pods.

use super::{Kind, Obstacle, Pod, Program, Workload};
use crate::controller::tests::now;

impl Workload {
    pub(super) fn control(&mut self, now: f64) {
        match self.app.kind {
            kind if kind.surges() => self.surge(now),
            Kind::StatefulSet | Kind::Evicted => self.in_order(now),
            _ => self.one_by_one(now),
        }
    }

    /// A ReplicaSet replaces a lost pod from its own template, which may be an old one.
    pub fn drain(&mut self, pod: usize) {
        let Pod { revision, .. } = self.pods.remove(pod);
        if self.app.kind.surges() {
            self.create_pod(0, revision, now());
        }
    }

    /// Each pod is made again with the spec that admission gave it, as from a backup.
    pub fn restore_pods(&mut self, pods: Vec<Pod>) {
        for Pod { ordinal, revision, spec, .. } in pods {
            if self.create_pod(ordinal, revision, now()) {
                self.pods.last_mut().unwrap().spec = spec;
            }
        }
    }

    pub(super) fn create_pod(&mut self, ordinal: usize, revision: usize, now: f64) -> bool {
        let has_room = self.obstacle != Some(Obstacle::Quota);
        if has_room {
            self.pods_made += 1;
            let image = self.templates[revision]["spec"]["containers"][0]["image"].as_str().unwrap();
            let mut pod = Pod::new(self.pods_made, ordinal, revision, now);
            (pod.program, pod.node, pod.false_starts) = (Program::of(image), self.free_node(), self.app.false_starts);
            self.pods.push(pod);
        }
        has_room
    }

    /// `maxSurge: 1` and `maxUnavailable: 0`.
    fn surge(&mut self, now: f64) {
        let (wanted, revision) = (self.wanted(), self.revision);
        let new = |this: &Self| this.count(|pod| pod.revision == revision);
        while new(self) > wanted && self.remove_one(|pod| pod.revision == revision) {}
        let starting = self.count(|pod| pod.revision == revision && !pod.is_ready);
        while self.pods.len() > wanted + starting && self.remove_one(|pod| pod.revision != revision && !pod.is_ready) {}
        while self.count(|pod| pod.is_ready) > wanted && self.remove_one(|pod| pod.revision != revision) {}
        while new(self) < wanted && self.pods.len() <= wanted && self.create_pod(0, revision, now) {}
    }

    /// A StatefulSet does nothing above a pod that is not ready, and does not replace that one either.
    fn in_order(&mut self, now: f64) {
        let (wanted, revision) = (self.wanted(), self.revision);
        for ordinal in 0..wanted {
            match self.pods.iter().find(|pod| pod.ordinal == ordinal) {
                Some(pod) if pod.is_ready => {}
                Some(_) => return,
                None => {
                    self.create_pod(ordinal, revision, now);
                    return;
                }
            }
        }
        self.pods.retain(|pod| pod.ordinal < wanted);
        let last_old = self.pods.iter().filter(|pod| pod.revision != revision).map(|pod| pod.ordinal).max();
        if self.app.kind == Kind::StatefulSet {
            self.pods.retain(|pod| Some(pod.ordinal) != last_old);
        }
    }

    /// `maxUnavailable: 1`. An old pod that is not ready goes at once.
    fn one_by_one(&mut self, now: f64) {
        let (wanted, revision) = (self.wanted(), self.revision);
        self.pods.retain(|pod| pod.is_ready || pod.revision == revision);
        while self.pods.len() > wanted && self.remove_one(|_| true) {}
        if self.count(|pod| pod.is_ready) == wanted {
            self.remove_one(|pod| pod.revision != revision);
        }
        while self.pods.len() < wanted && self.create_pod(0, revision, now) {}
    }

    pub(super) fn count(&self, is_counted: impl Fn(&Pod) -> bool) -> usize {
        self.pods.iter().filter(|pod| is_counted(pod)).count()
    }

    /// One that is not ready goes first.
    fn remove_one(&mut self, may_go: impl Fn(&Pod) -> bool) -> bool {
        let chosen = self.pods.iter().enumerate().filter(|(_, pod)| may_go(pod)).min_by_key(|(_, pod)| pod.is_ready);
        chosen.map(|(index, _)| index).map(|index| self.pods.remove(index)).is_some()
    }
}
