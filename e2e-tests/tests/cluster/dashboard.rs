//! The chart's Grafana dashboard, on a real Prometheus that scrapes a real watcher.

use std::{collections::BTreeMap, fs, process::Command};

use restamp_e2e::cluster::{Process, eventually, free_port, http_get, metric};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{
    Scenario,
    pacing::{deploy, paced, webs},
    scenarios,
    scene::Stage,
};

pub const SCENARIOS: &[Scenario] = scenarios![every_panel_has_data_during_a_halt];

struct Prometheus {
    port: u16,
    _process: Process,
    _folder: TempDir,
}

impl Prometheus {
    fn scraping(target: u16) -> Self {
        let (port, folder) = (free_port(), TempDir::new().unwrap());
        let job = json!({"job_name": "restamp", "static_configs": [{"targets": [format!("127.0.0.1:{target}")]}]});
        let config = json!({"global": {"scrape_interval": "1s"}, "scrape_configs": [job]});
        fs::write(folder.path().join("prometheus.yml"), config.to_string()).unwrap();
        let mut command = Command::new("prometheus");
        command.arg(format!("--web.listen-address=127.0.0.1:{port}")).current_dir(&folder);
        Self { port, _process: Process::start(command), _folder: folder }
    }

    /// With Grafana's variables filled in. Empty for an error too.
    fn query(&self, expression: &str, namespace: &str) -> Vec<Value> {
        let expression = expression.replace("$__rate_interval", "1m").replace("$namespace", namespace);
        let encoded = String::from_iter(expression.bytes().map(|byte| format!("%{byte:02X}")));
        let body = http_get(self.port, &format!("/api/v1/query?query={encoded}"));
        let answer: Value = body.map(|body| serde_json::from_str(&body).unwrap()).unwrap_or_default();
        answer["data"]["result"].as_array().cloned().unwrap_or_default()
    }
}

fn every_panel_has_data_during_a_halt(stage: &Stage) {
    let mut values = paced("1s", "10s");
    values["metrics"] = json!({"dashboard": {"enabled": true}});
    let scene = stage.scene(values);
    let config_map = scene.chart.part("dashboard", "ConfigMap");
    assert_eq!(config_map["metadata"]["labels"]["grafana_dashboard"], "1");
    let dashboard: Value = serde_json::from_str(config_map["data"]["restamp.json"].as_str().unwrap()).unwrap();
    let panels = dashboard["panels"].as_array().unwrap().iter();
    let queries = BTreeMap::from_iter(panels.map(|panel| {
        assert_eq!(panel["targets"].as_array().unwrap().len(), 1, "{panel}");
        (panel["title"].as_str().unwrap(), panel["targets"][0]["expr"].as_str().unwrap())
    }));

    let watcher = scene.watcher();
    let prometheus = Prometheus::scraping(watcher.port);
    deploy(&scene, &webs(3));
    scene.set_level("bad");
    eventually("the change is halted", || metric(watcher.port, "restamp_halted_changes") == Some(1));
    for (title, query) in &queries {
        eventually(&format!("{title} has data"), || !prometheus.query(query, ".*").is_empty());
    }

    let of_the_change = json!({"namespace": scene.namespace, "source": "configmap/app"});
    let expected = [
        ("Changes under way", json!({}), Some("1")),
        ("Halted changes", json!({}), Some("1")),
        ("Ready watchers", json!({}), Some("1")),
        ("Halts", of_the_change.clone(), Some("1")),
        ("Oldest waits", of_the_change, None),
        ("Waiting workloads, by reason", json!({"reason": "halted"}), Some("2")),
    ];
    for (title, labels, value) in expected {
        eventually(&format!("{title} shows {labels} {value:?}"), || {
            let found = prometheus.query(queries[title], &scene.namespace);
            matches!(&found[..], [only] if only["metric"] == labels && value.is_none_or(|it| only["value"][1] == it))
        });
    }
    assert!(prometheus.query(queries["Halts"], "another").is_empty());
}
