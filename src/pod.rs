//! A Pod's way through the policy: its references are pointed at the copies that its pins name.
//!
//! Nothing is decided here, and no Pod is refused. Whatever goes wrong, it starts on the live source.

use serde::Deserialize;
use serde_json::Value;

use crate::{
    answer::Answer,
    host::{Cluster, Reader, Request},
    model::{
        copy::{ABSENT, copy_of},
        json::ValueExt,
        lease,
        limits::MAX_SOURCES,
        pins::{self, Pins},
        settings::{Pinning, Settings},
        source::{SourceId, SourceKind, is_namespace_name},
        text::Sources,
        warning::Warning,
    },
    workload::references,
};

/// `None` if the request does not create a Pod that has pins.
pub fn admit(request: &Request, settings: &Settings, cluster: &mut dyn Cluster) -> Option<Answer> {
    let (pod, pinning) = (request.new_pod()?, settings.pinning.as_ref()?);
    let pins = Pins::parse(pod.text_at(&["metadata", "annotations", pins::ANNOTATION])?);
    let namespace = request.namespace.as_deref().filter(|name| is_namespace_name(name))?;
    let mut pinner = Pinner { pod: pod.clone(), pinning, reader: Reader::new(cluster, namespace) };
    let unpinned = pins.iter().take(MAX_SOURCES).filter(|(source, version)| pinner.pin(source, version).is_none());
    let unpinned = Vec::from_iter(unpinned.map(|(source, _)| source.clone()));
    let warnings = Vec::from_iter((!unpinned.is_empty()).then_some(Warning::PodNotPinned(Sources(unpinned))));
    Some(Answer::with_object(Some(pinner.pod).filter(|pinned| pinned != pod), warnings))
}

struct Pinner<'a> {
    pod: Value,
    pinning: &'a Pinning,
    reader: Reader<'a>,
}

impl Pinner<'_> {
    /// `None` if the Pod stays on the live source.
    fn pin(&mut self, source: &SourceId, version: &str) -> Option<()> {
        let (mut is_named, mut is_optional, mut required_keys) = (false, true, Vec::new());
        self.visit(source, &mut |reference| {
            (is_named, is_optional) = (true, is_optional && reference.is_optional());
            required_keys.extend(reference.required_keys());
        });
        // So an annotation gives a Pod nothing but earlier content of what it could read anyway.
        if !is_named {
            return Some(());
        }
        let copy =
            copy_of(source, version).filter(|_| source.kind() == SourceKind::ConfigMap || self.pinning.secrets)?;
        if version == ABSENT {
            return is_optional.then(|| self.visit(source, &mut |reference| reference.rename(&copy)));
        }
        let (content, exists) = match self.reader.get(&copy).ok()? {
            Some(content) => (content, true),
            None => (self.reader.get(source).ok()??, false),
        };
        let is_usable = match exists {
            true => content.is_copy_of(source, version),
            false => content.version(source).as_deref() == Some(version) && self.is_copy_coming(),
        };
        if !is_usable || !required_keys.iter().all(|key| content.has(key)) {
            return None;
        }
        self.visit(source, &mut |reference| reference.point_at(&copy, &|key| content.has(key)));
        Some(())
    }

    /// At a first install the Pod comes before its copy, and the kubelet waits for that.
    fn is_copy_coming(&mut self) -> bool {
        let managers = Vec::deserialize(self.pod.at(&["metadata", "managedFields"])).unwrap_or_default();
        lease::last_write(&managers).is_some_and(|now| self.reader.find_copier(self.pinning, Some(now)) == Some(Ok(())))
    }

    fn visit(&mut self, source: &SourceId, visitor: &mut dyn FnMut(references::Reference)) {
        let Some(spec) = self.pod.get_mut("spec") else { return };
        references::visit(spec, &mut |reference| {
            if reference.names(source) {
                visitor(reference);
            }
        });
    }
}
