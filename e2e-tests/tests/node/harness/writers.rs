//! Clients that write a workload all the time, to show whether the webhook ever fails to answer.

use std::{
    panic::{self, AssertUnwindSafe},
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::Duration,
};

use axum::http::Request;
use serde_json::Value;

use super::Scene;

/// Each of `count` clients creates `workload` in dry runs, with a `pause` after each, until `work` is done.
/// Gives each client's answers in their order: the stored object or the error, as text.
pub fn during(scene: &Scene, workload: &Value, count: usize, pause: Duration, work: impl FnOnce()) -> Vec<Vec<String>> {
    let is_over = AtomicBool::new(false);
    thread::scope(|threads| {
        let clients =
            Vec::from_iter((0..count).map(|_| threads.spawn(|| write_until(&is_over, scene, workload, pause))));
        let outcome = panic::catch_unwind(AssertUnwindSafe(work));
        is_over.store(true, Ordering::Relaxed);
        outcome.unwrap_or_else(|cause| panic::resume_unwind(cause));
        clients.into_iter().map(|client| client.join().unwrap()).collect()
    })
}

#[tokio::main(flavor = "current_thread")]
async fn write_until(is_over: &AtomicBool, scene: &Scene, workload: &Value, pause: Duration) -> Vec<String> {
    let (client, mut answers) = (scene.kubectl.client().await.unwrap(), Vec::new());
    while !is_over.load(Ordering::Relaxed) {
        let request = Request::post(format!("/apis/apps/v1/namespaces/{}/deployments?dryRun=All", scene.namespace))
            .header("content-type", "application/json")
            .body(workload.to_string().into_bytes());
        answers.push(client.request_text(request.unwrap()).await.unwrap_or_else(|error| error.to_string()));
        tokio::time::sleep(pause).await;
    }
    answers
}
