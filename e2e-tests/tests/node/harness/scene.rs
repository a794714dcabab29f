//! A namespace for one scenario, with a release of the published chart that covers it alone.

use std::{
    fs,
    sync::atomic::{AtomicUsize, Ordering},
};

use restamp_e2e::{
    cluster::{Finished, Kubectl, eventually, run},
    workspace_binary,
};
use serde_json::{Value, json};

use super::{Node, app, node::print_state};

/// The subcommands that look for the policy's settings, and would find those of every scene.
const READS_SETTINGS: [&str; 5] = ["explain", "plan", "status", "sync", "uses"];

/// As the manual names it.
pub const CHART: &str = "oci://registry.example.com/restamp-chart/restamp";

pub struct Scene<'a> {
    pub node: &'a Node,
    pub namespace: String,
    /// As an administrator, in the scene's namespace.
    pub kubectl: Kubectl,
    /// The name of the release and of its namespace. The chart's objects start with it.
    pub release: String,
    /// As an administrator, in the release's namespace.
    pub release_kubectl: Kubectl,
}

impl Node {
    /// Both namespaces, and the ConfigMap `app` with the level `0`. Nothing is installed.
    pub fn bare_scene(&self) -> Scene<'_> {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let namespace = format!("scene-{}", COUNT.fetch_add(1, Ordering::Relaxed));
        let release = format!("{namespace}-restamp");
        let [kubectl, release_kubectl] = [&namespace, &release].map(|name| {
            let admin = self.admin(name);
            admin.run(&["create", "namespace", name]);
            admin
        });
        app::set_level(&kubectl, "0");
        Scene { node: self, namespace, kubectl, release, release_kubectl }
    }

    /// The same with the chart installed, as by [`Scene::upgrade`].
    #[track_caller]
    pub fn scene(&self, values: Value) -> Scene<'_> {
        let scene = self.bare_scene();
        scene.upgrade(values);
        scene
    }
}

impl Scene<'_> {
    /// Installs or upgrades, and waits until the new pods alone answer. `values` go on top of the defaults
    /// with one server. Earlier ones are not kept.
    #[track_caller]
    pub fn upgrade(&self, values: Value) {
        self.helm_upgrade(values, "--wait --wait-for-jobs --timeout=140s").ok();
        self.wait_for_release();
    }

    /// Waits until the release's present pods are ready, its Job is done, and the API server calls the policy.
    #[track_caller]
    pub fn wait_for_release(&self) {
        self.release_kubectl.run(&["wait", "jobs", "--all", "--for=condition=Complete", "--timeout=140s"]);
        app::wait_until_rolled_out(&self.release_kubectl, "deployment");
        eventually("the old pods of the release have gone", || {
            let pods = app::pods(&self.release_kubectl, "app.kubernetes.io/name=restamp");
            pods.iter().all(|pod| pod["metadata"]["deletionTimestamp"].is_null())
        });
        self.kubectl.wait_for_policy();
    }

    /// What Helm answers to the same values, with no wait.
    pub fn helm_upgrade(&self, values: Value, flags: &str) -> Finished {
        self.deploy(&format!("helm upgrade --install $RELEASE {CHART} --values=- {flags}"), values)
    }

    /// Runs a script that finds the release's name in `RELEASE`, and the same values on its input.
    pub fn deploy(&self, script: &str, values: Value) -> Finished {
        let mut all = json!({"namespaces": [self.namespace], "policyServer": {"replicas": 1}});
        json_patch::merge(&mut all, &values);
        run(self.node.shell(&self.release_kubectl, script).env("RELEASE", &self.release), &all.to_string())
    }

    /// The pods of `policy-server`, `watcher` or `certificate`.
    pub fn pods_of(&self, component: &str) -> Vec<Value> {
        app::pods(&self.release_kubectl, &format!("app.kubernetes.io/component={component}"))
    }

    /// Runs the command in the scene's namespace, with the release's settings.
    pub fn restamp(&self, arguments: &[&str]) -> Finished {
        let mut command = self.kubectl.command(workspace_binary("restamp"));
        command.args(arguments);
        if READS_SETTINGS.contains(&arguments[0]) {
            let files = self.release_kubectl.get(&format!("configmap/{}-policy-server", self.release));
            let policies: Value = yaml_serde::from_str(files["data"]["policies.yml"].as_str().unwrap()).unwrap();
            let path = self.node.folder.join(format!("{}.json", self.release));
            fs::write(&path, policies["restamp"]["settings"].to_string()).unwrap();
            command.arg("--settings").arg(path);
        }
        run(&mut command, "")
    }

    /// Starts the app as `web` unless it runs, changes its level, and waits for a container that has read that.
    #[track_caller]
    pub fn assert_a_change_rolls(&self, level: &str) {
        self.kubectl.apply(&[app::deployment("web")]);
        app::wait_until_rolled_out(&self.kubectl, "deployment/web");
        app::set_level(&self.kubectl, level);
        app::wait_until_started_with(&self.kubectl, "web", level);
    }
}

impl Drop for Scene<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            [&self.kubectl, &self.release_kubectl].into_iter().for_each(print_state);
        }
        run(&mut self.node.shell(&self.release_kubectl, &format!("helm uninstall --no-hooks {}", self.release)), "");
        // Of a release that was rendered and applied.
        self.kubectl.attempt(&["delete", "mutatingwebhookconfiguration", &self.release], "");
        self.kubectl.attempt(&["delete", "namespace", "--wait=false", &self.namespace, &self.release], "");
    }
}
