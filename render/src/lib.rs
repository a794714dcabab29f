//! Manifests with no cluster: reading them, and stamping them with the policy's own core.

#![warn(missing_docs)]

mod admission;
pub mod bundle;
mod go_base64;
pub mod manifest;
mod owner;
pub mod render;
mod scope;
