//! Someone who types the manual's commands. Its scenarios must have the node to themselves.

use std::os::unix::fs::symlink;

use restamp_e2e::{
    cluster::{Finished, Kubectl, eventually, manual::commands, run},
    project_root,
};
use tempfile::TempDir;

use super::{Node, node::print_state};

/// The manual's namespaces: the release's, one for workloads, and Reloader's.
const NAMESPACES: [&str; 3] = ["restamp", "shop", "reloader"];

pub struct Reader<'a> {
    node: &'a Node,
    /// The reader's own kubeconfig, which the commands may change.
    pub kubectl: Kubectl,
    /// Where the commands run. It has `examples/`.
    pub folder: TempDir,
}

impl Node {
    /// On a cluster with nothing installed.
    pub fn reader(&self) -> Reader<'_> {
        let (kubectl, folder) = (self.admin("default"), TempDir::new_in(&self.folder).unwrap());
        eventually("the namespaces of the previous reader have gone", || {
            kubectl.run(&[&["get", "namespace", "--ignore-not-found"], &NAMESPACES[..]].concat()).stdout.is_empty()
        });
        symlink(project_root().join("examples"), folder.path().join("examples")).unwrap();
        Reader { node: self, kubectl, folder }
    }

    /// In the new namespace `shop`, with nothing installed.
    pub fn reader_in_shop(&self) -> Reader<'_> {
        let reader = self.reader();
        reader.run("kubectl create namespace shop; kubectl config set-context --current --namespace shop").ok();
        reader
    }
}

impl Reader<'_> {
    pub fn run(&self, script: &str) -> Finished {
        run(self.node.shell(&self.kubectl, script).current_dir(&self.folder), "")
    }

    /// Runs the install guide's `helm install` with no pacing or pinning, and waits until it is in force.
    #[track_caller]
    pub fn install(&self) {
        self.run(&commands("install", "--create-namespace")).ok();
        self.wait_for_release();
    }

    /// Waits until the release's present pods are ready, and no older one is left.
    #[track_caller]
    pub fn wait_for_release(&self) {
        self.run("kubectl -n restamp rollout status deployment --timeout=140s").ok();
        eventually("the old pods of the release have gone", || {
            !self.run("kubectl -n restamp get pods").ok().stdout.contains("Terminating")
        });
        self.kubectl.wait_for_policy();
    }
}

impl Drop for Reader<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            NAMESPACES.iter().for_each(|namespace| print_state(&self.node.admin(namespace)));
        }
        self.run("helm uninstall --no-hooks restamp --namespace restamp");
        self.kubectl.attempt(&[&["delete", "namespace", "--wait=false"], &NAMESPACES[..]].concat(), "");
    }
}
