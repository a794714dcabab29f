//! Gate: the writes that come later than the knock which found a change.
//!
//! The policy records a paced change as waiting, and a restart that a stamp cannot bring about as
//! owed. The pacer releases the one in its turn and the restarter carries out the other. Both learn
//! from records, do their own reads and knocks, and give [`Bulletin`]s back.

use kube::api::ObjectMeta;
use restamp_policy::{receipt::Finding, source::SourceId};

use super::look::Key;
use crate::{
    connection::Connection,
    notify::Topic,
    pace::{self, PaceOptions, Pacer, Written},
    rate::Rate,
    restart::{self, News, Restarter},
    touch::{WorkloadId, record_of},
};

pub enum Bulletin {
    Rolled { workload: WorkloadId, sources: Vec<String> },
    Milestone(Milestone),
    Trouble(String),
}

/// A turn in a paced change or in a restart.
pub struct Milestone {
    pub workload: WorkloadId,
    pub uid: Option<String>,
    pub sources: Vec<String>,
    /// The log line's message.
    pub headline: &'static str,
    pub event_reason: &'static str,
    pub topic: Option<Topic>,
    pub text: String,
}

pub struct Gate {
    pub pacer: Pacer,
    restarter: Restarter,
}

impl Gate {
    pub fn start(connection: &Connection, options: &PaceOptions, rate: Rate) -> Self {
        let restarter = Restarter::new(connection.client.clone(), options.progress_deadline);
        Self { pacer: Pacer::start(connection, options, rate), restarter }
    }

    /// Takes a stored workload, from a watch or a write.
    pub fn see(&mut self, workload: &WorkloadId, metadata: &ObjectMeta) {
        self.pacer.see(workload, metadata);
        if record_of(metadata).is_some_and(|record| record.owed().is_some()) {
            self.restarter.owe(workload);
        }
    }

    pub fn source_written(&mut self, source: &SourceId, written: Written, concerned: &[Key]) {
        self.pacer.source_written(source, written, concerned.iter().map(Key::as_ref));
    }

    /// Whether another replica holds the Lease. With no right on it, none does.
    pub fn is_follower(&self) -> bool {
        self.pacer.leadership().is_follower()
    }

    /// Does the work until there is news. Dropping the future loses none.
    pub async fn next(&mut self) -> Bulletin {
        self.restarter.set_active(!self.is_follower());
        tokio::select! {
            report = self.pacer.next() => report.into(),
            report = self.restarter.next() => report.into(),
        }
    }
}

impl From<pace::PaceNews> for Bulletin {
    fn from(report: pace::PaceNews) -> Self {
        let (workload, uid, sources, text, (headline, event_reason, topic)) = match report {
            pace::PaceNews::Released { workload, touched } => {
                let sources = touched.receipt.as_ref().and_then(|receipt| receipt.sources(Finding::Rolled));
                return Self::Rolled { workload, sources: sources.unwrap_or_default().to_vec() };
            }
            pace::PaceNews::Trouble(text) => return Self::Trouble(text),
            pace::PaceNews::Halted { workload, uid, sources, message } => {
                (workload, uid, sources, message, ("halted", "RolloutHalted", Topic::Halt))
            }
            pace::PaceNews::Resumed { workload, uid, sources, message } => {
                (workload, uid, sources, message, ("resumed", "RolloutResumed", Topic::Recovery))
            }
        };
        Self::Milestone(Milestone { workload, uid, sources, headline, event_reason, topic: Some(topic), text })
    }
}

impl From<restart::RestartNews> for Bulletin {
    fn from(restart::RestartNews { workload, uid, sources, news, text }: restart::RestartNews) -> Self {
        let Some(event_reason) = news.event_reason() else { return Self::Trouble(format!("{workload}: {text}")) };
        let topic = match news {
            News::Stopped => Some(Topic::Halt),
            News::Resumed => Some(Topic::Recovery),
            _ => None,
        };
        Self::Milestone(Milestone { workload, uid, sources, headline: "restart", event_reason, topic, text })
    }
}
