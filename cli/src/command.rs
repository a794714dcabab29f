//! The command line.

use std::{
    io::{self, Write},
    process::ExitCode,
};

use anyhow::Result;
use clap::{Args, Parser, Subcommand};

use crate::{
    certificate::{self, CertificateOptions},
    connection::ClusterOptions,
    rate::Rate,
    render_command::{self, RenderOptions},
    survey::{Format, Mode, Survey},
    watch::{self, WatchOptions},
};

const EXIT_ERROR: u8 = 2;

/// Roll workloads when the ConfigMaps and Secrets that they use change.
///
/// The restamp admission policy makes every decision. Against a cluster, this command only touches
/// workloads, with an empty patch, so that the policy gets to see them.
#[derive(Parser)]
#[command(name = "restamp", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Show which workloads run on stale configuration; writes nothing
    #[command(after_help = "Exits with 0 if all are current, 1 if not, and 2 on an error.")]
    Status {
        /// Dry-run touches a second, or 0 for no limit
        #[arg(long, default_value = "0")]
        rate: Rate,
        #[command(flatten)]
        options: SurveyOptions,
    },
    /// Touch each workload once, and show what rolled
    #[command(after_help = "Exits with 0 if all are current afterwards, 1 if not, and 2 on an error.")]
    Sync {
        /// Touches a second, or 0 for no limit
        #[arg(long, default_value = "20")]
        rate: Rate,
        #[command(flatten)]
        options: SurveyOptions,
    },
    /// Touch workloads whenever one of their sources is written
    Watch(Box<WatchOptions>),
    /// Stamp manifests from the sources beside them, with no cluster
    Render(RenderOptions),
    /// Give the standalone chart's webhook its certificate
    #[command(hide = true)]
    Certificate(CertificateOptions),
}

#[derive(Args)]
struct SurveyOptions {
    /// The form of the output
    #[arg(short, long, value_enum, default_value = "table")]
    output: Format,
    #[command(flatten)]
    cluster: ClusterOptions,
}

/// Runs the command that the process's arguments give.
pub fn main() -> ExitCode {
    ExitCode::from(run(Cli::parse().command).unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        EXIT_ERROR
    }))
}

#[tokio::main(flavor = "current_thread")]
async fn run(command: Command) -> Result<u8> {
    match command {
        Command::Status { rate, options } => survey(options, Mode::DryRun, rate).await,
        Command::Sync { rate, options } => survey(options, Mode::Write, rate).await,
        Command::Watch(options) => watch::run(*options).await.map(|()| 0),
        Command::Render(options) => render_command::run(options),
        Command::Certificate(options) => certificate::run(options).await.map(|()| 0),
    }
}

async fn survey(options: SurveyOptions, mode: Mode, rate: Rate) -> Result<u8> {
    let survey = Survey::run(&options.cluster.connect().await?, mode, rate).await;
    print(&survey.to_text(options.output))?;
    survey.notes.iter().chain(&survey.summary()).for_each(|line| eprintln!("{line}"));
    survey.errors.iter().for_each(|error| eprintln!("error: {error}"));
    Ok(survey.exit_code())
}

/// A reader that stops early, such as `head`, is no error.
pub(crate) fn print(text: &str) -> io::Result<()> {
    io::stdout()
        .write_all(text.as_bytes())
        .or_else(|error| if error.kind() == io::ErrorKind::BrokenPipe { Ok(()) } else { Err(error) })
}
