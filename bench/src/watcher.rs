//! The watcher with its policy server, and any peer, each on a control plane of its own with the same objects.

mod site;

use std::path::PathBuf;

use anyhow::Result;
use futures::future::try_join_all;
use restamp_e2e::cluster::ServerKind;

use self::site::{Contender, Figures, Site};
use crate::report::{absolute, heading, ratio};

const WIDTH: usize = 1000;
const FAN_OUT_ROUNDS: usize = 11;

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

pub async fn measure(options: &EstateOptions) -> Result<()> {
    let width = usize::from(options.width);
    let reloader = options.reloader.as_deref().map(|program| Contender::Peer(program, &[]));
    let wave = options.wave.as_deref().map(|program| Contender::Peer(program, &WAVE_FLAGS));
    let small = run([Contender::Restamp], width / 10, FAN_OUT_ROUNDS, options).await?.remove(0);
    let mut both = run([Contender::Restamp].into_iter().chain(wave), width, FAN_OUT_ROUNDS, options).await?;
    let (ours, wave) = (both.remove(0), both.pop());
    // Its fan-out takes minutes, so it gets only one.
    let reloader = run(reloader, width, 1, options).await?.pop();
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

    let peers = [("Reloader", reloader, Some(0.3), None), ("Wave", wave, None, Some(1.1))];
    for (name, theirs, memory_target, fan_out_target) in peers {
        let Some(theirs) = theirs else { continue };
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

/// The contenders take turns at the fan-out, since a shared machine's speed drifts by more than they differ.
async fn run<'a>(
    contenders: impl IntoIterator<Item = Contender<'a>>,
    width: usize,
    rounds: usize,
    options: &EstateOptions,
) -> Result<Vec<Figures>> {
    let mut sites = Vec::new();
    for contender in contenders {
        sites.push(Site::start(contender, width, options.applied).await?);
    }
    for site in &mut sites {
        site.latency().await?;
    }
    for _ in 0..rounds {
        // A new process each time, or it would take the shared source to be flapping.
        let controllers = try_join_all(sites.iter().map(|site| site.start_controller(&["--settle=0s"]))).await?;
        for (site, controller) in sites.iter_mut().zip(controllers) {
            site.fan_out(controller).await?;
        }
    }
    let mut figures = Vec::new();
    for mut site in sites {
        if width == usize::from(options.width) {
            site.idle_then_burst().await?;
        }
        figures.push(site.into_figures()?);
    }
    Ok(figures)
}
