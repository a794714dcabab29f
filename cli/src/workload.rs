//! One workload: its address, its pods, its health and status, and the touch that writes it.

pub(crate) mod conditions;
pub(crate) mod copies;
pub(crate) mod failed_write;
pub(crate) mod health;
mod id;
mod object;
pub(crate) mod order;
pub(crate) mod pods;
pub(crate) mod progress;
pub(crate) mod replica;
pub(crate) mod revisions;
pub(crate) mod status;
mod stored;
pub(crate) mod touch;
pub(crate) mod window;

pub(crate) use self::{
    id::{Key, WorkloadId, path},
    object::{WorkloadObject, text},
    stored::Stored,
};
