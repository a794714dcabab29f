//! Why a source or a workload could not be read. None of these holds anything of a source's content.

use super::{
    limits::{MAX_SOURCES, MIN_KEY_BYTES},
    source::{SourceId, SourceKind},
};

/// Why a look-up gave no answer. It holds no text, since a host's error can quote a Secret.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd, thiserror::Error)]
pub enum LookupError {
    /// The policy's `contextAwareResources` lack the kind.
    #[error("add v1/{} to the policy's contextAwareResources", .0.api_kind())]
    KindNotGranted(SourceKind),
    /// The policy may not use the host's Kubernetes capabilities.
    #[error("grant the policy the host capabilities kubernetes/*")]
    CapabilityNotGranted,
    /// RBAC refused the policy server.
    #[error("let the policy server's service account get {}s", .0.word())]
    Forbidden(SourceKind),
    /// The host could not connect to the API server.
    #[error("the policy server cannot reach the API server; check its network policy and its service account's token")]
    Unreachable,
    /// The answer is not an object of that kind.
    #[error("the object is malformed")]
    Malformed,
    /// There is no cluster to ask, and the object is not among the manifests at hand.
    #[error("it is not among the manifests, so it is left to the policy")]
    NotAtHand,
    /// Anything else.
    #[error("the look-up failed; see the policy server's log")]
    Other,
}

/// Why a source has no fingerprint.
#[derive(Clone, Debug, Eq, Ord, PartialEq, PartialOrd, thiserror::Error)]
pub enum ReadError {
    #[error(transparent)]
    Lookup(#[from] LookupError),
    #[error("secretDigestKey needs a key of at least {MIN_KEY_BYTES} bytes in {0}")]
    NoDigestKey(SourceId),
    #[error("secretDigestKey cannot be read: {0}")]
    UnreadableDigestKey(LookupError),
    #[error("let the policy and its server get, list and watch SecretProviderClassPodStatus")]
    StatusesNotGranted,
    #[error("the workload has more than {MAX_SOURCES} sources; leave some out with restamp/except")]
    OverLimit,
    #[error("it has no resourceVersion before it is stored, so it is left to the policy")]
    NotStored,
    #[error("its digest is keyed, and only the cluster has the key, so it is left to the policy")]
    NoUid,
}

impl ReadError {
    /// Whether this is a run on manifests, and only a cluster can tell. That is no error.
    pub fn is_left_to_the_policy(&self) -> bool {
        use LookupError::NotAtHand;
        matches!(self, Self::Lookup(NotAtHand) | Self::UnreadableDigestKey(NotAtHand) | Self::NotStored | Self::NoUid)
    }
}

/// How a workload differs from the shape that restamp expects. Custom resources arrive unvalidated.
#[derive(Clone, Debug, Eq, Ord, PartialEq, PartialOrd, thiserror::Error)]
pub enum InvalidWorkload {
    #[error("there is no pod template at {0}; check the object, and templatePath in the workloads setting")]
    NoTemplate(String),
    #[error("{0} is not a map")]
    NotAMap(&'static str),
    #[error("{0} is not a list of maps")]
    NotAList(&'static str),
    #[error("{0} has a field of the wrong type")]
    Invalid(&'static str),
    #[error("the pod template has no containers")]
    NoContainers,
    #[error("the request has no valid namespace")]
    NoNamespace,
}
