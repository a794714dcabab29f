//! What the scenarios on the real node start from.

pub mod app;
mod images;
mod node;
mod reader;
mod scene;

pub use images::server_binary;
pub use node::Node;
pub use reader::Reader;
pub use scene::Scene;
