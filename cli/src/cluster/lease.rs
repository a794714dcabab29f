//! The Lease: only its holder releases paced changes, and `status` tells by it whether a watcher runs.
//! The policy tells by it whether a Pod may wait for a copy, and `status` why a copy is refused.
//!
//! Every write names the version that was read, so of two replicas that find it free only one gets it.

use std::{
    collections::{BTreeMap, BTreeSet},
    hash::{BuildHasher, RandomState},
    time::Duration,
};

use jiff::SignedDuration;
use k8s_openapi::{api::coordination::v1::Lease, apimachinery::pkg::apis::meta::v1::MicroTime};
use kube::{
    Client, ResourceExt,
    api::{ApiResource, ListParams, Patch, PatchParams},
};
use restamp_policy::{
    lease::{COPIER as LEASE_COPIER, COPIES_REFUSED as LEASE_COPIES_REFUSED, NAMESPACES},
    source::SourceId,
};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::{
    sync::{oneshot, watch},
    task::JoinHandle,
    time::{Instant, sleep, timeout},
};
use tracing::{debug, info};

use super::{clock, connection::Connection, error::RequestError, request::Collection};

/// How long others wait for a holder that has gone silent.
const DURATION: Duration = Duration::from_secs(15);

/// How long a holder starts requests on one renewal, and how long after it those may still land.
const RENEW_DEADLINE: Duration = Duration::from_secs(10);
const WRITE_DEADLINE: Duration = Duration::from_secs(14);

const RETRY_PERIOD: Duration = Duration::from_secs(2);
const FORBIDDEN_RETRY_PERIOD: Duration = Duration::from_secs(30);

const LABEL: (&str, &str) = ("app.kubernetes.io/name", "restamp");

/// Each source that cannot be copied, with its namespace, and why.
pub(crate) type Refusals = BTreeMap<SourceId, String>;

/// `None` for a watcher that makes no copies.
type Refused = Option<watch::Receiver<Refusals>>;

/// On the Lease: its holder's [`Refusals`], as JSON. They are cut, since the Lease is written every 2 s.
const REFUSALS: &str = "restamp/refusals";
const MAX_REFUSALS: usize = 32;
const MAX_REFUSAL_CHARACTERS: usize = 400;

/// On the Lease: its holder's [`Pace`], as JSON.
const PACE: &str = "restamp/pace";

/// The watcher's flags from which other commands tell the steps of a change, and how long they take.
#[derive(Clone, Copy, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Pace {
    pub max_rolling: usize,
    pub bake_seconds: u32,
}

impl Default for Pace {
    fn default() -> Self {
        Self { max_rolling: 10, bake_seconds: 30 }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum LeaseState {
    Unknown,
    /// This replica holds the Lease, and last renewed it then.
    Held(Instant),
    /// Another replica holds the Lease.
    Following,
    /// A watcher of these other namespaces holds the Lease, and will do nothing for ours.
    HeldElsewhere(String),
    Failed(RequestError),
}

/// This replica's view of the Lease.
#[derive(Clone)]
pub(crate) struct Leadership(watch::Receiver<LeaseState>);

impl Leadership {
    pub fn state(&self) -> LeaseState {
        self.0.borrow().clone()
    }

    /// While this replica leads: the time by which a write must land, to come before the next leader's.
    pub fn write_deadline(&self) -> Option<Instant> {
        match *self.0.borrow() {
            LeaseState::Held(renewed) if renewed.elapsed() < RENEW_DEADLINE => Some(renewed + WRITE_DEADLINE),
            _ => None,
        }
    }

    /// Ends after the next try for the Lease.
    pub async fn changed(&mut self) -> Option<()> {
        self.0.changed().await.ok()
    }
}

/// A task that takes the Lease when it is free, and keeps it.
pub(crate) struct Election {
    stop: oneshot::Sender<()>,
    task: JoinHandle<()>,
    pub leadership: Leadership,
}

impl Election {
    pub fn start(connection: &Connection, namespace: &str, name: &str, refused: Refused, pace: Pace) -> Self {
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "restamp".to_owned());
        let mut candidate = Candidate {
            client: connection.client.clone(),
            resource: ApiResource::erase::<Lease>(&()),
            namespace: namespace.to_owned(),
            name: name.to_owned(),
            identity: format!("{host:.63}_{:016x}", RandomState::new().hash_one(std::process::id())),
            watched: connection.namespaces.clone(),
            refused,
            pace,
            last_seen: None,
        };
        let ((state, leadership), (stop, stopped)) = (watch::channel(LeaseState::Unknown), oneshot::channel());
        let task = tokio::spawn(async move {
            let resigns = tokio::select! {
                biased;
                stop = stopped => stop.is_ok(),
                () = candidate.run(&state) => false,
            };
            state.send_replace(LeaseState::Unknown);
            if resigns && let Err(error) = candidate.resign().await {
                debug!(%error, "the Lease is left to expire");
            }
        });
        Self { stop, task, leadership: Leadership(leadership) }
    }

    /// Lets another replica take over at once. No write of the leader's may still be under way.
    pub async fn resign(self) {
        self.stop.send(()).ok();
        self.task.await.ok();
    }
}

struct Candidate {
    client: Client,
    resource: ApiResource,
    namespace: String,
    name: String,
    identity: String,
    watched: Vec<String>,
    refused: Refused,
    pace: Pace,
    /// With the time at which this version was first seen. Its own times are of another machine's clock.
    last_seen: Option<(Lease, Instant)>,
}

impl Candidate {
    async fn run(&mut self, state: &watch::Sender<LeaseState>) {
        let mut was_ours = false;
        loop {
            let (began, before) = (Instant::now(), state.borrow().clone());
            let result = timeout(RENEW_DEADLINE, self.acquire_or_renew()).await.unwrap_or(Err(RequestError::TimedOut));
            let was_leading = matches!(before, LeaseState::Held(renewed) if renewed.elapsed() < RENEW_DEADLINE);
            let is_ours = result == Ok(true);
            let after = match result {
                // The pause until the first renewal lets the watches show the last leader's writes.
                Ok(true) if !was_ours && !was_leading => LeaseState::Unknown,
                Ok(true) => LeaseState::Held(began),
                Ok(false) => self.other_holder(),
                Err(_) if was_leading => before,
                Err(RequestError::Conflict) => LeaseState::Following,
                Err(error) => LeaseState::Failed(error),
            };
            if !was_leading && matches!(after, LeaseState::Held(_)) {
                info!("leading");
            }
            was_ours = is_ours;
            let is_forbidden = matches!(after, LeaseState::Failed(RequestError::Forbidden { .. }));
            state.send_replace(after);
            sleep(if is_forbidden { FORBIDDEN_RETRY_PERIOD } else { RETRY_PERIOD }).await;
        }
    }

