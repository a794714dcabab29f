//! `restamp watch`: its flags, and the signals that stop it.

use std::{
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    time::Duration,
};

use anyhow::{Result, anyhow, ensure};
use restamp_policy::source::{Origin, SourceId, SourceKind};
use tokio::signal::unix::{SignalKind, signal};
use tracing::info;

use crate::{
    checks::CheckOptions,
    cluster::{
        connection::{ClusterOptions, namespace},
        rate::Rate,
    },
    controller::{self, Limits, MAX_SETTLE, Options},
    report::{Reporter, log::LogOptions, notify::NotifyOptions},
};

const YEAR: Duration = Duration::from_secs(365 * 24 * 3600);

#[derive(clap::Args)]
pub(crate) struct WatchOptions {
    /// How long a source must stay unchanged before its workloads roll; further writes delay them 30s at most
    #[arg(long, value_name = "DURATION", default_value = "2s", value_parser = settle)]
    settle: Duration,
    /// How often to list all sources and workloads again, to find what the watches missed
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = resync)]
    resync: Duration,
    /// How many workloads to check each second, or 0 for no limit
    #[arg(long, default_value = "20")]
    rate: Rate,
    /// The kinds of source to watch: ConfigMap, Secret and SecretProviderClass
    #[arg(long, value_name = "KINDS", default_value = "ConfigMap,Secret", value_delimiter = ',', value_parser = source_kind)]
    source_kinds: Vec<Origin>,
    /// The kinds of source to keep copies of for pinned workloads: ConfigMap and Secret [default: none]
    #[arg(long, value_name = "KINDS", value_delimiter = ',', value_parser = source_kind)]
    copy_kinds: Vec<Origin>,
    /// The keys of the labels that a copy takes from its source, such as one that an admission rule requires [default: none]
    #[arg(long, value_name = "KEYS", value_delimiter = ',', value_parser = label_key)]
    inherit_labels: Vec<String>,
    /// Log, count and notify each rollout that would start, and write nothing
    #[arg(long)]
    dry_run: bool,
    /// Serve /healthz, /readyz and /metrics here, such as 127.0.0.1:8080, or :8080 for every address
    #[arg(long, value_name = "ADDRESS", value_parser = addresses)]
    listen: Option<Box<[SocketAddr]>>,
    #[command(flatten)]
    log: LogOptions,
    #[command(flatten)]
    pacing: PacingOptions,
    #[command(flatten)]
    checks: CheckOptions,
    #[command(flatten)]
    notify: NotifyOptions,
    #[command(flatten)]
    cluster: ClusterOptions,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Pacing")]
struct PacingOptions {
    /// Paced rollouts in flight at once, over all changes
    #[arg(long, value_name = "COUNT", default_value = "10", value_parser = count)]
    max_rolling: usize,
    /// How long each step of a paced change must stay healthy
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = bake)]
    bake: Duration,
    /// How long a workload can still fail after its bake, which delays nothing
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = bake)]
    observe: Duration,
    /// How long a paced rollout may make no progress before it counts as failed
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = deadline)]
    progress_deadline: Duration,
    /// Keep the conditions of paced workloads up to date; without this they are removed
    #[arg(long)]
    conditions: bool,
    /// The namespace of the Lease that replicas share [default: the pod's or the context's]
    #[arg(long, value_name = "NAME", value_parser = namespace)]
    lease_namespace: Option<String>,
    /// The name of the Lease that replicas share
    #[arg(long, value_name = "NAME", default_value = "restamp", value_parser = lease_name)]
    lease_name: String,
}

pub(crate) async fn run(options: WatchOptions) -> Result<()> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let WatchOptions {
        settle,
        resync,
        rate,
        source_kinds,
        copy_kinds,
        inherit_labels,
        dry_run,
        listen,
        log,
        pacing,
        checks,
        notify,
        cluster,
    } = options;
    let can_copy = |kind: &Origin| *kind != Origin::SecretProviderClass && source_kinds.contains(kind);
    ensure!(
        copy_kinds.iter().all(can_copy),
        "--copy-kinds takes ConfigMap and Secret, and only if --source-kinds names them"
    );
    let checks = checks.into_checks()?;
    log.install();
    let connection = cluster.connect().await?;
    let reporter = Reporter::new(&connection.client, notify.start(connection.client.clone(), dry_run)?, dry_run);
    if let Some(addresses) = listen {
        reporter.metrics.serve(&reporter.notifier, &addresses).await?;
    }
    let PacingOptions {
        max_rolling,
        bake,
        observe,
        progress_deadline: deadline,
        conditions,
        lease_namespace,
        lease_name,
    } = pacing;
    let options = Options {
        settle,
        resync,
        rate,
        source_kinds,
        copy_kinds,
        inherit_labels,
        dry_run,
        conditions,
        checks,
        limits: Limits { max_rolling, bake, observe, deadline },
        lease_namespace: lease_namespace.unwrap_or_else(|| connection.client.default_namespace().to_owned()),
        lease_name,
    };
    let namespace = Some(connection.namespaces.join(",")).filter(|names| !names.is_empty());
    info!(version = env!("CARGO_PKG_VERSION"), namespace, dry_run, "starting");
    let stop = async {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    };
    controller::run(connection, options, reporter, stop).await;
    Ok(())
}

