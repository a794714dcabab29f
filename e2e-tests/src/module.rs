//! A compiled policy under wasmtime, run as Kubewarden runs it: a fresh instance for each call.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result, anyhow};
use base64::{Engine as _, engine::general_purpose::STANDARD};
pub use restamp_sandbox::guest::{Answer, Capabilities, payload};
use restamp_sandbox::guest::{Guest, validate};
use serde_json::{Value, json};
use wapc::WapcHost;
use wasmtime_provider::{
    WasmtimeEngineProviderBuilder, WasmtimeEngineProviderPre,
    wasmtime::{self, Cache, CacheConfig, Config, Engine},
};

/// The response of an AdmissionReview, with the difference from the request as a JSON patch.
pub fn admission_response(answer: Answer, request: &Value) -> Value {
    let mut response = json!({"uid": request["uid"], "allowed": answer.accepted, "warnings": answer.warnings});
    if let Some(message) = answer.message {
        response["status"] = json!({"message": message});
    }
    let patch = answer.mutated_object.map(|object| json_patch::diff(&request["object"], &object));
    if let Some(patch) = patch.filter(|patch| !patch.is_empty()) {
        response["patchType"] = "JSONPatch".into();
        response["patch"] = STANDARD.encode(patch.to_string()).into();
    }
    response
}

fn default_cache() -> PathBuf {
    crate::project_root().join("target/wasmtime")
}

#[derive(Clone)]
pub struct Module(WasmtimeEngineProviderPre);

impl Module {
    /// Where `make policy.wasm` leaves the module.
    pub fn default_path() -> PathBuf {
        crate::project_root().join("policy.wasm")
    }

    pub fn load(path: &Path) -> Result<Self> {
        Self::load_with_cache(path, &default_cache())
    }

    /// Keeps the compiled code in `cache`, or takes it from there.
    pub fn load_with_cache(path: &Path, cache: &Path) -> Result<Self> {
        Self::compile(path, &mut Config::new(), cache)
    }

    /// A module that traps when its memory would grow past `bytes`.
    pub fn load_with_memory_limit(path: &Path, bytes: u64) -> Result<Self> {
        Self::compile(path, Config::new().memory_reservation(bytes).memory_may_move(false), &default_cache())
    }

    fn compile(path: &Path, config: &mut Config, cache_folder: &Path) -> Result<Self> {
        let mut cache = CacheConfig::new();
        cache.with_directory(cache_folder);
        let engine = Cache::new(cache).and_then(|cache| Engine::new(config.cache(Some(cache))));
        let engine = engine.map_err(|error| anyhow!("{error:#}"))?;
        let bytes = std::fs::read(path).with_context(|| format!("reading {}; make builds it", path.display()))?;
        let module = wasmtime::Module::new(&engine, bytes).map_err(|error| anyhow!("{error:#}"))?;
        Ok(Self(WasmtimeEngineProviderBuilder::new().engine(engine).module(module).build_pre()?))
    }

    /// Calls an exported function. An error is a trap, or the guest's own error.
    pub fn call(&self, function: &str, payload: &[u8], host: Arc<dyn Capabilities>) -> Result<Vec<u8>> {
        let callback = move |_: u64, _: &str, namespace: &str, operation: &str, payload: &[u8]| {
            Ok(host.call(&format!("{namespace}/{operation}"), payload)?)
        };
        let instance = WapcHost::new(Box::new(self.0.rehydrate(None)?), Some(Box::new(callback)))?;
        Ok(instance.call(function, payload)?)
    }

    pub fn validate(&self, request: &Value, settings: &Value, host: Arc<dyn Capabilities>) -> Result<Answer> {
        validate(self, request, settings, host)
    }

    /// An error gives the policy's reason for refusing the settings.
    pub fn validate_settings(&self, settings: &Value, host: Arc<dyn Capabilities>) -> Result<()> {
        let answer = self.call("validate_settings", settings.to_string().as_bytes(), host)?;
        let answer: Value = serde_json::from_slice(&answer)?;
        if answer["valid"] == true {
            Ok(())
        } else {
            Err(anyhow!("{}", answer["message"].as_str().unwrap_or_default()))
        }
    }
}

impl Guest for Module {
    fn review(&self, payload: &[u8], host: Arc<dyn Capabilities>) -> Result<Vec<u8>> {
        self.call("validate", payload, host)
    }
}
