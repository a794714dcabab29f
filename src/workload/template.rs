//! A pod template as plain JSON, so that fields restamp does not know pass through unharmed.

use std::{collections::BTreeMap, rc::Rc};

use serde_json::{Map, Value};

use super::spelling::respell;
use crate::model::{
    collected,
    errors::InvalidWorkload,
    pins::{self, Pins},
    stamps::{StampNames, Stamps, is_annotation_stamp, is_variable_stamp},
};

/// The items of a list of maps. Absent and `null` have none.
pub fn maps_in<'a>(parent: &'a Value, field: &'static str) -> Result<Vec<&'a Value>, InvalidWorkload> {
    match parent.get(field) {
        None | Some(Value::Null) => Ok(Vec::new()),
        Some(Value::Array(items)) if items.iter().all(Value::is_object) => Ok(items.iter().collect()),
        Some(_) => Err(InvalidWorkload::NotAList(field)),
    }
}

/// Its `metadata` and `spec` are each shared until written to, since most requests change neither.
#[derive(Clone, Debug, PartialEq)]
pub struct Template(BTreeMap<String, Rc<Value>>);

impl Template {
    /// Checks the parts that stamps are written into.
    pub fn new(value: Value) -> Result<Self, InvalidWorkload> {
        let Value::Object(fields) = value else { return Err(InvalidWorkload::NotAMap("the pod template")) };
        let template = Self(collected(fields.into_iter().map(|(name, value)| (name, value.into()))));
        let parts = [
            ("the pod template's metadata", template.part("metadata")),
            ("the pod template's annotations", template.annotations()),
        ];
        for (name, part) in parts {
            if part.is_some_and(|part| !part.is_object() && !part.is_null()) {
                return Err(InvalidWorkload::NotAMap(name));
            }
        }
        let containers = maps_in(template.spec(), "containers")?;
        if containers.is_empty() {
            return Err(InvalidWorkload::NoContainers);
        }
        for container in containers {
            maps_in(container, "env")?;
        }
        Ok(template)
    }

    /// The `metadata` and `spec` of an object that is only to be read, whatever their shape.
    pub fn unchecked(object: &Value) -> Self {
        let part = |name: &str| Some((name.to_owned(), Rc::new(object.get(name)?.clone())));
        Self(collected(["metadata", "spec"].into_iter().filter_map(part)))
    }

    /// The fields that differ from `other`'s, with `None` for one that this template lacks.
    pub fn changes_from<'a>(&'a self, other: &'a Self) -> Vec<(&'a str, Option<&'a Value>)> {
        let names = self.0.keys().chain(other.0.keys().filter(|name| !self.0.contains_key(*name)));
        names
            .filter(|name| self.0.get(*name) != other.0.get(*name))
            .map(|name| (name.as_str(), self.part(name)))
            .collect()
    }

    pub fn spec(&self) -> &Value {
        self.part("spec").unwrap_or(&Value::Null)
    }

    /// Whether the template names itself, as one of Knative's may.
    pub fn has_name(&self) -> bool {
        !text(self.part("metadata").and_then(|metadata| metadata.get("name"))).is_empty()
    }

    /// The size of the annotations other than these stamps, as Kubernetes counts it.
    pub fn annotation_bytes(&self, owned: &StampNames) -> usize {
        let annotations = self.annotations().and_then(Value::as_object).into_iter().flatten();
        let others = annotations.filter(|(name, _)| !owned.annotations.contains(*name));
        others.map(|(name, value)| name.len() + value.as_str().map_or(0, str::len)).sum()
    }

    pub fn container_count(&self) -> usize {
        self.containers().count()
    }

    /// The stamps of these names that the template has, in any container.
    pub fn stamps(&self, names: &StampNames) -> Stamps {
        let annotations = self.annotations().and_then(Value::as_object).into_iter().flatten();
        let owned = annotations.filter(|(name, _)| names.annotations.contains(*name));
        Stamps {
            annotations: collected(owned.map(|(name, value)| (name.clone(), text(Some(value))))),
            env: collected(self.containers().flat_map(|container| variables(container, names))),
        }
    }

    pub fn pins(&self) -> Pins {
        Pins::parse(&text(self.annotations().and_then(|annotations| annotations.get(pins::ANNOTATION))))
    }

    /// The names in it that have the form of a stamp's.
    pub fn stamp_like_names(&self) -> StampNames {
        let mut names = StampNames::default();
        let annotations = self.annotations().and_then(Value::as_object).into_iter().flatten();
        names.annotations.extend(annotations.map(|(name, _)| name).filter(|name| is_annotation_stamp(name)).cloned());
        let variables = self.containers().flat_map(|container| items(container, "env")).map(variable_name);
        names.env.extend(variables.filter(|name| is_variable_stamp(name)).map(String::from));
        names
    }

    /// Whether the templates differ in anything but these stamps and their spelling.
    pub fn differs_beyond(&self, other: &Self, owned: &StampNames) -> bool {
        self != other && self.user_part(owned) != other.user_part(owned)
    }

    /// Makes `stamps` the only ones of the `owned` names. A variable that stays keeps its place.
    pub fn write(&mut self, owned: &StampNames, stamps: &Stamps) {
        self.write_annotations(owned, &stamps.annotations);
        if !owned.env.is_empty() || !stamps.env.is_empty() {
            self.containers_mut().for_each(|container| write_variables(container, owned, &stamps.env));
        }
    }

    /// Gives the template the stamps of `stored`, container by container: a sidecar that a later
    /// webhook injected has none, and must not gain one.
    pub fn write_as_in(&mut self, owned: &StampNames, stored: &Self) {
        let stamps = stored.stamps(owned);
        let by_container: BTreeMap<String, BTreeMap<String, String>> =
            collected(stored.containers().map(|container| (text(container.get("name")), variables(container, owned))));
        self.write_annotations(owned, &stamps.annotations);
        for container in self.containers_mut() {
            let variables = by_container.get(&text(container.get("name"))).unwrap_or(&stamps.env);
            write_variables(container, owned, variables);
        }
    }

    /// The template without stamps, in one spelling.
    pub fn user_part(&self, owned: &StampNames) -> Value {
        let mut bare = self.clone();
        bare.write(owned, &Stamps::default());
        let mut bare =
            Value::Object(collected(bare.0.into_iter().map(|(name, part)| (name, Rc::unwrap_or_clone(part)))));
        respell(&mut bare);
        bare
    }

    fn write_annotations(&mut self, owned: &StampNames, stamps: &BTreeMap<String, String>) {
        let existing = self.annotations().and_then(Value::as_object);
        if stamps.is_empty() && !existing.into_iter().flatten().any(|(name, _)| owned.annotations.contains(name)) {
            return;
        }
        let metadata = self.part_mut("metadata");
        if let Some(Value::Object(annotations)) = field(metadata, "annotations", Map::new().into()) {
            annotations.retain(|name, _| !owned.annotations.contains(name));
            annotations.extend(stamps.iter().map(|(name, value)| (name.clone(), value.as_str().into())));
        }
        remove_if_empty(metadata, "annotations");
    }

    fn part(&self, name: &str) -> Option<&Value> {
        self.0.get(name).map(Rc::as_ref)
    }

    /// The part, made an empty map if it was absent or `null`.
    fn part_mut(&mut self, name: &str) -> &mut Value {
        let part = Rc::make_mut(self.0.entry(name.to_owned()).or_default());
        if part.is_null() {
            *part = Map::new().into();
        }
        part
    }

    pub fn annotations(&self) -> Option<&Value> {
        self.part("metadata")?.get("annotations")
    }

    fn containers(&self) -> impl Iterator<Item = &Value> {
        items(self.spec(), "containers")
    }

    fn containers_mut(&mut self) -> impl Iterator<Item = &mut Value> {
        self.part_mut("spec").get_mut("containers").and_then(Value::as_array_mut).into_iter().flatten()
    }
}

