//! Adds the metadata section without which a policy server refuses the module.
//!
//! `kwctl annotate` does the same, but no package registry has kwctl, and a clean checkout must be
//! able to publish.

use std::{env, fs};

use anyhow::{Context, Result, bail};
use serde_json::Value;
use wasm_encoder::{CustomSection, Section};

const SECTION: &str = "io.kubewarden.metadata";

fn main() -> Result<()> {
    let [module, metadata, usage, output] = &Vec::from_iter(env::args().skip(1))[..] else {
        bail!("usage: restamp-annotate MODULE METADATA USAGE OUTPUT");
    };
    let read = |path: &String| fs::read(path).with_context(|| format!("cannot read {path}"));
    let mut metadata: Value = yaml_serde::from_slice(&read(metadata)?).with_context(|| metadata.clone())?;
    metadata["protocolVersion"] = "v1".into();
    metadata["annotations"]["io.kubewarden.policy.usage"] = String::from_utf8(read(usage)?)?.into();

    let mut module = read(module)?;
    CustomSection { name: SECTION.into(), data: metadata.to_string().into_bytes().into() }.append_to(&mut module);
    fs::write(output, module).with_context(|| format!("cannot write {output}"))
}
