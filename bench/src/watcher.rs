//! The watcher, and any peer, each on a control plane of its own with the same objects.

use std::{
    path::Path,
    process::Command,
    time::{Duration, Instant},
};

use anyhow::Result;
use restamp_e2e::{
    cluster::{ControlPlane, Installation, Kubectl, ServerKind},
    workspace_binary,
};
use serde_json::json;
use tokio::time::sleep;

use crate::{
    controller::Controller,
    estate::{Estate, SHARED, WIDE, own_source},
    report::{Samples, absolute, heading, ratio},
};

const WIDTH: usize = 1000;
const LATENCY_SAMPLES: usize = 200;
const FAN_OUT_ROUNDS: usize = 5;
const BURST: usize = 10;

/// Longer than the idle phase's `--resync` and the touches that it sends.
const IDLE: Duration = Duration::from_secs(45);

#[derive(Default)]
struct Figures {
    latency: Samples,
    fan_out: Samples,
    direct: Samples,
    /// Processor time for a fan-out and its Events.
    busy: Samples,
    peak_memory: f64,
    extra_rollouts: usize,
    burst_rollouts: usize,
    idle_writes: usize,
}

enum Subject<'a> {
    Restamp(Kubectl),
    Peer(Kubectl, &'a Path),
}

impl Subject<'_> {
    /// A peer runs with its defaults throughout.
    fn command(&self, restamp_flags: &[&str]) -> Command {
        match self {
            Self::Peer(account, program) => account.command(program),
            Self::Restamp(account) => {
                let mut command = account.command(workspace_binary("restamp"));
                command.args(["watch", "--all-namespaces", "--rate=0"]).args(restamp_flags);
                command
            }
        }
    }
}

pub async fn measure(peer: Option<&Path>, applied: bool) -> Result<()> {
    let small = run(None, WIDTH / 10, applied).await?;
    let ours = run(None, WIDTH, applied).await?;
    heading(&format!("The watcher, with 10,000 sources and 2,000 workloads, on {}", ServerKind::detect()));
    absolute("source written to template updated, median", "ms", ours.latency.median(), None);
    absolute("the same, p99", "ms", ours.latency.percentile(99), Some(100.0));
    ratio(
        "one source, 1,000 workloads, over direct touches",
        "ms",
        [ours.fan_out.median(), ours.direct.median()],
        Some(1.25),
    );
    absolute("peak memory", "MiB", ours.peak_memory, Some(30.0));
    absolute("workloads rewritten over a start and a resync", "", ours.idle_writes as f64, Some(0.0));
    absolute("rollouts beyond one for each change", "", ours.extra_rollouts as f64, Some(0.0));
    absolute("rollouts from ten quick edits", "", ours.burst_rollouts as f64, Some(1.0));

    heading("The watcher, over itself with a tenth of the objects");
    let both = [&ours, &small];
    ratio("its processor time for a fan-out", "ms", both.map(|figures| figures.busy.median()), Some(10.0));
    ratio("fan-out time", "ms", both.map(|figures| figures.fan_out.median()), Some(10.0));
    ratio("fan-out time of direct touches", "ms", both.map(|figures| figures.direct.median()), None);
    ratio("peak memory", "MiB", both.map(|figures| figures.peak_memory), Some(10.0));

    if let Some(program) = peer {
        let theirs = run(Some(program), WIDTH, applied).await?;
        heading("The watcher, over the peer");
        let both = [&ours, &theirs];
        ratio("source written to template updated, median", "ms", both.map(|figures| figures.latency.median()), None);
        ratio("the same, p99", "ms", both.map(|figures| figures.latency.percentile(99)), None);
        ratio("one source, 1,000 workloads", "ms", both.map(|figures| figures.fan_out.median()), Some(1.0));
        ratio("peak memory", "MiB", both.map(|figures| figures.peak_memory), Some(0.2));
        ratio("rollouts from ten quick edits", "", both.map(|figures| figures.burst_rollouts as f64), None);
        println!(
            "\nThe peer made {} extra rollouts and rewrote {} workloads while idle.",
            theirs.extra_rollouts, theirs.idle_writes
        );
    }
    Ok(())
}

async fn run(peer: Option<&Path>, width: usize, applied: bool) -> Result<Figures> {
    let plane = ControlPlane::start();
    let admin = plane.admin("default");
    let chart = Installation::render("restamp", &json!({"watcher": {"enabled": true}}));
    chart.grant(&plane);
    let _server = peer.is_none().then(|| chart.serve(ServerKind::detect(), &plane, "default"));
    let subject = peer.map_or_else(
        || Subject::Restamp(chart.watcher_account(&plane)),
        |program| Subject::Peer(admin.clone(), program),
    );
    let mut estate = Estate::create(admin.client().await?, width, applied).await?;

    let mut figures = Figures::default();
    let mut changes = 0;
    for round in 0..if peer.is_some() { 1 } else { FAN_OUT_ROUNDS } {
        // A new process each time, or it would take the shared source to be flapping.
        let mut controller = Controller::start(subject.command(&["--settle=0s"])).await?;
        if round == 0 {
            changes += latency(&mut estate, &mut figures.latency).await?;
        }
        let busy_before = controller.busy_milliseconds()?;
        changes += fan_out(&mut estate, &mut figures.fan_out, false).await?;
        controller.wait_until_quiet().await?;
        figures.busy.add(controller.busy_milliseconds()? - busy_before);
        figures.peak_memory = figures.peak_memory.max(controller.peak_mebibytes()?);
        drop(controller);
        if peer.is_none() {
            changes += fan_out(&mut estate, &mut figures.direct, true).await?;
        }
    }
    figures.extra_rollouts = estate.seen().rollouts - changes;
    if width == WIDTH {
        idle_then_burst(&subject, &mut estate, &mut figures).await?;
    }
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
        sleep(Duration::from_millis(if estate.width == WIDTH { 500 } else { 0 })).await;
    }
    Ok(count)
}

async fn fan_out(estate: &mut Estate, samples: &mut Samples, directly: bool) -> Result<usize> {
    let (start, before) = (Instant::now(), estate.seen().rollouts);
    estate.change(WIDE, SHARED).await?;
    if directly {
        estate.touch_directly().await?;
    }
    estate.wait_for_rollouts(before + estate.width).await?;
    samples.add_milliseconds_since(start);
    Ok(estate.width)
}

/// With the default `--settle`.
async fn idle_then_burst(subject: &Subject<'_>, estate: &mut Estate, figures: &mut Figures) -> Result<()> {
    let before = estate.seen();
    let mut controller = Controller::start(subject.command(&["--resync=40s"])).await?;
    sleep(IDLE).await;
    controller.wait_until_quiet().await?;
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
