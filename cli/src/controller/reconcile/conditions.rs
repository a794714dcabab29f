//! Has the policy set a workload's conditions anew, and without the policy removes them.

use super::task::Task;
use crate::{cluster::error::RequestError, report::log, workload::conditions};

pub async fn reset(task: &Task<'_>) -> Option<()> {
    let shown = task.update(|watched| watched.workload.conditions.clone())?;
    let kept = task.context.conditions.borrow_mut().start_reset(&task.key)?;
    match conditions::reset(&task.context.client, &task.key, &shown, kept.as_ref()).await {
        Ok(workload) => task.observe(&workload),
        Err(RequestError::NotFound) => {}
        Err(error) => log::request_failed(&format!("{}: cannot update its conditions; retrying", task.key), &error),
    }
    Some(())
}
