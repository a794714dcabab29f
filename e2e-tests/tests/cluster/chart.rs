//! The chart: what it lets through, grants, runs and refuses.

mod kubewarden;
mod pods;
mod reach;
mod rights;
mod slow_reads;
mod values;

use crate::Scenario;

pub fn scenarios() -> Vec<Scenario> {
    [
        reach::SCENARIOS,
        rights::SCENARIOS,
        pods::SCENARIOS,
        kubewarden::SCENARIOS,
        slow_reads::SCENARIOS,
        values::SCENARIOS,
    ]
    .concat()
}
