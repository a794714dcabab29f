//! The Events for a halt and for its end. The leader tells each once.

use std::collections::BTreeMap;

use restamp_policy::{
    record::{Doubt, Trial, Verdict},
    workload::Progress,
};

use super::{halts::HaltedSource, state::Rollouts};
use crate::{
    cluster::{clock, hash},
    controller::{options::Role, store::Store},
    report::{Event, EventKind},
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
            let is_overridden = |(_, it): (_, &Trial)| it.verdict == Verdict::Exempt && it.at == halted.occurrence;
            let workload = store.get(&halted.workload).map(|watched| &watched.workload);
            let cause = match workload.and_then(|it| Some((it.changes()?, &it.health))) {
                Some((it, _)) if it.trials().any(|(_, it)| it.doubt == Some(Doubt::GoodFailsToo)) => {
                    format!("{failed} fails on its good version too")
                }
                Some((it, _)) if it.trials().any(is_overridden) => "someone has overridden the halt".to_owned(),
                Some((it, health))
                    if it.open_trial().is_none() && it.wait.is_none() && health.progress(it) == Progress::Complete =>
                {
                    format!("{failed} is healthy")
                }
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
            let is_news = rollouts.get(key).is_some_and(|state| state.found_failure >= Some(halt.at));
            let event = Event {
                workload: key.clone(),
                uid: store.get(key).and_then(|watched| watched.workload.uid.clone()),
                kind: if is_news { EventKind::Halted } else { EventKind::StillHalted },
                message: format!("{} is halted: {halt}", sources.join(", ")),
                sources,
                occurrence: halt.at,
            };
            events.push(event.clone());
            self.0.insert(halt.workload.clone(), event);
        }
    }
}
