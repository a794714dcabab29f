//! What the scenarios on the real node start from.

pub mod app;
mod images;
mod node;
mod reader;
mod scene;
pub mod writers;

pub use images::{server_binary, server_image};
pub use node::Node;
pub use reader::Reader;
pub use scene::{CHART, Scene};
