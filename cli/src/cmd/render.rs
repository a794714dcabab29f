//! `restamp render`: its flags, input and output.

use std::{
    io::{self, BufWriter, IsTerminal, Write},
    path::{Path, PathBuf},
};

use anyhow::{Result, bail, ensure};
use clap::Args;
use restamp_render::{
    manifest::Reader,
    render::{Owner, Remark, Stamped, read_settings},
};
use serde_json::Value;

use crate::cluster::connection::namespace;

const EXIT_WARNED: u8 = 1;

#[derive(Args)]
#[command(after_help = "Exits with 0, with 1 for a warning under --strict, and with 2 on an error.")]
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
    /// Which workloads to stamp, in place of the setting of that name
    #[arg(long, value_name = "WHICH", value_parser = ["annotated", "all"])]
    track: Option<String>,
    /// How to stamp Secrets, in place of the setting of that name; guesses can be tested against a plain digest
    #[arg(long, value_name = "HOW", value_parser = ["keyed", "plain"])]
    secret_digest: Option<String>,
    /// Make this object, as `kubectl get -o yaml` prints it, the controller of all that is rendered
    #[arg(long, value_name = "FILE")]
    owner: Option<PathBuf>,
    /// Fail, and print no manifests, if there is a warning
    #[arg(long)]
    strict: bool,
}

/// Gives the exit code.
pub(crate) fn run(mut options: RenderOptions) -> Result<u8> {
    if options.files.is_empty() {
        if io::stdin().is_terminal() {
            bail!("name a file, or pipe manifests to standard input");
        }
        options.files.push("-".into());
    }
    let stamped = stamp(&options)?;
    stamped.remarks.iter().for_each(|remark| eprintln!("{remark}"));
    if options.strict && stamped.remarks.iter().any(|remark| matches!(remark, Remark::Warning(_))) {
        eprintln!("error: --strict allows no warning");
        return Ok(EXIT_WARNED);
    }
    print(&stamped)?;
    let Stamped { with_stamps, workloads, .. } = stamped;
    eprintln!("Stamped {with_stamps} of {workloads} workload{}.", if workloads == 1 { "" } else { "s" });
    Ok(0)
}

fn stamp(options: &RenderOptions) -> Result<Stamped> {
    let is_stdin = |path: &&PathBuf| *path == Path::new("-");
    let readers_of_stdin =
        options.files.iter().find(is_stdin).into_iter().chain(&options.settings).chain(&options.owner);
    ensure!(
        readers_of_stdin.filter(is_stdin).count() < 2,
        "only one of the manifests, --settings and --owner can come from standard input"
    );
    let mut settings = options.settings.as_deref().map_or(Ok(Value::Null), read_settings)?;
    for (setting, flag) in [("track", &options.track), ("secretDigest", &options.secret_digest)] {
        if let Some(value) = flag {
            settings[setting] = value.as_str().into();
        }
    }
    let owner = options.owner.as_deref().map(Owner::read).transpose()?;
    let mut stamped = Stamped::new(Reader::default().packed(&options.files)?, &settings, &options.namespace)?;
    if let (Some((workload, secret)), None) = (&stamped.unkeyed, &options.settings) {
        bail!(
            "{workload}: the stamp of {secret} is keyed, and only the cluster has the key; give the cluster's \
             --settings to leave it to the policy, or --secret-digest plain for a digest that guesses can be tested against"
        );
    }
    if let Some(owner) = owner {
        stamped.give_to(&owner, &options.namespace)?;
    }
    Ok(stamped)
}

/// A reader that stops early, such as `head`, is no error.
fn print(stamped: &Stamped) -> Result<()> {
    let mut output = BufWriter::new(io::stdout().lock());
    let is_broken_pipe = |error: &anyhow::Error| {
        error.root_cause().downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
    };
    let written = stamped.write_yaml(&mut output).and_then(|()| Ok(output.flush()?));
    written.or_else(|error| if is_broken_pipe(&error) { Ok(()) } else { Err(error) })
}
