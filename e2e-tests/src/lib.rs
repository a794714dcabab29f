//! What the tests, the demo and the benchmarks run the compiled module in.
//!
//! Without a cluster: [`module`] runs it, [`host`] answers its calls from [`memory`], and
//! [`sandbox`] plays the API server. [`replay`] answers from a kwctl recording instead.

use std::path::{Path, PathBuf};

pub mod host;
pub mod memory;
pub mod module;
pub mod objects;
pub mod sandbox;

/// The folder that holds the Makefile.
pub fn project_root() -> PathBuf {
    let mut root = Path::new(env!("CARGO_MANIFEST_DIR")).to_owned();
    root.pop();
    root
}
