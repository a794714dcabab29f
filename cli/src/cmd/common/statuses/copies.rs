//! Whether the watcher can copy a workload's pinned sources. Its Lease says why not.

use std::collections::BTreeSet;

use restamp_policy::{
    pins::Pins,
    reason::{PolicyWarning, Reason},
    source::SourceId,
};

use super::Statuses;
use crate::{cluster::lease::Watchers, workload::Stored};

impl Statuses {
    /// Without its copy a workload cannot be rolled back, so that needs attention even while it is current.
    pub(super) async fn add_refused_copies(&mut self) {
        if self.rows.iter().all(|row| pinned_sources(&row.workload).is_empty()) {
            return;
        }
        let watchers = Watchers::find(&self.connection.client).await;
        if let Some(error) = watchers.error() {
            self.remarks.add_unchecked("whether copies are refused", error);
        }
        for row in &mut self.rows {
            for source in pinned_sources(&row.workload) {
                let placed = source.within(&row.workload.id.namespace).ok();
                let Some(reason) = placed.and_then(|placed| watchers.refusal(&placed)) else { continue };
                let text = format!("the watcher cannot copy {source}: {reason}");
                row.warnings.push(PolicyWarning { reason: Reason::NotPinned, text });
                row.needs_attention = true;
            }
        }
    }
}

/// Those that its template pins, or is to pin.
fn pinned_sources(workload: &Stored) -> BTreeSet<SourceId> {
    let mut sources = BTreeSet::from_iter(workload.changes().sources_to_pin().cloned());
    sources.extend(Pins::of(workload.template()).iter().map(|(source, _)| source.clone()));
    sources
}
