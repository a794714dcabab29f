//! The server behind the webhook: Kubewarden's own where it is on PATH, or else the test host.

use std::{
    fmt,
    net::TcpStream,
    path::{Path, PathBuf},
    process::Command,
};

use super::{ControlPlane, Kubectl, Process, free_port, installation::Container, patience::PATIENCE, run};
use crate::{project_root, workspace_binary};

#[derive(Clone, Copy, PartialEq)]
pub enum ServerKind {
    Kubewarden,
    TestHost,
}

impl ServerKind {
    pub fn detect() -> Self {
        let is_on_path = |program: &&str| Command::new(program).arg("--version").output().is_ok();
        if ["policy-server", "kwctl"].iter().all(is_on_path) { Self::Kubewarden } else { Self::TestHost }
    }

    /// The module's address for `policies.yml`. Kubewarden needs a copy with a metadata section.
    pub fn module_url(self, module: &Path, folder: &Path) -> String {
        let mut path = PathBuf::from(module);
        if self == Self::Kubewarden {
            path = tempfile::NamedTempFile::new_in(folder).unwrap().keep().unwrap().1;
            let mut annotate = Command::new("kwctl");
            annotate.arg("annotate").arg("--metadata-path").arg(project_root().join("metadata.yml"));
            run(annotate.arg("--output-path").arg(&path).arg(module), "").ok();
        }
        format!("file://{}", path.display())
    }
}

impl fmt::Display for ServerKind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Kubewarden => "Kubewarden's policy-server",
            Self::TestHost => "the test host (policy-server and kwctl are not both on PATH)",
        })
    }
}

/// Sends AdmissionReviews straight to a policy server.
#[derive(Clone)]
pub struct ReviewClient(kube::Client);

impl ReviewClient {
    pub async fn connect(plane: &ControlPlane, server: &PolicyServer) -> anyhow::Result<Self> {
        Ok(Self(plane.kubectl(&server.url(), "none", "default").client().await?))
    }

    /// `path` is `/validate/POLICY` or `/audit/POLICY`, and `request` the review's request as JSON.
    pub async fn post(&self, path: &str, request: &str) -> anyhow::Result<String> {
        let review = format!(r#"{{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","request":{request}}}"#);
        let request =
            axum::http::Request::post(path).header("content-type", "application/json").body(review.into_bytes())?;
        Ok(tokio::time::timeout(PATIENCE, self.0.request_text(request)).await??)
    }
}

pub struct PolicyServer {
    pub process: Process,
    port: u16,
    /// In standalone mode, with its port.
    proxy: Option<(Process, u16)>,
}

impl PolicyServer {
    /// Runs a container on loopback, with ports that are free here in place of its own.
    pub(super) fn run(kind: ServerKind, account: &Kubectl, container: Container, port: u16) -> Self {
        let mut command = account.command(match kind {
            ServerKind::Kubewarden => "policy-server".into(),
            ServerKind::TestHost => workspace_binary("test-host"),
        });
        let is_kept = |argument: &&String| !argument.contains("-port=") && !argument.starts_with("--addr=");
        command.current_dir(container.root).args(container.arguments.iter().filter(is_kept));
        command.args(["--addr=127.0.0.1", "--port", &port.to_string()]);
        command.args(["--readiness-probe-port", &free_port().to_string()]);
        // Its image has none. With one, the first missing source makes it load its own symbols.
        command.env_remove("RUST_BACKTRACE").envs(container.variables);
        let mut server = Self { process: Process::start(command), port, proxy: None };
        server.wait_until_listening();
        server
    }

    pub(super) fn behind(self, proxy: Process, port: u16) -> Self {
        Self { proxy: Some((proxy, port)), ..self }
    }

    /// Where the API server calls it.
    pub fn url(&self) -> String {
        format!("https://127.0.0.1:{}", self.proxy.as_ref().map_or(self.port, |(_, port)| *port))
    }

    pub fn restart(&mut self) {
        self.process.restart();
        self.wait_until_listening();
    }

    fn wait_until_listening(&mut self) {
        let port = self.port;
        self.process.wait_until("the policy server listens", |_| TcpStream::connect(("127.0.0.1", port)).is_ok());
    }
}
