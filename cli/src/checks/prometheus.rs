//! Prometheus' query API. The URL and the headers may be credentials, so no error holds any part of them.
//!
//! The crate prometheus-http-query reads an answer of any size, and its errors have the URL.

use std::{
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use futures::{FutureExt, future::LocalBoxFuture};
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use reqwest::{Certificate, Client, Url};
use serde::Deserialize;

use super::series::{Series, shortened};
use crate::{cluster::error::RequestError, report::outbound};

const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_ANSWER: usize = 1 << 20;
const QUERY_PATH: &str = "/api/v1/query";

/// A server with Prometheus' query API.
pub(crate) trait Prometheus {
    /// What the query returns now, or returned at a time in Unix seconds.
    fn query(&self, query: &str, time: Option<u64>) -> LocalBoxFuture<'static, Result<Vec<Series>, RequestError>>;
}

#[derive(Clone)]
pub(super) struct HttpApi {
    client: Client,
    url: Url,
    /// Read for each request, since a mounted Secret changes in place.
    headers: Option<PathBuf>,
}

#[derive(Deserialize)]
struct Answer {
    data: Data,
}

#[derive(Deserialize)]
struct Data {
    #[serde(rename = "resultType")]
    kind: String,
    result: Box<serde_json::value::RawValue>,
}

#[derive(Deserialize)]
struct Refusal {
    error: String,
}

impl HttpApi {
    pub fn new(url: &str, ca_file: Option<&Path>, headers: Option<PathBuf>) -> Result<Self> {
        let mut url = outbound::url(url).context("--prometheus-url must start with https:// or http://")?;
        url.set_path(&format!("{}{QUERY_PATH}", url.path().trim_end_matches('/').trim_end_matches(QUERY_PATH)));
        let mut client = outbound::client(TIMEOUT);
        if let Some(file) = ca_file {
            let pem = fs::read(file).with_context(|| format!("cannot read {}", file.display()))?;
            let roots = Certificate::from_pem_bundle(&pem).ok().filter(|roots| !roots.is_empty());
            client =
                client.tls_certs_only(roots.with_context(|| format!("{} has no PEM certificate", file.display()))?);
        }
        let api = Self { client: client.build().context("cannot set up checks")?, url, headers };
        api.read_headers()?;
        Ok(api)
    }

    /// The kubelet's own entries in a mounted Secret begin with a dot.
    fn read_headers(&self) -> Result<HeaderMap> {
        let Some(folder) = &self.headers else { return Ok(HeaderMap::new()) };
        let unread = || format!("cannot read {}", folder.display());
        let mut headers = HeaderMap::new();
        for entry in fs::read_dir(folder).with_context(unread)? {
            let entry = entry.with_context(unread)?;
            if entry.file_name().as_encoded_bytes().starts_with(b".") {
                continue;
            }
            let text = fs::read_to_string(entry.path()).with_context(unread)?;
            let name = HeaderName::from_bytes(entry.file_name().as_encoded_bytes()).ok();
            let value = HeaderValue::from_str(text.trim_start_matches('\u{feff}').trim()).ok();
            let wrong = || format!("each file in {} must have a header's name, and one line", folder.display());
            let (name, value) = name.zip(value).with_context(wrong)?;
            headers.insert(name, value);
        }
        ensure!(!headers.is_empty(), "{} has no file", folder.display());
        Ok(headers)
    }

    async fn get(self) -> Result<Vec<Series>, RequestError> {
        let headers = self.read_headers().map_err(|error| RequestError::Other(format!("{error:#}")))?;
        let unreached =
            |error| RequestError::Other(format!("cannot reach Prometheus: {}", outbound::cause(error, &self.url)));
        let mut response =
            self.client.get(self.url.clone()).headers(headers.clone()).send().await.map_err(unreached)?;
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(unreached)? {
            body.extend(chunk);
            if body.len() > MAX_ANSWER {
                return Err(RequestError::Other("Prometheus' answer has more than 1 MiB".to_owned()));
            }
        }
        match (response.status(), serde_json::from_slice(&body)) {
            (StatusCode::BAD_REQUEST | StatusCode::UNPROCESSABLE_ENTITY, Ok(Refusal { error })) => {
                Err(refused(&shortened(&self.without_credentials(error, &headers))))
            }
            (StatusCode::OK, _) => series_in(&body),
            (status, _) => Err(RequestError::Other(format!("Prometheus answers {status}"))),
        }
    }

    /// A gateway may name its tenant or itself.
    fn without_credentials(&self, text: String, headers: &HeaderMap) -> String {
        let values = headers.values().filter_map(|value| value.to_str().ok()?.split_whitespace().next_back());
        let of_url = [self.url.host_str(), Some(self.url.username()), self.url.password()].into_iter().flatten();
        values.chain(of_url).filter(|part| !part.is_empty()).fold(text, |text, part| text.replace(part, "…"))
    }
}

impl Prometheus for HttpApi {
    fn query(&self, query: &str, time: Option<u64>) -> LocalBoxFuture<'static, Result<Vec<Series>, RequestError>> {
        let mut request = self.clone();
        let time = time.map(|time| ("time", time.to_string()));
        let timeout = format!("{}s", TIMEOUT.as_secs());
        request.url.query_pairs_mut().append_pair("query", query).append_pair("timeout", &timeout).extend_pairs(time);
        request.get().boxed_local()
    }
}

fn series_in(body: &[u8]) -> Result<Vec<Series>, RequestError> {
    let not_understood = |_| RequestError::Other("the answer is not one of Prometheus' query API".to_owned());
    let Answer { data } = serde_json::from_slice(body).map_err(not_understood)?;
    match data.kind.as_str() {
        "vector" | "matrix" => serde_json::from_str(data.result.get()).map_err(not_understood),
        _ => Err(refused("it gives a number or a string, where a check needs series")),
    }
}

fn refused(cause: &str) -> RequestError {
    RequestError::Other(format!("Prometheus refuses the query: {cause}"))
}
