//! A real Prometheus on loopback.

use std::{fs, process::Command};

use serde_json::{Value, json};
use tempfile::TempDir;

use super::{
    http::http_get,
    process::{Process, free_port},
};

pub struct Prometheus {
    pub port: u16,
    _process: Process,
    _folder: TempDir,
}

impl Prometheus {
    /// It scrapes these ports and evaluates these rules, each second.
    pub fn start(targets: &[u16], rules: &[Value]) -> Self {
        let (port, folder) = (free_port(), TempDir::new().unwrap());
        let targets = Vec::from_iter(targets.iter().map(|port| format!("127.0.0.1:{port}")));
        let config = json!({
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "scrape_configs": [{"job_name": "restamp", "static_configs": [{"targets": targets}]}],
            "rule_files": ["rules.yml"],
        });
        fs::write(folder.path().join("prometheus.yml"), config.to_string()).unwrap();
        fs::write(folder.path().join("rules.yml"), json!({"groups": [{"name": "all", "rules": rules}]}).to_string())
            .unwrap();
        let mut command = Command::new("prometheus");
        command.arg(format!("--web.listen-address=127.0.0.1:{port}")).current_dir(&folder);
        Self { port, _process: Process::start(command), _folder: folder }
    }

    /// Empty for an error too.
    pub fn query(&self, expression: &str) -> Vec<Value> {
        let encoded = String::from_iter(expression.bytes().map(|byte| format!("%{byte:02X}")));
        let body = http_get(self.port, &format!("/api/v1/query?query={encoded}"));
        let answer: Value = body.map(|body| serde_json::from_str(&body).unwrap()).unwrap_or_default();
        answer["data"]["result"].as_array().cloned().unwrap_or_default()
    }
}