    /// Tells whether the Lease is ours now.
    async fn acquire_or_renew(&mut self) -> Result<bool, RequestError> {
        // A renewal needs no read. If it fails, the next try begins with one.
        let held = self.last_seen.take_if(|(lease, _)| holder(lease) == Some(&self.identity));
        let version = match held {
            Some((lease, _)) => lease.resource_version(),
            None => match self.leases().get::<Lease>(&self.name).await {
                Ok(lease) if self.is_taken(&lease) => return Ok(false),
                Ok(lease) => lease.resource_version(),
                Err(RequestError::NotFound) => None,
                Err(error) => return Err(error),
            },
        };
        let lease = self.write(version, &self.identity).await?;
        self.last_seen = Some((lease, Instant::now()));
        Ok(true)
    }

    fn is_taken(&mut self, lease: &Lease) -> bool {
        let unchanged = self.last_seen.take().filter(|(last, _)| last.spec == lease.spec);
        let (_, since) = self.last_seen.insert(unchanged.unwrap_or_else(|| (lease.clone(), Instant::now())));
        holder(lease).is_some_and(|holder| *holder != self.identity) && since.elapsed() < DURATION
    }

    fn other_holder(&self) -> LeaseState {
        let theirs = self.last_seen.as_ref().and_then(|(lease, _)| lease.annotations().get(NAMESPACES));
        match theirs.filter(|theirs| !theirs.is_empty()) {
            Some(theirs) if self.watched.is_empty() || !self.watched.iter().all(|ours| covers(theirs, ours)) => {
                LeaseState::HeldElsewhere(theirs.clone())
            }
            _ => LeaseState::Following,
        }
    }

    /// Reads the Lease anew, since a renewal may have been cut short.
    async fn resign(&self) -> Result<(), RequestError> {
        let lease: Lease = self.leases().get(&self.name).await?;
        if holder(&lease) == Some(&self.identity) {
            self.write(lease.resource_version(), "").await?;
        }
        Ok(())
    }

    /// Creates the Lease if there is no `version` to replace.
    async fn write(&self, version: Option<String>, holder: &str) -> Result<Lease, RequestError> {
        let mut annotations = json!({NAMESPACES: self.watched.join(","), PACE: json!(self.pace).to_string()});
        if let Some(refused) = &self.refused {
            annotations[LEASE_COPIER] = holder.into();
            let refusals = refused.borrow();
            let namespaces = BTreeSet::from_iter(refusals.keys().filter_map(SourceId::namespace));
            annotations[LEASE_COPIES_REFUSED] = Vec::from_iter(namespaces).join(",").into();
            annotations[REFUSALS] = refusals_as_text(&refusals).into();
        }
        let lease = json!({
            "apiVersion": self.resource.api_version,
            "kind": self.resource.kind,
            "metadata": {
                "name": self.name,
                "resourceVersion": version,
                "labels": {LABEL.0: LABEL.1},
                "annotations": annotations,
            },
            "spec": {
                "holderIdentity": holder,
                "leaseDurationSeconds": if holder.is_empty() { 1 } else { DURATION.as_secs() },
                "renewTime": MicroTime(clock::now()),
            },
        });
        let leases = self.leases();
        if version.is_none() {
            return leases.create(&lease).await;
        }
        leases.send("patch", leases.request().patch(&self.name, &PatchParams::default(), &Patch::Merge(lease))).await
    }

