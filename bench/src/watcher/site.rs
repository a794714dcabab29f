//! The measurements of one contender: the watcher with its policy server, or a peer.

use std::{
    path::Path,
    process::Command,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use restamp_e2e::{
    cluster::{ControlPlane, Installation, Kubectl, PolicyServer, ServerKind, free_port, metric},
    workspace_binary,
};
use serde_json::json;
use tokio::time::sleep;

use super::WIDTH;
use crate::{
    controller::{Controller, peak_mebibytes},
    estate::{Estate, SHARED, Served, WIDE, own_source},
    report::Samples,
};

const LATENCY_SAMPLES: usize = 200;
const BURST: usize = 10;

/// Longer than a start takes.
const RESYNC: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Figures {
    pub latency: Samples,
    pub fan_out: Samples,
    pub patches_per_rollout: Samples,
    /// Processor time for a fan-out and its Events.
    pub busy: Samples,
    pub peak_memory: f64,
    pub server_peak_memory: f64,
    pub extra_rollouts: usize,
    pub burst_rollouts: usize,
    pub idle_writes: usize,
    pub at_start: Served,
    pub at_resync: Served,
}

#[derive(Clone, Copy)]
pub enum Contender<'a> {
    Restamp,
    Peer(&'a Path, &'static [&'static str]),
}

impl Contender<'_> {
    fn command(self, account: &Kubectl, restamp_flags: &[&str]) -> Command {
        let (program, flags) = match self {
            Self::Peer(program, flags) => (program.to_owned(), flags.to_vec()),
            Self::Restamp => {
                (workspace_binary("restamp"), [&["watch", "--all-namespaces", "--rate=0"], restamp_flags].concat())
            }
        };
        let mut command = account.command(program);
        command.args(flags);
        command
    }

    fn is_restamp(self) -> bool {
        matches!(self, Self::Restamp)
    }
}

/// One contender on its control plane, and what was measured there so far.
pub struct Site<'a> {
    contender: Contender<'a>,
    figures: Figures,
    rollouts_due: usize,
    estate: Estate,
    account: Kubectl,
    server: Option<PolicyServer>,
    _plane: ControlPlane,
}

impl<'a> Site<'a> {
    pub async fn start(contender: Contender<'a>, width: usize, applied: bool) -> Result<Self> {
        let plane = ControlPlane::start();
        let admin = plane.admin("default");
        let chart = Installation::render("restamp", &json!({}));
        chart.grant(&plane);
        let server = contender.is_restamp().then(|| chart.serve(ServerKind::detect(), &plane, "default"));
        let account = if contender.is_restamp() { chart.watcher_account(&plane) } else { admin.clone() };
        let estate = Estate::create(admin.client().await?, width, applied).await?;
        Ok(Self { contender, figures: Figures::default(), rollouts_due: 0, estate, account, server, _plane: plane })
    }

    pub async fn start_controller(&self, restamp_flags: &[&str]) -> Result<Controller> {
        Controller::start(self.contender.command(&self.account, restamp_flags)).await
    }

    pub fn into_figures(self) -> Result<Figures> {
        let server_peak_memory = self.server.map_or(Ok(0.0), |server| peak_mebibytes(server.process.id()))?;
        Ok(Figures { server_peak_memory, ..self.figures })
    }

    fn stop(&mut self, controller: Controller) -> Result<()> {
        self.figures.peak_memory = self.figures.peak_memory.max(controller.peak_mebibytes()?);
        Ok(())
    }

    /// One change at a time, each to another workload's source.
    pub async fn latency(&mut self) -> Result<()> {
        let controller = self.start_controller(&["--settle=0s"]).await?;
        let Self { estate, figures, rollouts_due, .. } = self;
        for (namespace, name) in (0..LATENCY_SAMPLES.min(estate.width)).map(own_source) {
            let (start, before) = (Instant::now(), estate.seen().rollouts);
            estate.change(&namespace, &name).await?;
            estate.wait_for_rollouts(before + 1).await?;
            figures.latency.add_milliseconds_since(start);
            *rollouts_due += 1;
            // Long enough for a client's rate limit of five requests a second to recover.
            sleep(Duration::from_millis(if estate.width >= WIDTH { 500 } else { 0 })).await;
        }
        self.stop(controller)
    }

    pub async fn fan_out(&mut self, mut controller: Controller) -> Result<()> {
        let Self { estate, figures, rollouts_due, .. } = self;
        let (busy_before, served) = (controller.busy_milliseconds()?, estate.served().await?);
        let (start, before) = (Instant::now(), estate.seen().rollouts);
        estate.change(WIDE, SHARED).await?;
        estate.wait_for_rollouts(before + estate.width).await?;
        figures.fan_out.add_milliseconds_since(start);
        *rollouts_due += estate.width;

        controller.wait_until_quiet().await?;
        figures.patches_per_rollout.add(estate.served().await?.since(served).patches / estate.width as f64);
        figures.busy.add(controller.busy_milliseconds()? - busy_before);
        figures.extra_rollouts = estate.seen().rollouts - *rollouts_due;
        self.stop(controller)
    }

    /// A start, one resync, and ten quick edits under the default `--settle`.
    pub async fn idle_then_burst(&mut self) -> Result<()> {
        let (before, served, port) = (self.estate.seen(), self.estate.served().await?, free_port());
        let flags = [format!("--resync={}s", RESYNC.as_secs()), format!("--listen=127.0.0.1:{port}")];
        let resync = sleep(RESYNC + Duration::from_secs(1));
        let mut controller = self.start_controller(&flags.each_ref().map(String::as_str)).await?;
        let Self { estate, figures, .. } = self;
        let started = estate.served().await?;
        let is_in_time = metric(port, "restamp_resyncs_total").is_none_or(|resyncs| resyncs == 0);
        ensure!(is_in_time, "the start took longer than the time to the first resync");
        resync.await;
        controller.wait_until_quiet().await?;
        (figures.at_start, figures.at_resync) = (started.since(served), estate.served().await?.since(started));
        figures.idle_writes = estate.seen().writes - before.writes;

        let (namespace, name) = own_source(estate.width - 1);
        for _ in 0..BURST {
            estate.change(&namespace, &name).await?;
            sleep(Duration::from_millis(100)).await;
        }
        estate.wait_for_rollouts(before.rollouts + 1).await?;
        controller.wait_until_quiet().await?;
        figures.burst_rollouts = estate.seen().rollouts - before.rollouts;
        self.stop(controller)
    }
}
