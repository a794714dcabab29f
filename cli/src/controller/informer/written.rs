//! When a source was written. Only the watcher knows that, so it puts the time into each wait.

use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ManagedFieldsEntry;
use kube::api::ObjectMeta;
use restamp_policy::instruction::Check;
use tokio::time::Instant;

use crate::cluster::clock;

/// A time in `managedFields` that is this many seconds old is of an earlier write, or the watch was cut off.
const MAX_LAG: u64 = 60;

/// Another replica may have seen the write, and gets this long to say so.
const UNSURE_DELAY: Duration = Duration::from_secs(3);

const CONTENT: [&str; 3] = ["f:data", "f:binaryData", "f:stringData"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Written {
    /// In Unix seconds.
    pub since: u64,
    /// The content did not change before `since`.
    pub is_sure: bool,
    /// Its writer owns some of the content, or is not known.
    pub may_change_content: bool,
    /// When to put it on record.
    pub recordable_at: Instant,
}

impl Written {
    /// A write that a watch shows now.
    pub fn live(source: &ObjectMeta) -> Self {
        let time = |entry: &ManagedFieldsEntry| u64::try_from(entry.time.as_ref()?.0.as_second()).ok();
        let entries = source.managed_fields.iter().flatten();
        let Some(last) = entries.clone().filter_map(time).max().filter(|last| last + MAX_LAG >= clock::seconds())
        else {
            return Self::unknown();
        };
        let owns_content = |entry: &ManagedFieldsEntry| {
            entry.fields_v1.as_ref().is_none_or(|fields| CONTENT.iter().any(|field| fields.0.get(field).is_some()))
        };
        Self {
            since: last.min(clock::seconds()),
            is_sure: true,
            may_change_content: entries.filter(|entry| time(entry) == Some(last)).any(owns_content),
            recordable_at: Instant::now(),
        }
    }

    /// A deletion, or a write that a list has brought to light.
    pub fn unknown() -> Self {
        Self {
            since: clock::seconds(),
            is_sure: false,
            may_change_content: true,
            recordable_at: Instant::now() + UNSURE_DELAY,
        }
    }

    /// A check that dates any wait by this write.
    pub fn to_check(self) -> Check {
        Check { since: Some(self.since), sure: self.is_sure, ..Check::default() }
    }
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;
    use rstest::rstest;
    use serde_json::json;

    use super::*;

    #[rstest]
    #[case::the_newest_writer(&["1970-01-01T00:00:05Z", "1970-01-01T00:16:30Z"], 990, true)]
    #[case::a_server_that_is_ahead(&["1970-01-01T00:17:00Z"], 1000, true)]
    #[case::an_earlier_write(&["1970-01-01T00:10:00Z"], 1000, false)]
    #[case::no_managed_fields(&[], 1000, false)]
    #[tokio::test(start_paused = true)]
    async fn a_write_is_dated_by_its_managed_fields(#[case] times: &[&str], #[case] since: u64, #[case] sure: bool) {
        clock::set(Timestamp::constant(1000, 0));
        let fields = Vec::from_iter(times.iter().map(|time| json!({"time": time})));
        let source = serde_json::from_value(json!({"managedFields": fields})).unwrap();
        assert_eq!(Written::live(&source).to_check(), Check { since: Some(since), sure, ..Check::default() });
    }
}
