//! Which of the sources that a template uses are to be pinned, and which are.

use std::collections::BTreeSet;

use super::{Intent, Tracking};
use crate::{
    model::{
        invalid_config::InvalidConfig,
        settings::{Pin, Restart, Settings},
        source::{Origin, SourceId},
        text::Sources,
        warning::{CannotPin, Warning},
    },
    workload::{Submission, Templates},
};

impl Tracking {
    pub fn choose_pins(
        &mut self,
        submission: &Submission,
        templates: &Templates,
        intent: &Intent,
        settings: &Settings,
    ) {
        // Without the setting no rule sends Pods to the policy, so a pin in a template means nothing.
        if settings.pinning.is_some() {
            self.pins.requested = templates.requested.pins();
            self.pins.stored = templates.stored.as_ref().unwrap_or(&templates.requested).pins();
        }
        if !self.is_on {
            return;
        }
        let cannot_restart = self.restart == Restart::RestartAt || submission.has_fixed_name(&templates.requested);
        // Only a rollout can take the pods off their copies.
        if self.restart == Restart::RestartAt && !self.pins.stored.is_empty() {
            self.restart = Restart::Rollout;
        }
        for source in self.asked_pins(submission, intent, settings) {
            let cause = match &settings.pinning {
                _ if !self.uses.contains_key(&source) => CannotPin::Unused,
                None => CannotPin::NotInstalled,
                Some(pinning) if source.origin() == Origin::Secret && !pinning.secrets => CannotPin::Secrets,
                Some(_) if cannot_restart => CannotPin::NoStamps,
                Some(_) => {
                    self.pins.wanted.insert(source);
                    continue;
                }
            };
            match self.pins.warnings.last_mut() {
                Some(Warning::CannotPin(Sources(sources), last)) if *last == cause => sources.push(source),
                _ => self.pins.warnings.push(Warning::CannotPin(Sources(vec![source]), cause)),
            }
        }
    }

    /// The program may reread the keys that `restamp/keys` leaves out, and a pin would freeze them.
    pub fn has_choice_of_keys(&self, source: &SourceId) -> bool {
        self.keys.iter().any(|(chosen, _)| chosen == source)
    }

    fn asked_pins(&self, submission: &Submission, intent: &Intent, settings: &Settings) -> BTreeSet<SourceId> {
        let choice = intent.pin.as_ref();
        let config_maps = choice.map_or(settings.pin == Pin::ConfigMaps, |choice| choice.config_maps);
        let used = self.uses.keys().filter(|source| config_maps && source.origin() == Origin::ConfigMap);
        let used = used.filter(|source| !self.has_choice_of_keys(source));
        // A typo must not turn pinning off.
        let so_far = submission.baseline().sources_to_pin().filter(|_| self.invalid >= InvalidConfig::Everything);
        let named = choice.into_iter().flat_map(|choice| &choice.named).chain(so_far);
        used.chain(named).map(|source| source.clone().seen_from(&submission.namespace)).collect()
    }
}
