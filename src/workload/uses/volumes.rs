//! Uses through volumes, where `items` and `subPath` mounts narrow what the pods see.

use std::collections::{BTreeMap, BTreeSet};

use super::{Reference, Typed, Use, Uses};
use crate::{
    model::{errors::InvalidWorkload, json::Json, source::Origin},
    workload::template::maps_in,
};

const SECRETS_STORE_DRIVER: &str = "secrets-store.csi.k8s.io";

/// Each subPath is tried on each source of a volume. Past this many pairs all that the volume has
/// counts, which keeps the work linear.
const MAX_PAIRS: usize = 4096;

/// One source's share of a volume.
struct Part<'a> {
    reference: Reference<'a>,
    /// Keys with their paths. Empty if every key is a file of its own name.
    items: Vec<(String, String)>,
}

/// How a volume is mounted.
#[derive(Default)]
struct Mounts {
    /// The literal subPaths.
    sub_paths: BTreeSet<String>,
    /// Whether another mount may show more than those.
    shows_more: bool,
}

pub fn add(uses: &mut Uses, spec: &Json, containers: &[Json]) -> Result<(), InvalidWorkload> {
    let mut all_mounts = mounts(containers)?;
    for volume in maps_in(spec, "volumes")?.iter() {
        let parts = parts(volume)?;
        let mounts = volume.text_at(&["name"]).and_then(|name| all_mounts.remove(&name));
        let Mounts { sub_paths, shows_more } = mounts.unwrap_or_default();
        let shows_only_files = !shows_more && !sub_paths.is_empty() && are_files(&sub_paths, &parts);
        // Among several projections, a file may come from any.
        let has_one_source = volume.find(&["projected", "sources", "1"]).is_none();
        for part in parts {
            let needs_files = has_one_source && part.reference.is_required && part.items.is_empty();
            let usage = add_part(uses, part, Some(&sub_paths).filter(|_| shows_only_files));
            if needs_files {
                usage.mounted_files.extend(sub_paths.iter().filter(|path| is_key(path)).cloned());
            }
        }
    }
    Ok(())
}

fn add_part<'u>(uses: &'u mut Uses, part: Part, visible_files: Option<&BTreeSet<String>>) -> &'u mut Use {
    let keys: Vec<&str> = part.items.iter().map(|(key, _)| key.as_str()).collect();
    let usage = uses.add(&part.reference, None, &keys);
    if part.items.is_empty() {
        match visible_files {
            Some(files) => files.iter().filter(|file| is_key(file)).for_each(|key| usage.see(key)),
            None => usage.see_all(),
        }
    }
    for (key, path) in part.items {
        if visible_files.is_none_or(|files| files.contains(&path)) {
            usage.see(&key);
        }
    }
    usage
}

/// Whether every subPath is certain to be a single file of the volume.
fn are_files(sub_paths: &BTreeSet<String>, parts: &[Part]) -> bool {
    let (mut item_paths, mut directories) = (BTreeSet::<&str>::new(), BTreeSet::<&str>::new());
    item_paths.extend(parts.iter().flat_map(|part| &part.items).map(|(_, path)| path.as_str()));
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

fn mounts(containers: &[Json]) -> Result<BTreeMap<String, Mounts>, InvalidWorkload> {
    let mut mounts: BTreeMap<String, Mounts> = BTreeMap::new();
    for container in containers {
        for mount in Typed::at(container, "volumeMounts").items()? {
            let sub_path = clean(&mount.field("subPath").text()?);
            let is_literal = !sub_path.is_empty() && mount.field("subPathExpr").text()?.is_empty();
            let of_volume = mounts.entry(mount.field("name").text()?.into()).or_default();
            of_volume.sub_paths.extend(is_literal.then_some(sub_path));
            of_volume.shows_more |= !is_literal;
        }
    }
    Ok(mounts)
}

fn parts<'a>(volume: &Json<'a>) -> Result<Vec<Part<'a>>, InvalidWorkload> {
    let mut references = vec![
        Typed::at(volume, "configMap").reference(Origin::ConfigMap, "name")?,
        Typed::at(volume, "secret").reference(Origin::Secret, "secretName")?,
        class(Typed::at(volume, "csi")),
    ];
    for projection in maps_in(&volume.get("projected"), "sources")?.iter() {
        references.push(Typed::at(projection, "configMap").reference(Origin::ConfigMap, "name")?);
        references.push(Typed::at(projection, "secret").reference(Origin::Secret, "name")?);
    }
    let mut parts = Vec::new();
    for reference in references.into_iter().flatten() {
        let mut items = Vec::new();
        for item in reference.fields.field("items").items()? {
            items.push((item.field("key").text()?.into(), clean(&item.field("path").text()?)));
        }
        parts.push(Part { reference, items });
    }
    Ok(parts)
}

/// A class is never required: only its pods tell whether it exists.
fn class(csi: Typed<'_>) -> Option<Reference<'_>> {
    let name = csi.field("volumeAttributes").field("secretProviderClass").value.as_str()?;
    let is_of_the_store = csi.field("driver").value.as_str()? == SECRETS_STORE_DRIVER;
    is_of_the_store.then_some(Reference { origin: Origin::SecretProviderClass, name, is_required: false, fields: csi })
}
