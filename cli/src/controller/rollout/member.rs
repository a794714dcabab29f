//! The planner's view of one workload, and of all that are in changes of one source's name.

use std::collections::HashMap;

use restamp_policy::{record::Verdict, workload::Progress};

use crate::workload::{
    Key,
    changes::{Changes, Content, Release, Waiting, bare_name},
    health::{Health, Risk},
    status::WaitCause,
};

/// A workload that waits for a change, or has been released for one.
#[derive(Clone, Debug)]
pub(crate) struct Member<'a> {
    pub key: &'a Key,
    pub changes: &'a Changes,
    pub order: i32,
    pub risk: Risk,
    /// Whether its pods can show that a change is good.
    pub gives_evidence: bool,
    /// Whether it counts towards `--max-rolling`.
    pub is_rolling: bool,
    /// Its release is decided, and its record does not show that yet.
    pub is_releasing: bool,
    /// It has baked for long enough on content that has changed again, so it may take the new content.
    pub may_be_interrupted: bool,
    /// A failure that its record does not show yet: the time of the release, and the cause.
    pub new_failure: Option<(u64, &'a str)>,
    /// Why it could not be released now even in its turn.
    pub not_ready: Option<WaitCause>,
    /// Every user of its sources has been checked, so the records tell the whole change.
    pub is_checked: bool,
    /// Its touches fail while those of other workloads work, so no workload waits for it.
    pub is_isolated: bool,
}

impl<'a> Member<'a> {
    /// As far as its record and status show, without what only the watcher knows.
    pub fn new(key: &'a Key, changes: &'a Changes, health: &Health) -> Self {
        let (progress, is_pending) = (health.progress_before_release(changes), changes.has_pending_release());
        let mut member = Self {
            key,
            changes,
            order: changes.wait.as_ref().and_then(|wait| wait.order).unwrap_or_default(),
            risk: health.risk,
            gives_evidence: progress == Progress::Complete,
            is_rolling: is_pending && (health.progress(changes) != Progress::Complete || !health.is_observed),
            is_releasing: false,
            may_be_interrupted: false,
            new_failure: None,
            not_ready: None,
            is_checked: true,
            is_isolated: false,
        };
        member.gives_evidence |= (is_pending || member.is_failed_canary()) && !matches!(progress, Progress::Inert(_));
        // A person has let the change go on without the evidence of this workload.
        let mut overrides = changes.waiting().iter().flat_map(|waiting| &waiting.overrides);
        member.gives_evidence &= !overrides.any(|halt| halt.workload == key.to_string());
        member
    }

    /// Whether the workload has not passed with a source's last value. It then tries the new value first in its order.
    pub fn is_failed_canary(&self) -> bool {
        let mut releases = self.changes.releases.iter().filter(|release| self.changes.is_superseded(release));
        releases.any(|release| matches!(self.verdict(release), Verdict::Pending | Verdict::Failed))
    }

    pub(super) fn verdict(&self, release: &Release) -> Verdict {
        match (release.verdict, self.new_failure) {
            (Verdict::Pending, Some((at, _))) if release.at <= at => Verdict::Failed,
            (Verdict::Passed, Some((at, _))) if release.at == at => Verdict::Failed,
            (verdict, _) => verdict,
        }
    }

    /// Since when it waits, in Unix seconds.
    pub(super) fn since(&self) -> Option<u64> {
        self.changes.wait.as_ref()?.since
    }

    pub(super) fn paced_changes(&self) -> &'a [Waiting] {
        self.changes.wait.as_ref().filter(|wait| wait.is_paced).map_or(&[], |wait| &wait.changes)
    }
}

/// All that concerns one source's name, in any namespace. Each number is a member's index.
#[derive(Default)]
pub(super) struct Group<'a> {
    pub waiting: Vec<(usize, &'a Waiting)>,
    pub pending: Vec<(usize, &'a Content)>,
    pub passed: Vec<(usize, &'a Release)>,
    pub failed: Vec<(usize, &'a Release)>,
}

pub(super) struct Groups<'a>(HashMap<&'a str, Group<'a>>);

impl<'a> Groups<'a> {
    pub fn of(members: &[Member<'a>]) -> Self {
        let mut groups: HashMap<&str, Group> = HashMap::new();
        for (index, member) in members.iter().enumerate() {
            for waiting in member.paced_changes() {
                let group = groups.entry(bare_name(&waiting.content.source)).or_default();
                group.waiting.push((index, waiting));
                group.pending.extend(member.is_releasing.then_some((index, &waiting.content)));
            }
            for release in &member.changes.releases {
                let group = groups.entry(bare_name(&release.content.source)).or_default();
                match member.verdict(release) {
                    Verdict::Pending => group.pending.push((index, &release.content)),
                    Verdict::Passed => group.passed.push((index, release)),
                    Verdict::Failed => group.failed.push((index, release)),
                    Verdict::Exempt => {}
                }
            }
        }
        Self(groups)
    }

    /// `content` must be a member's.
    pub fn with(&self, content: &Content) -> &Group<'a> {
        &self.0[bare_name(&content.source)]
    }

    pub fn iter(&self) -> impl Iterator<Item = (&'a str, &Group<'a>)> {
        self.0.iter().map(|(name, group)| (*name, group))
    }
}
