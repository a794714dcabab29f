//! Observe: the log, Events, notices and metrics.
//!
//! A rollout is told from the record as the watch shows it, so it is told whoever wrote the
//! workload. A wait is told from a knock, which has the policy's reason and follows every write.

mod causes;
mod events;
mod lags;
mod log;
mod metrics;
mod trail;

use std::{collections::BTreeMap, net::SocketAddr};

use anyhow::Result;
use jiff::Timestamp;
use kube::{
    Client,
    api::{ApiResource, ObjectMeta},
};
use prometheus_client::registry::Registry;
use restamp_policy::receipt::Finding;
use tracing::{debug, info, warn};

pub use self::log::LogOptions;
use self::{
    causes::{cause_of_wait, setback},
    events::{EventDraft, Outbox},
    lags::Lags,
    log::Log,
    metrics::Metrics,
    trail::Trail,
};
use super::{
    decide::Footing,
    gate::{Bulletin, Gate, Milestone},
    look::Key,
};
use crate::{
    failure::Failure,
    notify::{Notice, Notifier, NotifyOptions, Topic},
    touch::{Effect, Touched, WorkloadId, hash, record_of},
};

pub struct Observer {
    pub log: Log,
    pub metrics: Metrics,
    pub notifier: Notifier,
    /// Another replica sends the notices.
    is_follower: bool,
    is_dry_run: bool,
    events: Outbox,
    trails: BTreeMap<Key, Trail>,
    lags: Lags,
}

impl Observer {
    pub async fn start(
        client: Client,
        notify: &NotifyOptions,
        listen: Option<SocketAddr>,
        is_dry_run: bool,
    ) -> Result<Self> {
        let (metrics, lags) = (Metrics::default(), Lags::default());
        let notifier = notify.start(is_dry_run)?;
        if let Some(address) = listen {
            let mut registry = Registry::with_prefix("restamp");
            registry.register_collector(Box::new(lags.clone()));
            notifier.register(&mut registry);
            metrics.serve(registry, address).await?;
        }
        let (log, events, trails) = (Log::default(), Outbox::new(client), BTreeMap::new());
        Ok(Self { log, metrics, notifier, is_follower: false, is_dry_run, events, trails, lags })
    }

    pub fn workload_seen(&mut self, workload: &Key, metadata: &ObjectMeta) {
        let trail = self.trails.entry(workload.clone()).or_default();
        if trail.is_up_to_date(metadata) {
            return;
        }
        if let Some(sources) = trail.see(metadata).filter(|_| !self.is_dry_run) {
            let occasion = hash(&(metadata.generation, trail.record().map(|record| record.rolls())));
            let message = match sources.as_slice() {
                [] => "Rolling: the stamps were out of date".to_owned(),
                sources => format!("Rolling: {} changed", sources.join(", ")),
            };
            self.add_event(workload, "Restamped", message, occasion);
            self.notify(Notice::new(Topic::Rollout, workload, &sources));
        }
        self.show_lag(workload);
    }

    pub fn workload_gone(&mut self, workload: &Key) {
        self.trails.remove(workload);
        self.lags.set(workload, None);
    }

    pub fn knocked(&mut self, workload: &Key, result: &Result<Touched, Failure>, footing: Footing) {
        self.metrics.touches.get_or_create(&[("outcome", footing.word())]).inc();
        debug!(%workload, outcome = footing.word(), "touched");
        let Some(trail) = self.trails.get_mut(workload) else { return };
        let is_tracked = trail.record().is_some();
        let is_news = trail.footing.replace(footing) != Some(footing);
        trail.setback = setback(footing, result.as_ref().ok(), is_tracked, self.is_dry_run);
        match result {
            Ok(touched) => {
                self.tell_of_answer(workload, touched, footing, is_news && is_tracked);
                self.tell_of_wait(workload, touched, footing);
            }
            Err(failure @ Failure::MissingRight { .. }) => self.log.warn_once(&failure.to_string()),
            Err(error @ Failure::Denied(_)) if is_news => {
                warn!(%workload, %error, "a policy denies the write; retrying")
            }
            Err(error) if is_news && footing != Footing::Gone => warn!(%workload, %error, "the touch failed; retrying"),
            Err(_) => {}
        }
        self.show_lag(workload);
    }

    pub fn hear(&mut self, bulletin: Bulletin) {
        match bulletin {
            Bulletin::Rolled { workload, sources } => self.rolled(&workload, &sources, None),
            Bulletin::Trouble(text) => self.log.warn_once(&text),
            Bulletin::Milestone(milestone) => self.tell_of_milestone(milestone),
        }
    }

