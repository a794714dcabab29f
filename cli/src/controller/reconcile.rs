//! Carries out one action for one workload, or one job for the copies.

mod check;
mod conditions;
mod copies;
mod pacing;
mod pods;
mod stray_pods;
mod sweep;
mod task;
mod touch;

pub(super) use self::task::Task;
use super::{actions::Action, context::Context, copies::Job};

/// Gives the task back when it is done.
pub(super) async fn reconcile(task: Task<'_>) -> Task<'_> {
    // Each gives `None` where the workload, or the reason for the action, has gone meanwhile. Each is
    // boxed, or every reconcile would be as large as the largest.
    match &task.action {
        Action::Release(grant) => Box::pin(pacing::release(&task, grant)).await,
        Action::Judge => Box::pin(pacing::judge(&task)).await,
        Action::Check(_) => Box::pin(check::check(&task)).await,
        Action::DateWait => Box::pin(check::date_wait(&task)).await,
        Action::WriteHalts => Box::pin(pacing::write_halts(&task)).await,
        Action::DismissUndone => Box::pin(check::dismiss_undone(&task)).await,
        Action::InspectPods => Box::pin(pods::inspect(&task)).await,
        Action::AssessNeed => Box::pin(pods::assess_need(&task)).await,
        Action::Restart => Box::pin(pods::restart(&task)).await,
        Action::PinGood => Box::pin(pacing::pin_good(&task)).await,
        Action::ReplaceStrayPod => Box::pin(stray_pods::replace(&task)).await,
        Action::ResetConditions => Box::pin(conditions::reset(&task)).await,
    };
    task.update(|watched| watched.check.is_in_flight = false);
    task
}

pub(super) async fn reconcile_copies(context: &Context, job: Job) {
    match job {
        Job::Make(source, version) => {
            let result = copies::make(context, &source, &version).await;
            context.copies.borrow_mut().finish_job(&source, &version, result.is_ok());
        }
        Job::Sweep(namespace, purpose) => sweep::run(context, &namespace, purpose).await,
    }
}
