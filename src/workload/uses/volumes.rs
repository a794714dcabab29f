//! Uses through volumes, where `items` and `subPath` mounts narrow what the pods see.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::{
    CSIVolumeSource, ConfigMapProjection, ConfigMapVolumeSource, SecretProjection, SecretVolumeSource, VolumeMount,
};
use serde_json::Value;

use super::{Reference, Use, Uses, typed};
use crate::{
    model::{errors::InvalidWorkload, json::ValueExt, source::Origin},
    workload::template::maps_in,
};

const SECRETS_STORE_DRIVER: &str = "secrets-store.csi.k8s.io";

/// Each subPath is tried on each source of a volume. Past this many pairs all that the volume has
/// counts, which keeps the work linear.
const MAX_PAIRS: usize = 4096;

/// How a volume is mounted.
#[derive(Default)]
struct Mounts {
    /// The literal subPaths.
    sub_paths: BTreeSet<String>,
    /// Whether another mount may show more than those.
    shows_more: bool,
}

pub fn add(uses: &mut Uses, spec: &Value, containers: &[&Value]) -> Result<(), InvalidWorkload> {
    let mut all_mounts = mounts(containers)?;
    for volume in maps_in(spec, "volumes")? {
        let parts = parts(volume)?;
        let mounts = volume.text_at(&["name"]).and_then(|name| all_mounts.remove(name));
        let Mounts { sub_paths, shows_more } = mounts.unwrap_or_default();
        let shows_only_files = !shows_more && !sub_paths.is_empty() && are_files(&sub_paths, &parts);
        // Among several projections, a file may come from any.
        let has_one_source = volume.at(&["projected", "sources"]).items().len() <= 1;
        for part in parts {
            let needs_files = has_one_source && part.is_required && part.items.is_empty();
            let usage = add_part(uses, part, Some(&sub_paths).filter(|_| shows_only_files));
            if needs_files {
                usage.mounted_files.extend(sub_paths.iter().filter(|path| is_key(path)).cloned());
            }
        }
    }
    Ok(())
}

fn add_part<'u>(uses: &'u mut Uses, part: Reference, visible_files: Option<&BTreeSet<String>>) -> &'u mut Use {
    let usage = uses.add(&part, None);
    if part.items.is_empty() {
        match visible_files {
            Some(files) => files.iter().filter(|file| is_key(file)).for_each(|key| usage.see(key)),
            None => usage.see_all(),
        }
    }
    for item in part.items {
        if visible_files.is_none_or(|files| files.contains(&item.path)) {
            usage.see(&item.key);
        }
    }
    usage
}

/// Whether every subPath is certain to be a single file of the volume.
fn are_files(sub_paths: &BTreeSet<String>, parts: &[Reference]) -> bool {
    let (mut item_paths, mut directories) = (BTreeSet::<&str>::new(), BTreeSet::<&str>::new());
    item_paths.extend(parts.iter().flat_map(|part| &part.items).map(|item| item.path.as_str()));
    directories.extend(item_paths.iter().filter_map(|path| Some(path.split_once('/')?.0)));
    let has_file_per_key = parts.iter().any(|part| part.items.is_empty());
    sub_paths.len().saturating_mul(parts.len().saturating_sub(1)) <= MAX_PAIRS
        && sub_paths.iter().all(|path| {
            item_paths.contains(path.as_str())
                || (has_file_per_key && is_key(path) && !directories.contains(path.as_str()))
        })
}

/// No key starts with `..`; the kubelet's own `..data` directory does.
fn is_key(path: &str) -> bool {
    !path.contains('/') && !path.starts_with("..")
}

fn clean(path: &str) -> String {
    path.split('/').filter(|step| !matches!(*step, "" | ".")).collect::<Vec<&str>>().join("/")
}

fn mounts(containers: &[&Value]) -> Result<BTreeMap<String, Mounts>, InvalidWorkload> {
    let mut mounts: BTreeMap<String, Mounts> = BTreeMap::new();
    for container in containers {
        for mount in typed::<Vec<VolumeMount>>(container, "volumeMounts")?.into_iter().flatten() {
            let sub_path = clean(&mount.sub_path.unwrap_or_default());
            let is_literal = !sub_path.is_empty() && mount.sub_path_expr.unwrap_or_default().is_empty();
            let of_volume = mounts.entry(mount.name).or_default();
            of_volume.sub_paths.extend(is_literal.then_some(sub_path));
            of_volume.shows_more |= !is_literal;
        }
    }
    Ok(mounts)
}

/// The sources that a volume is made of.
fn parts(volume: &Value) -> Result<Vec<Reference>, InvalidWorkload> {
    let mut parts = Vec::new();
    if let Some(ConfigMapVolumeSource { name, optional, items, .. }) = typed(volume, "configMap")? {
        parts.push(Reference::new(Origin::ConfigMap, name, optional, items));
    }
    if let Some(SecretVolumeSource { secret_name, optional, items, .. }) = typed(volume, "secret")? {
        parts.push(Reference::new(Origin::Secret, secret_name.unwrap_or_default(), optional, items));
    }
    parts.extend(typed(volume, "csi")?.and_then(class));
    for projection in maps_in(volume.at(&["projected"]), "sources")? {
        if let Some(ConfigMapProjection { name, optional, items }) = typed(projection, "configMap")? {
            parts.push(Reference::new(Origin::ConfigMap, name, optional, items));
        }
        if let Some(SecretProjection { name, optional, items }) = typed(projection, "secret")? {
            parts.push(Reference::new(Origin::Secret, name, optional, items));
        }
    }
    for item in parts.iter_mut().flat_map(|part| &mut part.items) {
        item.path = clean(&item.path);
    }
    Ok(parts)
}

/// A class is never required: only its pods tell whether it exists.
fn class(csi: CSIVolumeSource) -> Option<Reference> {
    let name = csi.volume_attributes?.remove("secretProviderClass")?;
    (csi.driver == SECRETS_STORE_DRIVER).then(|| Reference::new(Origin::SecretProviderClass, name, Some(true), None))
}
