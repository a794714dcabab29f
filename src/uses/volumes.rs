//! Uses through volumes, where `items` and `subPath` mounts narrow what the pods see.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::{
    ConfigMapProjection, ConfigMapVolumeSource, KeyToPath, SecretProjection, SecretVolumeSource, VolumeMount,
};
use serde_json::Value;

use super::{Uses, typed};
use crate::{
    source::SourceKind,
    template::{Misshapen, maps_in},
};

/// Each subPath is tried on each source of a volume. Past this many pairs all that the volume has
/// counts, which keeps the work linear.
const MAX_PAIRS: usize = 4096;

/// One source's share of a volume.
struct Part {
    kind: SourceKind,
    name: String,
    optional: Option<bool>,
    /// Empty if every key is a file of its own name.
    items: Vec<KeyToPath>,
}

/// The literal subPaths that a volume is mounted through; `None` if a mount may show more.
type SubPaths = Option<BTreeSet<String>>;

pub fn add(uses: &mut Uses, spec: &Value, containers: &[&Value]) -> Result<(), Misshapen> {
    let mut mounts = mounts(containers)?;
    for volume in maps_in(spec, "volumes")? {
        let parts = parts(volume)?;
        let sub_paths = volume.get("name").and_then(Value::as_str).and_then(|name| mounts.remove(name)).flatten();
        let files = sub_paths.filter(|paths| are_files(paths, &parts));
        for part in parts {
            add_part(uses, part, files.as_ref());
        }
    }
    Ok(())
}

fn add_part(uses: &mut Uses, part: Part, visible_files: Option<&BTreeSet<String>>) {
    let usage = uses.entry(part.kind, part.name, part.optional);
    if part.items.is_empty() {
        match visible_files {
            Some(files) => files.iter().filter(|file| is_key(file)).for_each(|key| usage.see(key)),
            None => usage.see_all(),
        }
    }
    for item in part.items {
        if visible_files.is_none_or(|files| files.contains(&clean(&item.path))) {
            usage.see(&item.key);
        }
        if part.optional != Some(true) {
            usage.required_keys.insert(item.key);
        }
    }
}

/// Whether every subPath is certain to be a single file of the volume.
fn are_files(sub_paths: &BTreeSet<String>, parts: &[Part]) -> bool {
    let item_paths: BTreeSet<String> =
        parts.iter().flat_map(|part| &part.items).map(|item| clean(&item.path)).collect();
    let directories: BTreeSet<&str> = item_paths.iter().filter_map(|path| Some(path.split_once('/')?.0)).collect();
    let has_file_per_key = parts.iter().any(|part| part.items.is_empty());
    sub_paths.len().saturating_mul(parts.len().saturating_sub(1)) <= MAX_PAIRS
        && sub_paths.iter().all(|path| {
            item_paths.contains(path) || (has_file_per_key && is_key(path) && !directories.contains(path.as_str()))
        })
}

/// No key starts with `..`; the kubelet's own `..data` directory does.
fn is_key(path: &str) -> bool {
    !path.contains('/') && !path.starts_with("..")
}

fn clean(path: &str) -> String {
    path.split('/').filter(|step| !matches!(*step, "" | ".")).collect::<Vec<&str>>().join("/")
}

fn mounts(containers: &[&Value]) -> Result<BTreeMap<String, SubPaths>, Misshapen> {
    let mut mounts: BTreeMap<String, SubPaths> = BTreeMap::new();
    for container in containers {
        for mount in typed::<Vec<VolumeMount>>(container, "volumeMounts")?.into_iter().flatten() {
            let sub_path = clean(mount.sub_path.as_deref().unwrap_or_default());
            let is_literal = !sub_path.is_empty() && mount.sub_path_expr.is_none_or(|expression| expression.is_empty());
            match mounts.entry(mount.name).or_insert_with(|| Some(BTreeSet::new())) {
                Some(paths) if is_literal => _ = paths.insert(sub_path),
                paths => *paths = None,
            }
        }
    }
    Ok(mounts)
}

fn parts(volume: &Value) -> Result<Vec<Part>, Misshapen> {
    let mut parts = Vec::new();
    let mut add = |kind: SourceKind, name: String, optional: Option<bool>, items: Option<Vec<KeyToPath>>| {
        parts.push(Part { kind, name, optional, items: items.unwrap_or_default() });
    };
    if let Some(source) = typed::<ConfigMapVolumeSource>(volume, "configMap")? {
        add(SourceKind::ConfigMap, source.name, source.optional, source.items);
    }
    if let Some(source) = typed::<SecretVolumeSource>(volume, "secret")? {
        add(SourceKind::Secret, source.secret_name.unwrap_or_default(), source.optional, source.items);
    }
    for projection in maps_in(volume.get("projected").unwrap_or(&Value::Null), "sources")? {
        if let Some(source) = typed::<ConfigMapProjection>(projection, "configMap")? {
            add(SourceKind::ConfigMap, source.name, source.optional, source.items);
        }
        if let Some(source) = typed::<SecretProjection>(projection, "secret")? {
            add(SourceKind::Secret, source.name, source.optional, source.items);
        }
    }
    Ok(parts)
}
