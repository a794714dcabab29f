//! What the chart's Job runs in standalone mode, so that the API server and the policy server trust each other:
//! the webhook gets the CA of the server's certificate, and the token that the server's proxy asks for.
//!
//! A certificate or token that exists is never replaced: running servers would go on with the old one.

mod handover;

use std::time::Duration;

use anyhow::{Context, Result};
use k8s_openapi::{
    ByteString,
    api::{admissionregistration::v1::MutatingWebhookConfiguration, core::v1::Secret},
};
use kube::{
    Api, Client, Config,
    api::{ObjectMeta, Patch, PatchParams, PostParams},
};
use serde_json::{Value, json};

use self::handover::Endpoints;

const CA: &str = "ca.crt";
const TOKEN: &str = "token";
/// A key of the token's Secret, without which the watcher's pod does not start.
const IN_USE: &str = "in-use";
const FIELD_MANAGER: &str = "restamp-certificate";
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
pub(crate) struct CertificateOptions {
    /// The MutatingWebhookConfiguration
    #[arg(long, value_name = "NAME")]
    webhook: String,
    /// The port of its Service that leads to the proxy
    #[arg(long)]
    port: u16,
    /// The Secret of the token, in the pod's namespace. It is created unless it exists
    #[arg(long, value_name = "NAME")]
    token: String,
    /// A Secret in the pod's namespace, whose ca.crt the webhook is to trust
    #[arg(long, value_name = "NAME")]
    secret: Option<String>,
    /// Unless that Secret exists, create it with a self-signed certificate that does not expire
    #[arg(long, requires = "secret")]
    create: bool,
}

pub(crate) async fn run(options: CertificateOptions) -> Result<()> {
    let mut config = Config::infer().await?;
    config.read_timeout = Some(REQUEST_TIMEOUT);
    let client = Client::try_from(config)?;
    let secrets = Api::<Secret>::default_namespaced(client.clone());
    let webhook = Webhook::read(client.clone(), &options.webhook).await?;

    if let Some(name) = &options.secret {
        if options.create {
            let host = format!("{}.{}.svc", webhook.service, client.default_namespace());
            create_unless_it_exists(&secrets, name, self_signed(host)?).await?;
        }
        let ca = read(&secrets, name, CA).await?;
        let ca = ca.with_context(|| format!("secret/{name} has no {CA}; add it, or set certificate.caBundle"))?;
        webhook.set(json!({"caBundle": ca})).await?;
    }

    // No new server starts without the token. So a failure before its creation leaves the old servers in force.
    let endpoints = Endpoints::of(client, &webhook.service);
    let has_old_servers = endpoints.has_only_old_servers().await?;
    if has_old_servers {
        webhook.set(handover::old_route()).await?;
    }
    create_unless_it_exists(&secrets, &options.token, random_token()?).await?;
    let token = read(&secrets, &options.token, TOKEN).await?;
    let token = token.with_context(|| format!("secret/{} has no {TOKEN}; delete it", options.token))?;
    if has_old_servers {
        endpoints.wait_for_a_new_server().await;
    }
    let path = format!("/{}", String::from_utf8_lossy(&token.0));
    webhook.set(json!({"service": {"port": options.port, "path": path}})).await?;
    let in_use = Patch::Merge(json!({"stringData": {IN_USE: "true"}}));
    let marked = secrets.patch(&options.token, &PatchParams::default(), &in_use).await;
    marked.with_context(|| format!("cannot patch secret/{}", options.token))?;
    eprintln!("webhook {} is ready, with the token of secret/{}", options.webhook, options.token);
    Ok(())
}

/// A MutatingWebhookConfiguration whose entries all call one Service.
struct Webhook<'a> {
    api: Api<MutatingWebhookConfiguration>,
    name: &'a str,
    entries: Vec<String>,
    service: String,
}

impl<'a> Webhook<'a> {
    async fn read(client: Client, name: &'a str) -> Result<Self> {
        let api = Api::<MutatingWebhookConfiguration>::all(client);
        let stored = api.get(name).await.with_context(|| format!("cannot read webhook {name}"))?;
        let entries = stored.webhooks.unwrap_or_default();
        let service = entries.first().and_then(|entry| entry.client_config.service.clone());
        let service = service.with_context(|| format!("webhook {name} names no Service"))?.name;
        Ok(Self { api, name, entries: entries.into_iter().map(|entry| entry.name).collect(), service })
    }

    /// Merges `fields` into the `clientConfig` of every entry.
    async fn set(&self, fields: Value) -> Result<()> {
        let entries = self.entries.iter().map(|name| json!({"name": name, "clientConfig": fields}));
        let stored = self.patch(json!({"webhooks": Vec::from_iter(entries)})).await?.metadata;

        // While the Job owned these fields, a server-side apply that names one would conflict, as in a rollback.
        let mut owners = stored.managed_fields.unwrap_or_default();
        owners.retain(|owner| owner.manager.as_deref() != Some(FIELD_MANAGER));
        self.patch(json!({"metadata": {"managedFields": owners}})).await.map(drop)
    }

    async fn patch(&self, patch: Value) -> Result<MutatingWebhookConfiguration> {
        let params = PatchParams { field_manager: Some(FIELD_MANAGER.to_owned()), ..PatchParams::default() };
        let patched = self.api.patch(self.name, &params, &Patch::Strategic(patch)).await;
        patched.with_context(|| format!("cannot patch webhook {}", self.name))
    }
}

async fn create_unless_it_exists(secrets: &Api<Secret>, name: &str, content: Secret) -> Result<()> {
    let metadata = ObjectMeta { name: Some(name.to_owned()), ..ObjectMeta::default() };
    match secrets.create(&PostParams::default(), &Secret { metadata, ..content }).await {
        Err(kube::Error::Api(status)) if status.is_already_exists() => Ok(()),
        result => result.map(drop).with_context(|| format!("cannot create secret/{name}")),
    }
}

/// `None` if the key is missing or empty.
async fn read(secrets: &Api<Secret>, name: &str, key: &str) -> Result<Option<ByteString>> {
    let stored = secrets.get(name).await.with_context(|| format!("cannot read secret/{name}"))?;
    Ok(stored.data.unwrap_or_default().remove(key).filter(|value| !value.0.is_empty()))
}

fn self_signed(host: String) -> Result<Secret> {
    let made = rcgen::generate_simple_self_signed([host])?;
    let files = [(CA, made.cert.pem()), ("tls.crt", made.cert.pem()), ("tls.key", made.signing_key.serialize_pem())];
    Ok(Secret {
        type_: Some("kubernetes.io/tls".to_owned()),
        string_data: Some(files.map(|(file, pem)| (file.to_owned(), pem)).into()),
        ..Secret::default()
    })
}

/// In hex, since a webhook's path must be spelled as a DNS name.
fn random_token() -> Result<Secret> {
    let token = format!("{:016x}{:016x}", getrandom::u64()?, getrandom::u64()?);
    Ok(Secret { string_data: Some([(TOKEN.to_owned(), token)].into()), ..Secret::default() })
}
