//! What a person's word changes about the promises.

use super::{Oracle, Timeline};
use crate::controller::tests::now;

impl Timeline {
    fn sources(&self) -> impl Iterator<Item = &'static str> {
        self.content().iter().map(|(source, ..)| *source)
    }
}

impl Oracle {
    /// For a command that is about to run, such as `rollout resume configmap/app`.
    pub fn steered(&mut self, arguments: &str) {
        let Some(rest) = arguments.strip_prefix("rollout ") else { return };
        let verb = rest.split(' ').next();
        let is_named = |source: &&str| rest.split(' ').any(|word| word == *source);
        for timeline in self.timelines.iter_mut().filter(|timeline| timeline.sources().any(|it| is_named(&it))) {
            match verb {
                Some("undo" | "pause") => self.suspects.extend(timeline.sources().filter(is_named)),
                Some("promote") => {
                    self.promoted.extend(timeline.content().iter().filter(|it| is_named(&it.0)).map(|it| it.2));
                }
                // The failures so far no longer count. The next one does.
                Some("resume") => {
                    timeline.rollouts.iter_mut().for_each(|it| it.gives_evidence &= it.failed_on.is_empty())
                }
                _ => continue,
            }
            // The order no longer holds for this change.
            timeline.last_hindered = now();
        }
    }

    pub fn undone_with_kubectl(&mut self, index: usize) {
        self.suspects.extend(self.timelines[index].sources());
    }
}
