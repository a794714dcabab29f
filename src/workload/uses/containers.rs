//! Uses through the containers' variables, and then through their volumes.

use k8s_openapi::api::core::v1::{ConfigMapKeySelector, EnvFromSource, KeyToPath, SecretKeySelector};
use serde_json::Value;

use super::{Reference, Uses, typed, volumes};
use crate::{
    model::{errors::InvalidWorkload, source::Origin},
    workload::template::{Template, maps_in},
};

impl Uses {
    pub fn of(template: &Template) -> Result<Self, InvalidWorkload> {
        let mut uses = Self::default();
        let spec = template.spec();
        let containers = Vec::from_iter(maps_in(spec, "containers")?.iter().chain(maps_in(spec, "initContainers")?));
        for (index, container) in containers.iter().enumerate() {
            for reference in variable_references(container)? {
                let usage = uses.add(&reference, Some(index));
                match reference.items.first() {
                    Some(item) => usage.see(&item.key),
                    None => usage.see_all(),
                }
            }
        }
        volumes::add(&mut uses, spec, &containers)?;
        Ok(uses)
    }
}

fn variable_references(container: &Value) -> Result<Vec<Reference>, InvalidWorkload> {
    let mut references = Vec::new();
    for from in typed::<Vec<EnvFromSource>>(container, "envFrom")?.into_iter().flatten() {
        references.extend(from.config_map_ref.map(|it| Reference::new(Origin::ConfigMap, it.name, it.optional, None)));
        references.extend(from.secret_ref.map(|it| Reference::new(Origin::Secret, it.name, it.optional, None)));
    }
    let only = |key| Some(vec![KeyToPath { key, ..KeyToPath::default() }]);
    for from in maps_in(container, "env")?.iter().filter_map(|variable| variable.get("valueFrom")) {
        if let Some(ConfigMapKeySelector { name, key, optional }) = typed(from, "configMapKeyRef")? {
            references.push(Reference::new(Origin::ConfigMap, name, optional, only(key)));
        }
        if let Some(SecretKeySelector { name, key, optional }) = typed(from, "secretKeyRef")? {
            references.push(Reference::new(Origin::Secret, name, optional, only(key)));
        }
    }
    Ok(references)
}
