//! `restamp uses`, beside `kubectl get` of the same workloads as JSON.

use std::{process::Command, time::Instant};

use anyhow::{Result, ensure};
use restamp_e2e::{
    cluster::{ControlPlane, Installation, ServerKind, run},
    workspace_binary,
};
use serde_json::{Value, json};

use crate::{
    estate::{Estate, SHARED},
    report::{Samples, heading, ratio},
};

/// Half of the workloads use the source that is asked about.
const WIDTH: usize = 1000;
const ROUNDS: usize = 7;

pub async fn measure() -> Result<()> {
    let plane = ControlPlane::start();
    let chart = Installation::render("restamp", &json!({}));
    let admin = plane.admin("default");
    chart.grant(&plane);
    let _server = chart.serve(ServerKind::detect(), &plane, "default");
    drop(Estate::create(admin.client().await?, WIDTH, false).await?);

    let mut uses = admin.command(workspace_binary("restamp"));
    uses.args(["uses", &format!("configmap/{SHARED}"), "--all-namespaces", "--output=json"]);
    let mut get = admin.command("kubectl");
    get.args(["get", "deployments,statefulsets,daemonsets,cronjobs", "--all-namespaces", "--output=json"]);
    let [mut ours, mut kubectl] = [Samples::default(), Samples::default()];
    for _ in 0..ROUNDS {
        let rolls = |workload: &&Value| workload["effect"] == "rolls";
        let answer = timed(&mut uses, &mut ours);
        ensure!(
            answer["workloads"].as_array().into_iter().flatten().filter(rolls).count() == WIDTH,
            "uses gave {answer}"
        );
        ensure!(
            timed(&mut get, &mut kubectl)["items"].as_array().map(Vec::len) == Some(WIDTH * 2),
            "kubectl missed some"
        );
    }
    heading(&format!("`uses` over {} workloads, over `kubectl get` of them as JSON", WIDTH * 2));
    ratio(&format!("a source that {WIDTH} of them use"), "ms", [ours.median(), kubectl.median()], Some(2.0));
    Ok(())
}

fn timed(command: &mut Command, samples: &mut Samples) -> Value {
    let start = Instant::now();
    let result = run(command, "").ok();
    samples.add_milliseconds_since(start);
    result.json()
}
