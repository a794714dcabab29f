//! The two halves of the promise, counted over many runs.

use std::{collections::HashSet, fmt, sync::Mutex};

use super::Rollout;
use crate::controller::tests::{
    cluster::Cluster,
    model::{Content, Setting},
};

#[derive(Default)]
pub struct Tally(Mutex<Counts>);

#[derive(Default)]
struct Counts {
    good: usize,
    arrived: usize,
    bad: usize,
    spread: usize,
}

fn has(content: &Content, value: Setting) -> bool {
    content.iter().any(|entry| entry.2 == value)
}

impl Tally {
    /// For a run in which nobody has had to help yet. `is_owed` tells whether a workload should have a good value.
    pub fn add(&self, cluster: &Cluster, is_owed: impl Fn(usize, Setting) -> bool) {
        let (timelines, workloads) = (&cluster.oracle.timelines, &cluster.workloads);
        let entries = timelines.iter().flat_map(|it| &it.versions).flat_map(|version| &version.content);
        let counts = &mut *self.0.lock().unwrap();
        for value in HashSet::<_>::from_iter(entries.map(|entry| entry.2)) {
            if value.keeps_pods_unready() {
                let is_release = |rollout: &Rollout| rollout.is_by_watcher && has(&rollout.content, value);
                let paced = timelines.iter().zip(workloads).filter(|(_, workload)| workload.app.is_paced);
                counts.bad += 1;
                counts.spread += usize::from(paced.filter(|(it, _)| it.rollouts.iter().any(is_release)).count() > 1);
            } else if matches!(value, Setting::Good(1..)) {
                // A value that has been overwritten is owed to nobody.
                let wants_it = |index: &usize| has(timelines[*index].content(), value) && is_owed(*index, value);
                let has_it = |index: &usize| {
                    let workload = &workloads[*index];
                    workload.pods.iter().all(|pod| pod.settings().any(|it| it == value))
                        && workload.jobs.last().is_none_or(|job| has(&job.read, value))
                };
                let readers = Vec::from_iter((0..workloads.len()).filter(wants_it));
                counts.good += usize::from(!readers.is_empty());
                counts.arrived += usize::from(!readers.is_empty() && readers.iter().all(has_it));
            }
        }
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Counts { good, arrived, bad, spread } = *self.0.lock().unwrap();
        writeln!(formatter, "{arrived} of {good} good values arrived with nobody acting")?;
        write!(formatter, "{spread} of {bad} bad values were released to a second paced workload")
    }
}
