//! A Pod's way through the policy: its references are pointed at the copies that its pins name.
//!
//! Nothing is decided here, and no Pod is refused. Whatever goes wrong, it starts on the live source.

use serde_json::Value;

use crate::{
    answer::Answer,
    host::{Cluster, Reader, Request},
    model::{
        content::Content,
        copy::copy_of,
        json::Json,
        lease,
        limits::MAX_SOURCES,
        pins::{self, Pins},
        settings::{Pinning, Settings},
        source::{SourceId, SourceKind, is_namespace_name},
        text::Sources,
        warning::Warning,
    },
    workload::references::{self, LISTS},
};

/// `None` if the request does not create a Pod that has pins.
pub fn admit(request: &Request, settings: &Settings, cluster: &mut dyn Cluster) -> Option<Answer> {
    let (pod, pinning) = (request.new_pod()?, settings.pinning.as_ref()?);
    let pins = Pins::parse(&pod.text_at(&["metadata", "annotations", pins::ANNOTATION])?);
    let namespace = request.namespace.as_deref().filter(|name| is_namespace_name(name))?;
    let lists = LISTS.map(|name| (name, pod.value_at(&["spec", name])));
    let mut pinner = Pinner { pod, pinning, reader: Reader::new(cluster, namespace), lists, is_changed: false };
    let unpinned = pins.iter().take(MAX_SOURCES).filter(|(source, version)| pinner.pin(source, version).is_none());
    let unpinned = Vec::from_iter(unpinned.map(|(source, _)| source.clone()));
    let warnings = Vec::from_iter((!unpinned.is_empty()).then_some(Warning::PodNotPinned(Sources(unpinned))));
    Some(Answer::to_pod(pinner.into_pod().map(|pod| pod.to_json()), warnings))
}

struct Pinner<'a> {
    pod: &'a Json<'a>,
    pinning: &'a Pinning,
    reader: Reader<'a>,
    lists: [(&'static str, Value); LISTS.len()],
    is_changed: bool,
}

impl<'a> Pinner<'a> {
    /// `None` if the Pod stays on the live source.
    fn pin(&mut self, source: &SourceId, version: &str) -> Option<()> {
        let (mut is_named, mut required_keys) = (false, Vec::new());
        self.visit(source, &mut |reference| {
            is_named = true;
            required_keys.extend(reference.required_keys());
        });
        // So an annotation gives a Pod nothing but earlier content of what it could read anyway.
        if !is_named {
            return Some(());
        }
        let copy =
            copy_of(source, version).filter(|_| source.kind() == SourceKind::ConfigMap || self.pinning.secrets)?;
        let (json, exists) = match self.reader.get(&copy).ok()? {
            Some(json) => (json, true),
            None => (self.reader.get(source).ok()??, false),
        };
        let content = Content::parse(&json, source.kind()).ok()?;
        let is_usable = match exists {
            true => content.is_copy_of(source, version),
            false => content.version(source).as_deref() == Some(version) && self.is_copy_coming(),
        };
        if !is_usable || !required_keys.iter().all(|key| content.has(key)) {
            return None;
        }
        self.visit(source, &mut |reference| reference.point_at(&copy, &|key| content.has(key)));
        self.is_changed = true;
        Some(())
    }

    /// At a first install the Pod comes before its copy, and the kubelet waits for that.
    fn is_copy_coming(&mut self) -> bool {
        lease::last_write(self.pod).is_some_and(|now| self.reader.find_copier(self.pinning, Some(now)) == Some(Ok(())))
    }

    fn visit(&mut self, source: &SourceId, visitor: &mut dyn FnMut(references::Reference)) {
        for (_, list) in &mut self.lists {
            references::visit(list, &mut |reference| {
                if reference.names(source) {
                    visitor(reference);
                }
            });
        }
    }

    fn into_pod(self) -> Option<Json<'a>> {
        let mut pod = self.is_changed.then(|| self.pod.clone())?;
        for (name, list) in self.lists.into_iter().filter(|(_, list)| !list.is_null()) {
            pod.field("spec")?.set(name, Some(Json::of(&list)));
        }
        Some(pod)
    }
}
