//! Tests of `policy.wasm` as it is shipped, under wasmtime.

mod audit;
mod bad_input;
mod dialects;
mod histories;
mod limits;
mod live_settings;
mod record;
mod rolling;
mod secrets;
mod settings;
mod stamps;
mod support;
mod tracking;
mod uses;
mod workloads;
