//! Logs, health and metrics.

use std::{
    collections::HashSet,
    io,
    net::SocketAddr,
    sync::{Arc, atomic::AtomicU64},
};

use anyhow::{Context, Result};
use axum::{Router, routing::get};
use http::{StatusCode, header::CONTENT_TYPE};
use kube::api::ApiResource;
use prometheus_client::{
    encoding::text::encode,
    metrics::{counter::Counter, family::Family, gauge::Gauge},
    registry::Registry,
};
use tokio::net::TcpListener;
use tracing::{Level, info, warn};
use tracing_subscriber::{filter::Targets, fmt, prelude::*};

use super::{planner::Counts, summary::hash};
use crate::failure::Failure;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

#[derive(Clone, Copy, clap::ValueEnum)]
enum LogFormat {
    Json,
    Text,
}

#[derive(clap::Args)]
pub struct LogOptions {
    /// The form of the log, which goes to standard error
    #[arg(long, value_enum, value_name = "FORMAT", default_value = "json")]
    log_format: LogFormat,
    /// debug adds a line for each touch; warn leaves out rollouts
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    log_level: Level,
}

impl LogOptions {
    pub fn install(&self) {
        // Our own lines only: kube's client logs a response that it cannot decode, Secret or not.
        let ours = Targets::new().with_target(env!("CARGO_CRATE_NAME"), self.log_level);
        let layer = fmt::layer().with_writer(io::stderr).with_target(false);
        let layer = match self.log_format {
            LogFormat::Json => layer.json().flatten_event(true).boxed(),
            LogFormat::Text => layer.boxed(),
        };
        tracing_subscriber::registry().with(layer.with_filter(ours)).init();
    }
}

type Count = Gauge<u64, AtomicU64>;

#[derive(Default)]
pub struct Telemetry {
    touches: Family<[(&'static str, &'static str); 1], Counter>,
    pub rollouts: Counter,
    watch_errors: Counter,
    sources: Count,
    workloads: Count,
    pending: Count,
    retrying: Count,
    ready: Count,
    reported: HashSet<u64>,
}

impl Telemetry {
    pub async fn serve(address: Option<SocketAddr>) -> Result<Self> {
        let telemetry = Self::default();
        if let Some(address) = address {
            let listener = TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))?;
            info!(address = %listener.local_addr()?, "listening");
            tokio::spawn(axum::serve(listener, telemetry.router()).into_future());
        }
        Ok(telemetry)
    }

    /// Served from the watcher's own thread, so an answer to `/healthz` shows that it is not stuck.
    fn router(&self) -> Router {
        let mut registry = Registry::with_prefix("restamp");
        registry.register("touches", "Touches, by outcome", self.touches.clone());
        registry.register("rollouts", "Touches that rolled a workload", self.rollouts.clone());
        registry.register("watch_errors", "Lists and watches that failed", self.watch_errors.clone());
        registry.register("sources", "ConfigMaps and Secrets being watched", self.sources.clone());
        registry.register("workloads", "Workloads being watched", self.workloads.clone());
        registry.register("pending_touches", "Touches that wait or are in flight", self.pending.clone());
        registry.register("retrying_workloads", "Workloads whose last touch was not confirmed", self.retrying.clone());
        registry.register("ready", "1 once every kind has been listed", self.ready.clone());
        let (registry, ready) = (Arc::new(registry), self.ready.clone());
        let metrics = async move || {
            let mut text = String::new();
            encode(&mut text, &registry)
                .map(|()| ([(CONTENT_TYPE, OPEN_METRICS)], text))
                .map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)
        };
        let readiness = async move || if ready.get() == 1 { Ok("ok\n") } else { Err(StatusCode::SERVICE_UNAVAILABLE) };
        Router::new().route("/healthz", get("ok\n")).route("/readyz", get(readiness)).route("/metrics", get(metrics))
    }

    pub fn show(&self, counts: Counts, is_ready: bool) {
        self.sources.set(counts.sources as u64);
        self.workloads.set(counts.workloads as u64);
        self.pending.set(counts.pending as u64);
        self.retrying.set(counts.retrying as u64);
        self.ready.set(is_ready.into());
    }

    pub fn count_touch(&self, outcome: &'static str) {
        self.touches.get_or_create(&[("outcome", outcome)]).inc();
    }

    pub fn event_sent(&mut self, result: &Result<(), Failure>) {
        if let Err(failure) = result {
            self.report("cannot record an Event", failure);
        }
    }

    pub fn watch_failed(&mut self, resource: &ApiResource, failure: &Failure) {
        self.watch_errors.inc();
        self.report(&format!("cannot watch {}; retrying", resource.plural), failure);
    }

    /// For what stays true until someone acts.
    pub fn warn_once(&mut self, message: &str) {
        if self.reported.insert(hash(&message)) {
            warn!("{message}");
        }
    }

    fn report(&mut self, message: &str, error: &Failure) {
        match error {
            Failure::MissingRight { .. } => self.warn_once(&error.to_string()),
            _ => warn!(%error, "{message}"),
        }
    }
}
