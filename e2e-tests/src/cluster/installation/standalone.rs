//! Standalone mode, from the chart's own objects. Only the module's address and the route differ:
//! with no pod network, the Service is an alias of loopback. The API server still verifies the
//! certificate against the Service's name, and calls the proxy with the token that the Job gave it.

use std::{fs, process::Command};

use serde_json::{Value, json};

use super::{Container, Installation, account_of, container, items, text};
use crate::{
    cluster::{ControlPlane, Finished, PolicyServer, Process, ServerKind, free_port, run},
    module::Module,
    workspace_binary,
};

impl Installation {
    /// Runs the certificate Job's container, with its account.
    pub fn run_certificate_job(&self, plane: &ControlPlane) -> Finished {
        self.run_job(plane, &container::arguments(self.object("Job")))
    }

    fn run_job(&self, plane: &ControlPlane, arguments: &[String]) -> Finished {
        run(account_of(self.object("Job"), plane).command(workspace_binary("restamp")).args(arguments), "")
    }

    pub(super) fn serve_standalone(&self, kind: ServerKind, plane: &ControlPlane) -> PolicyServer {
        let [proxy_port, server_port] = [(); 2].map(|()| free_port());
        let configuration = self.object("MutatingWebhookConfiguration");
        let reference = &configuration["webhooks"][0]["clientConfig"]["service"];
        let alias = json!({
            "apiVersion": "v1",
            "kind": "Service",
            "metadata": {"name": reference["name"], "namespace": reference["namespace"]},
            "spec": {"type": "ExternalName", "externalName": "127.0.0.1"},
        });
        plane.admin("default").apply(&[self.object("ConfigMap").clone(), alias, configuration.clone()]);
        let mut job = Container::mount(self.object("Job"), 0, plane);
        let (deployment, container_port) = self.behind(reference, job.argument("--port"));
        *job.argument("--port") = format!("--port={proxy_port}");
        self.run_job(plane, &job.arguments).ok();

        let [mut container, mut proxy] = [0, 1].map(|index| Container::mount(deployment, index, plane));
        assert_eq!(*proxy.argument("--port"), format!("--port={container_port}"));
        let upstream = container.argument("--port").replace("--port=", "--upstream=127.0.0.1:");
        assert_eq!(*proxy.argument("--upstream"), upstream);
        *proxy.argument("--port") = format!("--port={proxy_port}");
        *proxy.argument("--upstream") = format!("--upstream=127.0.0.1:{server_port}");
        let mut command = Command::new(workspace_binary("restamp"));
        command.args(proxy.arguments).arg("--address=127.0.0.1");

        let file = container.argument("--policies").replace("--policies=", "");
        let mut policies: Value = yaml_serde::from_slice(&fs::read(&file).unwrap()).unwrap();
        for policy in policies.as_object_mut().unwrap().values_mut() {
            policy["module"] = kind.module_url(&Module::default_path(), plane.folder()).into();
        }
        fs::write(file, policies.to_string()).unwrap();
        PolicyServer::run(kind, &self.server_account(plane), container, server_port)
            .behind(Process::start(command), proxy_port)
    }

    /// The Deployment and the port that a webhook's reference to a Service leads to, with the Job's `--port`.
    fn behind(&self, reference: &Value, port_flag: &str) -> (&Value, &Value) {
        let in_namespace = |kind: &'static str| {
            let namespace = reference["namespace"].clone();
            self.objects.iter().filter(move |it| it["kind"] == kind && it["metadata"]["namespace"] == namespace)
        };
        let service =
            in_namespace("Service").find(|it| it["metadata"]["name"] == reference["name"]).expect("a Service");
        let selector = service["spec"]["selector"].as_object().unwrap();
        let is_selected = |deployment: &&Value| {
            selector.iter().all(|(key, value)| deployment["spec"]["template"]["metadata"]["labels"][key] == *value)
        };
        let [deployment] = Vec::from_iter(in_namespace("Deployment").filter(is_selected))[..] else {
            panic!("the Service must select one Deployment's pods");
        };
        let is_named = |port: &&Value| format!("--port={}", port["port"]) == port_flag;
        let port = items(&service["spec"]["ports"]).find(is_named).expect("a port");
        let mut ports = items(&deployment["spec"]["template"]["spec"]["containers"][1]["ports"]);
        let target = ports.find(|target| target["name"] == text(&port["targetPort"])).expect("a container's port");
        (deployment, &target["containerPort"])
    }
}
