//! What a scenario starts from.

use std::{
    env,
    process::Command,
    sync::atomic::{AtomicUsize, Ordering},
};

use restamp_e2e::{
    cluster::{ControlPlane, Finished, Installation, Kubectl, PolicyServer, Process, ServerKind, is_idle, run},
    objects::{config_map, secret},
    project_root, workspace_binary,
};
use serde_json::{Value, json};

use crate::workload::definition;

pub struct Stage {
    pub plane: ControlPlane,
    pub server: ServerKind,
    scenes: AtomicUsize,
}

impl Stage {
    pub fn start(server: ServerKind) -> Self {
        let plane = ControlPlane::start().with_controllers().with_nodes();
        let stage = Self { plane, server, scenes: AtomicUsize::new(0) };
        stage.define(definition("example.com/v1", "Fleet", "fleets"));
        stage
    }

    /// Adds a custom resource for every scene of this stage. Several may ask for the same one.
    pub fn define(&self, definition: Value) {
        let path = format!("crd/{}", definition["metadata"]["name"].as_str().unwrap());
        let admin = self.plane.admin("default");
        admin.send(&["apply", "--server-side"], &[definition]);
        admin.run(&["wait", "--for=condition=Established", "--timeout=2m", &path]);
    }

    /// A namespace with the ConfigMap `app` and the Secret `db`, and the chart rendered for it alone.
    pub fn bare_scene(&self, overrides: Value) -> Scene<'_> {
        let namespace = format!("scene-{}", self.scenes.fetch_add(1, Ordering::Relaxed));
        let mut values = json!({
            "workloads": [{"group": "example.com", "kind": "Fleet", "resource": "fleets", "templatePath": "/spec/template"}],
            "policy": {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}}},
            "watcher": {"enabled": true, "namespace": namespace},
        });
        json_patch::merge(
            &mut values,
            &serde_json::from_str(&overrides.to_string().replace("$NAMESPACE", &namespace)).unwrap(),
        );
        let chart = Installation::render(&namespace, &values);
        chart.grant(&self.plane);
        let scene = Scene { stage: self, kubectl: self.plane.admin(&namespace), chart, server: None, namespace };
        scene.kubectl.apply(&[app("0"), db("0")]);
        scene
    }

    /// The same with the policy in force.
    pub fn scene(&self, overrides: Value) -> Scene<'_> {
        let mut scene = self.bare_scene(overrides);
        scene.install();
        scene
    }
}

pub fn app(level: &str) -> Value {
    config_map("app", json!({"level": level}))
}

pub fn db(version: &str) -> Value {
    secret("db", json!({"password": format!("hunter2-{version}")}))
}

/// A script that stops at its first failure, and finds `restamp` on its PATH.
pub fn shell(account: &Kubectl, script: &str) -> Command {
    let mut shell = account.command("bash");
    shell.args(["-ec", script]);
    shell.env("PATH", format!("{}:{}", workspace_binary("").display(), env::var("PATH").unwrap()));
    shell
}

pub struct Scene<'a> {
    pub stage: &'a Stage,
    pub namespace: String,
    /// As an administrator, in the scene's namespace.
    pub kubectl: Kubectl,
    pub chart: Installation,
    pub server: Option<PolicyServer>,
}

impl<'a> Scene<'a> {
    /// The namespace `NAMESPACE-SUFFIX` with the same sources. The scene's values must make the chart cover it.
    pub fn neighbour(&self, suffix: &str) -> Scene<'a> {
        let namespace = format!("{}-{suffix}", self.namespace);
        self.kubectl.run(&["create", "namespace", &namespace]);
        let (kubectl, chart) = (self.stage.plane.admin(&namespace), Installation::render(&self.namespace, &json!({})));
        kubectl.apply(&[app("0"), db("0")]);
        kubectl.wait_for_policy();
        Scene { stage: self.stage, namespace, kubectl, chart, server: None }
    }

    pub fn install(&mut self) {
        self.server = Some(self.chart.serve(self.stage.server, &self.stage.plane, &self.namespace));
    }

    pub fn server(&mut self) -> &mut PolicyServer {
        self.server.as_mut().unwrap()
    }

    pub fn set_level(&self, level: &str) {
        self.kubectl.apply(&[app(level)]);
    }

    /// A new service account, bound to a role such as `--clusterrole=view`.
    pub fn account(&self, name: &str, role: &str) -> Kubectl {
        let subject = format!("--serviceaccount={}:{name}", self.namespace);
        self.kubectl.run(&["create", "serviceaccount", name]);
        self.kubectl.run(&["create", "rolebinding", name, role, &subject]);
        self.stage.plane.service_account(&self.namespace, name)
    }

    /// Installs or upgrades a Helm release that consists of these objects.
    pub fn helm_upgrade(&self, objects: &[Value]) {
        let mut helm = self.kubectl.command("helm");
        helm.args(["upgrade", "--install", "--take-ownership", "--values=-", "app"])
            .arg(project_root().join("e2e-tests/tests/cluster/app-chart"));
        run(&mut helm, &json!({"objects": objects}).to_string()).ok();
    }

    pub fn restamp(&self, account: &Kubectl, arguments: &[&str]) -> Finished {
        run(account.command(workspace_binary("restamp")).args(arguments), "")
    }

    /// A watcher that has finished its first round of touches.
    pub fn watcher(&self) -> Watcher {
        let (process, port) = self.chart.start_watcher(&self.chart.watcher_account(&self.stage.plane));
        let mut watcher = Watcher { process, port };
        watcher.wait_until_idle();
        watcher
    }
}

pub struct Watcher {
    pub process: Process,
    pub port: u16,
}

impl Watcher {
    /// Idle twice in a row, so that an event that was on its way has arrived.
    pub fn wait_until_idle(&mut self) {
        let mut was_idle = false;
        self.process
            .wait_until("the watcher is idle", |_| std::mem::replace(&mut was_idle, is_idle(self.port)) && was_idle);
    }
}
