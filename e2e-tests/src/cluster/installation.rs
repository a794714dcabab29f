//! The chart's output, put to work. This does the part of a kubelet, and of Kubewarden's controller.

mod container;
mod kubewarden;
mod standalone;

use std::process::Command;

use serde::Deserialize;
use serde_json::{Value, json};

pub(super) use self::container::Container;
use super::{ControlPlane, Finished, Kubectl, PolicyServer, Process, ServerKind, free_port, run};
use crate::{project_root, workspace_binary};

pub struct Installation {
    objects: Vec<Value>,
}

impl Installation {
    /// In place of the placeholder, which the chart refuses. Nothing is pulled from it.
    pub const REGISTRY: &str = "registry.test";

    /// Renders the chart with `values` as the release `namespace`, in that namespace. Unless they name a
    /// mode, it is `kubewarden`, which needs no Job and no proxy. The webhook
    /// never covers its server's namespace, so that is `NAMESPACE-server`, and in standalone mode
    /// the release is there too.
    #[track_caller]
    pub fn render(namespace: &str, values: &Value) -> Self {
        Self::of_manifest(&Self::template(namespace, values).ok().stdout)
    }

    /// What Helm answers to the same.
    pub fn template(namespace: &str, values: &Value) -> Finished {
        Self::helm(Command::new("helm").arg("template"), namespace, values)
    }

    /// Runs a Helm command, such as `helm upgrade --install`, on the same release.
    pub fn helm(helm: &mut Command, namespace: &str, values: &Value) -> Finished {
        let server_namespace = format!("{namespace}-server");
        let home = if values["mode"] == "standalone" { &server_namespace } else { namespace };
        helm.args([namespace, "--namespace", home, "--values=-"]).arg(project_root().join("charts/restamp"));
        let mut all = json!({
            "mode": "kubewarden",
            "kubewardenNamespace": server_namespace,
            "global": {"imageRegistry": Self::REGISTRY},
        });
        all.as_object_mut().unwrap().extend(values.as_object().unwrap().clone());
        run(helm, &all.to_string())
    }

    pub fn of_manifest(yaml: &str) -> Self {
        let objects = yaml_serde::Deserializer::from_str(yaml).map(|document| Value::deserialize(document).unwrap());
        Self { objects: objects.filter(Value::is_object).collect() }
    }

    pub fn objects(&self) -> &[Value] {
        &self.objects
    }

    /// The first object of this kind.
    #[track_caller]
    pub fn object(&self, kind: &str) -> &Value {
        self.objects.iter().find(|object| object["kind"] == kind).unwrap_or_else(|| panic!("the chart has no {kind}"))
    }

    /// For a test to spoil.
    pub fn object_mut(&mut self, kind: &str) -> &mut Value {
        self.objects.iter_mut().find(|object| object["kind"] == kind).unwrap()
    }

    /// The first object of this kind that belongs to `watcher`, `policy-server` or `certificate`.
    #[track_caller]
    pub fn part(&self, component: &str, kind: &str) -> &Value {
        let is_it = |object: &&Value| {
            object["kind"] == kind && object["metadata"]["labels"]["app.kubernetes.io/component"] == component
        };
        self.objects.iter().find(is_it).unwrap_or_else(|| panic!("the chart has no {kind} for {component}"))
    }

    /// Creates the namespaces, the accounts, their rights and the digest key.
    pub fn grant(&self, plane: &ControlPlane) {
        let is_needed = |object: &&Value| {
            ["ServiceAccount", "Secret"].contains(&text(&object["kind"]))
                || object["apiVersion"] == "rbac.authorization.k8s.io/v1"
        };
        let release = &self.objects[0]["metadata"]["labels"]["app.kubernetes.io/instance"];
        let mut names = Vec::from_iter(self.objects.iter().filter_map(|it| it["metadata"]["namespace"].as_str()));
        names.extend(release.as_str());
        names.sort_unstable();
        names.dedup();
        let namespace = |name| json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
        let objects = names.into_iter().map(namespace).chain(self.objects.iter().filter(is_needed).cloned());
        plane.admin("default").send(&["apply", "--server-side"], &Vec::from_iter(objects));
    }

    pub fn server_account(&self, plane: &ControlPlane) -> Kubectl {
        if self.is_standalone() {
            return account_of(self.part("policy-server", "Deployment"), plane);
        }
        let namespace = text(&self.part("policy-server", "ServiceAccount")["metadata"]["namespace"]);
        plane.service_account(namespace, text(&self.object("PolicyServer")["spec"]["serviceAccountName"]))
    }

    pub fn watcher_account(&self, plane: &ControlPlane) -> Kubectl {
        account_of(self.part("watcher", "Deployment"), plane)
    }

    /// Starts the policy server, and waits until the API server calls it for workloads in `namespace`.
    pub fn serve(&self, kind: ServerKind, plane: &ControlPlane, namespace: &str) -> PolicyServer {
        let server = if self.is_standalone() {
            self.serve_standalone(kind, plane)
        } else {
            self.serve_as_controller(kind, plane)
        };
        plane.admin(namespace).wait_for_policy();
        server
    }

    /// Runs the watcher with the chart's arguments and account. Gives its port too.
    pub fn start_watcher(&self, account: &Kubectl) -> (Process, u16) {
        start_watcher(account, container::arguments(self.part("watcher", "Deployment")))
    }

    /// The same with its volumes, whose Secrets must exist.
    pub fn start_watcher_pod(&self, plane: &ControlPlane) -> (Process, u16) {
        let container = Container::mount(self.part("watcher", "Deployment"), 0, plane);
        start_watcher(&self.watcher_account(plane), container.arguments)
    }

    fn is_standalone(&self) -> bool {
        self.objects.iter().all(|object| object["kind"] != "PolicyServer")
    }
}

fn start_watcher(account: &Kubectl, arguments: Vec<String>) -> (Process, u16) {
    let port = free_port();
    let mut command = account.command(workspace_binary("restamp"));
    command.args(arguments.iter().filter(|argument| !argument.starts_with("--listen")));
    command.arg(format!("--listen=127.0.0.1:{port}"));
    (Process::start(command), port)
}

fn account_of(workload: &Value, plane: &ControlPlane) -> Kubectl {
    let name = text(&workload["spec"]["template"]["spec"]["serviceAccountName"]);
    plane.service_account(text(&workload["metadata"]["namespace"]), name)
}

#[track_caller]
fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

/// None for what is no list.
pub(super) fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
