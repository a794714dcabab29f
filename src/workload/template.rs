//! A pod template as plain JSON, so that fields restamp does not know pass through unharmed.

use std::{borrow::Cow, collections::BTreeMap};

use serde_json::{Value, json};

use super::spelling::respell;
use crate::model::{
    errors::InvalidWorkload,
    json::{Fields, ValueExt},
    pins::Pins,
    stamps::{StampNames, Stamps, is_annotation_stamp, is_variable_stamp},
};

const ANNOTATIONS: &[&str] = &["metadata", "annotations"];

/// `==` compares the JSON. [`Template::differs_beyond`] knows which spellings mean the same.
#[derive(Clone, Debug, PartialEq)]
pub struct Template<'a>(Cow<'a, Value>);

impl<'a> Template<'a> {
    /// Checks the parts that stamps are written into.
    pub fn new(json: &'a Value) -> Result<Self, InvalidWorkload> {
        check_map(json, "the pod template")?;
        check_map(json.at(&["metadata"]), "the pod template's metadata")?;
        check_map(json.at(ANNOTATIONS), "the pod template's annotations")?;
        let containers = maps_in(json.at(&["spec"]), "containers")?;
        if containers.is_empty() {
            return Err(InvalidWorkload::NoContainers);
        }
        for container in containers {
            maps_in(container, "env")?;
        }
        Ok(Self::unchecked(json))
    }

    /// For one that is only to be read, whatever its shape.
    pub fn unchecked(json: &'a Value) -> Self {
        Self(Cow::Borrowed(json))
    }

    pub fn into_json(self) -> Value {
        self.0.into_owned()
    }

    pub fn spec(&self) -> &Value {
        self.0.at(&["spec"])
    }

    pub fn annotations(&self) -> &Fields {
        self.0.at(ANNOTATIONS).fields()
    }

    /// Whether the template names itself, as one of Knative's may.
    pub fn has_name(&self) -> bool {
        self.0.text_at(&["metadata", "name"]).is_some()
    }

    /// The size of the annotations other than these stamps, as Kubernetes counts it.
    pub fn annotation_bytes(&self, owned: &StampNames) -> usize {
        let others = self.annotations().iter().filter(|(name, _)| !owned.annotations.contains(*name));
        others.map(|(name, value)| name.len() + text(value).len()).sum()
    }

    pub fn container_count(&self) -> usize {
        self.containers().len()
    }

    /// The stamps of these names that the template has, in any container.
    pub fn stamps(&self, names: &StampNames) -> Stamps {
        let owned = self.annotations().iter().filter(|(name, _)| names.annotations.contains(*name));
        Stamps {
            annotations: owned.map(|(name, value)| (name.clone(), text(value).into())).collect(),
            env: self.containers().iter().flat_map(|container| variables(container, names)).collect(),
        }
    }

    pub fn pins(&self) -> Pins {
        Pins::of(&self.0)
    }

    /// The names in it that have the form of a stamp's.
    pub fn stamp_like_names(&self) -> StampNames {
        let variables = self.containers().iter().flat_map(env);
        StampNames {
            annotations: self.annotations().keys().filter(|name| is_annotation_stamp(name)).cloned().collect(),
            env: variables.map(name_of).filter(|name| is_variable_stamp(name)).map(String::from).collect(),
        }
    }

    /// Whether the templates differ in anything but these stamps and their spelling.
    pub fn differs_beyond(&self, other: &Self, owned: &StampNames) -> bool {
        self != other && self.user_part(owned) != other.user_part(owned)
    }

    /// Makes `stamps` the only ones of the `owned` names. A variable that stays keeps its place.
    pub fn write(&mut self, owned: &StampNames, stamps: &Stamps) {
        self.write_annotations(owned, &stamps.annotations);
        self.containers_mut().for_each(|container| write_variables(container, owned, &stamps.env));
    }

