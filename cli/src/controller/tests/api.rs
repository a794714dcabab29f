//! The API server's storage: objects with resource versions, and watches.

pub mod admission;
pub mod network;
mod prometheus;
mod routes;

use std::collections::BTreeMap;

use axum::body::Bytes;
use serde_json::Value;
use tokio::{sync::mpsc, time::Instant};

/// The plural of an object's kind, its namespace and its name.
pub type Address = (&'static str, String, String);

/// An HTTP status code and a message.
pub type Refusal = (u16, String);

/// Lines of a watch, each with the time of its write.
pub type Feed = mpsc::UnboundedReceiver<(Instant, Bytes)>;

struct Watch {
    plural: &'static str,
    namespace: Option<String>,
    lines: mpsc::UnboundedSender<(Instant, Bytes)>,
}

#[derive(Default)]
pub struct Storage {
    objects: BTreeMap<Address, Value>,
    version: u64,
    log: Vec<(u64, Address, Bytes)>,
    watches: Vec<Watch>,
}

pub fn address(plural: &'static str, namespace: &str, name: &str) -> Address {
    (plural, namespace.to_owned(), name.to_owned())
}

impl Storage {
    pub fn get(&self, address: &Address) -> Option<&Value> {
        self.objects.get(address)
    }

    pub fn list(&self, plural: &str, namespace: Option<&str>) -> impl Iterator<Item = &Value> {
        let objects = self.objects.iter().filter(move |(address, _)| is_in(address, plural, namespace));
        objects.map(|(_, object)| object)
    }

    /// Gives a new object its uid. A write that changes nothing keeps the resource version.
    pub fn put(&mut self, address: &Address, mut object: Value) -> &Value {
        let stored = self.objects.get(address);
        if stored != Some(&object) {
            let kind = if stored.is_some() { "MODIFIED" } else { "ADDED" };
            if stored.is_none() {
                object["metadata"]["uid"] = format!("00000000-0000-4000-8000-{:012}", self.version).into();
            }
            self.announce(kind, address, &mut object);
            self.objects.insert(address.clone(), object);
        }
        &self.objects[address]
    }

    /// A write that passes no admission, as one to a subresource.
    pub fn edit(&mut self, address: &Address, edit: impl FnOnce(&mut Value)) {
        let mut object = self.objects.remove(address).unwrap();
        edit(&mut object);
        self.announce("MODIFIED", address, &mut object);
        self.objects.insert(address.clone(), object);
    }

    pub fn delete(&mut self, address: &Address) {
        let mut object = self.objects.remove(address).unwrap();
        self.announce("DELETED", address, &mut object);
    }

    fn watch(&mut self, plural: &'static str, namespace: Option<&str>, after: u64) -> Feed {
        let (lines, feed) = mpsc::unbounded_channel();
        let missed =
            self.log.iter().filter(|(version, address, _)| *version > after && is_in(address, plural, namespace));
        for (.., line) in missed {
            lines.send((Instant::now(), line.clone())).ok();
        }
        self.watches.retain(|watch| !watch.lines.is_closed());
        self.watches.push(Watch { plural, namespace: namespace.map(String::from), lines });
        feed
    }

    /// The open watches of this kind send nothing more and never end, as after a fail-over.
    pub fn silence_watches(&mut self, plural: &str) {
        self.watches.retain(|watch| watch.plural != plural);
    }

    fn announce(&mut self, kind: &str, address: &Address, object: &mut Value) {
        self.version += 1;
        object["metadata"]["resourceVersion"] = self.version.to_string().into();
        if matches!(address.0, "leases" | "events") {
            return;
        }
        let line = Bytes::from(format!("{{\"type\":\"{kind}\",\"object\":{}}}\n", to_json(object)));
        for watch in self.watches.iter().filter(|watch| is_in(address, watch.plural, watch.namespace.as_deref())) {
            watch.lines.send((Instant::now(), line.clone())).ok();
        }
        self.log.push((self.version, address.clone(), line));
    }
}

fn is_in(address: &Address, plural: &str, namespace: Option<&str>) -> bool {
    address.0 == plural && namespace.is_none_or(|namespace| namespace == address.1)
}

/// Much faster than `Display`.
fn to_json(value: &impl serde::Serialize) -> String {
    serde_json::to_string(value).unwrap()
}

/// Applies a JSON merge patch.
pub fn merge(target: &mut Value, patch: Value) {
    let Value::Object(fields) = patch else { return *target = patch };
    for (name, value) in fields {
        match (value, target.as_object_mut()) {
            (Value::Null, Some(target)) => drop(target.remove(&name)),
            (Value::Null, None) => {}
            (value, _) => merge(&mut target[name], value),
        }
    }
}
