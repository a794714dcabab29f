//! A real control plane on loopback, with restamp installed as its chart says.
//!
//! This is test code: where a step fails, it panics with what the program said.

mod control_plane;
mod history;
mod http;
mod installation;
mod kubectl;
pub mod manual;
mod patience;
pub mod pods;
mod policy_server;
mod process;
mod program;
mod prometheus;
mod rollouts;

pub use control_plane::ControlPlane;
pub use history::History;
pub use http::{http_get, is_idle, metric};
pub use installation::Installation;
pub use kubectl::Kubectl;
pub use patience::eventually;
pub use policy_server::{PolicyServer, ReviewClient, ServerKind};
pub use process::{Process, free_port};
pub use program::{Finished, run, run_within};
pub use prometheus::Prometheus;
pub use rollouts::Rollouts;
