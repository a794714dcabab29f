//! The watcher with its policy server, and any peer, each on a control plane of its own with the same objects.

use std::{
    path::{Path, PathBuf},
    process::Command,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use restamp_e2e::{
    cluster::{ControlPlane, Installation, Kubectl, ServerKind, free_port, metric},
    workspace_binary,
};
use serde_json::json;
use tokio::time::sleep;

use crate::{
    controller::{Controller, peak_mebibytes},
    estate::{Estate, SHARED, Served, WIDE, own_source},
    report::{Samples, absolute, heading, ratio},
};

const WIDTH: usize = 1000;
const LATENCY_SAMPLES: usize = 200;
const FAN_OUT_ROUNDS: usize = 3;
const BURST: usize = 10;

/// Longer than a start takes.
const RESYNC: Duration = Duration::from_secs(60);

/// Wave holds itself to one update a second. It gets no limit here, as the watcher gets none.
const WAVE_FLAGS: [&str; 2] = ["--update-rate=1000000", "--update-burst=1000000"];

#[derive(clap::Args)]
pub struct EstateOptions {
    /// Reloader's program, to measure too
    #[arg(long, value_name = "PROGRAM", alias = "peer")]
    reloader: Option<PathBuf>,
    /// Wave's program, to measure too
    #[arg(long, value_name = "PROGRAM")]
    wave: Option<PathBuf>,
    /// Give sources the copy of their content that `kubectl apply` puts in their metadata
    #[arg(long)]
    applied: bool,
    /// The workloads that share one source; there are twice as many in all, and ten times as many sources
    #[arg(long, default_value_t = WIDTH as u16, value_parser = clap::value_parser!(u16).range(10..))]
    width: u16,
}

#[derive(Default)]
struct Figures {
    latency: Samples,
    fan_out: Samples,
    patches_per_rollout: Samples,
    /// Processor time for a fan-out and its Events.
    busy: Samples,
    peak_memory: f64,
    server_peak_memory: f64,
    extra_rollouts: usize,
    burst_rollouts: usize,
    idle_writes: usize,
    at_start: Served,
    at_resync: Served,
}

#[derive(Clone, Copy)]
enum Contender<'a> {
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

pub async fn measure(options: &EstateOptions) -> Result<()> {
    let width = usize::from(options.width);
    let small = run(Contender::Restamp, width / 10, options).await?;
    let ours = run(Contender::Restamp, width, options).await?;
    heading(&format!(
        "The watcher, with {} sources and {} workloads, on {}",
        width * 10,
        width * 2,
        ServerKind::detect()
    ));
    absolute("source written to template updated, median", "ms", ours.latency.median(), None);
    absolute("the same, p99", "ms", ours.latency.percentile(99), Some(100.0));
    let fan_out = format!("one source, {width} workloads");
    absolute(&fan_out, "ms", ours.fan_out.median(), None);
    absolute("patches for each rollout", "", ours.patches_per_rollout.median(), Some(1.0));
    absolute("peak memory", "MiB", ours.peak_memory, None);
    absolute("the policy server's peak memory", "MiB", ours.server_peak_memory, None);
    absolute("workloads rewritten over a start and a resync", "", ours.idle_writes as f64, Some(0.0));
    absolute("rollouts beyond one for each change", "", ours.extra_rollouts as f64, Some(0.0));
    absolute("rollouts from ten quick edits", "", ours.burst_rollouts as f64, Some(1.0));

    heading("Requests for a resync in which nothing changed, over those for a start");
    let both = [ours.at_resync, ours.at_start];
    ratio("touches", "", both.map(|served| served.patches), None);
    ratio("the policy's reads", "", both.map(|served| served.gets), None);
    ratio("pages of lists", "", both.map(|served| served.lists), None);
    absolute("touches beyond the one probe", "", ours.at_resync.patches - 1.0, Some(0.0));

    heading("The watcher, over itself with a tenth of the objects");
    let both = [&ours, &small];
    ratio("its processor time for a fan-out", "ms", both.map(|figures| figures.busy.median()), Some(10.0));
    ratio("peak memory", "MiB", both.map(|figures| figures.peak_memory), Some(10.0));

    let peers = [
        ("Reloader", &options.reloader, &[][..], Some(0.3), None),
        ("Wave", &options.wave, &WAVE_FLAGS, None, Some(1.1)),
    ];
    for (name, program, flags, memory_target, fan_out_target) in peers {
        let Some(program) = program else { continue };
        let theirs = run(Contender::Peer(program, flags), width, options).await?;
        heading(&format!("The watcher and one policy server, over {name}"));
        let both = [&ours, &theirs];
        ratio(
            "peak memory",
            "MiB",
            both.map(|figures| figures.peak_memory + figures.server_peak_memory),
            memory_target,
        );
        ratio("source written to template updated, median", "ms", both.map(|figures| figures.latency.median()), None);
        ratio("the same, p99", "ms", both.map(|figures| figures.latency.percentile(99)), None);
        ratio(&fan_out, "ms", both.map(|figures| figures.fan_out.median()), fan_out_target);
        ratio("rollouts from ten quick edits", "", both.map(|figures| figures.burst_rollouts as f64), None);
        let Figures { extra_rollouts, idle_writes, .. } = theirs;
        println!(
            "\n{name} made {extra_rollouts} extra rollouts, those of its first start included, and rewrote {idle_writes} workloads while idle."
        );
    }
    Ok(())
}

async fn run(contender: Contender<'_>, width: usize, options: &EstateOptions) -> Result<Figures> {
    let plane = ControlPlane::start();
    let admin = plane.admin("default");
    let chart = Installation::render("restamp", &json!({}));
    chart.grant(&plane);
    let server = contender.is_restamp().then(|| chart.serve(ServerKind::detect(), &plane, "default"));
    let account = if contender.is_restamp() { chart.watcher_account(&plane) } else { admin.clone() };
    let mut estate = Estate::create(admin.client().await?, width, options.applied).await?;

    let mut figures = Figures::default();
    let mut changes = 0;
    for round in 0..if contender.is_restamp() { FAN_OUT_ROUNDS } else { 1 } {
        // A new process each time, or it would take the shared source to be flapping.
        let mut controller = Controller::start(contender.command(&account, &["--settle=0s"])).await?;
        if round == 0 {
            changes += latency(&mut estate, &mut figures.latency).await?;
        }
        let (busy_before, served) = (controller.busy_milliseconds()?, estate.served().await?);
        changes += fan_out(&mut estate, &mut figures.fan_out).await?;
        controller.wait_until_quiet().await?;
        figures.patches_per_rollout.add(estate.served().await?.since(served).patches / width as f64);
        figures.busy.add(controller.busy_milliseconds()? - busy_before);
        figures.peak_memory = figures.peak_memory.max(controller.peak_mebibytes()?);
        drop(controller);
    }
    figures.extra_rollouts = estate.seen().rollouts - changes;
    if width == usize::from(options.width) {
        idle_then_burst(contender, &account, &mut estate, &mut figures).await?;
    }
    figures.server_peak_memory = server.map_or(Ok(0.0), |server| peak_mebibytes(server.process.id()))?;
    Ok(figures)
}

/// One change at a time, each to another workload's source. Gives the rollouts due.
async fn latency(estate: &mut Estate, samples: &mut Samples) -> Result<usize> {
    let count = LATENCY_SAMPLES.min(estate.width);
    for (namespace, name) in (0..count).map(own_source) {
        let (start, before) = (Instant::now(), estate.seen().rollouts);
        estate.change(&namespace, &name).await?;
        estate.wait_for_rollouts(before + 1).await?;
        samples.add_milliseconds_since(start);
        // Long enough for a client's rate limit of five requests a second to recover.
        sleep(Duration::from_millis(if estate.width >= WIDTH { 500 } else { 0 })).await;
    }
    Ok(count)
}

async fn fan_out(estate: &mut Estate, samples: &mut Samples) -> Result<usize> {
    let (start, before) = (Instant::now(), estate.seen().rollouts);
    estate.change(WIDE, SHARED).await?;
    estate.wait_for_rollouts(before + estate.width).await?;
    samples.add_milliseconds_since(start);
    Ok(estate.width)
}

/// A start, one resync, and ten quick edits under the default `--settle`.
async fn idle_then_burst(
    contender: Contender<'_>,
    account: &Kubectl,
    estate: &mut Estate,
    figures: &mut Figures,
) -> Result<()> {
    let (before, served, port) = (estate.seen(), estate.served().await?, free_port());
    let flags = [format!("--resync={}s", RESYNC.as_secs()), format!("--listen=127.0.0.1:{port}")];
    let resync = sleep(RESYNC + Duration::from_secs(1));
    let mut controller = Controller::start(contender.command(account, &flags.each_ref().map(String::as_str))).await?;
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
    figures.peak_memory = figures.peak_memory.max(controller.peak_mebibytes()?);
    Ok(())
}
