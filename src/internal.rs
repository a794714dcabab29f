//! What only restamp's own crates need. It is no public API, and any release may change it.

pub use crate::{
    evaluate::{Evaluation, SourceEffect, SourceEvaluation, SourceState, WhatIf, evaluate},
    model::{
        copy::{LABEL as COPY_LABEL, SALT as COPY_SALT, copy_of, is_copy, version_in_name, version_of},
        instruction::{HaltUpdate, Handling, Instruction, LABEL as INSTRUCTION_LABEL, Steer, Steering},
        lease::{COPIER as LEASE_COPIER, COPIES_REFUSED as LEASE_COPIES_REFUSED, NAMESPACES as LEASE_NAMESPACES},
        pins::{ANNOTATION as PINS_ANNOTATION, Pins},
        reason::{PolicyWarning, Reason},
        record::pacing::{ChangeDetails, Halt, Pacing, WholeSource},
        record::pinning::Pinning,
        stamps::names::is_checksum_name,
    },
    track::{ORDER as ORDER_ANNOTATION, parse_order},
    workload::{health::PodCounts, parts::TemplateParts, references::named_sources},
};

/// The sources for which a workload got all of its stamps at once, if its last rollout gave it those.
pub fn stamped_for(record: &crate::record::Record) -> &[crate::source::SourceId] {
    &record.stamped_for
}
