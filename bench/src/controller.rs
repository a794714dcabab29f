//! A controller's process, judged from outside so that any controller can be. Linux only.

use std::{fs, process::Command, time::Duration};

use anyhow::{Context, Result};
use restamp_e2e::cluster::Process;

const QUIET: Duration = Duration::from_secs(2);

pub fn peak_mebibytes(process_id: u32) -> Result<f64> {
    let status = fs::read_to_string(format!("/proc/{process_id}/status"))?;
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).context("no VmHWM")?;
    Ok(peak.trim_end_matches("kB").trim().parse::<f64>()? / 1024.0)
}

pub struct Controller(Process);

impl Controller {
    /// Starts it, and waits until it has done its first lists and touches.
    pub async fn start(command: Command) -> Result<Self> {
        let mut controller = Self(Process::start(command));
        controller.wait_until_quiet().await?;
        Ok(controller)
    }

    /// Waits until it uses no more than a clock tick of processor time in two seconds.
    pub async fn wait_until_quiet(&mut self) -> Result<()> {
        loop {
            let before = self.ticks()?;
            tokio::time::sleep(QUIET).await;
            self.0.wait_until("it is seen to run", |_| true);
            if self.ticks()? <= before + 1 {
                return Ok(());
            }
        }
    }

    pub fn peak_mebibytes(&self) -> Result<f64> {
        peak_mebibytes(self.0.id())
    }

    /// The processor time of its first thread, which is where restamp does its work.
    pub fn busy_milliseconds(&self) -> Result<f64> {
        let stat = fs::read_to_string(format!("/proc/{}/schedstat", self.0.id()))?;
        Ok(stat.split_whitespace().next().unwrap_or_default().parse::<f64>()? / 1e6)
    }

    /// User and system time.
    fn ticks(&self) -> Result<u64> {
        let stat = fs::read_to_string(format!("/proc/{}/stat", self.0.id()))?;
        let fields = stat.rsplit(')').next().unwrap_or_default().split_whitespace();
        Ok(fields.skip(11).take(2).map(str::parse::<u64>).sum::<Result<u64, _>>()?)
    }
}
