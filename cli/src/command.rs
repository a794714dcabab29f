//! The command line.

use std::{
    io::{self, IsTerminal, Write},
    path::PathBuf,
    process::ExitCode,
};

use anyhow::{Result, bail};
use clap::{Args, Parser, Subcommand};
use serde_json::Value;

use crate::{
    connection::{ClusterOptions, namespace},
    manifest::Reader,
    rate::Rate,
    render::{read_settings, render},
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
    Watch(WatchOptions),
    /// Stamp manifests from the sources beside them, with no cluster
    Render(RenderOptions),
}

#[derive(Args)]
struct SurveyOptions {
    /// The form of the output
    #[arg(short, long, value_enum, default_value = "table")]
    output: Format,
    #[command(flatten)]
    cluster: ClusterOptions,
}

#[derive(Args)]
struct RenderOptions {
    /// YAML or JSON files, or folders of them; - is standard input [default: -]
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The policy's settings, as a map or in a ClusterAdmissionPolicy
    #[arg(long, value_name = "FILE")]
    settings: Option<PathBuf>,
    /// The namespace of objects that name none
    #[arg(short, long, value_name = "NAME", default_value = "default", value_parser = namespace)]
    namespace: String,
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
        Command::Watch(options) => watch::run(options).await.map(|()| 0),
        Command::Render(options) => render_files(options).map(|()| 0),
    }
}

async fn survey(options: SurveyOptions, mode: Mode, rate: Rate) -> Result<u8> {
    let survey = Survey::run(&options.cluster.connect().await?, mode, rate).await;
    print(&survey.to_text(options.output))?;
    survey.notes.iter().chain(&survey.summary()).for_each(|line| eprintln!("{line}"));
    survey.errors.iter().for_each(|error| eprintln!("error: {error}"));
    Ok(survey.exit_code())
}

fn render_files(mut options: RenderOptions) -> Result<()> {
    if options.files.is_empty() {
        if io::stdin().is_terminal() {
            bail!("name a file, or pipe manifests to standard input");
        }
        options.files.push("-".into());
    }
    let settings = options.settings.as_deref().map_or(Ok(Value::Null), read_settings)?;
    let rendered = render(Reader::default().manifests(&options.files)?, &settings, &options.namespace)?;
    rendered.warnings.iter().for_each(|warning| eprintln!("warning: {warning}"));
    Ok(print(&rendered.yaml)?)
}

/// A reader that stops early, such as `head`, is no error.
fn print(text: &str) -> io::Result<()> {
    io::stdout()
        .write_all(text.as_bytes())
        .or_else(|error| if error.kind() == io::ErrorKind::BrokenPipe { Ok(()) } else { Err(error) })
}
