//! What the policy says of a workload: its answer to a touch or, without permission to patch, its core's.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeSet,
    sync::Arc,
};

use kube::Client;
use restamp_policy::{evaluate::Evaluation, receipt::Finding, touch::Purpose};

use super::Row;
use crate::{
    cluster::error::RequestError,
    cmd::common::{answer::Remarks, inventory},
    evaluate::Evaluator,
    workload::{
        Stored, WorkloadId,
        status::{Phase, Reason, Status},
        touch::{Effect, Touch, Touched, Version},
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
        let mut row = self.touch(workload, Purpose::Check, |touch| touch.dry_run = true).await?;
        if row.phase() == Phase::Rolled {
            row.set(Reason::Stale, None);
            row.workload = workload.clone();
        }
        Ok(row)
    }

    pub async fn touch(
        &self,
        workload: &Arc<Stored>,
        purpose: Purpose,
        prepare: impl FnOnce(&mut Touch),
    ) -> Result<Row, RequestError> {
        if workload.is_job() {
            return Ok(row_of_evaluation(workload, self.evaluator.without_reads(workload, &[])));
        }
        let mut touch = Touch::new(&self.client, &workload.id, purpose);
        touch.seen = Some(Version::of(&workload.without_template()));
        prepare(&mut touch);
        let touched = touch.send().await?;
        // The answer may be about a rollout that the watcher has started since the workload was listed.
        let version = touched.object.as_ref().and_then(|object| object.metadata.resource_version.as_deref());
        if touched.written().is_none() && version.is_some_and(|version| version != workload.resource_version()) {
            let WorkloadId { resource, namespace, name } = &workload.id;
            let mut found = Stored::list(&self.client, resource, Some(namespace), inventory::named(Some(name))).await?;
            return Ok(self.row_of_touch(&Arc::new(found.pop().ok_or(RequestError::NotFound)?), touched));
        }
        Ok(self.row_of_touch(workload, touched))
    }

    pub fn add_remarks(&self, rows: &[Row], remarks: &mut Remarks) {
        // While it answers for some, silence about one with no record only means that its rules leave that out.
        let unanswered = rows.iter().filter(|row| row.phase() == Phase::Unanswered).count();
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
        let status = match (finding, touched.effect) {
            (Finding::Current, Effect::Deferred) => Status::new(Reason::OtherAdmission),
            _ => Status::of_finding(finding, &workload),
        };
        let mut row = Row::new(&workload, status, sources.to_vec(), touched.warnings);
        row.needs_attention |= findings.len() > 1;
        row
    }

    fn unanswered_row(&self, workload: &Arc<Stored>) -> Row {
        self.unanswered.update(|count| count + 1);
        let reason = if workload.live_record().is_some() { Reason::Unanswered } else { Reason::Untracked };
        let mut row = Row::new(workload, Status::new(reason), Vec::new(), Vec::new());
        row.detail = (reason == Reason::Untracked && self.evaluator.has_opted_in(workload)).then(|| UNSEEN.to_owned());
        row
    }
}

fn row_of_evaluation(workload: &Arc<Stored>, evaluation: Option<Evaluation>) -> Row {
    let Some(Evaluation { tracked, receipt, warnings, .. }) = evaluation else {
        return Row::new(workload, Status::new(Reason::Untracked), Vec::new(), Vec::new());
    };
    let record = workload.live_record();
    let restarting = record.and_then(|record| record.pending_restart()).into_iter().flat_map(|it| &it.sources);
    let recorded = record.into_iter().flat_map(|record| record.waiting_sources()).chain(restarting);
    let recorded = Vec::from_iter(recorded.map(ToString::to_string));
    let [rolled, waiting, unread] =
        [Finding::Rolled, Finding::Waiting, Finding::Unreadable].map(|it| receipt.sources(it));

    let (status, sources) = match (rolled, unread) {
        _ if !tracked => (Status::new(Reason::Untracked), Vec::new()),
        // What holds up a change on record may be a setting or a Secret that the user cannot read.
        (Some(changed), _) if recorded.is_empty() => (Status::new(Reason::Stale), changed.to_vec()),
        _ if waiting.is_some() || !recorded.is_empty() => {
            let sources = BTreeSet::from_iter(rolled.into_iter().chain(waiting).flatten().chain(&recorded).cloned());
            (Status::of_finding(Finding::Waiting, workload), Vec::from_iter(sources))
        }
        (_, Some(unread)) => (Status::new(Reason::Unchecked), unread.to_vec()),
        _ => (Status::new(Reason::Current), Vec::new()),
    };
    let mut row = Row::new(workload, status, sources, warnings);
    row.detail = (tracked && record.is_none()).then(|| "it has no record yet".to_owned());
    row
}
