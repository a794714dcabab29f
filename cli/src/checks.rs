//! The installation's checks: named PromQL that returns a series while a workload is in trouble.

mod prometheus;
mod series;
#[cfg(test)]
mod tests;

use std::{path::PathBuf, rc::Rc, str::FromStr, sync::LazyLock};

use anyhow::{Error, Result, bail, ensure};
use regex_lite::{Captures, Regex};
use tracing::{error, info};

use self::prometheus::HttpApi;
pub(crate) use self::{
    prometheus::Prometheus,
    series::{PodNames, Series},
};
use crate::workload::WorkloadId;

const DEFAULT: &str = r#"alerts=ALERTS{alertstate="firing",severity="critical",namespace="$namespace"}"#;

const VARIABLES: [&str; 3] = ["namespace", "workload", "pods"];

/// `$name` or `${name}`. PromQL's own `$1` is none.
static VARIABLE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\$(?:([A-Za-z_]\w*)|\{([A-Za-z_]\w*)\})").expect("it is a constant"));

#[derive(clap::Args)]
#[command(next_help_heading = "Checks")]
pub(crate) struct CheckOptions {
    /// Also judge paced changes by this server, which has Prometheus' query API
    // Not parsed here, since clap would quote a wrong one.
    #[arg(long, value_name = "URL")]
    prometheus_url: Option<String>,
    /// The server's CA, as PEM
    #[arg(long, value_name = "FILE", requires = "prometheus_url")]
    prometheus_ca_file: Option<PathBuf>,
    /// Send a header for each file in this folder, such as a mounted Secret
    #[arg(long, value_name = "FOLDER", requires = "prometheus_url")]
    prometheus_headers: Option<PathBuf>,
    /// A check; repeat it for more [default: the critical alerts of the namespace]
    #[arg(long = "check", value_name = "NAME=PROMQL", requires = "prometheus_url")]
    checks: Vec<Check>,
}

#[derive(Clone)]
pub(crate) struct Checks {
    pub prometheus: Rc<dyn Prometheus>,
    pub all: Vec<Check>,
}

#[derive(Clone, Debug)]
pub(crate) struct Check {
    pub name: String,
    query: String,
}

impl CheckOptions {
    pub fn into_checks(self) -> Result<Option<Checks>> {
        let Some(url) = self.prometheus_url else { return Ok(None) };
        let api = HttpApi::new(&url, self.prometheus_ca_file.as_deref(), self.prometheus_headers)?;
        let all = if self.checks.is_empty() { vec![Check::default()] } else { self.checks };
        Ok(Some(Checks { prometheus: Rc::new(api), all }))
    }
}

impl Checks {
    /// Runs each check once, so that a mistake is in the log before a change has to wait for it.
    pub async fn try_out(&self) {
        for check in &self.all {
            let (query, name) = (check.query_with(["default", "example", "example-.+"]), &check.name);
            match self.prometheus.query(&query, None).await {
                Ok(_) => info!(check = name, "Prometheus accepts the check"),
                Err(cause) => error!(check = name, "{cause}"),
            }
        }
    }
}

impl Check {
    pub fn query_for(&self, workload: &WorkloadId) -> String {
        self.query_with([&workload.namespace, &workload.name, PodNames::of(workload).as_str()])
    }

    fn query_with(&self, values: [&str; 3]) -> String {
        let value = |found: &Captures| {
            let value = VARIABLES.iter().position(|name| *name == variable(found)).map_or("", |index| values[index]);
            // No name that Kubernetes accepts has these, and they could end a string of PromQL.
            value.replace(['"', '\'', '`', '\\', '\n'], "_")
        };
        VARIABLE.replace_all(&self.query, value).into_owned()
    }
}

impl Default for Check {
    fn default() -> Self {
        DEFAULT.parse().expect("it is a constant")
    }
}

impl FromStr for Check {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (name, query) = text.split_once('=').map_or(("", ""), |(name, query)| (name.trim(), query.trim()));
        let is_name = !name.is_empty() && name.chars().all(|it| it.is_ascii_alphanumeric() || "-_.".contains(it));
        ensure!(is_name, "expected NAME=PROMQL, with letters, digits and -_. in the name");
        ensure!(!query.is_empty(), "the check {name} has no query");
        // It would match nothing, and so the check could never fail.
        if let Some(unknown) = VARIABLE.captures_iter(query).find(|found| !VARIABLES.contains(&variable(found))) {
            bail!("the check {name} has {}; the variables are $namespace, $workload and $pods", &unknown[0]);
        }
        Ok(Self { name: name.to_owned(), query: query.to_owned() })
    }
}

fn variable<'a>(found: &Captures<'a>) -> &'a str {
    found.get(1).or(found.get(2)).map_or("", |name| name.as_str())
}
