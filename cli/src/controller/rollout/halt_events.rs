//! The Events for a halt and for its end. The leader tells each once.

use std::collections::BTreeMap;

use restamp_policy::record::Verdict;

use super::{halts::HaltedSource, state::Rollouts};
use crate::{
    cluster::{clock, hash},
    controller::{options::Role, store::Store},
    report::{Event, EventKind},
    workload::changes::Release,
};

/// The Events of the halts that stand, by the workload that failed.
#[derive(Default)]
pub(super) struct HaltEvents(BTreeMap<String, Event>);

impl HaltEvents {
    pub fn report(&mut self, store: &Store, rollouts: &Rollouts, halts: &[HaltedSource], events: &mut Vec<Event>) {
        if store.role != Role::Leader {
            return self.0.clear();
        }
        for (failed, halted) in self.0.extract_if(.., |failed, _| halts.iter().all(|it| it.halt.workload != *failed)) {
            let is_overridden = |it: &Release| it.verdict == Verdict::Exempt && it.at == halted.occurrence;
            let cause = match store.get(&halted.workload).and_then(|watched| watched.workload.changes()) {
                Some(it) if it.releases.iter().any(is_overridden) => "someone has overridden the halt".to_owned(),
                Some(it) if it.open_release().is_none() && it.wait.is_none() => format!("{failed} is healthy"),
                Some(_) => "it has changed again".to_owned(),
                None => "no workload waits for it any more".to_owned(),
            };
            let message = format!("{} is no longer halted: {cause}", halted.sources.join(", "));
            events.push(Event { kind: EventKind::Resumed, message, occurrence: hash(&clock::now()), ..halted });
        }
        for HaltedSource { halt, failed, .. } in halts {
            let Some(key) = failed.as_ref().filter(|_| !self.0.contains_key(&halt.workload)) else { continue };
            let its_own = halts.iter().filter(|other| other.halt.workload == halt.workload);
            let sources = Vec::from_iter(its_own.map(|other| other.source.clone()));
            let analysis = rollouts.get(key).and_then(|state| state.analysis.as_ref());
            let event = Event {
                workload: key.clone(),
                uid: store.get(key).and_then(|watched| watched.workload.uid.clone()),
                kind: if analysis.is_some_and(|it| it.has_found_failure) {
                    EventKind::Halted
                } else {
                    EventKind::StillHalted
                },
                message: format!("{} is halted: {halt}", sources.join(", ")),
                sources,
                occurrence: halt.at,
            };
            events.push(event.clone());
            self.0.insert(halt.workload.clone(), event);
        }
    }
}
