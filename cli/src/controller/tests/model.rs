//! What runs behind the API server, as far as restamp can affect it or see it.

mod alerts;
mod app;
mod controllers;
mod kind;
mod nodes;
mod pod;
mod program;
mod sources;
mod status;
mod workload;

pub use self::{
    alerts::Alerts,
    app::{APP, App},
    kind::Kind,
    nodes::LostNode,
    pod::{Obstacle, Pod},
    program::Program,
    sources::{Content, Setting, Sources, pin_of},
    workload::Workload,
};
