//! `make bench`: each measure beside its baseline, in one run. `docs/performance.md` has the method.

mod controller;
mod estate;
mod module;
mod pacing;
mod pinning;
mod render;
mod report;
mod reviews;
mod server;
mod uses;
mod watcher;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::{Parser, ValueEnum};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    Module,
    Server,
    Watcher,
    Uses,
    Render,
    Pacing,
    Pinning,
}

#[derive(Parser)]
struct Options {
    /// The folder with the compiled baseline policies
    #[arg(long)]
    baselines: PathBuf,
    /// The parts to run
    #[arg(long, value_enum, value_delimiter = ',', default_value = "module,server,watcher,pacing,pinning,uses,render")]
    only: Vec<Part>,
    #[command(flatten)]
    estate: watcher::EstateOptions,
    /// How many paced Deployments share a source; memory is measured with ten times as many
    #[arg(long, value_name = "COUNT", default_value = "200")]
    paced: usize,
    /// How many pinned Deployments the watcher's memory is measured with
    #[arg(long, value_name = "COUNT", default_value = "2000")]
    pinned: usize,
}

#[tokio::main]
async fn main() -> Result<()> {
    // It runs the `restamp` in its own folder, so it would time an unoptimised watcher against optimised peers.
    ensure!(!cfg!(debug_assertions), "this is an unoptimised build; run make bench");
    let options = Options::parse();
    let baselines = options.baselines.canonicalize()?;
    if options.only.contains(&Part::Module) {
        module::measure(&baselines)?;
    }
    if options.only.contains(&Part::Server) {
        server::measure(&baselines).await?;
    }
    if options.only.contains(&Part::Watcher) {
        watcher::measure(&options.estate).await?;
    }
    if options.only.contains(&Part::Render) {
        render::measure()?;
    }
    if options.only.contains(&Part::Uses) {
        uses::measure().await?;
    }
    if options.only.contains(&Part::Pacing) {
        pacing::measure(options.paced).await?;
    }
    if options.only.contains(&Part::Pinning) {
        pinning::measure(&baselines, options.pinned).await?;
    }
    Ok(())
}
