//! The copies that workloads name, in their templates and in their records.

use std::collections::BTreeMap;

use restamp_policy::{
    copy::{ABSENT, copy_of},
    pins::Pins,
    source::SourceId,
};

use crate::workload::Key;

/// A source with its namespace, and a version.
type Pin = (SourceId, String);

#[derive(Clone, Copy, PartialEq)]
pub enum NamedBy {
    /// New pods are pointed at the copy.
    Template,
    /// Only a rollback or an undo would use it.
    Record,
}

#[derive(Default, PartialEq)]
struct WorkloadPins {
    template: Vec<Pin>,
    kept: Vec<Pin>,
}

/// One copy, with the number of templates and of records that name it.
struct Users {
    pin: Pin,
    templates: usize,
    records: usize,
}

#[derive(Default)]
pub struct Named {
    workloads: BTreeMap<Key, WorkloadPins>,
    copies: BTreeMap<SourceId, Users>,
}

impl Named {
    /// If the workload's pins have changed, gives those that it had before.
    pub fn set(&mut self, key: &Key, template: Option<&str>, kept: &[Pins]) -> Option<Vec<Pin>> {
        let pins = WorkloadPins {
            template: placed(&Pins::parse(template.unwrap_or_default()), &key.namespace),
            kept: kept.iter().flat_map(|pins| placed(pins, &key.namespace)).collect(),
        };
        let none = WorkloadPins::default();
        if pins == *self.workloads.get(key).unwrap_or(&none) {
            return None;
        }
        let before = self.workloads.remove(key).unwrap_or_default();
        self.count(&pins, |users| *users += 1);
        self.count(&before, |users| *users -= 1);
        if pins != none {
            self.workloads.insert(key.clone(), pins);
        }
        Some([before.template, before.kept].concat())
    }

    pub fn of(&self, key: &Key) -> Vec<Pin> {
        self.workloads.get(key).map(|pins| [&pins.template[..], &pins.kept].concat()).unwrap_or_default()
    }

    pub fn by(&self, copy: &SourceId) -> Option<NamedBy> {
        self.copies.get(copy).map(|users| if users.templates > 0 { NamedBy::Template } else { NamedBy::Record })
    }

    /// What a named copy is made from.
    pub fn origin_of(&self, copy: &SourceId) -> Option<Pin> {
        self.copies.get(copy).map(|users| users.pin.clone())
    }

    fn count(&mut self, pins: &WorkloadPins, change: fn(&mut usize)) {
        let in_template = pins.template.iter().map(|pin| (pin, NamedBy::Template));
        for (pin, by) in in_template.chain(pins.kept.iter().map(|pin| (pin, NamedBy::Record))) {
            let Some(copy) = copy_of(&pin.0, &pin.1) else { continue };
            let unused = || Users { pin: pin.clone(), templates: 0, records: 0 };
            let users = self.copies.entry(copy.clone()).or_insert_with(unused);
            change(if by == NamedBy::Template { &mut users.templates } else { &mut users.records });
            if users.templates + users.records == 0 {
                self.copies.remove(&copy);
            }
        }
    }
}

/// Each source with its namespace, and its version.
pub fn placed(pins: &Pins, namespace: &str) -> Vec<Pin> {
    let copied = pins.iter().filter(|(_, version)| *version != ABSENT);
    copied.filter_map(|(source, version)| Some((source.within(namespace).ok()?, version.to_owned()))).collect()
}
