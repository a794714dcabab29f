//! The `restamp` command.
//!
//! Against a cluster it only sends touches (`touch`), once over all workloads (`survey`) or as
//! sources are written (`watch`). [`render`] runs the policy's core on [`manifest`]s instead.

#![warn(missing_docs)]

mod certificate;
mod command;
mod connection;
mod failure;
mod kinds;
mod notify;
#[allow(dead_code, unused_imports, reason = "status is about to use it")]
mod pace;
mod rate;
mod render_command;
#[allow(dead_code, unused_imports, reason = "sync and status are about to use it")]
mod restart;
mod survey;
mod touch;
mod transport;
mod watch;

pub use command::main;
pub use restamp_render::{bundle, manifest, render};
