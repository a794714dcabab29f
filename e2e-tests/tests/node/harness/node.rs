//! The node that `scripts/with-node` has started, with restamp published to its registry.

use std::{
    env, fs,
    path::PathBuf,
    process::Command,
    time::{Duration, Instant},
};

use restamp_e2e::{
    cluster::{Kubectl, Process, free_port, manual::blocks, run, run_within},
    project_root, workspace_binary,
};
use tempfile::NamedTempFile;

use super::images;

/// The registry of the manual's commands.
const PLACEHOLDER: &str = "registry.example.com";

/// Enough to compile, where `make node-tests` has not done that.
const PUBLISH_LIMIT: Duration = Duration::from_secs(1200);

pub struct Node {
    /// `ADDRESS:PORT`. It also stands in for docker.io and ghcr.io.
    pub registry: String,
    /// Scratch space, which goes with the node. It holds `ca.crt`, and the node's logs in `log/`.
    pub folder: PathBuf,
}

impl Node {
    pub fn prepare() -> Self {
        let variable = |name| env::var(name).expect("these scenarios run under `make node-tests`");
        let node = Self { registry: variable("NODE_REGISTRY"), folder: variable("NODE_DIR").into() };
        let start = Instant::now();
        let mut publish = node.shell(&node.admin("default"), &Self::readme_commands()[0]);
        // Build scripts would take the variables of `cargo test` for a change, and make its own for flags.
        let inherited = ["CARGO_PKG_", "CARGO_MANIFEST_", "OUT_DIR", "MAKE", "MFLAGS", "PLAIN_HTTP"];
        for (name, _) in env::vars().filter(|(name, _)| inherited.iter().any(|prefix| name.starts_with(prefix))) {
            publish.env_remove(name);
        }
        run_within(PUBLISH_LIMIT, publish.env("PROFILE", "dev").current_dir(project_root()), "").ok();
        images::push_busybox(&node);
        images::push_policy_server(&node);
        images::push_prometheus(&node);
        println!("Published in {} s.", start.elapsed().as_secs());
        node
    }

    /// `make publish …` and `helm install …`.
    pub fn readme_commands() -> [String; 2] {
        let block = blocks("README.md", "sh").into_iter().find(|block| block.starts_with("make publish")).unwrap();
        let (publish, install) = block.split_once('\n').unwrap();
        [publish, install].map(String::from)
    }

    /// The node's own address, at which pods reach a server of the test's.
    pub fn address(&self) -> &str {
        self.registry.split(':').next().unwrap()
    }

    pub fn admin(&self, namespace: &str) -> Kubectl {
        let (_, kubeconfig) = NamedTempFile::new_in(&self.folder).unwrap().keep().unwrap();
        fs::copy(self.folder.join("kubeconfig"), &kubeconfig).unwrap();
        let admin = Kubectl { kubeconfig };
        admin.run(&["config", "set-context", "--current", "--namespace", namespace]);
        admin
    }

    /// A script as the manual has it, but for the registry. It finds `restamp`, and none of the user's logins.
    pub fn shell(&self, account: &Kubectl, script: &str) -> Command {
        let mut shell = account.command("sh");
        shell.args(["-ec", &script.replace(PLACEHOLDER, &self.registry)]);
        shell.env("PATH", format!("{}:{}", workspace_binary("").display(), env::var("PATH").unwrap()));
        shell.envs(["DOCKER_CONFIG", "HELM_CONFIG_HOME", "HELM_CACHE_HOME"].map(|name| (name, self.folder.join(name))));
        shell
    }

    #[track_caller]
    pub fn crane(&self, arguments: &[&str]) {
        run(Command::new("crane").args(arguments).env("DOCKER_CONFIG", &self.folder), "").ok();
    }

    /// Another registry with the same content, which a scenario may stop. Gives its address too.
    pub fn start_mirror(&self) -> (Process, String) {
        let address = format!("{}:{}", self.address(), free_port());
        let mut command = Command::new(self.folder.join("bin/docker-registry"));
        command.args(["serve", "registry.yaml"]).env("REGISTRY_HTTP_ADDR", &address).current_dir(&self.folder);
        let mut mirror = Process::start(command);
        mirror.wait_until("the mirror listens", |_| std::net::TcpStream::connect(&address).is_ok());
        (mirror, address)
    }
}

/// What helps to understand a failed scenario: its pods, their last lines, and its warnings.
pub(super) fn print_state(kubectl: &Kubectl) {
    let logs = ["logs", "--selector=!none", "--all-containers", "--prefix", "--ignore-errors", "--tail=15"];
    for arguments in [&["get", "pods"][..], &["get", "events", "--field-selector=type=Warning"], &logs] {
        let output = kubectl.attempt(arguments, "").stdout;
        output.lines().filter(|line| !line.contains("MissingClusterDNS")).for_each(|line| eprintln!("{line}"));
    }
}
