//! The policy's only view of the world outside the request.

use k8s_openapi::api::coordination::v1::Lease;
use serde_json::Value;

use crate::model::{
    content::Content,
    errors::LookupError,
    fingerprint::{sha256_hex, short},
    lease::{self, NoCopier},
    settings::{Basis, Pinning, Settings},
    source::{SourceId, SourceKind},
    text::Cause,
    warning::Warning,
};

/// A way to read sources: Kubewarden's host, or a bundle of manifests.
pub trait Cluster {
    /// The source as it is now, or `None` if it is certain not to exist.
    fn get(&mut self, kind: SourceKind, namespace: &str, name: &str) -> Result<Option<Content>, LookupError>;

    /// The names of a namespace's objects. The answer may lag behind [`Cluster::get`].
    fn list_names(&mut self, kind: SourceKind, namespace: &str) -> Result<Vec<String>, LookupError>;

    /// A namespace's SecretProviderClassPodStatus objects.
    fn list_class_statuses(&mut self, _namespace: &str) -> Result<Vec<Value>, LookupError> {
        Err(LookupError::NotAtHand)
    }

    /// A Lease, or `None` if it is certain not to exist.
    fn get_lease(&mut self, _namespace: &str, _name: &str) -> Result<Option<Lease>, LookupError> {
        Err(LookupError::NotAtHand)
    }
}

type Found = Result<Option<Content>, LookupError>;

/// The cluster, as seen from a workload's namespace.
pub struct Reader<'a> {
    cluster: &'a mut dyn Cluster,
    pub namespace: &'a str,
    kept: Vec<(SourceId, Found)>,
}

impl<'a> Reader<'a> {
    pub fn new(cluster: &'a mut dyn Cluster, namespace: &'a str) -> Self {
        Self { cluster, namespace, kept: Vec::new() }
    }

    /// The settings under their live overrides. If those are unusable, the static ones stand in, and
    /// show nothing of any content: the live ones may forbid that.
    pub fn live_settings(&mut self, mut settings: Settings) -> (Settings, Option<Warning>) {
        let Some(config_map) = settings.settings_from.clone() else {
            return (settings, None);
        };
        let live = match self.get_and_keep(&config_map) {
            Ok(Some(content)) => settings.overridden_by(&content).map_err(|error| Cause::new(&error)),
            Ok(None) => return (settings, None),
            Err(error) => Err(Cause::new(&error)),
        };
        match live {
            Ok(live) => (live, None),
            Err(cause) => {
                settings.fingerprint = Basis::ResourceVersion;
                (settings, Some(Warning::UnusableSettings(config_map, cause)))
            }
        }
    }

    /// A short name for the settings in force: this release's, the static ones and the live ones.
    pub fn settings_id(&self, static_text: &str, settings: &Settings) -> String {
        let live = match settings.settings_from.as_ref().zip(self.kept.first()) {
            Some((config_map, (_, Ok(Some(content))))) => content.version(config_map).unwrap_or_default(),
            Some((_, (_, Err(_)))) => "unreadable".to_owned(),
            _ => String::new(),
        };
        short(sha256_hex([env!("CARGO_PKG_VERSION"), static_text, &live]))
    }

    /// Reads an object that the settings name. The workload may track it too, and shares this read.
    pub fn get_and_keep(&mut self, object: &SourceId) -> Found {
        let found = self.get(object);
        self.kept.push((object.clone().seen_from(self.namespace), found.clone()));
        found
    }

    /// The objects that were read on the settings' behalf.
    pub fn kept(&self) -> impl Iterator<Item = &SourceId> {
        self.kept.iter().map(|(object, _)| object)
    }

    pub fn get(&mut self, source: &SourceId) -> Found {
        match self.kept.iter().find(|(object, _)| object == source) {
            Some((_, found)) => found.clone(),
            None => self.cluster.get(source.kind(), source.namespace().unwrap_or(self.namespace), source.name()),
        }
    }

    /// Whether a watcher makes copies in the namespace. `None` where there is no cluster to ask.
    pub fn find_copier(&mut self, pinning: &Pinning, now: Option<i64>) -> Option<Result<(), NoCopier>> {
        Some(match self.cluster.get_lease(&pinning.lease_namespace, &pinning.lease_name) {
            Ok(Some(found)) => lease::check(&found, self.namespace, now),
            Ok(None) => Err(NoCopier::NoWatcher),
            Err(LookupError::NotAtHand) => return None,
            Err(_) => Err(NoCopier::Unreadable),
        })
    }

    pub fn list_names(&mut self, kind: SourceKind) -> Result<Vec<String>, LookupError> {
        self.cluster.list_names(kind, self.namespace)
    }

    pub fn list_class_statuses(&mut self) -> Result<Vec<Value>, LookupError> {
        self.cluster.list_class_statuses(self.namespace)
    }
}
