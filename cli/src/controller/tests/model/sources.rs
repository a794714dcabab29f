//! ConfigMaps and Secrets, with values that say what they do to a pod.

use std::collections::BTreeMap;

use base64::{Engine, prelude::BASE64_STANDARD};
use restamp_policy::pins;
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use super::App;
use crate::controller::tests::{
    api::{Address, Storage, address},
    now, timestamp,
};

/// The value of a key. The number tells it from others.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub enum Setting {
    Good(u32),
    /// The container exits at once.
    Crashes(u32),
    /// It runs, and never becomes ready.
    Hangs(u32),
    /// It is ready for this many seconds, and then no longer.
    CollapsesAfter(u32),
    /// It is ready, and exits after this many seconds, each time.
    ExitsAfter(u32),
    /// It is ready, and answers with errors, for which an alert fires.
    Errs(u32),
}

impl Setting {
    pub fn keeps_pods_unready(self) -> bool {
        matches!(self, Self::Crashes(_) | Self::Hangs(_))
    }
}

/// What a pod reads: sources, keys and their values.
pub type Content = Vec<(&'static str, &'static str, Setting)>;

type Data = BTreeMap<&'static str, Setting>;

/// A namespace, and such a name as `configmap/app`.
type Place = (&'static str, &'static str);

#[derive(Default)]
pub struct Sources {
    present: BTreeMap<Place, Data>,
    /// All that each has ever held, by the version that a pin would name.
    versions: BTreeMap<(Place, String), Data>,
}

impl Sources {
    pub fn data(&self, namespace: &'static str, source: &'static str) -> Option<&Data> {
        self.present.get(&(namespace, source))
    }

    /// Each namespace and source.
    pub fn all(&self) -> Vec<Place> {
        self.present.keys().copied().collect()
    }

    pub fn content(&self, app: &App) -> Content {
        self.content_under(app, &Value::Null)
    }

    /// What a pod of this template is meant to get. A pin that names no content stands for the source's absence.
    pub fn content_under(&self, app: &App, template: &Value) -> Content {
        let entries = app.reads.iter().flat_map(|&(source, keys)| {
            let data = match pin_of(template, source) {
                Some(version) => self.versions.get(&((app.namespace, source), version.to_owned())),
                None => self.data(app.namespace, source),
            };
            let read = data.into_iter().flatten().filter(move |(key, _)| keys.is_empty() || keys.contains(key));
            read.map(move |(key, it)| (source, *key, *it))
        });
        entries.collect()
    }

    /// `None` removes a key.
    pub fn write(&mut self, storage: &mut Storage, place: Place, values: &[(&'static str, Option<Setting>)]) {
        let data = self.present.entry(place).or_default();
        let before = data.clone();
        for (key, value) in values {
            match value {
                Some(value) => data.insert(key, *value),
                None => data.remove(key),
            };
        }
        if *data == before {
            return;
        }
        let address @ (plural, namespace, name) = &address_of(place);
        let is_secret = *plural == "secrets";
        let spell = |text: String| if is_secret { BASE64_STANDARD.encode(text) } else { text };
        let data = Map::from_iter(data.iter().map(|(key, it)| (key.to_string(), spell(format!("{it:?}")).into())));
        let mut object = storage.get(address).cloned().unwrap_or_else(|| {
            let metadata = json!({"name": name, "namespace": namespace});
            match is_secret {
                true => json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "type": "Opaque"}),
                false => json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}),
            }
        });
        object["data"] = data.into();
        // An update that only removes keys sets no time.
        if values.iter().any(|(_, value)| value.is_some()) {
            let writer = json!({"manager": "kubectl", "operation": "Update", "time": timestamp(now())});
            object["metadata"]["managedFields"] = json!([writer]);
        }
        storage.put(address, object);
        self.note_version(storage, place);
    }

    /// Works the present version out as docs/architecture/record.md defines it.
    pub fn note_version(&mut self, storage: &Storage, place: Place) {
        let (data, (word, name)) = (&self.present[&place], place.1.split_once('/').unwrap());
        let uid = storage.get(&address_of(place)).unwrap()["metadata"]["uid"].as_str().unwrap();
        let head = if word == "secret" { [word, name, uid, "Opaque"] } else { [word, name, "", ""] };
        let entries = data.iter().flat_map(|(key, it)| [key.to_string(), "data".to_owned(), format!("{it:?}")]);
        let mut hash = Sha256::new();
        for part in head.map(String::from).into_iter().chain(entries) {
            hash.update((part.len() as u64).to_be_bytes());
            hash.update(part);
        }
        let version = u64::from_be_bytes(hash.finalize()[..8].try_into().unwrap());
        self.versions.insert((place, format!("{version:016x}")), data.clone());
    }
}

fn address_of((namespace, source): Place) -> Address {
    let (word, name) = source.split_once('/').unwrap();
    address(if word == "secret" { "secrets" } else { "configmaps" }, namespace, name)
}

/// The version of a source that a template names.
pub fn pin_of<'a>(template: &'a Value, source: &str) -> Option<&'a str> {
    let pins = template["metadata"]["annotations"][pins::ANNOTATION].as_str()?;
    pins.split(',').find_map(|pin| pin.strip_prefix(source)?.strip_prefix('='))
}
