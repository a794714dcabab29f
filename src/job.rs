//! A Job that someone creates from a CronJob has that one's pins, which may be behind their sources.
//!
//! Its creator is told. The Job is neither changed nor refused, since the newer version may be halted.

use crate::{
    host::{Cluster, Reader, Request},
    model::{
        content::Content,
        copy::{ABSENT, copy_of},
        json::ValueExt,
        keys::Selection,
        limits::MAX_SOURCES,
        settings::Settings,
        source::{SourceId, SourceKind, is_namespace_name},
        warning::{Warning, naming},
    },
    workload::{Template, Uses},
};

/// `kubectl create job --from` sets it. The CronJob controller does not, and would show a warning to nobody.
const INSTANTIATE: &str = "cronjob.kubernetes.io/instantiate";

/// `None` unless the request creates such a Job, and its pods would see other content than a source holds.
pub fn check_pins(request: &Request, settings: &Settings, cluster: &mut dyn Cluster) -> Option<Warning> {
    let (job, pinning) = (request.new_job()?, settings.pinning.as_ref()?);
    job.text_at(&["metadata", "annotations", INSTANTIATE])?;
    let namespace = request.namespace.as_deref().filter(|name| is_namespace_name(name))?;
    let template = Template::unchecked(job.at(&["spec", "template"]));
    let (pins, uses) = (template.pins(), Uses::of(&template).ok()?);
    let mut reader = Reader::new(cluster, namespace);
    let mut behind = Vec::new();
    for (source, version) in pins.iter().take(MAX_SOURCES) {
        let Some(usage) = uses.0.get(&(source.origin(), source.name().to_owned())) else { continue };
        let is_pinnable = source.kind() == SourceKind::ConfigMap || pinning.secrets;
        if is_pinnable && is_behind(source, version, &usage.selection, &mut reader) {
            behind.push(source.clone());
        }
    }
    naming(behind, Warning::JobIsBehind)
}

fn is_behind(source: &SourceId, version: &str, selection: &Selection, reader: &mut Reader) -> bool {
    let Ok(Some(live)) = reader.get(source) else { return false };
    if live.version(source).as_deref() == Some(version) {
        return false;
    }
    if version == ABSENT {
        return visible(&live, selection).next().is_some();
    }
    // Without a usable copy the pods get the live source. A key that they do not see never moves the pin.
    let Some(Ok(Some(copy))) = copy_of(source, version).map(|copy| reader.get(&copy)) else { return false };
    copy.is_copy_of(source, version) && visible(&copy, selection).ne(visible(&live, selection))
}

fn visible<'a>(content: &'a Content, selection: &'a Selection) -> impl Iterator<Item = (&'a String, &'a Vec<u8>)> {
    content.entries.iter().filter(|(key, _)| selection.includes(key)).map(|(key, datum)| (key, &datum.bytes))
}
