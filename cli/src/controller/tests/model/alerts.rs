//! A team's critical alerts, as Prometheus has them over time.

use std::{collections::BTreeMap, ops::Range};

use super::{Pod, Setting, Workload};
use crate::controller::tests::now;

type Labels = BTreeMap<String, String>;

#[derive(Default)]
pub struct Alerts {
    /// How long pods must err before an alert fires, and how long it goes on after that has ended.
    pub delay: f64,
    pub lag: f64,
    /// The rule keeps the label `pod`. Otherwise it is about a whole namespace.
    pub names_pods: bool,
    /// Until then Prometheus refuses connections, or with `hangs` leaves them unanswered.
    pub down_until: Option<f64>,
    pub hangs: bool,
    pub queries: usize,
    /// Each pod of these workloads errs, whatever it has read.
    pub erring: Vec<usize>,
    fired: BTreeMap<Labels, Vec<Range<f64>>>,
}

impl Alerts {
    pub fn tick(&mut self, workloads: &[Workload]) {
        for (index, workload) in workloads.iter().enumerate() {
            for pod in &workload.pods {
                if self.has_own_alert(pod) || (self.erring.contains(&index) && pod.started.is_some()) {
                    let pod = self.names_pods.then(|| workload.pod_name(pod));
                    self.fire("Errors", workload.app.namespace, pod.as_deref(), self.lag + 1.5);
                }
            }
        }
    }

    /// Whether an alert fires for what this pod has read.
    pub fn has_own_alert(&self, pod: &Pod) -> bool {
        pod.settings().any(|it| matches!(it, Setting::Errs(_)))
            && pod.started.is_some_and(|at| now() >= at + self.delay)
    }

    /// From now, for so many seconds.
    pub fn fire(&mut self, name: &str, namespace: &str, pod: Option<&str>, seconds: f64) {
        let labels = [("alertname", name), ("namespace", namespace)].into_iter().chain(pod.map(|pod| ("pod", pod)));
        let times = self.fired.entry(labels.map(|(name, value)| (name.into(), value.into())).collect()).or_default();
        match times.last_mut().filter(|last| last.end >= now()) {
            Some(last) => last.end = last.end.max(now() + seconds),
            None => times.push(now()..now() + seconds),
        }
    }

    pub fn firing(&self, namespace: &str, time: f64) -> impl Iterator<Item = &Labels> {
        let firing = self.fired.iter().filter(move |(_, times)| times.iter().any(|it| it.contains(&time)));
        firing.map(|(labels, _)| labels).filter(move |labels| labels["namespace"] == namespace)
    }

    pub fn is_down(&self) -> bool {
        self.down_until > Some(now())
    }
}
