//! The `restamp` command.
//!
//! Against a cluster it only sends touches (`touch`), once over all workloads (`survey`) or as
//! sources are written (`watch`). [`render`] runs the policy's core on [`manifest`]s instead.

#![warn(missing_docs)]

pub mod bundle;
mod command;
mod connection;
mod failure;
mod kinds;
pub mod manifest;
mod rate;
pub mod render;
mod survey;
mod touch;
mod watch;

pub use command::main;
