//! How a knock ended.

use restamp_policy::receipt::Finding;

use super::outline::Outline;
use crate::{
    failure::Failure,
    touch::{Effect, Touched, WorkloadId},
};

/// Where a workload stands after its last knock.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Footing {
    Current,
    Untracked,
    /// The policy holds a change back, or lacks a required source.
    Waiting,
    /// There is something to write, and the knock was not to write it.
    Withheld,
    /// Writing its record would restart it through other admission.
    Deferred,
    Unreadable,
    Unanswered,
    /// Unanswered while the policy answers for others, so its rules leave this one out.
    LeftOut,
    Denied,
    Failed,
    Gone,
}

impl Footing {
    pub fn is_an_answer(self) -> bool {
        !matches!(self, Self::Unanswered | Self::LeftOut | Self::Denied | Self::Failed | Self::Gone)
    }

    /// Its `outcome` in the log and the metrics.
    pub fn word(self) -> &'static str {
        match self {
            Self::Current | Self::Untracked | Self::Waiting | Self::Withheld | Self::Deferred => "confirmed",
            Self::Unreadable => "unreadable",
            Self::Unanswered | Self::LeftOut => "unanswered",
            Self::Denied | Self::Failed => "failed",
            Self::Gone => "gone",
        }
    }
}

#[derive(Debug)]
pub struct Ending {
    pub footing: Footing,
    /// The workload afterwards, if the knock wrote it.
    pub written: Option<Outline>,
    /// Stands for the settings that the policy answered under. Its first release gives none.
    pub settings: Option<u64>,
}

impl Ending {
    pub fn of(workload: &WorkloadId, result: &Result<Touched, Failure>) -> Self {
        let touched = result.as_ref().ok();
        let written = touched.filter(|touched| touched.was_written());
        Self {
            footing: match result {
                Ok(touched) => footing(touched),
                Err(Failure::NotFound) => Footing::Gone,
                Err(Failure::Denied(_)) => Footing::Denied,
                Err(_) => Footing::Failed,
            },
            written: written.map(|touched| Outline::of(workload, &touched.metadata)),
            settings: touched.and_then(|touched| touched.settings),
        }
    }
}

fn footing(touched: &Touched) -> Footing {
    let Some(receipt) = &touched.receipt else { return Footing::Unanswered };
    let says = |finding| receipt.sources(finding).is_some();
    match touched.effect {
        _ if touched.is_withheld => Footing::Withheld,
        Effect::Deferred => Footing::Deferred,
        _ if says(Finding::Unreadable) => Footing::Unreadable,
        _ if says(Finding::Waiting) => Footing::Waiting,
        _ if says(Finding::Untracked) => Footing::Untracked,
        _ => Footing::Current,
    }
}
