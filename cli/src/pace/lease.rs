//! The Lease: only its holder releases, and `status` tells by it whether a watcher runs.

use std::{
    hash::{BuildHasher, RandomState},
    sync::Arc,
    time::Duration,
};

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::coordination::v1::Lease;
use kube::{
    Api, ResourceExt,
    api::{ApiResource, ListParams, Patch, PatchParams},
};
use kube_leader_election::{Error, LeaseLock, LeaseLockParams, LeaseLockResult};
use serde_json::json;
use tokio::{
    sync::watch,
    task::JoinHandle,
    time::{Instant, sleep, timeout},
};
use tracing::{debug, info};

use crate::{connection::Connection, failure::Failure};

/// How long others wait for a holder that has gone silent.
const TERM: Duration = Duration::from_secs(15);

/// How long a holder acts on one renewal. The rest of the term is for its last requests and for clock skew.
const VALIDITY: Duration = Duration::from_secs(10);

const RENEWAL: Duration = Duration::from_secs(2);
const REFUSED_RETRY: Duration = Duration::from_secs(30);

const LABEL: (&str, &str) = ("app.kubernetes.io/name", "restamp");

/// On the Lease: the namespaces that its holder watches, or nothing for all.
const NAMESPACES: &str = "restamp/namespaces";

#[derive(Clone, Debug)]
enum Claim {
    Open,
    /// Taken, but not yet confirmed.
    Made,
    HeldUntil(Instant),
    Lost,
    Failed(Failure),
}

/// Whether this replica leads.
#[derive(Clone)]
pub struct Leadership(watch::Receiver<Claim>);

impl Leadership {
    pub fn is_held(&self) -> bool {
        matches!(*self.0.borrow(), Claim::HeldUntil(end) if Instant::now() < end)
    }

    /// Another replica is known to hold the Lease.
    pub fn is_follower(&self) -> bool {
        matches!(*self.0.borrow(), Claim::Lost)
    }

    /// Why the last try for the Lease failed, if it did.
    pub fn failure(&self) -> Option<Failure> {
        if let Claim::Failed(failure) = &*self.0.borrow() { Some(failure.clone()) } else { None }
    }
}

/// A task that takes the Lease when it is free, and keeps it.
pub struct Election {
    lock: Arc<LeaseLock>,
    task: JoinHandle<()>,
    pub leadership: Leadership,
}

impl Election {
    pub fn start(connection: &Connection, namespace: &str, name: &str) -> Self {
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "restamp".to_owned());
        let holder_id = format!("{host:.63}_{:016x}", RandomState::new().hash_one(std::process::id()));
        let params = LeaseLockParams { lease_name: name.to_owned(), holder_id, lease_ttl: TERM };
        let lock = Arc::new(LeaseLock::new(connection.client.clone(), namespace, params));
        let (sender, receiver) = watch::channel(Claim::Open);
        let candidate = Candidacy {
            lock: lock.clone(),
            api: Api::namespaced(connection.client.clone(), namespace),
            namespaces: connection.namespaces.join(","),
        };
        Self { lock, task: tokio::spawn(candidate.run(sender)), leadership: Leadership(receiver) }
    }

    /// Lets another replica take over at once.
    pub async fn resign(&self) {
        self.task.abort();
        if self.leadership.is_held()
            && let Err(error) = self.lock.step_down().await
        {
            debug!(%error, "the Lease is left to expire");
        }
    }
}

struct Candidacy {
    lock: Arc<LeaseLock>,
    api: Api<Lease>,
    namespaces: String,
}

impl Candidacy {
    async fn run(self, claim: watch::Sender<Claim>) {
        loop {
            let (began, before) = (Instant::now(), claim.borrow().clone());
            let is_ours = timeout(VALIDITY, self.try_once()).await.unwrap_or(Err(Failure::TimedOut));
            let after = match (is_ours, before) {
                (Ok(true), Claim::HeldUntil(end)) if began < end => Claim::HeldUntil(began + VALIDITY),
                (Ok(true), Claim::Made) => {
                    info!("leading");
                    Claim::HeldUntil(began + VALIDITY)
                }
                // Two replicas can both take an expired Lease. The next look shows whose write came last.
                (Ok(true), _) => Claim::Made,
                (Ok(false), _) => Claim::Lost,
                (Err(_), Claim::HeldUntil(end)) if Instant::now() < end => Claim::HeldUntil(end),
                (Err(failure), _) => Claim::Failed(failure),
            };
            let is_refused = matches!(after, Claim::Failed(Failure::MissingRight { .. }));
            claim.send_replace(after);
            sleep(if is_refused { REFUSED_RETRY } else { RENEWAL }).await;
        }
    }

    async fn try_once(&self) -> Result<bool, Failure> {
        let LeaseLockResult::Acquired(lease) = self.lock.try_acquire_or_renew().await.map_err(failure)? else {
            return Ok(false);
        };
        if lease.annotations().get(NAMESPACES) != Some(&self.namespaces) {
            let marks =
                json!({"metadata": {"labels": {LABEL.0: LABEL.1}, "annotations": {NAMESPACES: self.namespaces}}});
            let marked = self.api.patch(&lease.name_any(), &PatchParams::default(), &Patch::Merge(marks)).await;
            marked.map_err(|error| failure(Error::RenewLease(error)))?;
        }
        Ok(true)
    }
}

fn failure(error: Error) -> Failure {
    let (error, verb) = match error {
        Error::ApiError { response } => (kube::Error::Api(response), "get"),
        Error::GetLease(error) | Error::Kube(error) => (error, "get"),
        Error::CreateLease(error) => (error, "create"),
        Error::AcquireLease(error) | Error::RenewLease(error) => (error, "patch"),
        other => return Failure::Other(other.to_string()),
    };
    Failure::of(&error, verb, &ApiResource::erase::<Lease>(&()))
}

/// The watchers that are running, as their Leases show.
pub struct Watchers {
    /// The namespaces of each, or `None` if Leases cannot be listed.
    scopes: Option<Vec<String>>,
}

impl Watchers {
    pub async fn find(connection: &Connection) -> Self {
        let params = ListParams::default().labels(&format!("{}={}", LABEL.0, LABEL.1));
        let leases = timeout(TERM, Api::<Lease>::all(connection.client.clone()).list(&params)).await;
        let scope = |lease: Lease| lease.annotations().get(NAMESPACES).filter(|_| is_live(&lease)).cloned();
        Self { scopes: leases.ok().and_then(Result::ok).map(|list| list.into_iter().filter_map(scope).collect()) }
    }

    /// Whether one of them watches the namespace, if that is known.
    pub fn cover(&self, namespace: &str) -> Option<bool> {
        let covers = |scope: &String| scope.is_empty() || scope.split(',').any(|name| name == namespace);
        Some(self.scopes.as_ref()?.iter().any(covers))
    }
}

fn is_live(lease: &Lease) -> bool {
    lease.spec.as_ref().is_some_and(|spec| {
        let term = SignedDuration::from_secs(spec.lease_duration_seconds.unwrap_or_default().into());
        spec.holder_identity.as_ref().is_some_and(|holder| !holder.is_empty())
            && spec.renew_time.as_ref().is_some_and(|renewed| Timestamp::now().duration_since(renewed.0) < term)
    })
}
