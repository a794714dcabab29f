//! The policy's surroundings: the request that comes in, the response, and the way to the cluster.

mod cluster;
#[cfg(any(test, target_arch = "wasm32"))]
mod error_text;
#[cfg(target_arch = "wasm32")]
pub mod kubewarden;
mod request;
mod response;

pub use self::{
    cluster::{Cluster, Reader},
    request::{Request, RequestType},
    response::Response,
};
