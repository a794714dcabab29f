//! What lists cannot show. They show each write to a source or a workload, and nothing of the policy.
//!
//! Only the running policy knows its settings and its rules, so it is asked about one workload,
//! a *probe*, and its answer says whether it must be asked about the others.

use std::collections::BTreeMap;

use super::{Agenda, Footing, Known};
use crate::watch::look::{Key, Reach};

impl Agenda {
    /// `reach` is where the lookout sees sources written.
    pub fn resync(&mut self, reach: &[Reach]) {
        self.ask_each(|workload, known| {
            let is_in_reach = |(origin, namespace)| reach.iter().any(|reach| reach.covers(origin, namespace));
            known.timetable.take_doubt()
                || !known.interests.places(&workload.namespace).all(is_in_reach)
                || (known.is_answered() && known.settings.is_none())
        });
        self.probe();
        self.probe_the_left_out();
    }

    /// Asks about the workload that the policy answered for longest ago.
    pub(super) fn probe(&mut self) {
        let idle = self.workloads.iter().filter(|(_, known)| known.is_answered() && known.timetable.is_idle());
        let probe = idle.min_by_key(|(_, known)| known.turn).map(|(workload, _)| workload.clone());
        self.is_probing = probe.is_some() || self.workloads.values().any(Known::is_answered);
        probe.iter().for_each(|workload| self.ask(workload));
    }

    pub(super) fn heed_answer(&mut self, workload: &Key, settings: Option<u64>, before: Option<Footing>) {
        self.workloads.entry(workload.clone()).and_modify(|known| known.settings = settings);
        if std::mem::take(&mut self.is_probing) {
            self.ask_each(|_, known| known.is_answered() && known.settings != settings);
        }
        if before == Some(Footing::LeftOut) {
            let namespace = &workload.namespace;
            self.ask_each(|other, known| {
                other.namespace == *namespace && known.is_left_out() && known.timetable.is_idle()
            });
        }
    }

    /// The policy's rules choose by namespace and kind, and a new label can bring a namespace under them.
    fn probe_the_left_out(&mut self) {
        let mut probes = BTreeMap::new();
        for (workload, known) in self.workloads.iter().filter(|(_, known)| known.is_left_out()) {
            let probe = probes.entry((&workload.namespace, &workload.resource.kind)).or_insert((known.turn, workload));
            *probe = (known.turn, workload).min(*probe);
        }
        Vec::from_iter(probes.into_values().map(|(_, workload)| workload.clone()))
            .iter()
            .for_each(|probe| self.ask(probe));
    }
}

impl Known {
    fn is_answered(&self) -> bool {
        self.timetable.footing().is_some_and(Footing::is_an_answer)
    }

    fn is_left_out(&self) -> bool {
        self.timetable.footing() == Some(Footing::LeftOut)
    }
}
