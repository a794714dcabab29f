//! What becomes of an error response, whoever sent the request.

use std::time::Duration;

use http::{Method, Request, Response, StatusCode, header::RETRY_AFTER};
use kube::{Client, client::Body, core::Status};

const MAX_THROTTLED_TRIES: usize = 8;

/// A request that is told to wait longer fails at once.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(60);

/// Marks a request whose sender wants the headers of an error response too.
#[derive(Clone, Copy)]
pub(crate) struct KeepErrorResponse;

/// Turns an error response into an error. kube's watch would read its body as a stream of events,
/// and back off after each line, for minutes in all.
pub(crate) fn failing_on_status(client: Client) -> Client {
    let namespace = client.default_namespace().to_owned();
    let service = tower::service_fn(move |request: Request<Body>| {
        let client = client.clone();
        async move {
            let keeps_error = request.extensions().get::<KeepErrorResponse>().is_some();
            let response = send_when_let(&client, request).await?;
            let code = response.status();
            if code.is_success() || keeps_error {
                return Ok(response);
            }
            Err(error_of(code, &response.into_body().collect_bytes().await?))
        }
    });
    Client::new(service, namespace)
}

pub(crate) fn error_of(code: StatusCode, body: &[u8]) -> kube::Error {
    let status = serde_json::from_slice(body);
    let status = status.unwrap_or_else(|_| Status::failure(code.canonical_reason().unwrap_or("failed"), ""));
    kube::Error::Api(status.with_code(code.as_u16()).boxed())
}

/// Sends a read or a patch again when a busy API server says to. To an eviction, 429 is an answer.
async fn send_when_let(client: &Client, request: Request<Body>) -> kube::Result<Response<Body>> {
    let (head, body) = request.into_parts();
    let repeats = if matches!(head.method, Method::GET | Method::PATCH) { MAX_THROTTLED_TRIES - 1 } else { 0 };
    for _ in 0..repeats {
        let Some(copy) = body.try_clone() else { break };
        let response = client.send(Request::from_parts(head.clone(), copy)).await?;
        match retry_after(&response) {
            Some(delay) => tokio::time::sleep(delay).await,
            None => return Ok(response),
        }
    }
    client.send(Request::from_parts(head, body)).await
}

fn retry_after(response: &Response<Body>) -> Option<Duration> {
    let header = response.headers().get(RETRY_AFTER).filter(|_| response.status() == StatusCode::TOO_MANY_REQUESTS)?;
    Some(Duration::from_secs(header.to_str().ok()?.parse().ok()?)).filter(|delay| *delay <= MAX_RETRY_AFTER)
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use rstest::rstest;
    use tokio::time::Instant;

    use super::*;

    #[rstest]
    #[case::a_list(Method::GET, "3", true, 6)]
    #[case::a_touch(Method::PATCH, "5", true, 5)]
    #[case::an_eviction(Method::POST, "3", false, 0)]
    #[case::too_long_a_wait(Method::GET, "3600", false, 0)]
    #[case::busy_past_the_last_try(Method::GET, "0", false, 0)]
    #[tokio::test(start_paused = true)]
    async fn a_server_that_is_busy_for_five_seconds_is_asked_again_when_it_says(
        #[case] method: Method,
        #[case] retry_after: &'static str,
        #[case] succeeds: bool,
        #[case] seconds: u64,
    ) {
        let start = Instant::now();
        let server = tower::service_fn(move |_: Request<Body>| async move {
            let code = if start.elapsed().as_secs() < 5 { 429 } else { 200 };
            Ok::<_, Infallible>(
                Response::builder().status(code).header(RETRY_AFTER, retry_after).body(Body::empty()).unwrap(),
            )
        });
        let request = Request::builder().method(method).body(Body::empty()).unwrap();
        let result = failing_on_status(Client::new(server, "default")).send(request).await;
        assert_eq!((result.is_ok(), start.elapsed().as_secs()), (succeeds, seconds));
    }
}