    fn leases(&self) -> Collection<'_> {
        Collection::namespaced(&self.client, &self.resource, &self.namespace)
    }
}

fn refusals_as_text(refusals: &Refusals) -> String {
    let cut = |(source, reason): (&SourceId, &String)| (source.clone(), format!("{reason:.MAX_REFUSAL_CHARACTERS$}"));
    json!(Refusals::from_iter(refusals.iter().take(MAX_REFUSALS).map(cut))).to_string()
}

fn holder(lease: &Lease) -> Option<&String> {
    lease.spec.as_ref()?.holder_identity.as_ref().filter(|holder| !holder.is_empty())
}

fn covers(namespaces: &str, namespace: &str) -> bool {
    namespaces.is_empty() || namespaces.split(',').any(|name| name == namespace)
}

/// The watchers that are running, as their Leases show.
pub(crate) struct Watchers(Result<Vec<Lease>, RequestError>);

impl Watchers {
    pub async fn find(client: &Client) -> Self {
        let leases = Collection { client, resource: &ApiResource::erase::<Lease>(&()), namespace: None };
        let params = ListParams::default().labels(&format!("{}={}", LABEL.0, LABEL.1));
        Self(leases.list(params, |lease: Lease| is_live(&lease).then_some(lease)).await)
    }

    /// Why Leases cannot be listed.
    pub fn error(&self) -> Option<&RequestError> {
        self.0.as_ref().err()
    }

    /// Whether one of them watches the namespace, if that is known.
    pub fn cover(&self, namespace: &str) -> Option<bool> {
        self.0.is_ok().then(|| self.of(namespace).is_some())
    }

    pub fn pace(&self, namespace: &str) -> Option<Pace> {
        serde_json::from_str(self.of(namespace)?.annotations().get(PACE)?).ok()
    }

    /// Why the watcher cannot copy a source, which has its namespace.
    pub fn refusal(&self, source: &SourceId) -> Option<String> {
        let (namespace, lease) = source.namespace().and_then(|namespace| Some((namespace, self.of(namespace)?)))?;
        let annotation = |key: &str| lease.annotations().get(key);
        let is_refused_there = annotation(LEASE_COPIES_REFUSED)?.split(',').any(|name| name == namespace);
        if !is_refused_there || annotation(LEASE_COPIER) != holder(lease) {
            return None;
        }
        let refusals: Refusals = serde_json::from_str(annotation(REFUSALS)?).ok()?;
        let may_be_cut_off = refusals.len() >= MAX_REFUSALS && refusals.keys().all(|listed| listed < source);
        match refusals.get(source) {
            Some(reason) => Some(reason.replace(char::is_control, " ")),
            None => may_be_cut_off.then(|| "copies are refused in its namespace; see the watcher's log".to_owned()),
        }
    }

    fn of(&self, namespace: &str) -> Option<&Lease> {
        let watches_it = |lease: &&Lease| lease.annotations().get(NAMESPACES).is_some_and(|all| covers(all, namespace));
        self.0.iter().flatten().find(watches_it)
    }
}

fn is_live(lease: &Lease) -> bool {
    let Some(spec) = lease.spec.as_ref().filter(|_| holder(lease).is_some()) else { return false };
    let duration = SignedDuration::from_secs(spec.lease_duration_seconds.unwrap_or_default().into());
    spec.renew_time.as_ref().is_some_and(|renewed| clock::now().duration_since(renewed.0) < duration)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn many_long_refusals_keep_the_lease_small_and_none_goes_unreported() {
        let source = |text: &str| text.parse::<SourceId>().unwrap();
        let reason = format!("\u{1b}[2J{}", "é".repeat(5000));
        let refusals =
            Refusals::from_iter((0..1000).map(|n| (source(&format!("shop/configmap/b{n}")), reason.clone())));
        let text = refusals_as_text(&refusals);
        assert!(text.len() < 32 * 1024);
        let annotations = json!({NAMESPACES: "", LEASE_COPIER: "a", LEASE_COPIES_REFUSED: "shop", REFUSALS: text});
        let lease = json!({"metadata": {"annotations": annotations}, "spec": {"holderIdentity": "a"}});
        let watchers = Watchers(Ok(vec![serde_json::from_value(lease).unwrap()]));
        assert!(refusals.keys().all(|it| watchers.refusal(it).is_some_and(|reason| !reason.contains('\u{1b}'))));
        assert_eq!(["shop/configmap/a", "web/configmap/b1"].map(|it| watchers.refusal(&source(it))), [None, None]);
    }
}
