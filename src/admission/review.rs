//! A workload under review, beside its stored version.

use super::Outcome;
use crate::{
    intent::Intent,
    receipt::{Finding, Receipt},
    record::{Record, StampNames},
    request::GroupKind,
    settings::Settings,
    stamps::ROLL_COUNTER,
    template::Template,
    warning::{Obstacle, Warning},
    workload::Workload,
};

pub struct Review<'a> {
    pub kind: &'a GroupKind,
    pub workload: Workload<'a>,
    /// `None` on a CREATE.
    pub stored: Option<Workload<'a>>,
    /// The stored record. The one in the request decides nothing: `rollout undo` sends an old one.
    pub record_text: Option<String>,
    pub intent: Intent,
    pub settings: Settings,
    /// The live settings are unusable, and the static ones stand in.
    pub settings_in_doubt: bool,
    pub is_audit: bool,
}

/// The template in the request, and the stored one if there is a usable one.
pub struct Templates {
    pub requested: Template,
    pub stored: Option<Template>,
}

impl Templates {
    pub fn is_edited(&self, owned: &StampNames) -> bool {
        self.stored.as_ref().is_none_or(|stored| self.requested.differs_beyond(stored, owned))
    }

    /// The template with its stamps as stored. Unedited, that is the stored one exactly, down to
    /// the order of its variables.
    pub fn as_stored(&self, owned: &StampNames, is_edited: bool) -> Template {
        match &self.stored {
            Some(stored) if !is_edited => stored.clone(),
            stored => {
                let mut template = self.requested.clone();
                stored.iter().for_each(|stored| template.write_as_in(owned, stored));
                template
            }
        }
    }
}

impl Review<'_> {
    pub fn record(&self) -> Option<Record> {
        Record::parse(self.record_text.as_ref()?)
    }

    /// The names of the stamps that restamp wrote earlier. A request may bring back an old revision,
    /// whose stamps only its own record still names; as someone else's they would count as an edit.
    pub fn earlier_stamps(&self, stored: &Record) -> StampNames {
        let mut names = stored.stamps.clone();
        names.annotations.insert(ROLL_COUNTER.to_owned());
        let requested = self.workload.record_text.as_ref().filter(|text| self.record_text.as_ref() != Some(text));
        if let Some(record) = requested.and_then(|text| Record::parse(text)) {
            names.annotations.extend(record.stamps.annotations);
            names.env.extend(record.stamps.env);
        }
        names
    }

    pub fn templates(&self) -> Result<Templates, Warning> {
        let requested = self.workload.template().map_err(Warning::Misshapen)?;
        let stored = self.stored.as_ref().and_then(|stored| {
            if stored.has_template_text_of(&self.workload) { Some(requested.clone()) } else { stored.template().ok() }
        });
        Ok(Templates { requested, stored })
    }

    pub fn hold(&self) -> Option<Obstacle> {
        let holds = [
            (self.intent.hold, Obstacle::HoldAnnotation),
            (self.settings.hold, Obstacle::HoldSetting),
            (self.settings_in_doubt, Obstacle::UnusableSettings),
        ];
        holds.into_iter().find_map(|(is_on, hold)| is_on.then_some(hold))
    }

    /// Admits the workload with this template and record.
    pub fn write(&self, templates: &Templates, template: &Template, record: Option<&str>, receipt: Receipt) -> Outcome {
        let changes = template.changes_from(&templates.requested);
        Outcome::Admit { object: self.workload.rewritten(&changes, record), receipt }
    }

    /// Admits a workload that cannot be judged, with the stamps and record that it had.
    pub fn leave_as_stored(&self) -> Outcome {
        let Some(record_text) = self.record_text.as_deref().filter(|_| !self.is_audit) else {
            return Outcome::untouched();
        };
        let record_text = Some(record_text).filter(|text| self.workload.has_room_for(text));
        let mut receipt = Receipt::default();
        match &self.settings.settings_from {
            Some(config_map) if self.settings_in_doubt => {
                receipt.add(Finding::Unreadable, std::slice::from_ref(config_map))
            }
            _ => receipt.add(Finding::Waiting, &[]),
        }
        let Ok(templates) = self.templates() else {
            return Outcome::Admit { object: self.workload.rewritten(&[], record_text), receipt };
        };
        let owned = self.earlier_stamps(&self.record().unwrap_or_default());
        self.write(&templates, &templates.as_stored(&owned, templates.is_edited(&owned)), record_text, receipt)
    }

    /// The record as text: the stored text if it says the same, so that an upgrade writes nothing.
    pub fn record_to_text(&self, record: &Record, stored: Option<&Record>) -> Result<String, Warning> {
        let text = self.record_text.clone().filter(|_| stored == Some(record)).unwrap_or_else(|| record.to_text());
        if self.workload.has_room_for(&text) { Ok(text) } else { Err(Warning::NoRoomForRecord) }
    }
}
