//! Where a restart is, its next step, and what came of that step.

use std::fmt;

use serde_json::Value;

use crate::workload::pods::Pod;

pub const NOT_ANSWERING: &str = "the policy is not answering";

/// Where a restart is.
#[derive(Clone, Debug, PartialEq)]
pub enum RestartState {
    Done(String),
    /// It should go on by itself, and soon.
    Underway(String),
    /// It may stay here for any time.
    Waiting(String),
    /// Someone has to look. It goes on when the cause is gone.
    Stopped(String),
}

impl fmt::Display for RestartState {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Done(text) => write!(formatter, "{text}"),
            Self::Underway(text) => write!(formatter, "restarting: {text}"),
            Self::Waiting(text) => write!(formatter, "restart waits: {text}"),
            Self::Stopped(text) => write!(formatter, "restart stopped: {text}"),
        }
    }
}

/// What a mechanism finds to do.
pub enum Next {
    Step(Step),
    /// Tell the policy that the restart is over. The text is what was achieved.
    Finish(String),
    Stay(RestartState),
}

pub enum Step {
    Evict(Box<Pod>),
    CreateJob { name: String, job: Value },
}

impl Step {
    /// What is to be done, and what was done afterwards.
    pub fn words(&self) -> (String, String) {
        match self {
            Self::Evict(pod) => (format!("evict pod {}", pod.name), format!("evicted pod {}", pod.name)),
            Self::CreateJob { name, .. } => (format!("start job {name}"), format!("started job {name}")),
        }
    }
}

/// What came of one try.
#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    Stepped(String),
    Finished(String),
    Stayed(RestartState),
}

impl Outcome {
    pub fn is_unanswered(&self) -> bool {
        matches!(self, Self::Stayed(RestartState::Waiting(cause)) if cause == NOT_ANSWERING)
    }
}

/// The rollout for which this process knows a Job to have been created.
pub type CreatedJob = Option<u64>;
