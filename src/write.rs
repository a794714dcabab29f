//! The object as it is to be stored.

use std::borrow::Cow;

use serde_json::Value;

use crate::{
    decide::{Decision, Facts},
    model::{
        json::ValueExt,
        limits::ANNOTATION_BYTES,
        record::{self, Record},
        stamps::StampNames,
        warning::Warning,
    },
    workload::{Submission, Template, Workload},
};

/// `None` if that is the object in the request.
pub type Written = Option<Value>;

/// All that restamp may write.
#[derive(Default)]
struct Writing<'a> {
    /// `None` to leave the one in the request.
    template: Option<Template<'a>>,
    record: Option<&'a str>,
    summary_label: Option<&'a str>,
    restart_at: Option<&'a str>,
}

/// Fails where the API server would refuse the result.
pub fn decided(facts: &Facts, decision: &Decision) -> Result<Written, Warning> {
    let Facts { submission, templates, .. } = facts;
    let mut template = decision.template.clone();
    if let Some(stamps) = &decision.stamps {
        template.write(&decision.owned, stamps);
        if template.annotation_bytes(&StampNames::default()) > ANNOTATION_BYTES {
            return Err(Warning::NoRoomForStamp);
        }
    }
    // The stored text stays while it says the same, so that an upgrade writes nothing.
    let record = decision.record.as_ref().map(|next| match submission.stored_record_text() {
        Some(text) if submission.record.as_ref() == Some(next) => Cow::Borrowed(text),
        _ => Cow::Owned(next.to_text()),
    });
    if record.as_ref().is_some_and(|text| !submission.requested.has_room_for(text)) {
        return Err(Warning::NoRoomForRecord);
    }
    let writing = Writing {
        template: Some(template).filter(|template| *template != templates.requested),
        record: record.as_deref(),
        summary_label: None,
        restart_at: decision.restart_at.as_deref(),
    };
    Ok(writing.onto(&submission.requested))
}

/// A workload that cannot be judged or stamped keeps the stamps that it had, and of its record as
/// much as there is room for: all, or a summary, or that in a label.
pub fn as_stored(submission: &Submission, owned: &StampNames) -> Written {
    if !submission.has_record() {
        return None;
    }
    let requested = &submission.requested;
    let brief =
        submission.record.as_ref().filter(|record| !record.opted_out).map(|_| submission.baseline().summarised());
    let brief_text = brief.as_ref().map(Record::to_text);
    let rekeyed_text = submission.rekeyed_record.as_ref().map(Record::to_text);
    let record = [rekeyed_text.as_deref().or(submission.stored_record_text()), brief_text.as_deref()]
        .into_iter()
        .flatten()
        .find(|text| requested.has_room_for(text));
    let summary_label = brief.as_ref().and_then(|brief| brief.summary.as_deref()).filter(|_| record.is_none());
    let templates = submission.templates().ok();
    let template = templates.as_ref().map(|templates| templates.as_stored(owned, templates.is_edited(owned)));
    let template = template.filter(|template| template.annotation_bytes(&StampNames::default()) <= ANNOTATION_BYTES);
    let template = template.filter(|template| templates.as_ref().is_some_and(|it| it.requested != *template));
    Writing { template, record, summary_label, ..Writing::default() }.onto(requested)
}

impl Writing<'_> {
    fn onto(self, workload: &Workload) -> Written {
        let notes = [
            ("annotations", record::ANNOTATION, self.record, workload.record_text.as_deref() != self.record),
            (
                "labels",
                record::SUMMARY_LABEL,
                self.summary_label,
                workload.summary_label().as_deref() != self.summary_label,
            ),
        ];
        if self.template.is_none() && self.restart_at.is_none() && notes.iter().all(|(.., differs)| !differs) {
            return None;
        }
        let mut object = workload.object.clone();
        for (map, key, value, _) in notes.into_iter().filter(|(.., differs)| *differs) {
            object.set(&["metadata", map, key], value.map(Value::from));
        }
        if let Some(time) = self.restart_at {
            object.set(&["spec", "restartAt"], Some(time.into()));
        }
        if let Some(template) = self.template {
            *object.pointer_mut(&workload.template_pointer)? = template.into_json();
        }
        Some(object)
    }
}
