//! restamp writes a fingerprint of a workload's configuration into its pod template, so that
//! changed configuration is a changed template and Kubernetes rolls the pods.
//!
//! [`validate`] is the whole policy: a request and a [`Cluster`] go in, a [`Response`] comes out.
//! The `admission` module holds that flow, and a request travels through the others in this order:
//!
//! 1. `request`, [`workload`], [`settings`]: which workload is this?
//! 2. `intent`, `uses`, `tracking`: what does it track?
//! 3. `reading`, `content`, `fingerprint`: read those sources.
//! 4. `comparison`, [`record`], `decision`: compare with the record, and decide.
//! 5. `stamps`, `template`: write the stamps.
//! 6. `warning`, [`receipt`], `response`: answer.

#![warn(missing_docs)]
// A panic is a trap, and a trap refuses someone's deployment.
#![cfg_attr(
    not(test),
    deny(
        clippy::expect_used,
        clippy::indexing_slicing,
        clippy::panic,
        clippy::string_slice,
        clippy::unreachable,
        clippy::unwrap_used
    )
)]

mod admission;
mod cluster;
mod comparison;
mod content;
mod decision;
mod fingerprint;
#[cfg(target_arch = "wasm32")]
mod guest;
mod intent;
mod json;
pub mod pattern;

mod reading;
pub mod receipt;
pub mod record;
mod report;
mod request;
mod response;
pub mod settings;
pub mod source;
mod stamps;
mod template;
mod tracking;
mod uses;
mod warning;
pub mod workload;

pub use admission::validate;
pub use cluster::{Cluster, LookupError};
pub use response::Response;