    /// Takes what changes at the gate with no bulletin.
    pub fn look_at(&mut self, gate: &Gate) {
        self.is_follower = gate.is_follower();
        self.metrics.halted.set(gate.pacer.halted_changes() as u64);
        self.lags.name_obstacles(|workload| gate.pacer.reason(workload));
    }

    pub fn would_roll(&mut self, workload: &Key, sources: &[String]) {
        info!(%workload, sources = sources.join(","), "would roll");
        self.metrics.dry_run_rollouts.inc();
        self.notify(Notice::new(Topic::Rollout, workload, sources));
    }

    pub fn watch_failed(&mut self, resource: &ApiResource, failure: &Failure) {
        self.metrics.watch_errors.inc();
        match failure {
            Failure::NotFound => self.log.warn_once(&format!("the cluster has no {}; retrying", resource.plural)),
            _ => self.log.failure(&format!("cannot watch {}; retrying", resource.plural), failure),
        }
    }

    pub fn send_events(&mut self) {
        self.events.send_some();
    }

    /// Waits for one Event to be sent, or gives `None` at once if none is in flight.
    pub async fn event_sent(&mut self) -> Option<()> {
        if let Err(failure) = self.events.next().await? {
            self.log.failure("cannot record an Event", &failure);
        }
        Some(())
    }

    /// A rollout that this watcher started.
    fn rolled(&mut self, workload: &WorkloadId, sources: &[String], warnings: Option<String>) {
        info!(%workload, sources = sources.join(","), warnings, "rolled");
        self.metrics.rollouts.inc();
    }

    fn tell_of_milestone(&mut self, milestone: Milestone) {
        let Milestone { workload, uid, sources, headline, event_reason: reason, topic, text } = milestone;
        let is_warning = topic == Some(Topic::Halt);
        if is_warning {
            warn!(%workload, sources = sources.join(","), detail = text, "{headline}");
        } else {
            info!(%workload, sources = sources.join(","), detail = text, "{headline}");
        }
        if let Some(topic) = topic {
            self.notifier.tell(Notice::new(topic, &workload, &sources).with_detail(&text));
        }
        let (workload, occasion) = (Key::new(workload), hash(&(Timestamp::now(), &text)));
        self.events.add(EventDraft { workload, uid, reason, is_warning, message: text, occasion });
    }

    /// A trouble gets one line for as long as it lasts.
    fn tell_of_answer(&mut self, workload: &Key, touched: &Touched, footing: Footing, tells_of_trouble: bool) {
        let warnings = Some(touched.warnings.join("; ")).filter(|text| !text.is_empty());
        let rolled = touched.receipt.as_ref().and_then(|receipt| receipt.sources(Finding::Rolled));
        if let Some(sources) = rolled.filter(|_| touched.effect == Effect::Rollout && !touched.is_withheld) {
            self.rolled(workload, sources, warnings.clone());
        }
        match footing {
            _ if !tells_of_trouble => {}
            Footing::Unanswered => warn!(%workload, "the policy is not answering; retrying"),
            Footing::LeftOut => warn!(%workload, "the policy answers for others; do its rules cover this one?"),
            Footing::Unreadable => warn!(%workload, warnings, "a source cannot be read; retrying"),
            _ => {}
        }
    }

    fn tell_of_wait(&mut self, workload: &Key, touched: &Touched, footing: Footing) {
        let is_known = footing.is_an_answer() && !(self.is_dry_run && footing == Footing::Withheld);
        let Some(trail) = self.trails.get_mut(workload).filter(|_| is_known) else { return };
        let cause = cause_of_wait(footing, touched);
        let occasion =
            cause.as_ref().map(|cause| hash(&(record_of(&touched.metadata).map(|record| record.rolls()), cause)));
        let is_news = std::mem::replace(&mut trail.told_wait, occasion) != occasion;
        if let Some((cause, occasion)) = cause.zip(occasion).filter(|_| is_news) {
            info!(%workload, warnings = cause, "waiting");
            self.add_event(
                workload,
                "RestampWaiting",
                format!("Waiting: {}", cause.trim_start_matches("waiting: ")),
                occasion,
            );
        }
    }

    fn add_event(&mut self, workload: &Key, reason: &'static str, message: String, occasion: u64) {
        let uid = self.trails.get(workload).and_then(|trail| trail.uid.clone());
        if !self.is_dry_run {
            self.events.add(EventDraft {
                workload: workload.clone(),
                uid,
                reason,
                is_warning: false,
                message,
                occasion,
            });
        }
    }

    fn notify(&self, notice: Notice) {
        if !self.is_follower {
            self.notifier.tell(notice);
        }
    }

    fn show_lag(&self, workload: &Key) {
        self.lags.set(workload, self.trails.get(workload).and_then(|trail| trail.lag()));
    }
}
