//! What goes into a decision.

use crate::{
    model::settings::Settings,
    read::Observations,
    track::{Intent, Tracking},
    workload::{Submission, Templates},
};

/// All that is known of a request.
pub struct Facts<'a> {
    pub submission: &'a Submission<'a>,
    pub settings: &'a Settings,
    pub intent: &'a Intent,
    pub templates: Templates<'a>,
    pub tracking: Tracking,
    pub observations: Observations,
}
