//! Seeded random histories. Each release is checked against what the model's workloads are really doing.

use std::time::Duration;

use fastrand::Rng;
use jiff::Timestamp;
use restamp_policy::record::Verdict;

use super::{
    Limits,
    world::{App, BAD, Rollout, START, World},
};

const HISTORIES: u64 = 100;
const MOVES: usize = 25;
const SOURCES: [&str; 3] = ["a", "b", "c"];

/// Histories start at noon, and last well under an hour. The minutes after noon in which each window is open.
const WINDOWS: [(&str, std::ops::Range<u64>); 2] = [("12:03-13:00", 3..60), ("11:00-12:05", 0..5)];

fn random_app(rng: &mut Rng) -> App {
    let first = rng.usize(..SOURCES.len());
    App {
        namespace: ["east", "west"][rng.usize(..2)],
        order: [-1, 0, 0, 10][rng.usize(..4)],
        window: WINDOWS.get(rng.usize(..10)).map(|(text, _)| *text),
        is_inert: rng.u8(..10) == 0,
        is_broken: rng.u8(..10) == 0,
        rollout_seconds: rng.u64(1..8),
        ..App::using(&SOURCES[first..=rng.usize(first..SOURCES.len())])
    }
}

fn is_in_window(app: &App, now: u64) -> bool {
    WINDOWS.iter().all(|(text, minutes)| app.window != Some(text) || minutes.contains(&((now - START) / 60)))
}

struct History {
    world: World,
    rng: Rng,
    seed: u64,
    last_value: u32,
    /// When each workload was last unhealthy for a reason other than a rollout, or could not be released.
    unfit_at: Vec<u64>,
    /// When each source was last written.
    written_at: [u64; SOURCES.len()],
}

