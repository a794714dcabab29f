//! `restamp render`: its flags, input and output.

use std::{
    io::{self, IsTerminal},
    path::PathBuf,
};

use anyhow::{Result, bail};
use clap::Args;
use serde_json::Value;

use crate::{
    command::print,
    connection::namespace,
    manifest::Reader,
    render::{read_settings, render},
};

#[derive(Args)]
pub(crate) struct RenderOptions {
    /// YAML or JSON files, or folders of them; - is standard input [default: -]
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The policy's settings, as a map or in a ClusterAdmissionPolicy
    #[arg(long, value_name = "FILE")]
    settings: Option<PathBuf>,
    /// The namespace of objects that name none
    #[arg(short, long, value_name = "NAME", default_value = "default", value_parser = namespace)]
    namespace: String,
}

/// Gives the exit code.
pub(crate) fn run(mut options: RenderOptions) -> Result<u8> {
    if options.files.is_empty() {
        if io::stdin().is_terminal() {
            bail!("name a file, or pipe manifests to standard input");
        }
        options.files.push("-".into());
    }
    let settings = options.settings.as_deref().map_or(Ok(Value::Null), read_settings)?;
    let rendered = render(Reader::default().manifests(&options.files)?, &settings, &options.namespace)?;
    rendered.warnings.iter().for_each(|warning| eprintln!("warning: {warning}"));
    print(&rendered.yaml)?;
    Ok(0)
}
