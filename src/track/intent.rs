//! What a workload's annotations ask for.

use std::collections::BTreeSet;

use crate::model::{
    invalid_config::InvalidConfig,
    settings::{Restart, Rollout, Settings, Style},
    source::{Origin, SourceId},
    warning::Warning,
};

#[derive(Default)]
pub struct Intent {
    /// `restamp/track: "false"`, which overrides the rest.
    pub opted_out: bool,
    /// Whether to track the sources of an origin that the template uses, where anything says.
    pub(super) used: Vec<(Origin, bool)>,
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

/// The value of `restamp/pin`.
#[derive(Default)]
pub struct PinChoice {
    pub config_maps: bool,
    pub named: BTreeSet<SourceId>,
}

impl Intent {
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

    pub fn style(&self, settings: &Settings) -> Style {
        self.style.or(self.default_style).unwrap_or(settings.stamp)
    }

    pub fn is_paced(&self, settings: &Settings) -> bool {
        self.window.is_some() || self.order.is_some() || self.rollout.unwrap_or(settings.rollout) == Rollout::Paced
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
