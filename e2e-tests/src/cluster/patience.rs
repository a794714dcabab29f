//! Every wait has an end, so that a scenario that hangs fails and says what it waited for.

use std::{
    thread::sleep,
    time::{Duration, Instant},
};

/// Generous, since a wait ends as soon as its condition holds. It outlasts the `--timeout` that a
/// scenario gives a program, whose own message says more.
pub(super) const PATIENCE: Duration = Duration::from_secs(150);

/// Waits until `condition` holds.
#[track_caller]
pub fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < PATIENCE, "gave up waiting until {what}");
        sleep(Duration::from_millis(200));
    }
}
