//! A host that answers from a kwctl recording, strictly in order, as kwctl does.

use std::{collections::VecDeque, path::Path, sync::Mutex};

use anyhow::{Result, ensure};
use serde::Deserialize;
use serde_json::Value;
use yaml_serde::value::TaggedValue;

use crate::module::Capabilities;

#[derive(Deserialize)]
struct Exchange {
    /// YAML within YAML, tagged with the kind of call.
    request: String,
    response: Recorded,
}

#[derive(Deserialize)]
#[serde(tag = "type")]
enum Recorded {
    Success { payload: String },
    Error { message: String },
}

pub struct Replay {
    exchanges: Mutex<VecDeque<Exchange>>,
    mismatches: Mutex<Vec<String>>,
}

impl Replay {
    pub fn load(path: &Path) -> Result<Self> {
        let exchanges = yaml_serde::from_slice(&std::fs::read(path)?)?;
        Ok(Self { exchanges: Mutex::new(exchanges), mismatches: Mutex::default() })
    }

    /// Fails unless the policy made exactly the recorded calls. To the policy, a mismatch is only
    /// a failed look-up.
    pub fn verify(&self) -> Result<()> {
        let (mismatches, left) = (self.mismatches.lock().unwrap(), self.exchanges.lock().unwrap().len());
        ensure!(mismatches.is_empty() && left == 0, "{left} recorded calls were not made; mismatches: {mismatches:?}");
        Ok(())
    }

    fn next(&self, capability: &str, payload: &[u8]) -> Result<Recorded> {
        let exchange = self.exchanges.lock().unwrap().pop_front();
        let exchange = exchange.ok_or_else(|| anyhow::anyhow!("{capability} was called after the recording's end"))?;
        let recorded: TaggedValue = yaml_serde::from_str(&exchange.request)?;
        let tag = match capability {
            "kubernetes/get_resource" => "KubernetesGetResource",
            "kubernetes/list_resources_by_namespace" => "KubernetesListResourceNamespace",
            other => other,
        };
        let without_nulls = |mut call: Value| {
            call.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null()));
            call
        };
        let (made, expected) =
            (without_nulls(serde_json::from_slice(payload)?), without_nulls(serde_json::to_value(recorded.value)?));
        ensure!(recorded.tag == tag && made == expected, "expected {} {expected}, got {tag} {made}", recorded.tag);
        Ok(exchange.response)
    }
}

impl Capabilities for Replay {
    fn call(&self, capability: &str, payload: &[u8]) -> Result<Vec<u8>, String> {
        match self.next(capability, payload) {
            Ok(Recorded::Success { payload }) => Ok(payload.into_bytes()),
            Ok(Recorded::Error { message }) => Err(format!("Callback evaluation failure: {message}")),
            Err(mismatch) => {
                self.mismatches.lock().unwrap().push(mismatch.to_string());
                Err(mismatch.to_string())
            }
        }
    }
}
