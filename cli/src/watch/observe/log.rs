//! The log's form, and lines that are written once.

use std::{collections::HashSet, io};

use tracing::{Level, warn};
use tracing_subscriber::{filter::Targets, fmt, prelude::*};

use crate::{failure::Failure, touch::hash};

#[derive(Clone, Copy, clap::ValueEnum)]
enum LogFormat {
    Json,
    Text,
}

#[derive(clap::Args)]
pub struct LogOptions {
    /// The form of the log, which goes to standard error
    #[arg(long, value_enum, value_name = "FORMAT", default_value = "json")]
    log_format: LogFormat,
    /// debug adds a line for each touch; warn leaves out rollouts
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    log_level: Level,
}

impl LogOptions {
    pub fn install(&self) {
        // Our own lines only: kube's client logs a response that it cannot decode, Secret or not.
        let ours = Targets::new().with_target(env!("CARGO_CRATE_NAME"), self.log_level);
        let layer = fmt::layer().with_writer(io::stderr).with_target(false);
        let layer = match self.log_format {
            LogFormat::Json => layer.json().flatten_event(true).boxed(),
            LogFormat::Text => layer.boxed(),
        };
        tracing_subscriber::registry().with(layer.with_filter(ours)).init();
    }
}

#[derive(Default)]
pub struct Log {
    written: HashSet<u64>,
}

impl Log {
    /// For what stays true until someone acts.
    pub fn warn_once(&mut self, message: &str) {
        if self.written.insert(hash(&message)) {
            warn!("{message}");
        }
    }

    pub fn failure(&mut self, message: &str, error: &Failure) {
        match error {
            Failure::MissingRight { .. } => self.warn_once(&error.to_string()),
            _ => warn!(%error, "{message}"),
        }
    }
}