impl History {
    fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let (bake, deadline) = (Duration::from_secs(rng.u64(..8)), Duration::from_secs(20));
        let apps = Vec::from_iter((0..rng.usize(2..14)).map(|_| random_app(&mut rng)));
        let world = World::new(Limits { max_rolling: rng.usize(1..5), bake, deadline }, apps);
        Self { unfit_at: vec![0; world.apps.len()], world, rng, seed, last_value: 0, written_at: [0; SOURCES.len()] }
    }

    fn set(&mut self, source: usize, value: u32) {
        self.world.set(SOURCES[source], value);
        self.written_at[source] = self.world.now();
    }

    fn make_a_move(&mut self) {
        let (index, source) = (self.rng.usize(..self.world.apps.len()), self.rng.usize(..SOURCES.len()));
        self.last_value += 1;
        match self.rng.u8(..14) {
            0..=2 => self.set(source, self.last_value),
            3 => self.set(source, BAD + self.last_value),
            4 => self.set(source, self.world.apps[index].stamped.get(SOURCES[source]).copied().unwrap_or_default()),
            5 | 6 => self.world.kill(),
            7 => self.world.is_leading = !self.world.is_leading || self.rng.bool(),
            8 => self.world.edit(index, |app| app.is_held ^= true),
            9 => self.world.apps[index].is_broken ^= true,
            10 => self.world.edit(index, |app| app.is_deleted |= index % 3 == 0),
            // A write that changes nothing, as from a re-applier, and a container's restart after it.
            _ => {
                self.world.edit(index, |_| {});
                self.world.start_container(index);
            }
        }
    }

    fn run(&mut self, seconds: u64) {
        for _ in 0..seconds {
            let (before, known) = (self.world.apps.clone(), self.world.rollouts.len());
            let now = self.world.now() + 1;
            for (app, unfit_at) in before.iter().zip(&mut self.unfit_at) {
                let has_failed = app.papers.releases.iter().any(|release| release.verdict == Verdict::Failed);
                let is_exempt = app.papers.last_release().is_some_and(|last| last.verdict == Verdict::Exempt);
                let is_sick = !app.is_healthy(now) && (has_failed || is_exempt || !app.is_mid_rollout(now));
                if is_sick || app.is_inert || app.is_held || app.is_deleted || !is_in_window(app, now) {
                    *unfit_at = now;
                }
            }
            self.world.tick();
            for rollout in &self.world.rollouts[known..] {
                if let Err(broken) = self.check(rollout, &before) {
                    let at = Timestamp::from_second(now.cast_signed()).unwrap();
                    panic!("seed {}: the release of workload {} at {at} breaks {broken}", self.seed, rollout.app);
                }
            }
        }
    }

    fn check(&self, rollout: &Rollout, before: &[App]) -> Result<(), &'static str> {
        let (world, now) = (&self.world, self.world.now());
        let require = |holds: bool, rule| if holds { Ok(()) } else { Err(rule) };
        let app = &world.apps[rollout.app];
        require(world.is_leading, "the Lease")?;
        require(is_in_window(app, now), "its window")?;
        // One that had failed before it finished no longer counts.
        let is_rolling = |app: &&App| {
            let last = app.papers.last_release();
            !app.is_deleted && app.is_mid_rollout(now) && last.is_some_and(|last| last.verdict != Verdict::Failed)
        };
        require(world.apps.iter().filter(is_rolling).count() <= world.limits.max_rolling, "the cap")?;
        let was_healthy = !app.is_inert && before[rollout.app].is_healthy(now);
        require(
            rollout.verdict == Verdict::Pending || self.unfit_at[rollout.app] + 12 > now || !was_healthy,
            "evidence",
        )?;

        for (name, value) in &rollout.changes {
            let written_at = self.written_at[SOURCES.iter().position(|source| source == name).unwrap()];
            for (index, other) in world.apps.iter().enumerate().filter(|(_, other)| other.uses.contains(name)) {
                let has_it = other.stamped[name] == *value;
                let entry = other.papers.releases.iter().find(|entry| entry.change.source.name() == *name);
                let is_evidence = entry.is_some_and(|entry| entry.verdict != Verdict::Exempt && entry.at >= written_at);
                if has_it && is_evidence && !other.is_deleted && entry.is_some_and(|entry| entry.at < now) {
                    require(*value < BAD, "the halt")?;
                    let baked = entry.unwrap().at + 1 + world.limits.bake.as_secs();
                    require(entry.unwrap().verdict == Verdict::Passed && baked <= now, "the bake")?;
                }
                // One that waits behind the halt of another change blocks no other.
                let is_fit = self.unfit_at[index] + 1 < written_at && other.uses == [*name];
                require(has_it || other.order >= app.order || !is_fit, "the order")?;
            }
        }
        Ok(())
    }

    /// Runs until a minute passes with no release.
    fn settle(&mut self) {
        self.world.is_leading = true;
        let mut known = usize::MAX;
        while std::mem::replace(&mut known, self.world.rollouts.len()) != self.world.rollouts.len() {
            self.run(60);
        }
    }

    fn is_delivered(&self, app: &App) -> bool {
        let is_live = |name: &&'static str| {
            [app.stamped[name], app.read[name]] == [self.world.values[&(app.namespace, *name)]; 2]
        };
        app.is_deleted || app.uses.iter().all(is_live) && app.papers.wait.is_none()
    }
}

#[test]
fn the_cap_and_the_order_hold_and_every_change_is_delivered_or_reported() {
    let (mut releases, mut halts) = (0, 0);
    for seed in 0..HISTORIES {
        let mut history = History::new(seed);
        for _ in 0..MOVES {
            history.make_a_move();
            let seconds = history.rng.u64(1..25);
            history.run(seconds);
        }
        history.settle();
        let world = &history.world;
        for (index, app) in world.apps.iter().enumerate().filter(|(_, app)| !history.is_delivered(app)) {
            let has_reason = app.is_held || !is_in_window(app, world.now() - 60) || !is_in_window(app, world.now());
            let is_dated = app.papers.wait.as_ref().is_some_and(|wait| wait.since.is_some());
            assert!(is_dated && (has_reason || world.is_behind_halt(index)), "seed {seed}: {index} waits unseen");
        }
        for index in world.culprits() {
            assert!(!world.apps[index].is_healthy(world.now()), "seed {seed}: {index} is healthy and halts");
            halts += 1;
        }

        // With every cause mended, all of it arrives.
        for index in 0..history.world.apps.len() {
            history.world.edit(index, |app| (app.is_held, app.is_broken, app.window) = (false, false, None));
        }
        (0..SOURCES.len()).for_each(|source| history.set(source, BAD - 1));
        history.settle();
        assert!(history.world.apps.iter().all(|app| history.is_delivered(app)), "seed {seed}: a change is lost");
        assert_eq!(history.world.overview().halted_changes, 0, "seed {seed}");
        releases += history.world.rollouts.len();
    }
    assert!(releases > 1000 && halts > 20, "the histories are too tame: {releases} releases, {halts} halts");
}
