//! What the policy says of a workload: its answer to a touch or, without permission to patch, its core's.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeSet,
    sync::Arc,
};

use kube::Client;
use restamp_policy::{evaluate::Evaluation, instruction::Instruction, receipt::Finding};

use super::Row;
use crate::{
    cluster::error::RequestError,
    cmd::common::answer::Remarks,
    evaluate::Evaluator,
    workload::{
        Stored,
        status::{Phase, WaitCause},
        touch::{Effect, Touch, Touched, WorkloadHashes},
    },
};

const FROM_RECORDS: &str = "answered from records and sources, since a dry run needs permission to patch workloads";
const UNSEEN: &str = "it has opted in, but the policy does not see it";

pub(crate) struct PolicyClient {
    pub client: Client,
    pub evaluator: Evaluator,
    /// The namespaces and kinds in which the user may not patch, so that each is refused only once.
    read_only: RefCell<BTreeSet<[String; 2]>>,
    has_evaluated: Cell<bool>,
    has_policy_answered: Cell<bool>,
    /// Touches that the policy did not see.
    unanswered: Cell<usize>,
}

impl PolicyClient {
    pub fn new(client: Client, evaluator: Evaluator) -> Self {
        let (read_only, has_evaluated, has_policy_answered, unanswered) = Default::default();
        Self { client, evaluator, read_only, has_evaluated, has_policy_answered, unanswered }
    }

    /// Writes nothing.
    pub async fn ask(&self, workload: &Arc<Stored>) -> Result<Row, RequestError> {
        let collection = [workload.id.namespace.clone(), workload.id.resource.plural.clone()];
        if !self.read_only.borrow().contains(&collection) {
            match self.dry_run(workload).await {
                Err(RequestError::Forbidden { .. }) => self.read_only.borrow_mut().insert(collection),
                result => return result,
            };
        }
        self.has_evaluated.set(true);
        Ok(row_of_evaluation(workload, self.evaluator.evaluate(workload, Vec::new()).await))
    }

    pub async fn dry_run(&self, workload: &Arc<Stored>) -> Result<Row, RequestError> {
        let mut row = self.touch(workload, Instruction::default(), true).await?;
        if row.phase == Phase::Rolled {
            row.set(Phase::Stale, None);
            row.workload = workload.clone();
        }
        Ok(row)
    }

    pub async fn touch(
        &self,
        workload: &Arc<Stored>,
        instruction: Instruction,
        dry_run: bool,
    ) -> Result<Row, RequestError> {
        if workload.is_job() {
            return Ok(row_of_evaluation(workload, self.evaluator.without_reads(workload, &[])));
        }
        let mut touch = Touch::new(&self.client, &workload.id, instruction);
        touch.seen = Some(WorkloadHashes::of(&workload.without_template()));
        touch.dry_run = dry_run;
        let touched = touch.send().await?;
        if let Some(mismatch) = touched.mismatch() {
            return Err(RequestError::Other(mismatch.text.clone()));
        }
        // The answer may be about a rollout that the watcher has started since the workload was listed.
        let version = touched.object.as_ref().and_then(|object| object.metadata.resource_version.as_deref());
        if touched.written().is_none() && version.is_some_and(|version| version != workload.resource_version()) {
            return Ok(self.row_of_touch(&Arc::new(Stored::read(&self.client, &workload.id).await?), touched));
        }
        Ok(self.row_of_touch(workload, touched))
    }

    pub fn add_remarks(&self, rows: &[Row], remarks: &mut Remarks) {
        // While it answers for some, silence about one with no record only means that its rules leave that out.
        let unanswered = rows.iter().filter(|row| row.phase == Phase::Unanswered).count();
        let unanswered = if self.has_policy_answered.get() { unanswered } else { self.unanswered.get() };
        if unanswered > 0 {
            remarks.errors.insert(format!(
                "the policy is not answering for {unanswered} of {} workloads; is its server running, and do its rules cover them?",
                rows.len()
            ));
        }
        if self.has_evaluated.get() {
            remarks.add_note(FROM_RECORDS.to_owned());
            remarks.add_limits_of(&self.evaluator);
        }
    }

    fn row_of_touch(&self, workload: &Arc<Stored>, touched: Touched) -> Row {
        let findings = Vec::from_iter(touched.receipt.iter().flat_map(|receipt| receipt.findings()));
        let Some(&(finding, sources)) = findings.first() else { return self.unanswered_row(workload) };
        self.has_policy_answered.set(true);
        let workload = match &touched.object {
            Some(object) => Arc::new(workload.with_record(object.record())),
            None => workload.clone(),
        };
        let phase = match finding {
            Finding::Current if touched.effect == Effect::Deferred => Phase::Waiting,
            Finding::Current => Phase::Current,
            Finding::Rolled => Phase::Rolled,
            Finding::Waiting => Phase::Waiting,
            Finding::Unreadable => Phase::Unreadable,
            Finding::Untracked => Phase::Untracked,
        };
        let mut row = Row::new(&workload, phase, sources.to_vec(), touched.warnings);
        if (finding, phase) == (Finding::Current, Phase::Waiting) {
            row.waits_for = Some(WaitCause::OtherAdmission);
        }
        row.needs_attention |= findings.len() > 1;
        row
    }

    fn unanswered_row(&self, workload: &Arc<Stored>) -> Row {
        self.unanswered.update(|count| count + 1);
        let phase = if workload.live_record().is_some() { Phase::Unanswered } else { Phase::Untracked };
        let mut row = Row::new(workload, phase, Vec::new(), Vec::new());
        row.detail = (phase == Phase::Untracked && self.evaluator.has_opted_in(workload)).then(|| UNSEEN.to_owned());
        row
    }
}

fn row_of_evaluation(workload: &Arc<Stored>, evaluation: Option<Evaluation>) -> Row {
    let Some(Evaluation { tracked, receipt, warnings, .. }) = evaluation else {
        return Row::new(workload, Phase::Untracked, Vec::new(), Vec::new());
    };
    let record = workload.live_record();
    let restarting = record.and_then(|record| record.pending_restart.as_ref()).into_iter().flat_map(|it| &it.sources);
    let recorded = record.into_iter().flat_map(|record| record.waiting_sources()).chain(restarting);
    let recorded = Vec::from_iter(recorded.map(ToString::to_string));
    let [rolled, waiting, unread] =
        [Finding::Rolled, Finding::Waiting, Finding::Unreadable].map(|it| receipt.sources(it));

    let (phase, sources) = match (rolled, unread) {
        _ if !tracked => (Phase::Untracked, Vec::new()),
        // What holds up a change on record may be a setting or a Secret that the user cannot read.
        (Some(changed), _) if recorded.is_empty() => (Phase::Stale, changed.to_vec()),
        _ if waiting.is_some() || !recorded.is_empty() => {
            let sources = BTreeSet::from_iter(rolled.into_iter().chain(waiting).flatten().chain(&recorded).cloned());
            (Phase::Waiting, Vec::from_iter(sources))
        }
        (_, Some(unread)) => (Phase::Unchecked, unread.to_vec()),
        _ => (Phase::Current, Vec::new()),
    };
    let mut row = Row::new(workload, phase, sources, warnings);
    row.detail = (tracked && record.is_none()).then(|| "it has no record yet".to_owned());
    row
}
