//! The world around the compiled module, without a cluster and without a Wasm runtime.
//!
//! [`host`] answers the calls of a [`guest`] from [`memory`], and [`sandbox`] plays the API server.
//! The tests put wasmtime under it, and the demo an interpreter.

pub mod guest;
pub mod host;
pub mod memory;
pub mod sandbox;
