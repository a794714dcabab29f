//! Paced rollouts on pods that start and crash: their time beside the ideal schedule's, and their reach.

use std::{
    process::Command,
    thread::sleep,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use restamp_e2e::{
    cluster::{
        ControlPlane, Installation, Kubectl, PolicyServer, Process, Prometheus, Rollouts, ServerKind, http_get, pods,
    },
    objects::{config_map, deployment},
    workspace_binary,
};
use serde_json::{Value, json};

use crate::{
    controller::Controller,
    estate::{Estate, SHARED, WIDE, own_source, sum},
    report::{absolute, heading, ratio},
};

const NAMESPACE: &str = "default";

/// The watcher's defaults.
const CAP: usize = 10;
const SETTLE_SECONDS: usize = 2;

/// A third of the default, which makes the watcher's own delays count three times as much.
const BAKE_SECONDS: usize = 10;
const POD_START_SECONDS: usize = 2;

const PATIENCE: Duration = Duration::from_secs(1800);

struct Site {
    _server: PolicyServer,
    admin: Kubectl,
    account: Kubectl,
    _plane: ControlPlane,
}

impl Site {
    fn start() -> Self {
        let plane = ControlPlane::start().with_controllers().with_nodes();
        let chart = Installation::render("restamp", &json!({"pacing": {"enabled": true}}));
        chart.grant(&plane);
        Self {
            _server: chart.serve(ServerKind::detect(), &plane, NAMESPACE),
            admin: plane.admin(NAMESPACE),
            account: chart.watcher_account(&plane),
            _plane: plane,
        }
    }

    fn with_webs(count: usize) -> (Self, Vec<Value>) {
        let (site, webs) = (Self::start(), Vec::from_iter((0..count).map(web)));
        site.set_level("0");
        site.admin.send(&["apply", "--server-side"], &webs);
        (site, webs)
    }

    fn watcher(&self, flags: &[&str]) -> Command {
        let mut command = self.account.command(workspace_binary("restamp"));
        command.args(["watch", "--all-namespaces", "--conditions"]).args(flags);
        command
    }

    fn set_level(&self, level: &str) {
        self.admin.apply(&[app(level)]);
    }

    /// The requests of the watcher and the policy server so far. No other client has a service account.
    fn requests(&self) -> Result<f64> {
        let metrics = self.admin.run(&["get", "--raw", "/metrics"]).stdout;
        sum(
            &metrics,
            "apiserver_flowcontrol_dispatched_requests_total",
            &[r#"flow_schema="service-accounts""#.to_owned()],
        )
    }

    fn waiting(&self) -> usize {
        let records = "--output=jsonpath={.items[*].metadata.annotations.restamp/record}";
        self.admin.run(&["get", "deployments", records]).stdout.matches("\"wait\":").count()
    }
}

fn app(level: &str) -> Value {
    config_map("app", json!({"level": level}))
}

fn web(number: usize) -> Value {
    let mut web = deployment(&format!("web-{number:04}"), json!({"restamp/track": "true"}), &["configmap/app"]);
    pods::fail_on(&mut web, &[app("bad")]);
    web["spec"]["template"]["metadata"]["annotations"][pods::START_DELAY] = format!("{POD_START_SECONDS}s").into();
    web
}

fn wait_until(what: &str, mut condition: impl FnMut() -> bool) -> Result<()> {
    let start = Instant::now();
    while !condition() {
        ensure!(start.elapsed() < PATIENCE, "gave up waiting until {what}");
        sleep(Duration::from_millis(500));
    }
    Ok(())
}

/// If pods took just their start time, and the watcher and Kubernetes none.
fn ideal_seconds(workloads: usize) -> f64 {
    let (mut steps, mut reached) = (0, 0);
    while reached < workloads {
        (steps, reached) = (steps + 1, reached + CAP.min(reached + 1));
    }
    (SETTLE_SECONDS + steps * POD_START_SECONDS + (steps - 1) * BAKE_SECONDS) as f64
}

fn exactly(measure: &str, value: usize, expected: usize) {
    println!("| {measure} | {value} | | | exactly {expected}: {} |", if value == expected { "met" } else { "MISSED" });
}

/// `count` Deployments share a ConfigMap, and ten times as many are in changes while memory is measured.
pub async fn measure(count: usize) -> Result<()> {
    ensure!(count >= 3, "pacing needs three workloads at least");
    heading(&format!("{count} paced Deployments that share a ConfigMap, on {}", ServerKind::detect()));
    let tenth = good_value(&Site::with_webs(count.div_ceil(10)).0, count.div_ceil(10), false).await?;
    let (site, webs) = Site::with_webs(count);
    let requests = good_value(&site, count, true).await?;
    ratio("requests for a good value, over those for a tenth of the workloads", "", [requests, tenth], Some(11.0));
    bad_values(&site, &webs).await?;
    drop(site);
    absolute(
        &format!("peak memory with {} paced workloads", count * 10),
        "MiB",
        peak_memory(count * 5).await?,
        Some(30.0),
    );
    Ok(())
}

/// Gives the requests that it took.
async fn good_value(site: &Site, count: usize, reports: bool) -> Result<f64> {
    let mut rollouts = Rollouts::watch(&site.admin, NAMESPACE, count, count);
    // An alert that fires all along makes the watcher ask about the start of each trial too.
    let alert =
        json!({"alert": "Old", "expr": "vector(1)", "labels": {"severity": "critical", "namespace": NAMESPACE}});
    let prometheus = Prometheus::start(&[], &[alert]);
    wait_until("the alert fires", || !prometheus.query("ALERTS").is_empty())?;
    let url = format!("--prometheus-url=http://127.0.0.1:{}", prometheus.port);
    let mut watcher = Process::start(site.watcher(&[&format!("--bake={BAKE_SECONDS}s"), &url]));
    wait_until_settled(&mut watcher, count, 1).await;
    let (requests, start) = (site.requests()?, Instant::now());
    site.set_level("1");
    wait_until("all have rolled", || rollouts.have_finished(count))?;
    let times = [start.elapsed().as_secs_f64(), ideal_seconds(count)];
    // The last step's verdicts count too.
    sleep(Duration::from_secs(BAKE_SECONDS as u64 + 2));
    let requests = site.requests()? - requests;
    watcher.terminate();
    if reports {
        ratio("a good value, with checks: time, over the ideal schedule", "s", times, Some(1.25));
        let metrics = http_get(prometheus.port, "/metrics").unwrap_or_default();
        let queries = sum(&metrics, "prometheus_http_requests_total", &[r#"handler="/api/v1/query""#.to_owned()])?;
        absolute("its queries to Prometheus", "", queries, None);
        absolute("most rollouts at once", "", rollouts.peak() as f64, Some(CAP as f64));
        exactly("workloads that got it", rollouts.stamped_with(&pods::digest(&app("1"))), count);
        exactly("rollouts", rollouts.started().len(), count);
    }
    Ok(requests)
}

async fn bad_values(site: &Site, webs: &[Value]) -> Result<()> {
    let count = webs.len();
    let mut rollouts = Rollouts::watch(&site.admin, NAMESPACE, count, count);
    let mut watcher = Process::start(site.watcher(&["--bake=1s", "--progress-deadline=30s"]));
    wait_until_settled(&mut watcher, count, 1).await;
    let reapply_until = |what: &str, condition: &mut dyn FnMut() -> bool| {
        wait_until(what, || {
            site.admin.send(&["apply", "--server-side"], webs);
            condition()
        })
    };
    site.set_level("bad");
    reapply_until("the change is halted", &mut || watcher.log().contains("is halted"))?;
    for kills in 1..=2 {
        watcher.restart();
        reapply_until("the new watcher leads", &mut || watcher.log().matches("still halted").count() >= kills)?;
        wait_until_settled(&mut watcher, count, kills + 1).await;
    }
    exactly("a bad value, a re-applier and two kills: rollouts", rollouts.started().len(), 1);

    let scaled = format!("deployment/web-{:04}", count / 2);
    site.admin.run(&["scale", &scaled, "--replicas=2"]);
    wait_until("the new pod runs", || site.admin.get(&scaled)["status"]["readyReplicas"] == 2)?;
    site.set_level("1");
    wait_until("nothing waits", || site.waiting() == 0 && rollouts.have_finished(2))?;
    exactly("the old value again, after one was scaled up: rollouts", rollouts.started().len() - 1, 2);

    let mut rollouts = Rollouts::watch(&site.admin, NAMESPACE, count, count);
    let halts = watcher.log().matches("is halted").count();
    site.set_level("bad");
    wait_until("the change is halted", || watcher.log().matches("is halted").count() > halts)?;
    site.set_level("2");
    wait_until("all have rolled", || rollouts.have_finished(count + 1) && site.waiting() == 0)?;
    exactly("a bad value, then a good one: workloads on it", rollouts.stamped_with(&pods::digest(&app("2"))), count);
    exactly("rollouts", rollouts.started().len(), count + 1);
    Ok(())
}

/// Waits until the watcher has led this often, and has had the time to check each workload at the default rate.
async fn wait_until_settled(watcher: &mut Process, count: usize, terms: usize) {
    watcher.wait_until("it leads", |watcher| watcher.log().matches("\"leading\"").count() >= terms);
    tokio::time::sleep(Duration::from_secs(3 + count as u64 / 15)).await;
}

/// Half of the workloads are in one change, and each of the others in one of its own.
async fn peak_memory(width: usize) -> Result<f64> {
    let site = Site::start();
    let mut estate = Estate::create(site.admin.client().await?, width, false).await?;
    let available = "--output=jsonpath={.items[*].status.availableReplicas}";
    let count_available = || site.admin.run(&["get", "deployments", "-A", available]).stdout.split_whitespace().count();
    wait_until("all are available", || count_available() == width * 2)?;
    let watcher = Controller::start(site.watcher(&["--rate=0", "--bake=1s", "--max-rolling=50"])).await?;
    estate.change(WIDE, SHARED).await?;
    for (namespace, name) in (0..width).map(own_source) {
        estate.change(&namespace, &name).await?;
    }
    estate.wait_for_rollouts(width * 2).await?;
    watcher.peak_mebibytes()
}
