//! Posting to the URL, which is a credential: no error or log line holds any part of it.

use std::{
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result};
use backon::{ExponentialBuilder, Retryable};
use http::{StatusCode, header::RETRY_AFTER};
use reqwest::{Client, Url};
use serde_json::Value;
use tracing::warn;

use crate::report::{outbound, outcomes::Outcomes};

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

pub(super) const OUTCOMES: [&str; 4] = ["sent", "retried", "failed", "dropped"];

pub(super) struct Receiver {
    client: Client,
    /// Read for each try, since a mounted Secret changes in place.
    url_file: PathBuf,
    outcomes: Outcomes,
}

impl Receiver {
    pub fn new(url_file: &Path, outcomes: Outcomes) -> Result<Self> {
        read_url(url_file)?;
        let client = outbound::client(TIMEOUT).build();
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
        let response = response.map_err(|error| {
            Undelivered::Unreached(format!("cannot reach the receiver: {}", outbound::cause(error, &url)))
        })?;
        if response.status().is_success() {
            return Ok(());
        }
        let seconds = response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        Err(Undelivered::Refused { status: response.status(), retry_after: Duration::from_secs(seconds.unwrap_or(0)) })
    }
}

fn read_url(file: &Path) -> Result<Url> {
    let text = fs::read_to_string(file).with_context(|| format!("cannot read {}", file.display()))?;
    outbound::url(&text)
        .with_context(|| format!("{} must hold one URL that starts with https:// or http://", file.display()))
}
