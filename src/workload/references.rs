//! The places where a Pod's spec names a ConfigMap or Secret for its variables and files.

use serde_json::{Map, Value};

use crate::model::source::{
    SourceId,
    SourceKind::{self, ConfigMap, Secret},
};

/// The fields of the spec that hold references.
const LISTS: [&str; 3] = ["containers", "initContainers", "volumes"];

/// The path from an item of such a list, which goes through any list on its way, and the field with the name.
const ROWS: [(&[&str], SourceKind, &str); 8] = [
    (&["envFrom", "configMapRef"], ConfigMap, "name"),
    (&["envFrom", "secretRef"], Secret, "name"),
    (&["env", "valueFrom", "configMapKeyRef"], ConfigMap, "name"),
    (&["env", "valueFrom", "secretKeyRef"], Secret, "name"),
    (&["configMap"], ConfigMap, "name"),
    (&["secret"], Secret, "secretName"),
    (&["projected", "sources", "configMap"], ConfigMap, "name"),
    (&["projected", "sources", "secret"], Secret, "name"),
];

pub struct Reference<'a> {
    kind: SourceKind,
    name_field: &'static str,
    fields: &'a mut Map<String, Value>,
}

/// Visits each reference in a Pod's spec.
pub fn visit(spec: &mut Value, visitor: &mut dyn FnMut(Reference)) {
    for name in LISTS {
        let Some(list) = spec.get_mut(name) else { continue };
        for (path, kind, name_field) in ROWS {
            follow(list, path, &mut |fields| visitor(Reference { kind, name_field, fields }));
        }
    }
}

/// The ConfigMaps and Secrets that a Pod's spec names, copies among them.
pub fn named_sources(spec: &mut Value) -> Vec<SourceId> {
    let mut sources = Vec::new();
    visit(spec, &mut |reference| sources.extend(SourceId::new(None, reference.kind, reference.name()).ok()));
    sources
}

fn follow(value: &mut Value, path: &[&str], visitor: &mut dyn FnMut(&mut Map<String, Value>)) {
    match (value, path.split_first()) {
        (Value::Array(items), _) => items.iter_mut().for_each(|item| follow(item, path, visitor)),
        (Value::Object(fields), None) => visitor(fields),
        (Value::Object(fields), Some((step, rest))) => {
            if let Some(field) = fields.get_mut(*step) {
                follow(field, rest, visitor);
            }
        }
        _ => {}
    }
}

impl Reference<'_> {
    pub fn names(&self, source: &SourceId) -> bool {
        self.kind == source.kind() && self.name() == source.name()
    }

    /// The keys without which the Pod cannot start.
    pub fn required_keys(&self) -> Vec<String> {
        self.keys().filter(|_| !self.is_optional()).map(String::from).collect()
    }

    /// An optional reference becomes a required one, or the Pod could start before the copy exists.
    pub fn point_at(self, copy: &SourceId, has_key: &dyn Fn(&str) -> bool) {
        if self.is_optional() && (self.keys().next().is_none() || self.keys().any(has_key)) {
            if let Some(Value::Array(items)) = self.fields.get_mut("items") {
                items.retain(|item| item.get("key").and_then(Value::as_str).is_some_and(has_key));
            }
            self.fields.remove("optional");
        }
        self.rename(copy);
    }

    pub fn rename(self, copy: &SourceId) {
        self.fields.insert(self.name_field.to_owned(), copy.name().into());
    }

    fn name(&self) -> &str {
        self.fields.get(self.name_field).and_then(Value::as_str).unwrap_or_default()
    }

    pub fn is_optional(&self) -> bool {
        self.fields.get("optional") == Some(&Value::Bool(true))
    }

    /// None if it takes every key.
    fn keys(&self) -> impl Iterator<Item = &str> {
        let items = self.fields.get("items").and_then(Value::as_array).into_iter().flatten();
        items.filter_map(|item| item.get("key")).chain(self.fields.get("key")).filter_map(Value::as_str)
    }
}
