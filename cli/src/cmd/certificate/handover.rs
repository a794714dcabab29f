//! The upgrade from servers that know no token.
//!
//! Those answer at one path, and the Service has one port for them and another for new servers. So one
//! write of the webhook moves every request from the old servers to the new, and none goes back.

use std::time::Duration;

use anyhow::{Context, Result};
use k8s_openapi::api::discovery::v1::EndpointSlice;
use kube::{Api, Client, api::ListParams};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::cmd::proxy::POLICY_PATH;

/// The names of the Service's ports.
const OLD_PORT: &str = "https";
const NEW_PORT: &str = "webhook";

/// Together these stay below the `minReadySeconds` of the server's Deployment, after which an old server goes.
const POLL_INTERVAL: Duration = Duration::from_millis(250);
const TIME_FOR_KUBE_PROXY: Duration = Duration::from_millis(1500);

/// The part of a webhook's `clientConfig` that leads to the old servers. An apply of the new chart may have removed it.
pub(super) fn old_route() -> Value {
    json!({"service": {"port": 443, "path": POLICY_PATH}})
}

/// The endpoints of the server's Service.
pub(super) struct Endpoints {
    slices: Api<EndpointSlice>,
    of_service: ListParams,
}

impl Endpoints {
    pub(super) fn of(client: Client, service: &str) -> Self {
        let of_service = ListParams::default().labels(&format!("kubernetes.io/service-name={service}"));
        Self { slices: Api::default_namespaced(client), of_service }
    }

    pub(super) async fn has_only_old_servers(&self) -> Result<bool> {
        let slices = self.slices.list(&self.of_service).await.context("cannot list the server's EndpointSlices")?;
        let is_ready = |port| slices.iter().any(|slice| is_ready_at(slice, port));
        Ok(is_ready(OLD_PORT) && !is_ready(NEW_PORT))
    }

    /// This has no time limit: whenever a stalled upgrade goes on, the old servers go, and the webhook must move.
    pub(super) async fn wait_for_a_new_server(&self) {
        eprintln!("the old policy servers answer until a new one is ready");
        loop {
            match self.has_only_old_servers().await {
                Ok(true) => {}
                Ok(false) => return sleep(TIME_FOR_KUBE_PROXY).await,
                Err(error) => eprintln!("{error:#}"),
            }
            sleep(POLL_INTERVAL).await;
        }
    }
}

fn is_ready_at(slice: &EndpointSlice, port: &str) -> bool {
    let has_port = slice.ports.iter().flatten().any(|it| it.name.as_deref() == Some(port));
    let mut conditions = slice.endpoints.iter().filter_map(|endpoint| endpoint.conditions.as_ref());
    has_port && conditions.any(|it| it.ready == Some(true))
}
