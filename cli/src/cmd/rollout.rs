//! `restamp rollout`: one change of one source, whichever workloads it is going to.

mod history;
mod outcome;
mod status;
mod steer;
mod undo;
mod users;

use anyhow::Result;
use restamp_policy::instruction::Steering;

use self::{history::HistoryOptions, status::StatusOptions, steer::SteerOptions};
use super::common::answer::Answer;

#[derive(clap::Subcommand)]
pub(crate) enum RolloutCommand {
    /// Follow a source's change until it has reached every workload, or list the changes under way; writes nothing
    #[command(
        after_help = "Exits with 0 once the change has arrived, 1 if it halts or the time is up, and 2 on an error."
    )]
    Status(StatusOptions),
    /// Release no further workload for a paced change
    #[command(
        after_help = "Exits with 0 if the change is paused, 1 if no paced workload waits for it, and 2 on an error."
    )]
    Pause(SteerOptions),
    /// Let a paused or halted change go on, ignoring the workload that failed
    Resume(SteerOptions),
    /// Release the rest of a paced change now; holds and windows still apply
    #[command(after_help = "Exits with 0 if the change is promoted, 1 if it is halted, and 2 on an error.")]
    Promote {
        #[command(flatten)]
        options: SteerOptions,
        /// Promote the change although a workload has failed with it
        #[arg(long)]
        force: bool,
    },
    /// Return the workloads that pin a source to the version before; the source is not written
    #[command(
        after_help = "Exits with 0 if each workload is undone, 1 if one needs the source reverted, and 2 on an error."
    )]
    Undo(SteerOptions),
    /// Show the versions of a pinned source that are still kept, and who runs each; writes nothing
    History(HistoryOptions),
}

pub(crate) async fn run(command: RolloutCommand) -> Result<Answer> {
    match command {
        RolloutCommand::Status(options) => status::run(options).await,
        RolloutCommand::Pause(options) => steer::run(Steering::Pause, options, false).await,
        RolloutCommand::Resume(options) => steer::run(Steering::Resume, options, true).await,
        RolloutCommand::Promote { options, force } => steer::run(Steering::Promote, options, force).await,
        RolloutCommand::Undo(options) => undo::run(options).await,
        RolloutCommand::History(options) => history::run(options).await,
    }
}
