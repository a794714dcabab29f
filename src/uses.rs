//! The sources that a pod template uses, and the keys of each that its pods can see.

mod volumes;

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::{ConfigMapKeySelector, EnvFromSource, SecretKeySelector};
use serde::Deserialize;
use serde_json::Value;

use crate::{
    source::SourceKind,
    template::{Misshapen, Template, maps_in},
};

/// The keys of a source that count.
#[derive(Clone, Debug, PartialEq)]
pub enum Selection {
    Whole,
    Keys(BTreeSet<String>),
}

impl Selection {
    pub fn includes(&self, key: &str) -> bool {
        match self {
            Self::Whole => true,
            Self::Keys(keys) => keys.contains(key),
        }
    }
}

/// All uses of one source, added up.
#[derive(Clone, Debug, PartialEq)]
pub struct Use {
    pub selection: Selection,
    /// Whether pods cannot start without the source.
    pub required: bool,
    /// The keys that pods cannot start without, whether they see them or not.
    pub required_keys: BTreeSet<String>,
}

impl Default for Use {
    fn default() -> Self {
        Self { selection: Selection::Keys(BTreeSet::new()), required: false, required_keys: BTreeSet::new() }
    }
}

impl Use {
    fn see_all(&mut self) {
        self.selection = Selection::Whole;
    }

    fn see(&mut self, key: &str) {
        if let Selection::Keys(keys) = &mut self.selection {
            keys.insert(key.to_owned());
        }
    }
}

/// Uses by kind and name. The names are as written, and may not be valid.
#[derive(Default)]
pub struct Uses(pub BTreeMap<(SourceKind, String), Use>);

impl Uses {
    pub fn of(template: &Template) -> Result<Self, Misshapen> {
        let mut uses = Self::default();
        let spec = template.spec();
        let mut containers = maps_in(spec, "containers")?;
        containers.extend(maps_in(spec, "initContainers")?);
        for container in &containers {
            uses.add_env_from(container)?;
            uses.add_key_references(container)?;
        }
        volumes::add(&mut uses, spec, &containers)?;
        Ok(uses)
    }

    fn add_env_from(&mut self, container: &Value) -> Result<(), Misshapen> {
        for from in typed::<Vec<EnvFromSource>>(container, "envFrom")?.into_iter().flatten() {
            if let Some(config_map) = from.config_map_ref {
                self.entry(SourceKind::ConfigMap, config_map.name, config_map.optional).see_all();
            }
            if let Some(secret) = from.secret_ref {
                self.entry(SourceKind::Secret, secret.name, secret.optional).see_all();
            }
        }
        Ok(())
    }

    fn add_key_references(&mut self, container: &Value) -> Result<(), Misshapen> {
        for from in maps_in(container, "env")?.into_iter().filter_map(|variable| variable.get("valueFrom")) {
            if let Some(reference) = typed::<ConfigMapKeySelector>(from, "configMapKeyRef")? {
                self.add_key(SourceKind::ConfigMap, reference.name, reference.key, reference.optional);
            }
            if let Some(reference) = typed::<SecretKeySelector>(from, "secretKeyRef")? {
                self.add_key(SourceKind::Secret, reference.name, reference.key, reference.optional);
            }
        }
        Ok(())
    }

    fn add_key(&mut self, kind: SourceKind, name: String, key: String, optional: Option<bool>) {
        let usage = self.entry(kind, name, optional);
        usage.see(&key);
        if optional != Some(true) {
            usage.required_keys.insert(key);
        }
    }

    fn entry(&mut self, kind: SourceKind, name: String, optional: Option<bool>) -> &mut Use {
        let usage = self.0.entry((kind, name)).or_default();
        usage.required |= optional != Some(true);
        usage
    }
}

/// Types only the field asked for, so that an oddity elsewhere in a custom resource stops nothing.
fn typed<'a, T: Deserialize<'a>>(parent: &'a Value, field: &'static str) -> Result<Option<T>, Misshapen> {
    parent.get(field).map_or(Ok(None), |value| Option::deserialize(value).map_err(|_| Misshapen::Invalid(field)))
}
