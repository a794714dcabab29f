//! The way from a watcher to the API server, with its delays and faults.

use std::{
    collections::{BTreeMap, BTreeSet},
    convert::Infallible,
    future::pending,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use axum::body::Body;
use futures::stream;
use http::{
    Method, Request, Response,
    header::{ACCEPT, WARNING},
};
use kube::Client;
use serde_json::json;
use tokio::time::{Instant, sleep, sleep_until, timeout_at};

use super::{
    Feed,
    routes::{Call, Reply},
};
use crate::{cluster::transport::with_limits, controller::tests::cluster::Shared};

#[derive(Default)]
pub struct Network {
    /// Until a request takes effect, and from then until its response.
    pub request_delay: Duration,
    pub response_delay: Duration,
    /// How far watches are behind.
    pub source_lag: Duration,
    pub workload_lag: Duration,
    /// The next list of each of these kinds gets no answer.
    pub hung_lists: BTreeSet<&'static str>,
    /// The kinds, subresources and namespaces that the watcher has no permission for, as in a deleted namespace.
    /// `deletion` is that of pods.
    pub forbidden: BTreeSet<&'static str>,
    /// Each patch of a workload fails.
    pub fails_patches: bool,
    /// The next release takes this long within the API server, whatever becomes of its sender.
    pub release_delay: Option<Duration>,
    /// The bytes of all answers but watches, by kind.
    pub traffic: BTreeMap<&'static str, usize>,
    /// The URL of each request by a command for more of ConfigMaps or Secrets than their metadata.
    pub content_reads: Vec<String>,
}

/// A watcher's or a command's. Once `is_cut` is set, its requests get nowhere.
pub fn client(cluster: Shared, is_watcher: bool, is_cut: Arc<AtomicBool>) -> Client {
    let service = tower::service_fn(move |request: Request<kube::client::Body>| {
        let (cluster, is_cut) = (cluster.clone(), is_cut.load(Ordering::Relaxed));
        async move {
            let (head, body) = request.into_parts();
            let call = Call::parse(&head, &body.collect_bytes().await.unwrap(), is_watcher);
            let wants_metadata = head.headers.get(ACCEPT).is_some_and(|it| it.to_str().unwrap().contains("Metadata"));
            if !is_watcher && !wants_metadata && matches!(call.plural, "configmaps" | "secrets") {
                cluster.lock().network.content_reads.push(head.uri.to_string().trim_end_matches('?').to_owned());
            }
            Ok::<_, Infallible>(if is_cut { pending().await } else { serve(cluster, call).await })
        }
    });
    with_limits(Client::new(service, "restamp"))
}

async fn serve(cluster: Shared, call: Call) -> Response<Body> {
    let (is_hung, held_up, request_delay, response_delay, lag) = {
        let network = &mut cluster.lock().network;
        let is_list = call.method == Method::GET && call.parameter("watch").is_none();
        let is_release = super::admission::instruction_in(&call.body)["release"].is_object();
        let is_source = matches!(call.plural, "configmaps" | "secrets");
        (
            is_list && network.hung_lists.remove(call.plural),
            network.release_delay.take_if(|_| is_release),
            network.request_delay,
            network.response_delay,
            if is_source { network.source_lag } else { network.workload_lag },
        )
    };
    if is_hung {
        return pending().await;
    }
    let lifetime = call.parameter("timeoutSeconds").map(|text| Duration::from_secs(text.parse().unwrap()));
    let reply = match held_up {
        Some(delay) => tokio::spawn(answer_after(delay, cluster, call)).await.unwrap(),
        None => answer_after(request_delay, cluster, call).await,
    };
    pause(response_delay).await;
    let response = Response::builder();
    let (result, warnings) = match reply {
        Reply::Watch(feed) => return response.body(watch(feed, lag, lifetime.unwrap())).unwrap(),
        Reply::Once(result, warnings) => (result, warnings),
    };
    let response = warnings.iter().fold(response, |response, text| response.header(WARNING, format!("299 - {text:?}")));
    match result {
        Ok(json) => response.body(json.into()),
        Err((code, message)) => response
            .status(code)
            .body(json!({"status": "Failure", "code": code, "message": message}).to_string().into()),
    }
    .unwrap()
}

async fn answer_after(delay: Duration, cluster: Shared, call: Call) -> Reply {
    let limit = call.parameter("timeout").map(|text| humantime::parse_duration(text).unwrap());
    if let Some(limit) = limit.filter(|limit| *limit <= delay) {
        sleep(limit).await;
        return Reply::Once(Err((504, "request did not complete within the allotted timeout".to_owned())), Vec::new());
    }
    pause(delay).await;
    let (mut cluster, plural) = (cluster.lock(), call.plural);
    let reply = cluster.answer(call);
    if let Reply::Once(Ok(json), _) = &reply {
        *cluster.network.traffic.entry(plural).or_default() += json.len();
    }
    reply
}

async fn pause(delay: Duration) {
    if !delay.is_zero() {
        sleep(delay).await;
    }
}

fn watch(feed: Feed, lag: Duration, lifetime: Duration) -> Body {
    let end = Instant::now() + lifetime;
    Body::from_stream(stream::unfold(feed, move |mut feed| async move {
        let Some((written, line)) = timeout_at(end, feed.recv()).await.ok()? else { return pending().await };
        if written + lag > Instant::now() {
            sleep_until(written + lag).await;
        }
        Some((Ok::<_, Infallible>(line), feed))
    }))
}
