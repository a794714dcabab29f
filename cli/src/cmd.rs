//! The command line.

mod certificate;
mod clear_conditions;
mod common;
mod copy_module;
mod explain;
#[cfg(test)]
mod manual;
mod plan;
mod proxy;
mod render;
mod rollout;
mod status;
mod sync;
mod uses;
mod watch;

use std::{
    env,
    io::{self, Write},
    process::ExitCode,
};

use anyhow::Result;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use clap_complete::Shell;

use self::{
    certificate::CertificateOptions,
    common::{
        answer::{BAD, EXIT_ERROR, ignore_closed_pipe},
        invocation,
    },
    plan::PlanOptions,
    render::RenderOptions,
    status::StatusOptions,
    sync::SyncOptions,
    uses::UsesOptions,
    watch::WatchOptions,
};

/// Roll workloads when the ConfigMaps and Secrets that they use change.
///
/// The restamp admission policy decides whether a workload must restart. This command sends
/// workloads through admission, with an empty patch, and answers questions about them.
#[derive(Parser)]
#[command(name = "restamp", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Show which workloads run on stale configuration; writes nothing
    #[command(after_help = "Exits with 0 if none needs attention, 1 if one does, and 2 on an error.")]
    Status(StatusOptions),
    /// Show why a workload restarted, or why it did not; writes nothing
    Explain(StatusOptions),
    /// Show what a change of a ConfigMap or Secret would restart, and what it would not; writes nothing
    Uses(UsesOptions),
    /// Show what applying some manifests would restart; writes nothing
    #[command(after_help = "Exits with 0 for no rollout, 1 for some, and 2 on an error.")]
    Plan(PlanOptions),
    /// Roll the workloads that run on stale configuration
    #[command(after_help = "Exits with 0 if none needs attention afterwards, 1 if one does, and 2 on an error.")]
    Sync(SyncOptions),
    /// Follow and steer the change of one ConfigMap or Secret
    #[command(subcommand)]
    Rollout(rollout::RolloutCommand),
    /// Run the watcher, which rolls workloads whenever their ConfigMaps or Secrets change
    Watch(Box<WatchOptions>),
    /// Stamp manifests from the sources beside them, with no cluster
    Render(RenderOptions),
    /// Print a script that completes this command in a shell
    #[command(alias = "completions")]
    Completion { shell: Shell },
    /// Give the standalone chart's webhook its certificate
    #[command(hide = true)]
    Certificate(CertificateOptions),
    /// Remove restamp's conditions from every workload, once the policy has gone
    #[command(hide = true)]
    ClearConditions(clear_conditions::ClearOptions),
    /// Copy the policy's module out of the command's image
    #[command(hide = true)]
    CopyModule(copy_module::CopyModuleOptions),
    /// Serve TLS for the standalone chart's policy server
    #[command(hide = true)]
    Proxy(proxy::ProxyOptions),
}

/// Runs the command that the process's arguments give.
pub fn main() -> ExitCode {
    let arguments = invocation::verb_first(env::args_os().collect());
    let matches = Cli::command().bin_name(invocation::name(&arguments)).get_matches_from(arguments);
    let cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    ExitCode::from(run(cli.command).unwrap_or_else(|error| {
        anstream::eprintln!("{BAD}error:{BAD:#} {error:#}");
        EXIT_ERROR
    }))
}

#[tokio::main(flavor = "current_thread")]
async fn run(command: Command) -> Result<u8> {
    Ok(match command {
        Command::Status(options) => status::run(options).await?.show()?,
        Command::Explain(options) => explain::run(options).await?.show()?,
        Command::Uses(options) => uses::run(options).await?.show()?,
        Command::Plan(options) => plan::run(options).await?.show()?,
        Command::Sync(options) => sync::run(options).await?.show()?,
        Command::Rollout(command) => rollout::run(command).await?.show()?,
        Command::Watch(options) => watch::run(*options).await.map(|()| 0)?,
        Command::Render(options) => render::run(options)?,
        Command::Certificate(options) => certificate::run(options).await.map(|()| 0)?,
        Command::ClearConditions(options) => clear_conditions::run(options).await.map(|()| 0)?,
        Command::CopyModule(options) => copy_module::run(options).map(|()| 0)?,
        Command::Proxy(options) => proxy::run(options).await.map(|()| 0)?,
        Command::Completion { shell } => print(&completion(shell)).map(|()| 0)?,
    })
}

/// Runs a command line such as `restamp rollout undo cm/app`, and prints nothing.
#[cfg(test)]
pub(crate) async fn answer(line: &str) -> Result<common::answer::Answer> {
    match Cli::try_parse_from(line.split(' '))?.command {
        Command::Status(options) => status::run(options).await,
        Command::Explain(options) => explain::run(options).await,
        Command::Sync(options) => sync::run(options).await,
        Command::Rollout(command) => rollout::run(command).await,
        _ => anyhow::bail!("no test runs {line}"),
    }
}

fn completion(shell: Shell) -> String {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "restamp", &mut script);
    String::from_utf8_lossy(&script).into_owned()
}

fn print(text: &str) -> io::Result<()> {
    ignore_closed_pipe(io::stdout().write_all(text.as_bytes()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_two_flags_of_a_command_clash() {
        Cli::command().debug_assert();
    }
}
