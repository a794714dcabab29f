//! The flags of `restamp watch`.

use std::{net::SocketAddr, time::Duration};

use anyhow::{Result, ensure};

use super::{decide::MAX_SETTLE, look::SourceRow, observe::LogOptions};
use crate::{connection::ClusterOptions, notify::NotifyOptions, pace::PaceOptions, rate::Rate};

#[derive(clap::Args)]
pub(crate) struct WatchOptions {
    /// The quiet time after a source's last write; a touch waits 30s at most
    #[arg(long, value_name = "DURATION", default_value = "2s", value_parser = settle)]
    pub(super) settle: Duration,
    /// The time between lists of everything, which find what the watches missed
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = resync)]
    pub(super) resync: Duration,
    /// Workloads to touch a second, or 0 for no limit
    #[arg(long, default_value = "20")]
    pub(super) rate: Rate,
    /// The kinds of source to watch: ConfigMap, Secret and SecretProviderClass
    #[arg(long, value_name = "KINDS", default_value = "ConfigMap,Secret", value_delimiter = ',')]
    pub(super) source_kinds: Vec<SourceRow>,
    /// Log, count and notify each rollout that would start, and write nothing
    #[arg(long)]
    pub(super) dry_run: bool,
    /// Serve /healthz, /readyz and /metrics here, such as 127.0.0.1:8080
    #[arg(long, value_name = "ADDRESS", value_parser = address)]
    pub(super) listen: Option<SocketAddr>,
    #[command(flatten)]
    pub(super) log: LogOptions,
    #[command(flatten)]
    pub(super) pace: PaceOptions,
    #[command(flatten)]
    pub(super) notify: NotifyOptions,
    #[command(flatten)]
    pub(super) cluster: ClusterOptions,
}

fn settle(text: &str) -> Result<Duration> {
    let duration = humantime::parse_duration(text)?;
    ensure!(duration <= MAX_SETTLE, "the limit is {MAX_SETTLE:?}");
    Ok(duration)
}

fn resync(text: &str) -> Result<Duration> {
    let duration = humantime::parse_duration(text)?;
    ensure!((1..=365 * 24 * 3600).contains(&duration.as_secs()), "expected between 1s and a year");
    Ok(duration)
}

/// `:8080` means every address, as it does to the tools around a cluster.
fn address(text: &str) -> Result<SocketAddr> {
    Ok([if text.starts_with(':') { "0.0.0.0" } else { "" }, text].concat().parse()?)
}
