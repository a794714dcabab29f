//! The sources that a pod template uses: the keys of each that its pods can see, and what they need.

mod containers;
mod volumes;

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::KeyToPath;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::model::{content::Content, errors::InvalidWorkload, json::ValueExt, keys::Selection, source::Origin};

/// All uses of one source, added up.
#[derive(Clone, Debug)]
pub struct Use {
    pub selection: Selection,
    /// One for the volumes, and one for each container that takes variables from it.
    needs: Vec<Need>,
    /// The keys of a required volume that are mounted by `subPath`. For one that is missing, the
    /// kubelet mounts an empty directory and starts the container all the same.
    mounted_files: Vec<String>,
}

#[derive(Clone, Debug)]
struct Need {
    /// `None` for volumes, without which no container starts.
    container: Option<usize>,
    is_required: bool,
    /// The keys that it cannot start without, whether it sees them or not.
    keys: Vec<String>,
}

/// What keeps pods from starting.
#[derive(Clone, Debug)]
pub struct MissingInput {
    /// `None` if the source itself is missing.
    pub key: Option<String>,
    /// Whether no container at all can read the source meanwhile.
    pub stops_every_reader: bool,
    /// Whether the key is one that is mounted by `subPath`, so that pods do start, but without their file.
    pub is_mounted_file: bool,
}

impl MissingInput {
    pub fn mounted_file(key: String) -> Self {
        Self { key: Some(key), stops_every_reader: false, is_mounted_file: true }
    }
}

impl Default for Use {
    fn default() -> Self {
        Self { selection: Selection::Keys(BTreeSet::new()), needs: Vec::new(), mounted_files: Vec::new() }
    }
}

impl Use {
    /// Whether the template refers to the source at all.
    pub fn exists(&self) -> bool {
        !self.needs.is_empty()
    }

    pub fn is_required(&self) -> bool {
        self.needs.iter().any(|need| need.is_required)
    }

    /// What the pods lack, given the source or its absence.
    pub fn missing_input(&self, content: Option<&Content>) -> Option<MissingInput> {
        let unmet = |need: &Need| match content {
            None => need.is_required.then_some(None),
            Some(content) => need.keys.iter().filter(|key| !content.has(key)).min().cloned().map(Some),
        };
        let key = self.needs.iter().find_map(unmet)?;
        let stops_the_pod = self.needs.iter().any(|need| need.container.is_none() && unmet(need).is_some());
        Some(MissingInput {
            key,
            is_mounted_file: false,
            stops_every_reader: stops_the_pod || self.needs.iter().all(|need| unmet(need).is_some()),
        })
    }

    /// A key that is mounted by `subPath`, and that the source does not have.
    pub fn missing_file(&self, content: &Content) -> Option<&String> {
        self.mounted_files.iter().find(|key| !content.has(key))
    }

    fn see_all(&mut self) {
        self.selection = Selection::Whole;
    }

    fn see(&mut self, key: &str) {
        if let Selection::Keys(keys) = &mut self.selection {
            keys.insert(key.to_owned());
        }
    }
}

/// Uses by origin and name. The names are as written, and may not be valid.
#[derive(Default)]
pub struct Uses(pub BTreeMap<(Origin, String), Use>);

/// The place where a template names a source.
struct Reference {
    origin: Origin,
    name: String,
    is_required: bool,
    /// The keys that it names, with their paths in a volume. Empty if it takes every key.
    items: Vec<KeyToPath>,
}

impl Reference {
    fn new(origin: Origin, name: String, optional: Option<bool>, items: Option<Vec<KeyToPath>>) -> Self {
        Self { origin, name, is_required: optional != Some(true), items: items.unwrap_or_default() }
    }
}

impl Uses {
    /// The references of one container, or of the volumes, must come one after the other.
    fn add(&mut self, reference: &Reference, container: Option<usize>) -> &mut Use {
        let usage = self.0.entry((reference.origin, reference.name.clone())).or_default();
        let earlier = usage.needs.pop_if(|need| need.container == container);
        let mut need = earlier.unwrap_or(Need { container, is_required: false, keys: Vec::new() });
        if reference.is_required {
            need.is_required = true;
            need.keys.extend(reference.items.iter().map(|item| item.key.clone()));
        }
        usage.needs.push(need);
        usage
    }
}

/// One field in its Kubernetes type. The template as a whole gets none, so that an oddity elsewhere in a custom
/// resource stops nothing.
fn typed<T: DeserializeOwned>(parent: &Value, field: &'static str) -> Result<Option<T>, InvalidWorkload> {
    serde::Deserialize::deserialize(parent.at(&[field])).map_err(|_| InvalidWorkload::Invalid(field))
}
