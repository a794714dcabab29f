//! The states that a search starts from, and its moves.

use serde_json::{Value, json};

use super::{FAULT, Play, SECRET, referee};
use crate::controller::tests::model::{APP, Setting};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum State {
    /// A bad value waits for the workloads' window.
    Waiting,
    /// The canary has just taken a bad value.
    OnTrial,
    /// It has failed with that, and is back on its good version.
    Halted,
    /// The canary has just taken a good value, and a person has paused the change.
    Paused,
    /// A person has undone a good value that the canary had passed with.
    Undone,
}

impl State {
    pub const ALL: [Self; 5] = [Self::Waiting, Self::OnTrial, Self::Halted, Self::Paused, Self::Undone];
}

/// A number is a workload's. The other moves are of a source, or of all workloads.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Move {
    // restamp's verbs, for the ConfigMap.
    Pause,
    Resume,
    Promote,
    Force,
    Undo,
    SyncNow(usize),
    // kubectl's.
    KubectlUndo(usize),
    Restart(usize),
    ScaleToZero(usize),
    ScaleUp(usize),
    Replace,
    Hold(usize),
    // Edits of the template's annotations, and of the pod's spec.
    Checksum,
    Image(usize),
    BrokenImage(usize),
    Restore,
    GoodMap,
    BadMap,
    RevertMap,
    GoodSecret,
    BadSecret,
    RevertSecret,
    // Faults that are not the value's.
    Outage,
    Flaky(usize),
    LostNode(usize),
}

impl Move {
    /// So many of [`Self::ALL`] are of different kinds. The rest are their variants, and faults.
    pub const ONE_OF_EACH: usize = 18;

    pub const ALL: [Self; 27] = [
        Self::Pause,
        Self::Resume,
        Self::Promote,
        Self::Force,
        Self::Undo,
        Self::KubectlUndo(0),
        Self::Restart(1),
        Self::ScaleToZero(0),
        Self::Replace,
        Self::Checksum,
        Self::Image(1),
        Self::Restore,
        Self::GoodMap,
        Self::BadMap,
        Self::RevertMap,
        Self::GoodSecret,
        Self::BadSecret,
        Self::RevertSecret,
        Self::SyncNow(1),
        Self::KubectlUndo(1),
        Self::ScaleUp(1),
        Self::Hold(1),
        Self::Image(0),
        Self::BrokenImage(0),
        Self::Outage,
        Self::Flaky(0),
        Self::LostNode(0),
    ];
}

impl Play {
    pub async fn reach(&mut self, state: State) {
        let is_bad = matches!(state, State::Waiting | State::OnTrial | State::Halted);
        if state == State::Waiting {
            // Both moves of a pair come before the window opens, and little else does.
            self.world.run(40).await;
        }
        self.make(if is_bad { Move::BadMap } else { Move::GoodMap }).await;
        self.wait(4).await;
        let is_reached = match state {
            State::Waiting => self.world.rolled().is_empty(),
            State::OnTrial => self.world.rolled() == [0] && self.world.blamed().is_empty(),
            State::Halted => {
                let is_back = self.wait_until(|play| play.world.template_changes() == [2, 0, 0]).await;
                self.wait(2).await;
                is_back && self.world.blamed() == [0]
            }
            State::Paused => self.make(Move::Pause).await && self.world.rolled() == [0],
            State::Undone => {
                let has_passed = self.wait_until(|play| play.world.rolled().len() > 1).await;
                let is_undone = self.make(Move::Undo).await;
                self.wait(5).await;
                has_passed && is_undone && self.world.running_on(Setting::Good(0)).len() == 3
            }
        };
        assert!(is_reached, "the change does not become {state:?}");
    }

    /// Tells whether the move has changed anything, or has claimed to.
    pub async fn make(&mut self, next: Move) -> bool {
        let before = self.snapshot();
        self.values += 1;
        let (world, number) = (&mut self.world, self.values);
        let mut has_succeeded = false;
        match next {
            Move::Pause | Move::Resume | Move::Promote | Move::Force | Move::Undo => {
                let verb = if next == Move::Force { "promote --force".to_owned() } else { format!("{next:?}") };
                let (exit_code, output) = world.restamp(&format!("rollout {} {APP}", verb.to_lowercase())).await;
                assert!(exit_code < 2, "{next:?} ends with an error: {output}");
                has_succeeded = exit_code == 0;
            }
            Move::SyncNow(index) => {
                let (plural, _, name) = world.cluster().workloads[index].app.address();
                let (exit_code, output) = world.restamp(&format!("sync --now {plural}/{name}")).await;
                assert!(exit_code < 2, "{next:?} ends with an error: {output}");
            }
            Move::KubectlUndo(index) => world.kubectl_undo(index),
            Move::Restart(index) => world.kubectl_restart(index),
            Move::ScaleToZero(index) => world.scale(index, 0),
            Move::ScaleUp(index) => world.scale(index, 2),
            Move::Replace => (0..3).for_each(|index| world.replace(index)),
            Move::Hold(index) => world.hold(index, true),
            Move::Checksum => {
                let checksum = json!({"annotations": {"checksum/config": number.to_string()}});
                (0..3).for_each(|index| world.edit_metadata(index, checksum.clone()));
            }
            Move::Image(index) => world.set_image(index, &format!("app:{number}")),
            Move::BrokenImage(index) => world.set_image(index, &format!("broken:{number}")),
            Move::Restore => world.restore().await,
            Move::GoodMap => self.write(APP, Setting::Good(number)),
            Move::BadMap => self.write(APP, Setting::Crashes(number)),
            Move::RevertMap => self.revert(APP),
            Move::GoodSecret => self.write(SECRET, Setting::Good(number)),
            Move::BadSecret => self.write(SECRET, Setting::Crashes(number)),
            Move::RevertSecret => self.revert(SECRET),
            Move::Outage => world.outage(0..3, FAULT),
            Move::Flaky(index) => has_succeeded = world.make_flaky(index),
            Move::LostNode(index) => has_succeeded = world.lose_node(index, FAULT),
        }
        self.referee.moved(&self.world, next, has_succeeded);
        let may_write_nothing = matches!(next, Move::Pause | Move::Undo | Move::Flaky(_) | Move::LostNode(_));
        self.snapshot() != before || (has_succeeded && may_write_nothing) || next == Move::Outage
    }

    fn write(&mut self, source: &'static str, value: Setting) {
        self.replaced.push((source, referee::present(&self.world, source)));
        self.world.set_everywhere(source, &[("a", value)]);
    }

    fn revert(&mut self, source: &'static str) {
        if let Some(last) = self.replaced.iter().rposition(|(written, _)| *written == source) {
            self.world.set_everywhere(source, &[("a", self.replaced.remove(last).1)]);
        }
    }

    fn snapshot(&self) -> ([Value; 3], [Setting; 2]) {
        let versions = [0, 1, 2].map(|index| self.world.stored(index)["metadata"]["resourceVersion"].take());
        (versions, [APP, SECRET].map(|source| referee::present(&self.world, source)))
    }
}
