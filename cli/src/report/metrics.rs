//! Health and metrics.

mod halted;
mod waiting;

use std::{
    net::SocketAddr,
    sync::{Arc, atomic::AtomicU64},
};

use anyhow::{Context, Result};
use axum::{Router, routing::get};
use http::{StatusCode, header::CONTENT_TYPE};
use prometheus_client::{
    encoding::text::encode,
    metrics::{counter::Counter, gauge::Gauge},
    registry::Registry,
};
use tokio::net::TcpListener;
use tracing::info;

pub(crate) use self::waiting::Series;
use self::{halted::HaltedSources, waiting::WaitingWorkloads};
use super::{notify::Notifier, outcomes::Outcomes};

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

type Count = Gauge<u64, AtomicU64>;

#[derive(Clone, Default)]
pub struct Metrics {
    pub touches: Outcomes,
    pub check_queries: Outcomes,
    pub rollouts: Counter,
    pub dry_run_rollouts: Counter,
    pub resyncs: Counter,
    pub watch_errors: Counter,
    pub sources: Count,
    pub workloads: Count,
    pub pending: Count,
    pub retrying: Count,
    pub halted: HaltedSources,
    pub ready: Count,
    pub waiting: WaitingWorkloads,
}

impl Metrics {
    /// Serves these and the notifier's, on the first address that can be bound. It does so from the watcher's own thread, so an
    /// answer to `/healthz` shows that it is not stuck.
    pub async fn serve(&self, notifier: &Notifier, addresses: &[SocketAddr]) -> Result<()> {
        let mut registry = self.registry();
        notifier.register(&mut registry);
        let (registry, ready) = (Arc::new(registry), self.ready.clone());
        let metrics = async move || {
            let mut text = String::new();
            encode(&mut text, &registry)
                .map(|()| ([(CONTENT_TYPE, OPEN_METRICS)], text))
                .map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)
        };
        let readiness = async move || if ready.get() == 1 { Ok("ok\n") } else { Err(StatusCode::SERVICE_UNAVAILABLE) };
        let router = Router::new()
            .route("/healthz", get("ok\n"))
            .route("/readyz", get(readiness))
            .route("/metrics", get(metrics));
        let listener = TcpListener::bind(addresses).await.with_context(|| format!("cannot listen on {addresses:?}"))?;
        info!(address = %listener.local_addr()?, "listening");
        tokio::spawn(axum::serve(listener, router).into_future());
        Ok(())
    }

    pub fn registry(&self) -> Registry {
        let mut registry = Registry::with_prefix("restamp");
        registry.register_collector(Box::new(self.halted.clone()));
        registry.register_collector(Box::new(self.waiting.clone()));
        let help = "Touches, by `outcome`: confirmed, unreadable, unanswered, failed or gone";
        registry.register("touches", help, self.touches.0.clone());
        let help = "Queries to Prometheus, by `outcome`: answered or failed";
        registry.register("check_queries", help, self.check_queries.0.clone());
        registry.register("rollouts", "Rollouts that this replica started", self.rollouts.clone());
        registry.register("dry_run_rollouts", "Rollouts that --dry-run left out", self.dry_run_rollouts.clone());
        registry.register("resyncs", "Resyncs that have begun", self.resyncs.clone());
        registry.register("watch_errors", "Lists and watches that failed", self.watch_errors.clone());
        registry.register("sources", "Sources being watched", self.sources.clone());
        registry.register("workloads", "Workloads being watched", self.workloads.clone());
        registry.register("pending_touches", "Touches that are queued or in flight", self.pending.clone());
        registry.register("retrying_workloads", "Workloads whose last touch was not confirmed", self.retrying.clone());
        registry.register("ready", "1 while every kind is listed and being watched", self.ready.clone());
        registry
    }
}
