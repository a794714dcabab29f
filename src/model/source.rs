//! Sources: the objects that a workload's configuration comes from.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

/// The two kinds of source that are read by name.
#[derive(Clone, Copy, Debug, Deserialize, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub enum SourceKind {
    /// A `v1` ConfigMap.
    ConfigMap,
    /// A `v1` Secret.
    Secret,
}

impl SourceKind {
    /// Both kinds.
    pub const ALL: [Self; 2] = [Self::ConfigMap, Self::Secret];

    /// The kind as Kubernetes spells it.
    pub fn api_kind(self) -> &'static str {
        match self {
            Self::ConfigMap => "ConfigMap",
            Self::Secret => "Secret",
        }
    }

    /// The kind as it stands in a source's name.
    pub fn word(self) -> &'static str {
        Origin::from(self).word()
    }
}

/// Every kind of source.
#[derive(Clone, Copy, Debug, Deserialize, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub enum Origin {
    /// A `v1` ConfigMap.
    ConfigMap,
    /// A `v1` Secret.
    Secret,
    /// A class of the Secrets Store CSI driver, known by the versions that its pods report.
    SecretProviderClass,
}

impl Origin {
    pub(crate) const ALL: [Self; 3] = [Self::ConfigMap, Self::Secret, Self::SecretProviderClass];

    /// The origin as it stands in a source's name.
    pub fn word(self) -> &'static str {
        match self {
            Self::ConfigMap => "configmap",
            Self::Secret => "secret",
            Self::SecretProviderClass => "secretproviderclass",
        }
    }

    /// Only `checksum/configmap-…` and `checksum/secret-…` have the form of a stamp.
    pub(crate) fn stamp_word(self) -> &'static str {
        if self == Self::SecretProviderClass { "secret-provider-class" } else { self.word() }
    }

    pub(crate) fn kind(self) -> SourceKind {
        if self == Self::ConfigMap { SourceKind::ConfigMap } else { SourceKind::Secret }
    }

    pub(crate) fn from_word(word: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|origin| origin.word().eq_ignore_ascii_case(word))
    }
}

impl From<SourceKind> for Origin {
    fn from(kind: SourceKind) -> Self {
        match kind {
            SourceKind::ConfigMap => Self::ConfigMap,
            SourceKind::Secret => Self::Secret,
        }
    }
}

/// A source, written `configmap/NAME` or `NAMESPACE/secret/NAME`, and ordered by that text.
///
/// Only valid Kubernetes names make one, so no other name can reach the host.
#[derive(Clone, Debug, Deserialize, Eq, Hash, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(try_from = "String", into = "String")]
pub struct SourceId {
    text: String,
    origin: Origin,
}

/// A text that names no source.
#[derive(Debug, thiserror::Error)]
#[error("expected configmap/NAME or secret/NAME with a valid Kubernetes name")]
pub struct InvalidSource;

impl SourceId {
    /// A source in `namespace`, or with `None` in the workload's own.
    pub fn new(namespace: Option<&str>, kind: SourceKind, name: &str) -> Result<Self, InvalidSource> {
        Self::of(namespace, kind.into(), name)
    }

    /// The same for any origin.
    pub fn of(namespace: Option<&str>, origin: Origin, name: &str) -> Result<Self, InvalidSource> {
        if !is_object_name(name) || !namespace.is_none_or(is_namespace_name) {
            return Err(InvalidSource);
        }
        let text = match namespace {
            Some(namespace) => [namespace, origin.word(), name].join("/"),
            None => [origin.word(), name].join("/"),
        };
        Ok(Self { text, origin })
    }

    /// The source with its namespace spelled out, given that of the workload.
    pub fn within(&self, namespace: &str) -> Result<Self, InvalidSource> {
        Self::of(self.namespace().or(Some(namespace)), self.origin, self.name())
    }

