//! Requests to a URL outside the cluster's API. Such a URL may be a credential.

use std::{error::Error, time::Duration};

use reqwest::{Client, ClientBuilder, Url, redirect::Policy};

/// It follows no redirect, which could turn a POST into a GET or take headers to another host.
pub(crate) fn client(timeout: Duration) -> ClientBuilder {
    #[allow(deprecated, reason = "ring is the provider that kube is built with")]
    let provider = rustls::crypto::ring::default_provider();
    // It fails only if there is one already.
    provider.install_default().ok();
    Client::builder().user_agent("restamp").timeout(timeout).redirect(Policy::none())
}

/// As people paste it.
pub(crate) fn url(text: &str) -> Option<Url> {
    let text = text.trim_start_matches('\u{feff}').trim().trim_matches(['"', '\'']);
    // The parser would drop a line break, and so join two lines into one wrong URL.
    let url = Url::parse(text).ok().filter(|_| !text.contains(char::is_whitespace));
    url.filter(|url| ["http", "https"].contains(&url.scheme()))
}

/// Why a request has failed, with no part of its URL. An error about a certificate names the host.
pub(crate) fn cause(error: reqwest::Error, url: &Url) -> String {
    let error: &(dyn Error + 'static) = &error.without_url();
    let root = std::iter::successors(Some(error), |cause| Error::source(*cause)).last().unwrap_or(error);
    root.to_string().replace(url.host_str().unwrap_or("://"), "HOST")
}
