//! What a workload's annotations ask for.
//!
//! restamp's own annotations and each other tool's are one module that adds to the same [`Intent`].

use std::collections::BTreeSet;

use super::{annotations::Annotations, fabric8, native, pinning::PinChoice, reloader, wave};
use crate::{
    model::{
        invalid_config::InvalidConfig,
        json::Fields,
        settings::{Dialect, Restart, Rollout, Settings, Style, Track},
        source::{Origin, SourceId},
        warning::Warning,
    },
    workload::Workload,
};

#[derive(Default)]
pub struct Intent {
    /// `restamp/track: "false"`, which overrides the rest.
    pub opted_out: bool,
    /// Whether to track the sources of an origin that the template uses, where anything says.
    used: Vec<(Origin, bool)>,
    /// The origins whose used sources are tracked while they carry Reloader's `match` annotation.
    pub searched: Vec<Origin>,
    pub also: BTreeSet<SourceId>,
    pub expressions: BTreeSet<(Origin, String)>,
    pub except: BTreeSet<SourceId>,
    pub keys: Vec<(SourceId, BTreeSet<String>)>,
    pub hold: bool,
    pub(super) style: Option<Style>,
    pub(super) default_style: Option<Style>,
    pub(super) rollout: Option<Rollout>,
    pub window: Option<String>,
    pub order: Option<i32>,
    pub restart: Option<Restart>,
    pub pin: Option<PinChoice>,
    /// The annotations that opt in or out, whatever their values.
    pub opt_ins: Vec<&'static str>,
    /// The annotations that do nothing without one of those.
    pub(super) qualifiers: Vec<&'static str>,
    pub invalid: InvalidConfig,
    pub warnings: Vec<Warning>,
}

impl Intent {
    pub fn of(workload: &Workload, settings: &Settings) -> Self {
        let mut intent = Self::default();
        intent.read(workload.annotations, settings);
        if intent.opt_ins.is_empty() {
            let mut annotations = workload.template_annotations().clone();
            // Lifting a hold there would edit the template, and so roll what it was to hold.
            if annotations.remove(native::HOLD).is_some() {
                intent.warnings.push(Warning::HoldOnTemplate);
            }
            intent.read(&annotations, settings);
        } else if intent.has_reloader_opt_in() {
            reloader::fall_back_to_template(workload, settings, &mut intent);
        }
        if settings.track == Track::All && !workload.has_controlling_owner() {
            let unsaid = Origin::ALL.map(|origin| (origin, intent.used.iter().all(|(said, _)| *said != origin)));
            intent.used.extend(unsaid);
        }
        // An explicit `false` is an opt-out, and no oversight.
        let is_forgotten = !intent.asks() && intent.opt_ins.is_empty();
        intent.warnings.extend(intent.qualifiers.first().filter(|_| is_forgotten).map(|key| Warning::NoOptIn(key)));
        intent
    }

    /// Takes in why the live settings are unusable, if they are.
    pub fn with_settings_error(mut self, settings_error: Option<Warning>) -> Self {
        settings_error.into_iter().for_each(|error| self.mark_invalid(InvalidConfig::Settings, error));
        self
    }

    /// Whether anything is to be tracked.
    pub fn asks(&self) -> bool {
        let asks = self.used.iter().any(|(_, track)| *track)
            || !self.searched.is_empty()
            || !self.also.is_empty()
            || !self.expressions.is_empty();
        asks && !self.opted_out
    }

    pub fn tracks_used(&self, origin: Origin) -> bool {
        self.used.contains(&(origin, true))
    }

    pub fn has_reloader_opt_in(&self) -> bool {
        self.opt_ins.iter().any(|key| key.contains(reloader::DOMAIN))
    }

    pub fn style(&self, settings: &Settings) -> Style {
        self.style.or(self.default_style).unwrap_or(settings.stamp)
    }

    pub fn is_paced(&self, settings: &Settings) -> bool {
        self.window.is_some() || self.order.is_some() || self.rollout.unwrap_or(settings.rollout) == Rollout::Paced
    }

    fn read(&mut self, fields: &Fields, settings: &Settings) {
        let annotations = Annotations(fields);
        native::read(annotations, self);
        for dialect in &settings.dialects {
            match dialect {
                Dialect::Fabric8 => fabric8::read(annotations, self),
                Dialect::Reloader => reloader::read(annotations, settings, self),
                Dialect::Wave => wave::read(annotations, self),
            }
        }
    }

    /// Where two tools disagree, the opt-in wins: switching one tool off is how a team moves.
    pub(super) fn track_used(&mut self, origin: Origin, track: bool) {
        self.used.push((origin, track));
    }

    pub(super) fn mark_invalid(&mut self, invalid: InvalidConfig, cause: Warning) {
        self.invalid = self.invalid.max(invalid);
        self.warnings.push(cause);
    }
}