fn variables(container: &Value, names: &StampNames) -> BTreeMap<String, String> {
    if names.env.is_empty() {
        return BTreeMap::new();
    }
    let owned = items(container, "env").filter(|variable| names.env.contains(variable_name(variable)));
    collected(owned.map(|variable| (variable_name(variable).to_owned(), text(variable.get("value")))))
}

fn write_variables(container: &mut Value, owned: &StampNames, stamps: &BTreeMap<String, String>) {
    if stamps.is_empty() && !items(container, "env").any(|variable| owned.env.contains(variable_name(variable))) {
        return;
    }
    if let Some(Value::Array(env)) = field(container, "env", Value::Array(Vec::new())) {
        let mut unwritten = stamps.clone();
        env.retain_mut(|variable| match unwritten.remove_entry(variable_name(variable)) {
            Some((name, value)) => {
                *variable = stamp_variable(&name, &value);
                true
            }
            None => !owned.env.contains(variable_name(variable)),
        });
        env.extend(unwritten.into_iter().map(|(name, value)| stamp_variable(&name, &value)));
    }
    remove_if_empty(container, "env");
}

fn stamp_variable(name: &str, value: &str) -> Value {
    let mut variable: Map<String, Value> = collected([("name".to_owned(), name.into())]);
    // The API server drops an empty value, and what is written must equal what is stored.
    if !value.is_empty() {
        variable.insert("value".to_owned(), value.into());
    }
    variable.into()
}

fn variable_name(variable: &Value) -> &str {
    variable.get("name").and_then(Value::as_str).unwrap_or_default()
}

fn text(value: Option<&Value>) -> String {
    value.and_then(Value::as_str).unwrap_or_default().to_owned()
}

fn items<'a>(parent: &'a Value, name: &str) -> impl Iterator<Item = &'a Value> + use<'a> {
    parent.get(name).and_then(Value::as_array).into_iter().flatten()
}

/// A map's field, set to `empty` if it was absent or `null`.
fn field<'a>(parent: &'a mut Value, name: &str, empty: Value) -> Option<&'a mut Value> {
    let value = parent.as_object_mut()?.entry(name).or_insert(Value::Null);
    if value.is_null() {
        *value = empty;
    }
    Some(value)
}

fn remove_if_empty(parent: &mut Value, name: &str) {
    if let Some(fields) = parent.as_object_mut().filter(|fields| fields.get(name).is_some_and(is_empty)) {
        fields.remove(name);
    }
}

fn is_empty(value: &Value) -> bool {
    value.is_null() || value.as_array().is_some_and(Vec::is_empty) || value.as_object().is_some_and(Map::is_empty)
}
