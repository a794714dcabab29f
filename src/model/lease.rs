//! What the watcher's Lease tells the policy: whether a copy that is missing is about to come.

use k8s_openapi::{api::coordination::v1::Lease, apimachinery::pkg::apis::meta::v1::ManagedFieldsEntry};

/// The namespaces that its holder watches, or nothing for all.
pub const NAMESPACES: &str = "restamp/namespaces";

/// The holder's identity, if it makes copies. A holder that makes none may leave an earlier one's here.
pub const COPIER: &str = "restamp/copier";

/// The namespaces in which it has just failed to make one.
pub const COPIES_REFUSED: &str = "restamp/copies-refused";

/// The holder renews the Lease every 2 s, and both times are cut to whole seconds.
const MAX_SILENCE_SECONDS: i64 = 5;

/// Why no copy will come.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd, thiserror::Error)]
pub(crate) enum NoCopier {
    #[error("the policy cannot read the watcher's Lease; let the policy and its server get it")]
    Unreadable,
    #[error("no watcher runs for this namespace; start one, or add the namespace to its own")]
    NoWatcher,
    #[error("the watcher makes no copies; upgrade it, and give it --copy-kinds")]
    NotCopying,
    #[error("the watcher cannot create copies in this namespace; see its log, and check its permissions and the quota")]
    Refused,
}

/// Whether the holder makes copies in the namespace. `now` is the API server's time, where the request has it.
pub(crate) fn check(Lease { metadata, spec }: &Lease, namespace: &str, now: Option<i64>) -> Result<(), NoCopier> {
    let annotation = |key: &str| metadata.annotations.as_ref().and_then(|all| all.get(key)).map_or("", String::as_str);
    let lists_it = |names: &str| names.split(',').any(|name| name == namespace);
    let holder = spec.as_ref().and_then(|spec| spec.holder_identity.as_deref()).unwrap_or_default();
    let (watched, renewed) = (annotation(NAMESPACES), metadata.managed_fields.as_deref().and_then(last_write));
    let is_silent = now.is_some_and(|now| renewed.is_none_or(|renewed| renewed + MAX_SILENCE_SECONDS < now));
    let rows = [
        (holder.is_empty() || is_silent || !(watched.is_empty() || lists_it(watched)), NoCopier::NoWatcher),
        (annotation(COPIER) != holder, NoCopier::NotCopying),
        (lists_it(annotation(COPIES_REFUSED)), NoCopier::Refused),
    ];
    rows.into_iter().find(|(fits, _)| *fits).map_or(Ok(()), |(_, cause)| Err(cause))
}

/// When an object was last written, in Unix seconds by the API server's clock. For a request that is now.
pub(crate) fn last_write(managers: &[ManagedFieldsEntry]) -> Option<i64> {
    managers.iter().filter_map(|manager| Some(manager.time.as_ref()?.0.as_second())).max()
}
