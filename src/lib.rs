//! restamp writes a fingerprint of a workload's configuration into its pod template, so that
//! changed configuration is a changed template and Kubernetes rolls the pods.
//!
//! [`validate`] is the whole policy: a request and a [`Cluster`] go in, a [`Response`] comes out.
//! The modules are the steps of a request, and each imports only from those before it:
//!
//! 1. `model`: sources, fingerprints, the record, settings and warnings. Data, with no steps.
//! 2. `host`: the request, the response and the way to the cluster.
//! 3. [`workload`]: which workload is this, and what does its template use?
//! 4. `track`: which sources does it track?
//! 5. `read`: read them.
//! 6. `decide`: facts in; the decision, its reasons and the next record out.
//! 7. `write`: the object as it is to be stored.
//! 8. `answer`: warnings, receipt and audit result, as views of the decision.
//!
//! `admission` takes those steps for a request, and `evaluate` for a stored workload that someone asks about.
//! `pod` and `job` are short ways of their own, for a Pod and a Job whose template is pinned, and `status` is
//! one for the conditions in a workload's status.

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
mod answer;
mod decide;
pub mod evaluate;
#[cfg(target_arch = "wasm32")]
mod guest;
mod host;
mod job;
mod model;
mod pod;
mod read;
mod status;
mod track;
pub mod workload;
mod write;

pub use admission::validate;
pub use host::{Cluster, Response};
pub use model::{
    conditions, content::Content, copy, errors::LookupError, instruction, lease, pattern, pins, reason, receipt,
    record, settings, source, stamps, window,
};
pub use track::{ORDER as ORDER_ANNOTATION, parse_order};
