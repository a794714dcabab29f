//! The `restamp` command. Each module imports only from those before it:
//!
//! 1. `cluster`: the client, discovery, requests and their errors, and the Lease.
//! 2. `workload`: one workload's pods, revisions, health and status, and the touch that writes it.
//! 3. `evaluate`: the policy's core on stored objects: what is, and what if.
//! 4. `report`: the log, Events, metrics and notifications.
//! 5. `restart`: the restarts that a stamp cannot bring about.
//! 6. `checks`: the installation's PromQL, and the server that answers it.
//! 7. `controller`: the watcher.
//! 8. `cmd`: one file for each subcommand.

#![warn(missing_docs)]

mod checks;
mod cluster;
mod cmd;
mod controller;
mod evaluate;
mod report;
mod restart;
mod workload;

pub use cmd::main;
