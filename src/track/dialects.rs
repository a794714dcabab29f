//! restamp's own annotations and each other tool's are one module that adds to the same [`Intent`].

use super::{Intent, annotations::Annotations, fabric8, native, reloader, wave};
use crate::{
    model::{
        json::Fields,
        settings::{Dialect, Settings, Track},
        source::Origin,
        warning::Warning,
    },
    workload::Workload,
};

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

    pub fn has_reloader_opt_in(&self) -> bool {
        self.opt_ins.iter().any(|key| key.contains(reloader::DOMAIN))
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
}
