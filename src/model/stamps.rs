//! Stamps: what restamp writes into a pod template.

pub(crate) mod names;
pub(crate) mod token;

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

pub use self::names::{ROLL_COUNTER, is_annotation_stamp, is_checksum_name, is_variable_stamp};
use super::settings::Style;

/// Values by name.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Stamps {
    pub annotations: BTreeMap<String, String>,
    pub env: BTreeMap<String, String>,
}

/// Names of template annotations and of container variables.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub(crate) struct StampNames {
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub annotations: BTreeSet<String>,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub env: BTreeSet<String>,
}

impl Stamps {
    pub fn names(&self) -> StampNames {
        StampNames { annotations: self.annotations.keys().cloned().collect(), env: self.env.keys().cloned().collect() }
    }

    /// Changes the template when the stamps alone would not.
    pub fn count_roll(&mut self) {
        let counter = self.annotations.entry(ROLL_COUNTER.to_owned()).or_default();
        *counter = counter.parse::<u64>().unwrap_or(0).wrapping_add(1).to_string();
    }

    pub fn of_style(&self, style: Style) -> &BTreeMap<String, String> {
        if style == Style::Env { &self.env } else { &self.annotations }
    }

    pub fn of_style_mut(&mut self, style: Style) -> &mut BTreeMap<String, String> {
        if style == Style::Env { &mut self.env } else { &mut self.annotations }
    }
}

impl StampNames {
    pub fn of_style_mut(&mut self, style: Style) -> &mut BTreeSet<String> {
        if style == Style::Env { &mut self.env } else { &mut self.annotations }
    }

    /// The stamps of these names that have a value.
    pub fn with_values(&self, values: &BTreeMap<String, String>) -> Stamps {
        let named = |names: &BTreeSet<String>| {
            names.iter().filter_map(|name| Some((name.clone(), values.get(name)?.clone()))).collect()
        };
        Stamps { annotations: named(&self.annotations), env: named(&self.env) }
    }

    pub fn contains(&self, name: &str) -> bool {
        self.annotations.contains(name) || self.env.contains(name)
    }
}
