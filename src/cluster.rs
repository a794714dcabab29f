//! The policy's only view of the world outside the request.

use crate::source::SourceKind;

/// A way to read sources: Kubewarden's host, or a bundle of manifests.
pub trait Cluster {
    /// The object as JSON, as it is now, or `None` if it is certain not to exist.
    fn get(&mut self, kind: SourceKind, namespace: &str, name: &str) -> Result<Option<Vec<u8>>, LookupError>;

    /// The names of a namespace's objects. The answer may lag behind [`Cluster::get`].
    fn list_names(&mut self, kind: SourceKind, namespace: &str) -> Result<Vec<String>, LookupError>;
}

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
    #[error("the policy server cannot reach the API server")]
    Unreachable,
    /// The answer is not an object of that kind.
    #[error("the object is malformed")]
    Malformed,
    /// There is no cluster to ask, and the object is not among the manifests at hand.
    #[error("not among the manifests, so left to the policy")]
    NotAtHand,
    /// Anything else.
    #[error("the look-up failed; see the policy server's log")]
    Other,
}

impl LookupError {
    /// Reads the text of a host error, which is all that Kubewarden gives.
    /// `None` means that the object named does not exist.
    #[cfg(any(test, target_arch = "wasm32"))]
    pub(crate) fn from_host(text: &str, kind: SourceKind, name: &str) -> Option<Self> {
        // "Cannot find resource v1/…" is a failed discovery, so the whole phrase must match.
        if text.contains(&format!("Cannot find v1/{} named '{name}'", kind.api_kind())) {
            return None;
        }
        let causes = [
            ("not been granted access to Kubernetes", Self::KindNotGranted(kind)),
            ("' host capability", Self::CapabilityNotGranted),
            (" is forbidden: ", Self::Forbidden(kind)),
            ("(Connect)", Self::Unreachable),
        ];
        let cause = causes.into_iter().find(|(phrase, _)| text.contains(phrase));
        Some(cause.map_or(Self::Other, |(_, cause)| cause))
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case::missing(
        "Callback evaluation failure: Cannot find v1/Secret named 'db' inside of namespace 'Some(\"ns\")'\n\nStack backtrace:",
        None
    )]
    #[case::another_name("Cannot find v1/Secret named 'db2' inside of namespace", Some(LookupError::Other))]
    #[case::discovery("Callback evaluation failure: Cannot find resource v1/Secret", Some(LookupError::Other))]
    #[case::kind(
        "Policy has not been granted access to Kubernetes v1/Secret resources.",
        Some(LookupError::KindNotGranted(SourceKind::Secret))
    )]
    #[case::capability(
        "Policy has not been granted access to the 'kubernetes/get_resource' host capability.",
        Some(LookupError::CapabilityNotGranted)
    )]
    #[case::rbac(
        "ApiError: secrets \"db\" is forbidden: User \"x\" cannot get resource",
        Some(LookupError::Forbidden(SourceKind::Secret))
    )]
    #[case::connection("ServiceError: client error (Connect)", Some(LookupError::Unreachable))]
    fn only_not_found_means_missing(#[case] text: &str, #[case] expected: Option<LookupError>) {
        assert_eq!(LookupError::from_host(text, SourceKind::Secret, "db"), expected);
    }
}
