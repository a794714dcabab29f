//! The chart's Grafana dashboard, on a real Prometheus that scrapes a real watcher.

use std::collections::BTreeMap;

use restamp_e2e::cluster::{Prometheus, eventually, metric};
use serde_json::{Value, json};

use crate::{
    Scenario,
    pacing::{deploy, paced, webs},
    scenarios,
    scene::Stage,
};

pub const SCENARIOS: &[Scenario] = scenarios![every_panel_has_data_during_a_halt];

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
    let prometheus = Prometheus::start(&[watcher.port], &[]);
    // With Grafana's variables filled in.
    let ask = |query: &str, namespace: &str| {
        prometheus.query(&query.replace("$__rate_interval", "1m").replace("$namespace", namespace))
    };
    deploy(&scene, &webs(3));
    scene.set_level("bad");
    eventually("the change is halted", || metric(watcher.port, "restamp_halted_changes") == Some(1));
    for (title, query) in &queries {
        eventually(&format!("{title} has data"), || !ask(query, ".*").is_empty());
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
            let found = ask(queries[title], &scene.namespace);
            matches!(&found[..], [only] if only["metric"] == labels && value.is_none_or(|it| only["value"][1] == it))
        });
    }
    assert!(ask(queries["Halts"], "another").is_empty());
}
