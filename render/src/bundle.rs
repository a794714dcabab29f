//! The ConfigMaps and Secrets among some manifests, standing in for a cluster.

use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow, bail};
use base64::{Engine, engine::general_purpose::STANDARD};
use restamp_policy::{
    Cluster, Content, LookupError,
    pattern::UNLISTED_TYPES,
    source::{Origin, SourceId, SourceKind},
};
use serde_json::{Map, Value, json};

use crate::{go_base64, manifest::Manifest};

/// A manifest's kind, if it is a source.
pub fn source_kind(manifest: &Manifest) -> Option<SourceKind> {
    SourceKind::ALL.into_iter().find(|kind| manifest.group().is_empty() && kind.api_kind() == manifest.kind())
}

/// A source as the API server would return it, with `stringData` folded into `data`.
pub fn as_stored(manifest: &Manifest) -> Result<Value> {
    let object = &manifest.object;
    let fields = || -> Result<(Map<String, Value>, Map<String, Value>)> {
        if source_kind(manifest) != Some(SourceKind::Secret) {
            return Ok((
                values(object, "data", |text| Ok(text.to_owned()))?,
                values(object, "binaryData", tidy_base64)?,
            ));
        }
        let mut data = values(object, "data", tidy_base64)?;
        data.extend(values(object, "stringData", |text| Ok(STANDARD.encode(text)))?);
        Ok((data, Map::new()))
    };
    let (data, binary_data) = fields().with_context(|| manifest.to_string())?;
    let mut stored = json!({"kind": manifest.kind(), "metadata": {"name": manifest.name()}});
    (stored["data"], stored["binaryData"]) = (data.into(), binary_data.into());
    for field in ["annotations", "labels"].into_iter().filter(|field| !object["metadata"][field].is_null()) {
        // An unquoted `true` counts as "true", as it does on a workload.
        let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
        let values = object["metadata"][field].as_object().into_iter().flatten();
        stored["metadata"][field] = values.map(|(key, value)| (key, text(value))).collect();
    }
    for field in ["immutable", "type"].into_iter().filter(|field| !object[field].is_null()) {
        stored[field] = object[field].clone();
    }
    Ok(stored)
}

fn values(
    object: &Value,
    field: &str,
    convert: fn(&str) -> Result<String, &'static str>,
) -> Result<Map<String, Value>> {
    let values = match &object[field] {
        Value::Null => return Ok(Map::new()),
        Value::Object(values) => values,
        _ => bail!("{field} must be a map"),
    };
    let entry = |(key, value): (&String, &Value)| {
        let text = if value.is_null() { Ok("") } else { value.as_str().ok_or("must be text; quote it") };
        let text = text.and_then(convert).map_err(|cause| anyhow!("the value of {key:?} in {field} {cause}"))?;
        Ok((key.clone(), text.into()))
    };
    values.iter().map(entry).collect()
}

fn tidy_base64(text: &str) -> Result<String, &'static str> {
    go_base64::decode(text).map(|bytes| STANDARD.encode(bytes)).ok_or("is not base64")
}

struct Source {
    json: Box<[u8]>,
    is_listed: bool,
}

type Place = (SourceKind, Box<str>, Box<str>);

/// Answers the policy's look-ups from manifests. What they lack may well exist in the cluster.
pub struct Bundle {
    sources: BTreeMap<Place, Source>,
    settings_config_map: Option<Place>,
}

impl Bundle {
    /// One with no source yet.
    pub fn new(settings_from: Option<&SourceId>) -> Self {
        let settings_config_map =
            settings_from.map(|source| place(source.kind(), source.namespace().unwrap_or_default(), source.name()));
        Self { sources: BTreeMap::new(), settings_config_map }
    }

    /// Takes the manifest if it is a source. Of two with one name the later counts, as under `kubectl apply`.
    pub fn add(&mut self, manifest: &Manifest, default_namespace: &str) -> Result<()> {
        if let Some(kind) = source_kind(manifest) {
            let place = place(kind, manifest.namespace_or(default_namespace), manifest.name());
            let json = serde_json::to_vec(&as_stored(manifest)?)?.into();
            self.sources.insert(place, Source { json, is_listed: !UNLISTED_TYPES.contains(&manifest.text("/type")) });
        }
        Ok(())
    }

    /// Whether it holds a source, as a workload in `namespace` names it.
    pub(crate) fn has(&self, source: &SourceId, namespace: &str) -> bool {
        let place = place(source.kind(), source.namespace().unwrap_or(namespace), source.name());
        source.origin() != Origin::SecretProviderClass && self.sources.contains_key(&place)
    }
}

impl Cluster for Bundle {
    fn get(&mut self, kind: SourceKind, namespace: &str, name: &str) -> Result<Option<Content>, LookupError> {
        let place = place(kind, namespace, name);
        match self.sources.get(&place) {
            // Live settings that are not at hand override nothing, rather than hold everything.
            None if self.settings_config_map != Some(place) => Err(LookupError::NotAtHand),
            found => found.map(|source| Content::parse(&source.json, kind)).transpose(),
        }
    }

    fn list_names(&mut self, kind: SourceKind, namespace: &str) -> Result<Vec<String>, LookupError> {
        let sources = self.sources.range(place(kind, namespace, "")..);
        let sources = sources.take_while(|(place, _)| place.0 == kind && *place.1 == *namespace);
        Ok(sources.filter(|(_, source)| source.is_listed).map(|(place, _)| place.2.to_string()).collect())
    }
}

fn place(kind: SourceKind, namespace: &str, name: &str) -> Place {
    (kind, namespace.into(), name.into())
}
