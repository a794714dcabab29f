//! Posting to the URL, which is a credential: no error or log line holds any part of it.

use std::{
    error::Error,
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result};
use backon::{ExponentialBuilder, Retryable};
use http::{StatusCode, header::RETRY_AFTER};
use prometheus_client::metrics::{counter::Counter, family::Family};
use reqwest::{Client, Url, redirect::Policy};
use serde_json::Value;
use tracing::warn;

const TIMEOUT: Duration = Duration::from_secs(10);

/// After 1, 2, 4, 8 and 16 s, or later if the receiver asks for that.
const RETRIES: usize = 5;
const MAX_RETRY_AFTER: Duration = Duration::from_secs(60);

#[derive(Debug, thiserror::Error)]
enum Undelivered {
    #[error("the receiver answered {status}")]
    Refused { status: StatusCode, retry_after: Duration },
    #[error("{0}")]
    Unreached(String),
}

impl Undelivered {
    /// The pause before another try, if one can help.
    fn pause(&self, usual: Duration) -> Option<Duration> {
        let Self::Refused { status, retry_after } = self else { return Some(usual) };
        let may_pass =
            status.is_server_error() || matches!(*status, StatusCode::REQUEST_TIMEOUT | StatusCode::TOO_MANY_REQUESTS);
        may_pass.then(|| usual.max(MAX_RETRY_AFTER.min(*retry_after)))
    }
}

#[derive(Clone, Default)]
pub struct Outcomes(pub Family<[(&'static str, &'static str); 1], Counter>);

impl Outcomes {
    pub const ALL: [&str; 4] = ["sent", "retried", "failed", "dropped"];

    pub fn of(&self, outcome: &'static str) -> Counter {
        self.0.get_or_create(&[("outcome", outcome)]).clone()
    }
}

pub(super) struct Receiver {
    client: Client,
    /// Read for each try, since a mounted Secret changes in place.
    url_file: PathBuf,
    outcomes: Outcomes,
}

impl Receiver {
    pub fn new(url_file: &Path, outcomes: Outcomes) -> Result<Self> {
        read_url(url_file)?;
        #[allow(deprecated, reason = "ring is the provider that kube is built with")]
        let provider = rustls::crypto::ring::default_provider();
        // It fails only if there is one already.
        provider.install_default().ok();
        // A redirect would turn the POST into a GET, whose success says nothing.
        let client = Client::builder().user_agent("restamp").timeout(TIMEOUT).redirect(Policy::none()).build();
        Ok(Self { client: client.context("cannot set up notifications")?, url_file: url_file.to_owned(), outcomes })
    }

    pub async fn deliver(&self, body: &Value) {
        let delivered = (|| self.post(body))
            .retry(ExponentialBuilder::new().with_max_times(RETRIES))
            .adjust(|error, usual| error.pause(usual?))
            .notify(|_, _| _ = self.outcomes.of("retried").inc())
            .await;
        self.outcomes.of(if delivered.is_ok() { "sent" } else { "failed" }).inc();
        if let Err(error) = delivered {
            warn!(%error, "a notification was not delivered");
        }
    }

    async fn post(&self, body: &Value) -> Result<(), Undelivered> {
        let url = read_url(&self.url_file).map_err(|error| Undelivered::Unreached(format!("{error:#}")))?;
        let response = self.client.post(url.clone()).json(body).send().await;
        let response = response.map_err(|error| Undelivered::Unreached(root_cause(&error.without_url(), &url)))?;
        if response.status().is_success() {
            return Ok(());
        }
        let seconds = response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        Err(Undelivered::Refused { status: response.status(), retry_after: Duration::from_secs(seconds.unwrap_or(0)) })
    }
}

fn read_url(file: &Path) -> Result<Url> {
    let text = fs::read_to_string(file).with_context(|| format!("cannot read {}", file.display()))?;
    let text = text.trim_start_matches('\u{feff}').trim().trim_matches(['"', '\'']);
    // The parser would drop a line break, and so join two lines into one wrong URL.
    let url = Url::parse(text).ok().filter(|_| !text.contains(char::is_whitespace));
    url.filter(|url| ["http", "https"].contains(&url.scheme()))
        .with_context(|| format!("{} must hold one URL that starts with https:// or http://", file.display()))
}

/// An error about a certificate names the host.
fn root_cause(error: &(dyn Error + 'static), url: &Url) -> String {
    let root = std::iter::successors(Some(error), |cause| Error::source(*cause)).last().unwrap_or(error);
    format!("cannot reach the receiver: {root}").replace(url.host_str().unwrap_or("://"), "HOST")
}
