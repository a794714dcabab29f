//! Which pod goes next. It follows from the pods alone, so two processes choose the same one.

use crate::restart::step::RestartState;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Age {
    /// It has the present stamps, whatever else differs.
    Current,
    /// It differs in stamps alone.
    Stale,
    /// It has old stamps, and its replacement would also put out someone's edit.
    Edited,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Candidate {
    pub name: String,
    pub age: Age,
    pub readiness: Readiness,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Readiness {
    Ready,
    /// Not yet for `minReadySeconds`.
    JustReady,
    /// `error` is the kubelet's word, such as `CrashLoopBackOff`.
    Unready {
        error: Option<String>,
    },
    Terminating,
}

#[derive(Debug, PartialEq)]
pub(super) enum Choice<'a> {
    Evict(&'a Candidate),
    Finish,
    Stay(RestartState),
}

/// `places` has one entry for each pod that there should be, from the lowest ordinal.
pub(super) fn choose(places: &[Option<Candidate>]) -> Choice<'_> {
    let pods = || places.iter().flatten();
    if let Some(state) = pods().find_map(awaited) {
        return Choice::Stay(state);
    }
    // A stale pod that is down goes first: that takes nothing more down, and the change may be its cure.
    // The lowest, since a StatefulSet makes no pod above one that is missing or unready.
    match places.iter().find(|place| place.as_ref().is_none_or(|pod| pod.readiness != Readiness::Ready)) {
        Some(Some(down)) => return Choice::Evict(down),
        Some(None) => return Choice::Stay(RestartState::Underway("a pod has not been created".to_owned())),
        None => {}
    }
    let last = |age: Age| pods().rfind(|pod| pod.age == age);
    match (last(Age::Stale), last(Age::Edited)) {
        (Some(stale), _) => Choice::Evict(stale),
        (None, Some(Candidate { name, .. })) => Choice::Stay(RestartState::Stopped(format!(
            "replacing pod {name} would also roll out an edit of the template; delete the old pods yourself, or undo the edit"
        ))),
        (None, None) => Choice::Finish,
    }
}

/// Why no pod may go while this one is as it is.
fn awaited(Candidate { name, age, readiness, .. }: &Candidate) -> Option<RestartState> {
    Some(match readiness {
        Readiness::Ready => return None,
        Readiness::Unready { .. } if *age == Age::Stale => return None,
        Readiness::Unready { error: Some(error) } => {
            RestartState::Stopped(format!("pod {name} does not become ready ({error})"))
        }
        Readiness::Unready { error: None } => RestartState::Underway(format!("pod {name} is not ready")),
        Readiness::JustReady => RestartState::Underway(format!("pod {name} has not been ready for minReadySeconds")),
        Readiness::Terminating => RestartState::Underway(format!("pod {name} has not ended")),
    })
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    /// A word for each ordinal: `s`tale, `c`urrent or `e`dited, and then `?` if it is unready, `!` if it
    /// crashes, `~` if it is just ready or `x` if it is terminating. `-` is a missing pod.
    fn places(picture: &str) -> Vec<Option<Candidate>> {
        let place = |(ordinal, word): (usize, &str)| {
            let (age, readiness) = word.split_at(1);
            let age = match age {
                "s" => Age::Stale,
                "c" => Age::Current,
                "e" => Age::Edited,
                _ => return None,
            };
            let readiness = match readiness {
                "?" => Readiness::Unready { error: None },
                "!" => Readiness::Unready { error: Some("CrashLoopBackOff".to_owned()) },
                "~" => Readiness::JustReady,
                "x" => Readiness::Terminating,
                _ => Readiness::Ready,
            };
            Some(Candidate { name: ordinal.to_string(), age, readiness })
        };
        picture.split_whitespace().enumerate().map(place).collect()
    }

    #[rstest]
    #[case("s s s", "evict 2")]
    #[case("s s c", "evict 1")]
    #[case("c c c", "finish")]
    #[case("", "finish")]
    #[case("s s sx", "restarting: pod 2 has not ended")]
    #[case("s s -", "restarting: a pod has not been created")]
    #[case("s s c?", "restarting: pod 2 is not ready")]
    #[case("c? c c", "restarting: pod 0 is not ready")]
    #[case("s s c~", "restarting: pod 2 has not been ready for")]
    #[case("s s c!", "restart stopped: pod 2 does not become ready (CrashLoopBackOff)")]
    #[case("s s! s!", "evict 1")]
    #[case("s - s!", "restarting: a pod has not been created")]
    #[case("s! - -", "evict 0")]
    #[case("s! s c?", "restarting: pod 2 is not ready")]
    #[case("e e e", "restart stopped: replacing pod 2 would also")]
    #[case("e s e", "evict 1")]
    #[case("e? s s", "restarting: pod 0 is not ready")]
    fn a_pod_goes_only_if_that_takes_no_second_one_down(#[case] picture: &str, #[case] expected: &str) {
        let places = places(picture);
        let choice = match choose(&places) {
            Choice::Evict(pod) => format!("evict {}", pod.name),
            Choice::Finish => "finish".to_owned(),
            Choice::Stay(state) => state.to_string(),
        };
        assert!(choice.starts_with(expected), "{choice}");
    }
}
