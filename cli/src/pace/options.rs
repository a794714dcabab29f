//! The flags of `watch` that set the pace.

use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use restamp_policy::source::{SourceId, SourceKind};

use super::schedule::Limits;
use crate::connection::namespace;

const YEAR: Duration = Duration::from_secs(365 * 24 * 3600);

#[derive(clap::Args)]
#[command(next_help_heading = "Pacing")]
pub struct PaceOptions {
    /// Paced rollouts in flight at once, over all changes
    #[arg(long, value_name = "COUNT", default_value = "10", value_parser = count)]
    max_rolling: usize,
    /// How long each step of a paced change must stay healthy
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = bake)]
    bake: Duration,
    /// When an unfinished paced rollout counts as failed
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = deadline)]
    pub progress_deadline: Duration,
    /// The namespace of the Lease that replicas share [default: the pod's or the context's]
    #[arg(long, value_name = "NAME", value_parser = namespace)]
    pub(super) lease_namespace: Option<String>,
    /// The name of that Lease
    #[arg(long, value_name = "NAME", default_value = "restamp", value_parser = lease_name)]
    pub(super) lease_name: String,
}

impl PaceOptions {
    pub(super) fn limits(&self) -> Limits {
        Limits { max_rolling: self.max_rolling, bake: self.bake, deadline: self.progress_deadline }
    }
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
        pace: PaceOptions,
    }

    #[test]
    fn the_defaults_are_the_documented_ones() {
        let Limits { max_rolling, bake, deadline } = Line::parse_from(["watch"]).pace.limits();
        assert_eq!((max_rolling, bake.as_secs(), deadline.as_secs()), (10, 30, 600));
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
