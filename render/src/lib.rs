//! Manifests with no cluster: reading them, and stamping them with the policy's own core.

#![warn(missing_docs)]

pub mod bundle;
pub mod manifest;
pub mod render;
