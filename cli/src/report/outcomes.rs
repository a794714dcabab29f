//! A counter with the one label `outcome`.

use prometheus_client::metrics::{counter::Counter, family::Family};

#[derive(Clone, Default)]
pub struct Outcomes(pub Family<[(&'static str, &'static str); 1], Counter>);

impl Outcomes {
    pub fn of(&self, outcome: &'static str) -> Counter {
        self.0.get_or_create(&[("outcome", outcome)]).clone()
    }
}
