//! `restamp render`: stamps manifests with the policy's own core, and no cluster.

use std::{io::Write, path::Path};

use anyhow::{Context, Result, bail, ensure};
use restamp_policy::{settings::Settings, source::SourceId};
use serde_json::Value;

pub use crate::{admission::Remark, owner::Owner};
use crate::{
    admission::{Admission, Admitted},
    manifest::{self, Manifest, Packed, Reader},
    scope::Scopes,
};

/// What stamps and remarks may add. One pattern can give a short workload hundreds of stamps.
const MAX_ADDED_BYTES: usize = 256 << 20;

/// The settings in a file: a map of them, or a ClusterAdmissionPolicy.
pub fn read_settings(path: &Path) -> Result<Value> {
    let mut documents = Reader::default().documents(path)?;
    if let Some(policy) = documents.iter().position(|(_, document)| document["kind"] == "ClusterAdmissionPolicy") {
        let (origin, policy) = documents.swap_remove(policy);
        documents = vec![(origin, policy["spec"]["settings"].clone())];
    }
    match documents.as_slice() {
        [] => Ok(Value::Null),
        [(origin, settings)] => {
            Settings::from_json(settings).with_context(|| origin.to_string())?;
            Ok(settings.clone())
        }
        [_, (origin, _), ..] => bail!("{origin}: the settings must be one document"),
    }
}

/// Stamped manifests in the order to apply them, still packed.
#[derive(Default)]
pub struct Stamped {
    manifests: Vec<(u8, Packed)>,
    /// What there is to say about them.
    pub remarks: Vec<Remark>,
    /// How many of them are workloads.
    pub workloads: usize,
    /// How many of the workloads have stamps.
    pub with_stamps: usize,
    /// The first workload that lacks the stamp of a Secret beside it, for want of the digest key, with that Secret.
    pub unkeyed: Option<(String, SourceId)>,
}

impl Stamped {
    /// Stamps the workloads from the sources beside them. Objects with no namespace count as in `namespace`.
    pub fn new(manifests: Vec<Packed>, settings: &Value, namespace: &str) -> Result<Self> {
        let mut admission = Admission::new(&manifests, settings, namespace)?;
        let mut stamped = Self { manifests: Vec::with_capacity(manifests.len()), ..Self::default() };
        let mut added_bytes = 0;
        for packed in manifests {
            let mut manifest = packed.unpack();
            let Admitted { remarks, has_stamps, unkeyed_secret } = admission.admit(&mut manifest)?;
            stamped.unkeyed = stamped.unkeyed.or(unkeyed_secret.map(|secret| (manifest.to_string(), secret)));
            stamped.workloads += usize::from(manifest.template_pointer(settings).is_some());
            stamped.with_stamps += usize::from(has_stamps);
            let (order, repacked) = (apply_order(&manifest), manifest.pack());
            added_bytes += repacked.bytes().saturating_sub(packed.bytes());
            added_bytes += remarks.iter().map(|remark| remark.text().len()).sum::<usize>();
            ensure!(
                added_bytes <= MAX_ADDED_BYTES,
                "stamps and warnings add more than the limit of {} MiB",
                MAX_ADDED_BYTES >> 20
            );
            stamped.manifests.push((order, repacked));
            stamped.remarks.extend(remarks);
        }
        stamped.manifests.sort_by_key(|(order, _)| *order);
        Ok(stamped)
    }

    /// Makes `owner` the controller of them all.
    pub fn give_to(&mut self, owner: &Owner, namespace: &str) -> Result<()> {
        let scopes = Scopes::among(self.manifests.iter().map(|(_, packed)| packed.unpack()));
        for (_, packed) in &mut self.manifests {
            let mut manifest = packed.unpack();
            let caveat = owner.adopt(&mut manifest, &scopes, namespace).with_context(|| manifest.to_string())?;
            self.remarks.extend(caveat.map(|caveat| Remark::Warning(format!("{manifest}: {caveat}"))));
            *packed = manifest.pack();
        }
        Ok(())
    }

    /// Writes the manifests.
    pub fn write_yaml(&self, output: &mut dyn Write) -> Result<()> {
        manifest::write_yaml(self.manifests.iter().map(|(_, packed)| packed.unpack().object), output)
    }
}

/// The policy reads sources from the cluster, so they must be there before their workloads.
fn apply_order(manifest: &Manifest) -> u8 {
    match (manifest.group(), manifest.kind()) {
        ("", "Namespace") => 0,
        // A token Secret is deleted if its account does not exist yet.
        ("", "ServiceAccount") => 1,
        ("", "ConfigMap" | "Secret") => 2,
        _ => 3,
    }
}
