//! `make demo`: the compiled module on manifests, whose ConfigMaps and Secrets stand in for a cluster.

mod interpreter;
mod story;

use std::{
    collections::BTreeMap,
    env,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};
use restamp_render::{
    bundle::{as_stored, source_kind},
    manifest::Reader,
    render::read_settings,
};
use restamp_sandbox::sandbox::Admission;
use serde_json::Value;

use crate::interpreter::Interpreter;

const NAMESPACE: &str = "default";

type Sandbox = restamp_sandbox::sandbox::Sandbox<Interpreter>;

fn main() {
    if let Err(error) = run(path_in("FILE"), path_in("SETTINGS")) {
        eprintln!("error: {error:#}");
        std::process::exit(2);
    }
}

fn path_in(variable: &str) -> Option<PathBuf> {
    env::var_os(variable).filter(|path| !path.is_empty()).map(PathBuf::from)
}

/// Shows the stamps for the manifests in `file`, or with none tells the example's story.
fn run(file: Option<PathBuf>, settings: Option<PathBuf>) -> Result<()> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).parent().context("the project's folder")?;
    let tells_story = file.is_none();
    let manifests = Reader::default().manifests(&[file.unwrap_or(root.join("examples/app.yaml"))])?;
    let mut cluster = Sandbox::new(&Interpreter::load(&root.join("policy.wasm"))?, NAMESPACE);
    cluster.settings = settings.as_deref().map_or(Ok(Value::Null), read_settings)?;
    if tells_story {
        story::turn_on_pinning(&mut cluster);
    }
    for source in manifests.iter().filter(|manifest| source_kind(manifest).is_some()) {
        cluster.sources.put(source.namespace_or(NAMESPACE), as_stored(source)?);
    }

    let mut workloads = 0;
    for manifest in &manifests {
        let Some(pointer) = manifest.template_pointer(&cluster.settings).map(str::to_owned) else { continue };
        workloads += 1;
        println!("Create {} {}.", manifest.kind(), manifest.name().escape_debug());
        (cluster.stored, cluster.template_pointer) = (Value::Null, pointer);
        cluster.namespace = manifest.namespace_or(NAMESPACE).to_owned();
        let admission = cluster.write(manifest.object.clone());
        if admission.refusal.is_none() && cluster.record().is_null() {
            println!("  Not tracked. To opt in, give it the annotation restamp/track: \"true\".");
        }
        show(&admission, &cluster, &BTreeMap::new());
    }
    if workloads == 0 {
        bail!("the manifests hold no Deployment, StatefulSet, DaemonSet or other workload");
    }
    if tells_story {
        let config_map = manifests.iter().find(|manifest| manifest.kind() == "ConfigMap").context("no ConfigMap")?;
        story::tell(&mut cluster, as_stored(config_map)?)?;
    }
    Ok(())
}

/// Prints the stamps that differ from `before`, and what the policy said.
fn show(admission: &Admission, cluster: &Sandbox, before: &BTreeMap<String, Value>) {
    for (name, value) in stamps(cluster).iter().filter(|(name, value)| before.get(*name) != Some(value)) {
        println!("  {name}: {value}");
    }
    admission.refusal.iter().for_each(|refusal| println!("  Refused: {refusal}"));
    admission.warnings.iter().for_each(|warning| println!("  Warning: restamp: {warning}"));
    println!();
}

fn stamps(cluster: &Sandbox) -> BTreeMap<String, Value> {
    let (record, template) = (cluster.record(), cluster.template());
    let names = |style: &str| record["stamps"][style].as_array().into_iter().flatten().filter_map(Value::as_str);
    let variable = |name: &str| {
        let mut env = template["spec"]["containers"][0]["env"].as_array().into_iter().flatten();
        env.find(|variable| variable["name"] == name)
            .and_then(|variable| variable.get("value").cloned())
            .unwrap_or("".into())
    };
    let annotations =
        names("annotations").map(|name| (name.to_owned(), template["metadata"]["annotations"][name].clone()));
    annotations.chain(names("env").map(|name| (name.to_owned(), variable(name)))).collect()
}
