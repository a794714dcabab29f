//! Carries out one errand.

use std::{rc::Rc, time::Duration};

use kube::{Client, api::ObjectMeta};
use restamp_policy::touch::Purpose;
use tokio::{sync::Mutex, time::sleep};

use super::{
    lease::Leadership,
    now, reads,
    schedule::{Errand, Observation},
};
use crate::{
    failure::Failure,
    rate::{Limiter, Rate},
    touch::{Effect, Knock, Touched, WorkloadId},
};

/// A release whose response was lost may have been made. It keeps its place until the watch would show that.
const DOUBT: Duration = Duration::from_secs(5);

pub enum Found {
    Status(Box<ObjectMeta>, Observation),
    Pods {
        token: String,
        is_exposed: bool,
    },
    Touched(Box<Touched>),
    /// The Lease was lost while the touch waited for its turn.
    Withdrawn,
}

impl Found {
    pub fn has_worked(&self) -> bool {
        !matches!(self, Self::Touched(touched) if touched.effect == Effect::Nothing)
    }
}

#[derive(Clone)]
pub struct Runner {
    client: Client,
    limiter: Rc<Mutex<Limiter>>,
    leadership: Leadership,
}

impl Runner {
    pub fn new(client: Client, rate: Rate, leadership: Leadership) -> Self {
        Self { client, limiter: Rc::new(Mutex::new(Limiter::new(rate))), leadership }
    }

    pub async fn run(&self, workload: &WorkloadId, errand: &Errand) -> Result<Found, Failure> {
        match errand {
            Errand::Read => {
                let (metadata, observation) = reads::status(&self.client, workload, now()).await?;
                Ok(Found::Status(Box::new(metadata), observation))
            }
            Errand::ListPods { token, since } => {
                let is_exposed = reads::is_exposed(&self.client, workload, *since).await?;
                Ok(Found::Pods { token: token.clone(), is_exposed })
            }
            Errand::Touch(purpose) => self.touch(workload, purpose).await,
        }
    }

    async fn touch(&self, workload: &WorkloadId, purpose: &Purpose) -> Result<Found, Failure> {
        self.limiter.lock().await.wait().await;
        if !matches!(purpose, Purpose::NoteWait { .. }) && !self.leadership.is_held() {
            return Ok(Found::Withdrawn);
        }
        let result = Knock::new(&self.client, workload).purpose(purpose.clone()).send().await;
        if matches!((purpose, &result), (Purpose::Release { .. }, Err(Failure::TimedOut | Failure::Other(_)))) {
            sleep(DOUBT).await;
        }
        let touched = result?;
        match (&touched.receipt, touched.effect) {
            (None, _) => Err(Failure::Other("the policy is not answering".to_owned())),
            (_, Effect::Deferred) => Err(Failure::Other(touched.warnings.join("; "))),
            _ => Ok(Found::Touched(Box::new(touched))),
        }
    }
}

/// What to log of a failed errand.
pub fn complaint(workload: &WorkloadId, errand: &Errand, failure: &Failure) -> Option<String> {
    let task = match errand {
        // A policy from before pacing does not answer it, and the change still rolls.
        Errand::Touch(Purpose::NoteWait { .. }) => return None,
        _ if matches!(failure, Failure::MissingRight { .. }) => return Some(format!("pacing: {failure}")),
        Errand::Read => "read its status",
        Errand::ListPods { .. } => "list its pods",
        Errand::Touch(Purpose::Release { .. }) => "release it",
        Errand::Touch(_) => "write its record",
    };
    Some(format!("{workload}: cannot {task}; retrying: {failure}"))
}
