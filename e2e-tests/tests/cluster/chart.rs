//! The chart: what it lets through, grants, runs and refuses.

mod kubewarden;
mod pods;
mod reach;
mod rights;
mod values;

use crate::Scenario;

pub fn scenarios() -> Vec<Scenario> {
    [reach::SCENARIOS, rights::SCENARIOS, pods::SCENARIOS, kubewarden::SCENARIOS, values::SCENARIOS].concat()
}