    /// Gives the template the stamps of `stored`, container by container: a sidecar that a later
    /// webhook injected has none, and must not gain one.
    pub fn write_as_in(&mut self, owned: &StampNames, stored: &Self) {
        let stamps = stored.stamps(owned);
        self.write_annotations(owned, &stamps.annotations);
        let by_container: BTreeMap<&str, _> =
            stored.containers().iter().map(|container| (name_of(container), variables(container, owned))).collect();
        for container in self.containers_mut() {
            let variables = by_container.get(name_of(container)).unwrap_or(&stamps.env);
            write_variables(container, owned, variables);
        }
    }

    /// The template without stamps, in one spelling.
    pub fn user_part(&self, owned: &StampNames) -> Value {
        let mut bare = self.clone();
        bare.write(owned, &Stamps::default());
        let mut bare = bare.into_json();
        respell(&mut bare);
        bare
    }

    fn write_annotations(&mut self, owned: &StampNames, stamps: &BTreeMap<String, String>) {
        let mut annotations = self.annotations().clone();
        annotations.retain(|name, _| !owned.annotations.contains(name));
        annotations.extend(stamps.iter().map(|(name, value)| (name.clone(), value.as_str().into())));
        if annotations != *self.annotations() {
            self.0.to_mut().set(ANNOTATIONS, (!annotations.is_empty()).then(|| annotations.into()));
        }
    }

    fn containers(&self) -> &[Value] {
        self.0.at(&["spec", "containers"]).items()
    }

    fn containers_mut(&mut self) -> impl Iterator<Item = &mut Value> {
        self.0.to_mut().pointer_mut("/spec/containers").and_then(Value::as_array_mut).into_iter().flatten()
    }
}

fn env(container: &Value) -> &[Value] {
    container.at(&["env"]).items()
}

fn variables(container: &Value, names: &StampNames) -> BTreeMap<String, String> {
    let owned = env(container).iter().filter(|variable| names.env.contains(name_of(variable)));
    owned.map(|variable| (name_of(variable).into(), text(variable.at(&["value"])).into())).collect()
}

fn write_variables(container: &mut Value, owned: &StampNames, stamps: &BTreeMap<String, String>) {
    if stamps.is_empty() && variables(container, owned).is_empty() {
        return;
    }
    let mut env = container.get_mut("env").and_then(Value::as_array_mut).map(std::mem::take).unwrap_or_default();
    let mut unwritten = stamps.clone();
    env.retain_mut(|variable| {
        let name = name_of(variable);
        let Some(value) = unwritten.remove(name) else { return !owned.env.contains(name) };
        *variable = stamp_variable(name, &value);
        true
    });
    env.extend(unwritten.iter().map(|(name, value)| stamp_variable(name, value)));
    container.set(&["env"], (!env.is_empty()).then(|| env.into()));
}

fn stamp_variable(name: &str, value: &str) -> Value {
    // The API server drops an empty value, and what is written must equal what is stored.
    if value.is_empty() { json!({"name": name}) } else { json!({"name": name, "value": value}) }
}

fn name_of(item: &Value) -> &str {
    text(item.at(&["name"]))
}

/// Empty for anything but a string.
fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The fields of a map. `null` has none.
pub fn check_map<'a>(value: &'a Value, name: &'static str) -> Result<&'a Fields, InvalidWorkload> {
    if value.is_object() || value.is_null() { Ok(value.fields()) } else { Err(InvalidWorkload::NotAMap(name)) }
}

/// The items of a list of maps. One that is absent or `null` has none.
pub fn maps_in<'a>(parent: &'a Value, field: &'static str) -> Result<&'a [Value], InvalidWorkload> {
    match parent.at(&[field]) {
        Value::Null => Ok(&[]),
        Value::Array(items) if items.iter().all(Value::is_object) => Ok(items),
        _ => Err(InvalidWorkload::NotAList(field)),
    }
}