    /// The source's kind. A SecretProviderClass counts as a Secret.
    pub fn kind(&self) -> SourceKind {
        self.origin.kind()
    }

    /// What the source is.
    pub fn origin(&self) -> Origin {
        self.origin
    }

    pub(crate) fn is_class(&self) -> bool {
        self.origin == Origin::SecretProviderClass
    }

    /// The object's name.
    pub fn name(&self) -> &str {
        self.text.get(self.name_start()..).unwrap_or_default()
    }

    /// The namespace, unless it is the workload's own.
    pub fn namespace(&self) -> Option<&str> {
        self.text.get(..self.name_start().checked_sub(self.origin.word().len() + "//".len())?)
    }

    /// Its kind and name, which its replicas in other namespaces share.
    pub fn without_namespace(&self) -> &str {
        self.text.get(self.namespace().map_or(0, |namespace| namespace.len() + 1)..).unwrap_or_default()
    }

    fn name_start(&self) -> usize {
        self.text.bytes().rposition(|byte| byte == b'/').map_or(0, |slash| slash + 1)
    }

    /// The source as it is written.
    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// Drops the namespace if it is `own`, so that one object has one spelling.
    pub(crate) fn seen_from(mut self, own: &str) -> Self {
        if self.namespace() == Some(own) {
            self.text = [self.origin.word(), self.name()].join("/");
        }
        self
    }
}

impl FromStr for SourceId {
    type Err = InvalidSource;

    fn from_str(text: &str) -> Result<Self, InvalidSource> {
        let mut parts = text.rsplitn(3, '/');
        let name = parts.next().ok_or(InvalidSource)?;
        let origin = parts.next().and_then(Origin::from_word).ok_or(InvalidSource)?;
        Self::of(parts.next(), origin, name)
    }
}

impl TryFrom<String> for SourceId {
    type Error = InvalidSource;

    fn try_from(text: String) -> Result<Self, InvalidSource> {
        text.parse()
    }
}

impl From<SourceId> for String {
    fn from(source: SourceId) -> Self {
        source.text
    }
}

impl fmt::Display for SourceId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.text)
    }
}

/// An RFC 1123 subdomain, which ConfigMaps and Secrets are named by.
pub(crate) fn is_object_name(name: &str) -> bool {
    name.len() <= 253 && name.split('.').all(is_label)
}

/// Whether this is an RFC 1123 label, which namespaces are named by.
pub fn is_namespace_name(name: &str) -> bool {
    name.len() <= 63 && is_label(name)
}

fn is_label(label: &str) -> bool {
    !label.is_empty()
        && !label.starts_with('-')
        && !label.ends_with('-')
        && label.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case::local("ConfigMap/app.v1", "configmap/app.v1", None)]
    #[case::foreign("infra/SECRET/ca", "infra/secret/ca", Some("infra"))]
    #[case::own_namespace("shop/secret/ca", "secret/ca", None)]
    #[case::namespace_named_like_a_kind("secret/secret/secret", "secret/secret/secret", Some("secret"))]
    fn a_source_has_one_spelling(#[case] text: &str, #[case] spelling: &str, #[case] namespace: Option<&str>) {
        let source = text.parse::<SourceId>().unwrap().seen_from("shop");
        assert_eq!((source.as_str(), source.namespace()), (spelling, namespace));
    }

    #[rstest]
    fn a_text_with_an_invalid_part_is_no_source(
        #[values(
            "",
            "app",
            "pod/app",
            "secret/",
            "secret/App",
            "secret/..",
            "secret/a?b",
            "secret/-a",
            "a/b/secret/c",
            "a.b/secret/c",
            "/secret/c"
        )]
        text: &str,
    ) {
        assert!(text.parse::<SourceId>().is_err());
    }

    #[test]
    fn a_name_has_at_most_253_characters() {
        assert!(is_object_name(&"a".repeat(253)));
        assert!(!is_object_name(&"a".repeat(254)));
    }
}
