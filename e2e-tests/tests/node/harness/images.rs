//! The public images that the chart and the manual name, made here since the node can pull nothing.

use std::{
    env, fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    process::Command,
};

use restamp_e2e::{cluster::run, module::Module, project_root, workspace_binary};
use serde_json::Value;
use tempfile::TempDir;

use super::Node;

/// Kubewarden's own server where it is on PATH, or else the test host.
pub fn server_binary() -> PathBuf {
    on_path("policy-server").unwrap_or_else(|| workspace_binary("test-host"))
}

fn on_path(program: &str) -> Option<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    env::split_paths(&path).map(|folder| folder.join(program)).find(|file| file.is_file())
}

/// It is every pod's sandbox too. With openssl, a pod can speak TLS.
pub fn push_busybox(node: &Node) {
    let (root, busybox) = (TempDir::new_in(&node.folder).unwrap(), node.folder.join("bin/busybox"));
    copy_into(root.path(), &busybox, "/bin/busybox");
    let applets = run(Command::new(&busybox).arg("--list"), "").ok().stdout;
    for applet in applets.lines().filter(|applet| *applet != "busybox") {
        symlink("busybox", root.path().join("bin").join(applet)).unwrap();
    }
    let openssl = on_path("openssl").expect("openssl on PATH");
    copy_into(root.path(), &openssl, "/bin/openssl");
    copy_libraries_into(root.path(), &openssl);
    fs::create_dir(root.path().join("tmp")).unwrap();
    push(node, root.path(), "library/busybox:1.37", &["--cmd=sleep,infinity", "--env=PATH=/bin"]);
}

/// As `examples/prometheus.yaml` names it.
pub fn push_prometheus(node: &Node) {
    let (root, binary) = (TempDir::new_in(&node.folder).unwrap(), on_path("prometheus").expect("prometheus on PATH"));
    run(Command::new("strip").arg("-o").arg(root.path().join("prometheus")).arg(&binary), "").ok();
    copy_libraries_into(root.path(), &binary);
    push(node, root.path(), "prom/prometheus:v2.34.0", &["--entrypoint=/prometheus", "--user=65534:65534"]);
}

/// The chart's default.
pub fn server_image() -> String {
    let values = fs::read(project_root().join("charts/restamp/values.yaml")).unwrap();
    let values: Value = yaml_serde::from_slice(&values).unwrap();
    values["policyServer"]["image"].as_str().unwrap().to_owned()
}

/// With the name, the user and the entry point of Kubewarden's image.
pub fn push_policy_server(node: &Node) {
    let (root, binary) = (TempDir::new_in(&node.folder).unwrap(), server_binary());
    run(Command::new("strip").arg("-o").arg(root.path().join("policy-server")).arg(&binary), "").ok();
    copy_libraries_into(root.path(), &binary);
    copy_into(root.path(), &node.folder.join("ca.crt"), "/etc/ssl/certs/ca-certificates.crt");
    for module in ["annotated-policy.wasm", "target/previous/annotated-policy.wasm"] {
        Module::load_with_cache(&project_root().join(module), &root.path().join("cache")).unwrap();
    }

    let image = server_image();
    let name = image.trim_start_matches("ghcr.io/");
    push(
        node,
        root.path(),
        name,
        &["--entrypoint=/policy-server", "--user=65533:65533", "--env=TEST_HOST_CACHE=/cache"],
    );
}

fn copy_libraries_into(root: &Path, program: &Path) {
    let libraries = run(Command::new("ldd").arg(program), "").stdout;
    for library in libraries.split_whitespace().filter(|word| word.starts_with('/')) {
        copy_into(root, library.as_ref(), library);
    }
}

fn copy_into(root: &Path, file: &Path, path: &str) {
    let target = root.join(path.trim_start_matches('/'));
    fs::create_dir_all(target.parent().unwrap()).and_then(|()| fs::copy(file, target)).unwrap();
}

fn push(node: &Node, root: &Path, name: &str, configuration: &[&str]) {
    let (layer, image) = (format!("{}.tar", root.display()), format!("{}/{name}", node.registry));
    let mut tar = Command::new("tar");
    // The cache's own thread may still write its statistics.
    tar.args(["--create", "--owner=0", "--group=0", "--mode=a+rX", "--exclude=*.stats", "--exclude=*.wip-*"]);
    let created = run(tar.args(["--file", &layer, "."]).current_dir(root), "");
    assert!(matches!(created.code, Some(0 | 1)), "{created:?}");
    node.crane(&["append", "--oci-empty-base", "--new_layer", &layer, "--new_tag", &image]);
    let platform = if cfg!(target_arch = "aarch64") { "linux/arm64" } else { "linux/amd64" };
    node.crane(&[&["mutate", &image, "--set-platform", platform], configuration].concat());
}
