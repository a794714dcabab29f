//! The TLS proxy in the pod of a standalone policy server. It does what that server cannot: answer the
//! API server alone, show a certificate chain, follow every renewal, and stop without losing a request.
//!
//! The API server has no client certificate on managed clusters. It is known by a token, which is the
//! whole of the webhook's path.

use std::{
    fs,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener},
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use axum::{
    Router,
    body::Body,
    extract::{Request, State},
    response::{IntoResponse, Response},
    routing::get,
};
use axum_server::{
    Handle,
    accept::NoDelayAcceptor,
    tls_rustls::{RustlsAcceptor, RustlsConfig},
};
use http::{HeaderValue, StatusCode, Version, header::CONNECTION};
use hyper_util::{
    client::legacy::{Client, connect::HttpConnector},
    rt::TokioExecutor,
};
use subtle::ConstantTimeEq;
use tokio::{
    net::TcpStream,
    signal::unix::{Signal, SignalKind, signal},
    sync::watch,
    time::{sleep, timeout},
};

/// How often the certificate and the token are read. A kubelet replaces the files, which a watch on them would miss.
const RELOAD_INTERVAL: Duration = Duration::from_secs(5);

/// How long it answers on after SIGTERM, while the Service's endpoints catch up. The chart's grace period is longer.
const DRAIN_TIME: Duration = Duration::from_secs(7);

/// No API server waits longer for a webhook.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);

/// The one path of the policy server that a request can reach. The chart names the policy `restamp`.
pub(super) const POLICY_PATH: &str = "/validate/restamp";

/// 128 bits, in hex.
const SHORTEST_TOKEN: usize = 32;

#[derive(clap::Args)]
pub(crate) struct ProxyOptions {
    /// The address to serve HTTPS on [default: every one]
    #[arg(long)]
    address: Option<IpAddr>,
    /// The port to serve HTTPS on
    #[arg(long)]
    port: u16,
    /// Where the policy server serves plain HTTP
    #[arg(long, value_name = "ADDRESS")]
    upstream: SocketAddr,
    /// A folder with tls.crt and tls.key
    #[arg(long, value_name = "FOLDER")]
    certificate: PathBuf,
    /// A file with the token that a request's path must be
    #[arg(long, value_name = "FILE")]
    token: PathBuf,
}

struct Proxy {
    upstream: SocketAddr,
    client: Client<HttpConnector, Body>,
    webhook_path: watch::Receiver<String>,
    is_draining: AtomicBool,
}

pub(crate) async fn run(ProxyOptions { address, port, upstream, certificate, token }: ProxyOptions) -> Result<()> {
    let sigterm = signal(SignalKind::terminate())?;
    let (chain, key) = (certificate.join("tls.crt"), certificate.join("tls.key"));
    let tls = RustlsConfig::from_pem_file(&chain, &key).await;
    let tls = tls.with_context(|| format!("cannot load the certificate in {}", certificate.display()))?;
    let (new_paths, webhook_path) = watch::channel(read_webhook_path(&token)?);
    tokio::spawn(follow_files(tls.clone(), [chain, key, token], new_paths));

    let mut connector = HttpConnector::new();
    connector.set_nodelay(true);
    let client = Client::builder(TokioExecutor::new()).build(connector);
    let proxy = Arc::new(Proxy { upstream, client, webhook_path, is_draining: AtomicBool::new(false) });
    let handle = Handle::new();
    tokio::spawn(drain_on(sigterm, proxy.clone(), handle.clone()));

    // The first takes both IP families, and fails on a kernel without IPv6.
    let every_address = vec![(Ipv6Addr::UNSPECIFIED, port).into(), (Ipv4Addr::UNSPECIFIED, port).into()];
    let addresses = address.map_or(every_address, |address| vec![SocketAddr::new(address, port)]);
    let listener = TcpListener::bind(&addresses[..]).with_context(|| format!("cannot listen on port {port}"))?;
    listener.set_nonblocking(true)?;
    let router = Router::new().route("/readiness", get(readiness)).fallback(forward).with_state(proxy);
    let server = axum_server::from_tcp(listener)?.acceptor(RustlsAcceptor::new(tls).acceptor(NoDelayAcceptor));
    Ok(server.handle(handle).serve(router.into_make_service()).await?)
}

fn read_webhook_path(file: &Path) -> Result<String> {
    let token = fs::read_to_string(file).with_context(|| format!("cannot read {}", file.display()))?;
    ensure!(token.len() >= SHORTEST_TOKEN, "the token in {} has fewer than {SHORTEST_TOKEN} bytes", file.display());
    Ok(format!("/{token}"))
}

async fn follow_files(tls: RustlsConfig, [chain, key, token]: [PathBuf; 3], new_paths: watch::Sender<String>) {
    loop {
        sleep(RELOAD_INTERVAL).await;
        if let Err(error) = tls.reload_from_pem_file(&chain, &key).await {
            eprintln!("cannot load {}, so the previous certificate stays in use: {error}", chain.display());
        }
        match read_webhook_path(&token) {
            Ok(path) => _ = new_paths.send(path),
            Err(error) => eprintln!("{error:#}, so the previous token stays in use"),
        }
    }
}

async fn drain_on(mut sigterm: Signal, proxy: Arc<Proxy>, handle: Handle<SocketAddr>) {
    sigterm.recv().await;
    proxy.is_draining.store(true, Ordering::Relaxed);
    sleep(DRAIN_TIME).await;
    handle.graceful_shutdown(Some(REQUEST_TIMEOUT));
}

/// The policy server listens only once it has compiled its module.
async fn readiness(State(proxy): State<Arc<Proxy>>) -> StatusCode {
    match timeout(REQUEST_TIMEOUT, TcpStream::connect(proxy.upstream)).await {
        Ok(Ok(_)) => StatusCode::OK,
        _ => StatusCode::SERVICE_UNAVAILABLE,
    }
}

async fn forward(State(proxy): State<Arc<Proxy>>, request: Request) -> Response {
    let has_token = bool::from(request.uri().path().as_bytes().ct_eq(proxy.webhook_path.borrow().as_bytes()));
    if !has_token {
        return StatusCode::NOT_FOUND.into_response();
    }
    let mut response = proxy.send(request).await.unwrap_or_else(|error| {
        (StatusCode::BAD_GATEWAY, format!("the policy server does not answer: {error:#}")).into_response()
    });
    // The API server keeps a connection for as long as it is open, and never repeats a review that fails on it.
    if proxy.is_draining.load(Ordering::Relaxed) {
        response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
    }
    response
}

impl Proxy {
    async fn send(&self, mut request: Request) -> Result<Response> {
        *request.uri_mut() = format!("http://{}{POLICY_PATH}", self.upstream).parse()?;
        *request.version_mut() = Version::HTTP_11;
        Ok(timeout(REQUEST_TIMEOUT, self.client.request(request)).await??.into_response())
    }
}
