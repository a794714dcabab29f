//! How one of the watcher's touches ended.

use restamp_policy::receipt::Finding;

use crate::{
    cluster::error::RequestError,
    workload::touch::{Effect, Touched},
};

/// `has_change` is set where the policy has found a changed source.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TouchOutcome {
    /// The workload was current, or the touch has rolled it.
    Current,
    Untracked,
    Waiting,
    /// The policy has something to write, and `--dry-run` forbids that.
    Withheld {
        has_change: bool,
    },
    /// The policy has something to write, and another webhook's edit would restart the pods with it.
    Deferred {
        has_change: bool,
    },
    Unreadable,
    /// The policy did not see the touch.
    Unanswered,
    /// The same while the policy answers for others, so its rules leave this workload out.
    LeftOut,
    Denied,
    Failed,
    Gone,
}

impl TouchOutcome {
    pub fn of(result: &Result<Touched, RequestError>) -> Self {
        let touched = match result {
            Ok(touched) => touched,
            Err(RequestError::NotFound) => return Self::Gone,
            Err(RequestError::Denied(_)) => return Self::Denied,
            Err(_) => return Self::Failed,
        };
        let has_change = touched.says(Finding::Rolled) || touched.says(Finding::Waiting);
        match touched.effect {
            _ if touched.receipt.is_none() => Self::Unanswered,
            _ if touched.is_withheld => Self::Withheld { has_change },
            Effect::Deferred => Self::Deferred { has_change },
            _ if touched.says(Finding::Unreadable) => Self::Unreadable,
            _ if touched.says(Finding::Waiting) => Self::Waiting,
            _ if touched.says(Finding::Untracked) => Self::Untracked,
            Effect::Nothing | Effect::Record | Effect::Rollout => Self::Current,
        }
    }

    /// Whether the policy saw the touch, and its answer could be stored.
    pub fn is_an_answer(self) -> bool {
        !matches!(self, Self::Unanswered | Self::LeftOut | Self::Denied | Self::Failed | Self::Gone)
    }

    pub fn is_silence(self) -> bool {
        matches!(self, Self::Unanswered | Self::LeftOut)
    }

    /// The touch's `outcome` in the log and the metrics.
    pub fn label(self) -> &'static str {
        match self {
            Self::Unreadable => "unreadable",
            Self::Unanswered | Self::LeftOut => "unanswered",
            Self::Denied | Self::Failed => "failed",
            Self::Gone => "gone",
            _ => "confirmed",
        }
    }
}
