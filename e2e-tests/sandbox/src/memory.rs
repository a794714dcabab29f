//! Sources kept in memory, with faults to order and a log of the look-ups.

use std::{
    collections::BTreeMap,
    sync::{Mutex, MutexGuard},
};

use serde_json::Value;

use crate::host::{Collection, Objects};

/// What a client says when the API server is away.
pub const CONNECTION_ERROR: &str = "ServiceError: client error (Connect)";

#[derive(Default)]
pub struct Memory(Mutex<State>);

#[derive(Default)]
struct State {
    /// By `NAMESPACE/kind/NAME`, as JSON.
    objects: BTreeMap<String, Vec<u8>>,
    faults: BTreeMap<String, String>,
    lookups: Vec<String>,
    resource_version: u64,
}

impl Memory {
    /// Creates or replaces a source, and gives it a new resource version. A Secret keeps its uid until it is deleted.
    pub fn put(&self, namespace: &str, mut object: Value) {
        let mut state = self.state();
        state.resource_version += 1;
        object["metadata"]["resourceVersion"] = state.resource_version.to_string().into();
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let path = path(&text(&object["kind"]), namespace, &text(&object["metadata"]["name"]));
        if object["kind"] == "Secret" && object["metadata"]["uid"].is_null() {
            let stored = state.objects.get(&path).and_then(|json| serde_json::from_slice::<Value>(json).ok());
            let new = format!("00000000-0000-4000-8000-{:012}", state.resource_version);
            object["metadata"]["uid"] =
                stored.as_ref().and_then(|it| it["metadata"]["uid"].as_str()).unwrap_or(&new).into();
        }
        state.objects.insert(path, object.to_string().into_bytes());
    }

    pub fn object(&self, path: &str) -> Option<Value> {
        serde_json::from_slice(self.state().objects.get(path)?).ok()
    }

    /// Stores an object's text as it is.
    pub fn put_json(&self, path: &str, json: Vec<u8>) {
        self.state().objects.insert(path.to_owned(), json);
    }

    pub fn delete(&self, path: &str) {
        self.state().objects.remove(path);
    }

    /// Makes look-ups of `path` fail with `error`, or with `None` work again. A list's name is `*`.
    pub fn set_fault(&self, path: &str, error: Option<&str>) {
        match error {
            Some(error) => self.state().faults.insert(path.to_owned(), error.to_owned()),
            None => self.state().faults.remove(path),
        };
    }

    /// The paths looked up since the last call.
    pub fn take_lookups(&self) -> Vec<String> {
        std::mem::take(&mut self.state().lookups)
    }

    fn look_up(&self, path: &str) -> Result<MutexGuard<'_, State>, String> {
        let mut state = self.state();
        state.lookups.push(path.to_owned());
        state.faults.get(path).cloned().map_or(Ok(state), Err)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap()
    }
}

impl Objects for Memory {
    fn get(&self, Collection { kind, namespace, .. }: &Collection, name: &str) -> Result<Option<Vec<u8>>, String> {
        let path = path(kind, namespace, name);
        Ok(self.look_up(&path)?.objects.get(&path).cloned())
    }

    fn list(&self, Collection { api_version, kind, namespace }: &Collection) -> Result<Vec<Value>, String> {
        let state = self.look_up(&path(kind, namespace, "*"))?;
        let prefix = path(kind, namespace, "");
        let objects = state.objects.iter().filter(|(path, _)| path.starts_with(&prefix));
        let objects = objects.map(|(_, json)| serde_json::from_slice(json).map_err(|error| error.to_string()));
        let mut objects: Vec<Value> = objects.collect::<Result<_, _>>()?;
        objects.retain(|object| object.get("apiVersion").is_none_or(|stored| stored == api_version));
        Ok(objects)
    }
}

fn path(kind: &str, namespace: &str, name: &str) -> String {
    format!("{namespace}/{}/{name}", kind.to_lowercase())
}
