//! The policy's settings.

mod live;

use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

pub use super::kinds::Restart;
use super::{
    json::{Fields, ValueExt},
    kinds::{self, Kind},
    selector::Selector,
    source::{Origin, SourceId, SourceKind, is_namespace_name},
};

/// The name of every setting.
pub const NAMES: [&str; 23] = [
    "track",
    "stamp",
    "envToken",
    "fingerprint",
    "refreshStamps",
    "onMissingSource",
    "onLookupFailure",
    "hold",
    "dialects",
    "sourceKinds",
    "sharedNamespaces",
    "workloads",
    "secretDigest",
    "secretDigestKey",
    "settingsFrom",
    "rollout",
    "watchedNamespaces",
    "restart",
    "onSourceCreated",
    "onSourceDeleted",
    "sourceSelector",
    "pin",
    "pinning",
];

/// Validated settings.
#[derive(Clone, Debug)]
pub struct Settings {
    pub(crate) track: Track,
    pub(crate) stamp: Style,
    pub(crate) env_token: EnvToken,
    pub(crate) fingerprint: Basis,
    pub(crate) refresh_stamps: Refresh,
    pub(crate) on_missing_source: OnError,
    pub(crate) on_lookup_failure: OnError,
    pub(crate) hold: bool,
    pub(crate) dialects: Vec<Dialect>,
    pub(crate) source_kinds: Vec<Origin>,
    pub(crate) shared_namespaces: Vec<String>,
    pub(crate) workloads: Vec<Kind>,
    pub(crate) secret_digest: SecretDigest,
    pub(crate) secret_digest_key: Option<DigestKeyRef>,
    pub(crate) settings_from: Option<SourceId>,
    pub(crate) rollout: Rollout,
    /// Where a watcher releases paced changes. `None` for everywhere.
    pub(crate) watched_namespaces: Option<Vec<String>>,
    /// The default mechanism, by the name of a built-in kind.
    pub(crate) restart: Vec<(String, Restart)>,
    pub(crate) on_source_created: OnEvent,
    pub(crate) on_source_deleted: OnEvent,
    pub(crate) source_selector: Selector,
    pub(crate) pin: Pin,
    pub(crate) pinning: Option<Pinning>,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Track {
    Annotated,
    All,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Style {
    Annotation,
    Env,
    Combined,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
#[serde(rename_all = "camelCase")]
pub(crate) enum EnvToken {
    Digest,
    Readable,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Basis {
    Content,
    ResourceVersion,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
#[serde(rename_all = "camelCase")]
pub(crate) enum SecretDigest {
    Keyed,
    Plain,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Refresh {
    OnEdit,
    OnChange,
    Always,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
#[serde(rename_all = "camelCase")]
pub(crate) enum OnError {
    Warn,
    Reject,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Dialect {
    Fabric8,
    Reloader,
    Wave,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Rollout {
    Immediate,
    Paced,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
#[serde(rename_all = "camelCase")]
pub(crate) enum OnEvent {
    Roll,
    Ignore,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Pin {
    None,
    ConfigMaps,
}

/// Says that a rule sends pinned Pods to the policy, and that a watcher makes copies.
#[derive(Clone, Debug)]
pub(crate) struct Pinning {
    pub lease_namespace: String,
    pub lease_name: String,
    pub secrets: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct DigestKeyRef {
    pub secret: SourceId,
    pub key: String,
}

/// Why settings are refused.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct SettingsError(String);

impl Default for Settings {
    fn default() -> Self {
        Self {
            track: Track::Annotated,
            stamp: Style::Annotation,
            env_token: EnvToken::Digest,
            fingerprint: Basis::Content,
            refresh_stamps: Refresh::OnEdit,
            on_missing_source: OnError::Warn,
            on_lookup_failure: OnError::Warn,
            hold: false,
            dialects: vec![Dialect::Fabric8, Dialect::Reloader, Dialect::Wave],
            source_kinds: vec![Origin::ConfigMap, Origin::Secret],
            shared_namespaces: Vec::new(),
            workloads: Vec::new(),
            secret_digest: SecretDigest::Keyed,
            secret_digest_key: None,
            settings_from: None,
            rollout: Rollout::Immediate,
            watched_namespaces: None,
            restart: Vec::new(),
            on_source_created: OnEvent::Roll,
            on_source_deleted: OnEvent::Roll,
            source_selector: Selector::default(),
            pin: Pin::None,
            pinning: None,
        }
    }
}

impl Settings {
    /// Reads settings from JSON. Whatever is absent or `null` has its default.
    pub fn from_json(values: &Value) -> Result<Self, SettingsError> {
        let mut settings = Self::default();
        as_map(values)?.iter().try_for_each(|(name, value)| settings.set(name, value))?;
        Ok(settings)
    }

    /// The ConfigMap that `settingsFrom` names.
    pub fn settings_from(&self) -> Option<&SourceId> {
        self.settings_from.as_ref()
    }

    pub(crate) fn is_watched(&self, namespace: &str) -> bool {
        self.watched_namespaces.as_ref().is_none_or(|watched| watched.iter().any(|name| name == namespace))
    }

    /// Changes one setting. `null` leaves it as it is.
    pub fn set(&mut self, name: &str, value: &Value) -> Result<(), SettingsError> {
        if !NAMES.contains(&name) {
            return Err(SettingsError(format!("unknown setting {name:?}; the settings are {}", NAMES.join(", "))));
        }
        if value.is_null() {
            return Ok(());
        }
        self.assign(name, value).map_err(|cause| SettingsError(format!("setting {name}: {cause}")))
    }

    fn assign(&mut self, name: &str, value: &Value) -> Result<(), String> {
        match name {
            "track" => self.track = choice(value)?,
            "stamp" => self.stamp = choice(value)?,
            "envToken" => self.env_token = choice(value)?,
            "fingerprint" => self.fingerprint = choice(value)?,
            "refreshStamps" => self.refresh_stamps = choice(value)?,
            "onMissingSource" => self.on_missing_source = choice(value)?,
            "onLookupFailure" => self.on_lookup_failure = choice(value)?,
            "hold" => self.hold = boolean(value)?,
            "dialects" => self.dialects = list(value, choice)?,
            "sourceKinds" => self.source_kinds = list(value, choice)?,
            "sharedNamespaces" => self.shared_namespaces = list(value, namespace)?,
            "workloads" => self.workloads = list(value, workload_kind)?,
            "secretDigest" => self.secret_digest = choice(value)?,
            "secretDigestKey" => self.secret_digest_key = Some(digest_key(value)?),
            "settingsFrom" => {
                let [namespace, name] = text_fields(value, ["namespace", "name"])?;
                self.settings_from = Some(source(namespace, SourceKind::ConfigMap, name)?);
            }
            "rollout" => self.rollout = choice(value)?,
            "watchedNamespaces" => self.watched_namespaces = Some(list(value, namespace)?),
            "restart" => self.restart = restarts(value)?,
            "onSourceCreated" => self.on_source_created = choice(value)?,
            "onSourceDeleted" => self.on_source_deleted = choice(value)?,
            "sourceSelector" => {
                let selector = value.as_str().and_then(Selector::parse);
                self.source_selector = selector.ok_or_else(|| format!("expected a label selector, not {value}"))?;
            }
            "pin" => self.pin = choice(value)?,
            "pinning" => self.pinning = Some(pinning(value)?),
            _ => return Err("unknown setting".to_owned()),
        }
        Ok(())
    }
}

fn as_map(values: &Value) -> Result<&Fields, SettingsError> {
    match values {
        Value::Object(_) | Value::Null => Ok(values.fields()),
        _ => Err(SettingsError("the settings must be a map from names to values".to_owned())),
    }
}

/// A value of another type is looked up as text too, so that the error lists the choices.
fn choice<T: DeserializeOwned>(value: &Value) -> Result<T, String> {
    T::deserialize(Value::from(value.text())).map_err(|error| error.to_string().replacen("variant", "value", 1))
}

fn boolean(value: &Value) -> Result<bool, String> {
    value.as_bool().ok_or_else(|| format!("expected true or false, not {value}"))
}

fn list<T>(value: &Value, item: fn(&Value) -> Result<T, String>) -> Result<Vec<T>, String> {
    value.as_array().ok_or_else(|| format!("expected a list, not {value}"))?.iter().map(item).collect()
}

fn text_fields<'a, const N: usize>(value: &'a Value, names: [&str; N]) -> Result<[&'a str; N], String> {
    let error = |what: String| format!("{what}; expected the text fields {}", names.join(", "));
    let fields = value.as_object().ok_or_else(|| error(format!("{value} is not a map")))?;
    if let Some(unknown) = fields.keys().find(|key| !names.contains(&key.as_str())) {
        return Err(error(format!("unknown field {unknown:?}")));
    }
    let mut texts = [""; N];
    for (text, name) in texts.iter_mut().zip(names) {
        *text = fields.get(name).and_then(Value::as_str).ok_or_else(|| error(format!("no {name}")))?;
    }
    Ok(texts)
}

fn namespace(value: &Value) -> Result<String, String> {
    let name = value.as_str().filter(|name| is_namespace_name(name));
    name.map(String::from).ok_or_else(|| format!("{value} is not a valid namespace name"))
}

fn source(namespace: &str, kind: SourceKind, name: &str) -> Result<SourceId, String> {
    SourceId::new(Some(namespace), kind, name)
        .map_err(|_| format!("namespace {namespace:?} and name {name:?} must be valid Kubernetes names"))
}

fn digest_key(value: &Value) -> Result<DigestKeyRef, String> {
    let [namespace, name, key] = text_fields(value, ["namespace", "name", "key"])?;
    if key.is_empty() {
        return Err("key must name one of the Secret's keys".to_owned());
    }
    Ok(DigestKeyRef { secret: source(namespace, SourceKind::Secret, name)?, key: key.to_owned() })
}

fn pinning(value: &Value) -> Result<Pinning, String> {
    let mut lease = value.clone();
    let secrets = lease.as_object_mut().and_then(|fields| fields.remove("secrets")).filter(|value| !value.is_null());
    let [namespace, name] = text_fields(&lease, ["leaseNamespace", "leaseName"])?;
    // A Lease is named by the same rule as a ConfigMap.
    source(namespace, SourceKind::ConfigMap, name)?;
    let secrets = secrets.as_ref().map_or(Ok(false), boolean)?;
    Ok(Pinning { lease_namespace: namespace.to_owned(), lease_name: name.to_owned(), secrets })
}

fn workload_kind(value: &Value) -> Result<Kind, String> {
    let [group, kind, template_path] = text_fields(value, ["group", "kind", "templatePath"])?;
    Kind::custom(group, kind, template_path)
}

fn restarts(value: &Value) -> Result<Vec<(String, Restart)>, String> {
    let by_kind = value.as_object().ok_or_else(|| format!("expected a map such as {{CronJob: job}}, not {value}"))?;
    let row = |(kind, value): (&String, &Value)| {
        let restart = choice(value)?;
        if kinds::built_in_named(kind).is_some_and(|kind| kind.can(restart)) {
            Ok((kind.clone(), restart))
        } else {
            Err(format!("{kind:?} is not a built-in kind that can restart by {value}"))
        }
    };
    by_kind.iter().filter(|(_, value)| !value.is_null()).map(row).collect()
}
