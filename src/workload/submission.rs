//! A workload as it is submitted, beside its stored version.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::json;

use super::{Kind, Progress, Template, Workload, defaults::adds_only_defaults};
use crate::{
    host::{Request, RequestType},
    model::{
        errors::InvalidWorkload,
        instruction::Instruction,
        json::ValueExt,
        lease::last_write,
        limits::OBJECT_BYTES,
        pins,
        record::Record,
        settings::Settings,
        source::SourceId,
        stamps::{StampNames, names::ALWAYS_OWNED},
    },
};

/// Written by the Deployment controller. `kubectl rollout undo` keeps it, and a manifest has none.
const REVISION: &str = "deployment.kubernetes.io/revision";

/// What the API server calls the Kubernetes provider of Terraform and OpenTofu. That names no field manager either,
/// and sends the pins that it saw when it planned.
const TERRAFORM: &str = "HashiCorp";

pub struct Submission<'a> {
    pub kind: Kind,
    pub namespace: String,
    pub request_type: &'a RequestType,
    pub requested: Workload<'a>,
    /// `None` on a CREATE.
    pub stored: Option<Workload<'a>>,
    /// The stored record, if it can be understood.
    pub record: Option<Record>,
    /// The one in the request, where that is another: an old revision's, or an exported workload's.
    pub carried_record: Option<Record>,
    /// The one to compare with, if plain digests have been taken out of it.
    pub rekeyed_record: Option<Record>,
    no_record: Record,
    pub has_no_manager: bool,
    request_bytes: usize,
}

/// The template in the request, and the stored one if there is a usable one.
pub struct Templates<'a> {
    pub requested: Template<'a>,
    pub stored: Option<Template<'a>>,
}

impl<'a> Submission<'a> {
    /// `None` if the request starts no pods of a workload.
    pub fn of(request: &'a Request, settings: &Settings) -> Result<Option<Self>, InvalidWorkload> {
        match Kind::find(&request.kind.group, &request.kind.kind, &settings.workloads) {
            Some(kind) => Self::of_kind(request, kind),
            None => Ok(None),
        }
    }

    /// The same for a Job that nothing controls, which cannot roll but may have been asked to.
    pub fn of_job(request: &'a Request) -> Option<Self> {
        let kind = (request.kind.group == "batch" && request.kind.kind == "Job").then(|| Kind::of("batch", "Job"))?;
        Self::of_kind(request, kind).ok()?.filter(|job| !job.requested.has_controlling_owner())
    }

    fn of_kind(request: &'a Request, kind: Kind) -> Result<Option<Self>, InvalidWorkload> {
        let Some(object) = request.object.as_ref().filter(|_| request.writes_object()) else { return Ok(None) };
        let requested = Workload::new(object, &kind)?;
        if requested.is_being_deleted() {
            return Ok(None);
        }
        let mut stored = request.stored_object().and_then(|stored| Workload::new(stored, &kind).ok());
        if let Some((stored, lost)) =
            stored.as_mut().zip(request.request_type.instruction().and_then(Instruction::restore))
        {
            stored.record_text = Some(lost.record.clone());
        }
        let stored_text = stored.as_ref().and_then(|stored| stored.record_text.as_ref());
        let record = match stored_text {
            Some(text) => Record::parse(text),
            None => stored.as_ref().and_then(Workload::summary_label).map(Record::of_summary),
        };
        let carried = requested.record_text.as_ref().filter(|text| stored_text != Some(text));
        let namespace = request.namespace.clone().or_else(|| requested.namespace());
        Ok(Some(Self {
            kind,
            namespace: namespace.unwrap_or_default(),
            request_type: &request.request_type,
            record,
            carried_record: carried.and_then(|text| Record::parse(text)),
            requested,
            stored,
            rekeyed_record: None,
            no_record: Record::default(),
            has_no_manager: request.field_manager.is_none(),
            request_bytes: request.bytes,
        }))
    }

    /// The record to compare with. On an update the request's own decides nothing: it may be an old one.
    pub fn baseline(&self) -> &Record {
        let record = if self.stored.is_some() { &self.record } else { &self.carried_record };
        self.rekeyed_record.as_ref().or(record.as_ref()).unwrap_or(&self.no_record)
    }

    /// Such as `shop/deployment/web`.
    pub fn address(&self) -> String {
        [self.namespace.clone(), self.kind.name.to_ascii_lowercase(), self.requested.name().unwrap_or_default()]
            .join("/")
    }

