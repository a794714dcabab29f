//! What the tests and the benchmarks run the compiled module in.
//!
//! Without a cluster, [`module`] runs it, [`host`] answers its calls from [`memory`], and
//! [`sandbox`] plays the API server; [`replay`] answers from a kwctl recording instead.
//! [`cluster`] starts a real control plane and puts the module behind it.

use std::path::{Path, PathBuf};

pub mod cluster;
pub mod module;
pub mod objects;
pub mod replay;

pub use restamp_sandbox::{host, memory};

/// The sandbox, on wasmtime.
pub mod sandbox {
    pub use restamp_sandbox::sandbox::Admission;

    pub type Sandbox = restamp_sandbox::sandbox::Sandbox<crate::module::Module>;
}

/// The folder that holds the Makefile.
pub fn project_root() -> PathBuf {
    let mut root = Path::new(env!("CARGO_MANIFEST_DIR")).to_owned();
    root.pop();
    root
}

/// A binary of this workspace, built with the same profile as the running one.
pub fn workspace_binary(name: &str) -> PathBuf {
    let running = std::env::current_exe().expect("the running program's path");
    let folder = running.ancestors().skip(1).find(|folder| !folder.ends_with("deps"));
    folder.expect("the running program's folder").join(name)
}
