//! A workload that has a record but is no longer tracked.

use super::{Outcome, review::Review};
use crate::{
    receipt::{Finding, Receipt},
    record::Record,
    settings::Refresh,
    stamps::Stamps,
    warning::{Warning, Warnings},
};

pub fn admit(review: &Review, warnings: &mut Warnings) -> Result<Outcome, Warning> {
    let stored = review.record();
    let old = stored.clone().unwrap_or_default();
    // A typo or unusable settings can look like an opt-out, which would forget every fingerprint.
    let may_be_unintended = !review.intent.opted_out && (review.intent.garbled || review.settings_in_doubt);
    if may_be_unintended && !old.opted_out {
        return Ok(review.leave_as_stored());
    }

    let templates = review.templates()?;
    let owned = review.earlier_stamps(&old);
    let is_edited = templates.is_edited(&owned);
    let mut template = templates.as_stored(&owned, is_edited);
    let stamps = template.stamps(&owned);
    // Under `onChange` an edit may be only apparent, and removing stamps would make it a restart.
    let must_keep_stamps = review.settings.refresh_stamps == Refresh::OnChange && stamps != Stamps::default();

    let (record_text, warning) = if is_edited && !must_keep_stamps {
        template.write(&owned, &Stamps::default());
        (None, Warning::Released)
    } else {
        let record = Record::opted_out(stamps.names(), old.rolls);
        let warning = if must_keep_stamps { Warning::OptedOutKeepingStamps } else { Warning::OptedOut };
        (Some(review.record_to_text(&record, stored.as_ref())?), warning)
    };
    if !old.opted_out {
        warnings.add(warning);
    }
    Ok(review.write(&templates, &template, record_text.as_deref(), Receipt::of(Finding::Untracked)))
}