fn source_kind(text: &str) -> Result<Origin> {
    let text = text.trim().to_lowercase();
    let is_named = |origin: &Origin| matches!(text.strip_prefix(origin.word()), Some("" | "s" | "es"));
    let found = [Origin::ConfigMap, Origin::Secret, Origin::SecretProviderClass].into_iter().find(is_named);
    found.ok_or_else(|| anyhow!("expected ConfigMap, Secret or SecretProviderClass"))
}

fn label_key(text: &str) -> Result<String> {
    let key = text.trim();
    let (prefix, name) = key.split_once('/').map_or((None, key), |(prefix, name)| (Some(prefix), name));
    // A prefix is named by the same rule as a ConfigMap.
    let is_prefix = prefix.is_none_or(|prefix| SourceId::new(None, SourceKind::ConfigMap, prefix).is_ok());
    let is_alphanumeric = |letter: char| letter.is_ascii_alphanumeric();
    let is_name = name.len() <= 63
        && name.starts_with(is_alphanumeric)
        && name.ends_with(is_alphanumeric)
        && name.chars().all(|letter| is_alphanumeric(letter) || "-_.".contains(letter));
    ensure!(is_prefix && is_name, "expected the key of a label, such as team or example.com/team");
    Ok(key.to_owned())
}

fn settle(text: &str) -> Result<Duration> {
    let duration = humantime::parse_duration(text)?;
    ensure!(duration <= MAX_SETTLE, "the limit is {MAX_SETTLE:?}");
    Ok(duration)
}

fn resync(text: &str) -> Result<Duration> {
    let duration = humantime::parse_duration(text)?;
    ensure!(duration.as_secs() > 0 && duration <= YEAR, "expected between 1s and a year");
    Ok(duration)
}

/// `:8080` means every address, as it does to the tools around a cluster. The first that can be bound
/// counts: an IPv6 socket takes both families, where the machine has IPv6.
fn addresses(text: &str) -> Result<Box<[SocketAddr]>> {
    let Some(port) = text.strip_prefix(':') else { return Ok([text.parse()?].into()) };
    Ok([(Ipv6Addr::UNSPECIFIED, port.parse()?).into(), (Ipv4Addr::UNSPECIFIED, port.parse()?).into()].into())
}

fn count(text: &str) -> Result<usize> {
    text.trim().parse().ok().filter(|count| *count > 0).ok_or_else(|| anyhow!("expected a whole number, at least 1"))
}

fn bake(text: &str) -> Result<Duration> {
    let duration = humantime::parse_duration(text.trim())?;
    ensure!(duration <= YEAR, "the limit is a year");
    Ok(duration)
}

fn deadline(text: &str) -> Result<Duration> {
    let duration = bake(text)?;
    ensure!(duration.as_secs() > 0, "expected at least 1s");
    Ok(duration)
}

/// A Lease is named by the same rule as a ConfigMap, and the name goes into URLs.
fn lease_name(text: &str) -> Result<String> {
    let source = SourceId::new(None, SourceKind::ConfigMap, text.trim()).map_err(|_| anyhow!("not a valid name"))?;
    Ok(source.name().to_owned())
}

#[cfg(test)]
mod tests {
    use clap::Parser;
    use rstest::rstest;

    use super::*;

    #[derive(Parser)]
    struct Line {
        #[command(flatten)]
        pacing: PacingOptions,
    }

    #[test]
    fn the_defaults_are_the_documented_ones() {
        let PacingOptions { max_rolling, bake, observe, progress_deadline: deadline, .. } =
            Line::parse_from(["watch"]).pacing;
        assert_eq!((max_rolling, bake.as_secs(), observe.as_secs(), deadline.as_secs()), (10, 30, 600, 600));
        let assumed = crate::cluster::lease::Pace::default();
        assert_eq!((assumed.max_rolling, assumed.bake_seconds), (10, 30));
    }

    #[rstest]
    #[case("ConfigMap", Origin::ConfigMap)]
    #[case("Secrets", Origin::Secret)]
    #[case(" secretproviderclasses", Origin::SecretProviderClass)]
    fn a_kind_of_source_is_named_as_for_kubectl(#[case] text: &str, #[case] expected: Origin) {
        assert_eq!(source_kind(text).unwrap(), expected);
    }

    #[rstest]
    #[case("team", true)]
    #[case(" example.com/Cost_center.1", true)]
    #[case("team=shop", false)]
    #[case("example.com/*", false)]
    #[case("/team", false)]
    #[case("a/b/c", false)]
    #[case("", false)]
    fn a_label_is_named_by_its_key(#[case] text: &str, #[case] is_valid: bool) {
        assert_eq!(label_key(text).ok().as_deref(), is_valid.then_some(text.trim()));
    }

    #[rstest]
    #[case("--max-rolling=0", "at least 1")]
    #[case("--max-rolling=ten", "a whole number")]
    #[case("--bake=30", "time unit needed")]
    #[case("--bake=2years", "the limit is a year")]
    #[case("--progress-deadline=0s", "at least 1s")]
    #[case("--lease-name=a/b", "not a valid name")]
    #[case("--lease-namespace=A?", "not a valid namespace name")]
    fn a_wrong_flag_is_refused_with_its_cause(#[case] flag: &str, #[case] cause: &str) {
        let error = Line::try_parse_from(["watch", flag]).err().unwrap().to_string();
        assert!(error.contains(cause), "{error}");
    }
}