    /// What a touch asks for, if this is one.
    pub fn instruction(&self) -> Option<&'a Instruction> {
        self.request_type.instruction()
    }

    /// The source that `restamp rollout undo` names, if this is its touch.
    pub fn undone_source(&self) -> Option<&SourceId> {
        if let Some(Instruction::Undo(source)) = self.instruction() { Some(source) } else { None }
    }

    /// The time of this write by the API server's clock, in Unix seconds, or 0 if the request does not show it.
    pub fn time(&self) -> u64 {
        let managers = Vec::deserialize(self.requested.object.at(&["metadata", "managedFields"])).unwrap_or_default();
        last_write(&managers).map_or(0, i64::unsigned_abs)
    }

    /// Whether a new template makes the workload's controller start pods.
    pub fn replaces_pods(&self) -> bool {
        !matches!(self.kind.progress(self.requested.object), Progress::Inert(_))
    }

    /// `kubectl rollout undo` sends a revision's template, and no field manager, unlike what applies manifests.
    pub fn may_be_undo(&self) -> bool {
        self.has_no_manager && self.stored.is_some() && !self.requested.is_written_by(TERRAFORM, pins::ANNOTATION)
    }

    pub fn stored_record_text(&self) -> Option<&str> {
        self.stored.as_ref()?.record_text.as_deref()
    }

    /// Whether restamp has left something on the stored workload, understood or not.
    pub fn has_record(&self) -> bool {
        self.record.is_some() || self.stored_record_text().is_some()
    }

    /// The stored workload, if the request would put an old revision's template and annotations in its place.
    pub fn rolled_back(&self) -> Option<&Workload<'a>> {
        let is_unrecorded_revision =
            self.requested.record_text.is_none() && self.requested.annotations.contains_key(REVISION);
        // A revision of another image has the same record. `rollout undo` sends no field manager, unlike the rest of kubectl.
        let is_undo = self.has_no_manager && self.requested.annotations.contains_key(REVISION);
        let is_old = self.record.is_some() && (self.carried_record.is_some() || is_unrecorded_revision || is_undo);
        self.stored.as_ref().filter(|stored| is_old && !stored.has_template_of(&self.requested))
    }

    /// Whether a revert could take up a revision that still has pods. One of those may have started
    /// since, and read the content that is now reverted.
    pub fn may_return_to_old_pods(&self) -> bool {
        let has_old_pods = |stored: &Workload| stored.pod_counts().has_old_pods();
        !self.instruction().is_some_and(Instruction::reuses_revision) && self.stored.as_ref().is_some_and(has_old_pods)
    }

    /// The names of the stamps that restamp wrote earlier. A request may bring back an old revision,
    /// whose stamps only its own record still names; as someone else's they would count as an edit.
    pub fn earlier_stamps(&self) -> StampNames {
        let mut names = StampNames::default();
        for (workload, record) in [(self.stored.as_ref(), &self.record), (Some(&self.requested), &self.carried_record)]
        {
            let Some(record) = record else { continue };
            let by_form = || Some(workload?.template().ok()?.stamp_like_names());
            let found = record.stamp_names(|| by_form().unwrap_or_default());
            names.annotations.extend(found.annotations);
            names.env.extend(found.env);
        }
        names.annotations.extend(ALWAYS_OWNED.map(String::from));
        names
    }

    pub fn templates(&self) -> Result<Templates<'a>, InvalidWorkload> {
        let requested = self.requested.template()?;
        let mut stored = self.stored.as_ref().and_then(|stored| stored.template().ok());
        if let Some((stored, lost)) = stored.as_mut().zip(self.restored_stamps()) {
            let owned = self.earlier_stamps();
            stored.write(&owned, &owned.with_values(lost));
        }
        Ok(Templates { requested, stored })
    }

    fn restored_stamps(&self) -> Option<&BTreeMap<String, String>> {
        self.instruction()?.restore()?.stamps.as_ref()
    }

    /// Whether the object can still be stored once it has grown by so much.
    pub fn can_grow_by(&self, bytes: usize) -> bool {
        self.request_bytes + bytes <= OBJECT_BYTES || self.requested.object.to_string().len() + bytes <= OBJECT_BYTES
    }
}

impl<'a> Templates<'a> {
    pub fn is_edited(&self, owned: &StampNames) -> bool {
        self.stored.as_ref().is_none_or(|stored| self.requested.differs_beyond(stored, owned))
    }

    /// Whether the request changes the pod's spec by more than taking the API server's defaults out of it.
    pub fn edits_spec(&self, owned: &StampNames) -> bool {
        let spec = |template: &Template| json!({"spec": template.user_part(owned).at(&["spec"])});
        self.stored.as_ref().is_some_and(|stored| !adds_only_defaults(&spec(stored), &spec(&self.requested)))
    }

    /// The template with its stamps as stored. Unedited, that is the stored one exactly, down to
    /// its spelling and the order of its variables.
    pub fn as_stored(&self, owned: &StampNames, is_edited: bool) -> Template<'a> {
        match &self.stored {
            Some(stored) if !is_edited => stored.clone(),
            stored => {
                let mut template = self.requested.clone();
                stored.iter().for_each(|stored| template.write_as_in(owned, stored));
                template
            }
        }
    }
}
