//! Histories of a StatefulSet that mounts a SecretProviderClass, beside a model of the CSI driver.

use fastrand::Rng;

use crate::support::*;

const PER_POD: &str = "secretproviderclass/vault gives each pod a version of its own";

#[derive(Clone, Default)]
struct Pod {
    uid: usize,
    /// The version that its program has read.
    started_on: usize,
    mounted: usize,
    report_created: usize,
    report_generation: usize,
}

struct History {
    rng: Rng,
    shop: Sandbox,
    pods: Vec<Pod>,
    /// The version in the store. A dynamic secret has another for each request.
    version: usize,
    is_dynamic: bool,
    clock: usize,
    rollouts: usize,
    /// The pods that a rollout has yet to replace.
    outdated: Vec<usize>,
    log: Vec<String>,
}

impl History {
    fn new(seed: u64, is_dynamic: bool) -> Self {
        let mut shop = shop(json!({"sourceKinds": ["SecretProviderClass"]}));
        let mut workload = of_kind(deployment("web", json!({"restamp/track": "true"}), &[]), "apps/v1", "StatefulSet");
        let csi = json!({"driver": "secrets-store.csi.k8s.io", "volumeAttributes": {"secretProviderClass": "vault"}});
        workload["spec"]["template"]["spec"]["volumes"] = json!([{"name": "v", "csi": csi}]);
        shop.write(workload);
        let mut history = Self {
            rng: Rng::with_seed(seed),
            shop,
            pods: vec![Pod::default(); 1 + seed as usize % 3],
            version: 0,
            is_dynamic,
            clock: 0,
            rollouts: 0,
            outdated: Vec::new(),
            log: vec![format!("seed {seed}")],
        };
        (0..history.pods.len()).for_each(|index| history.replace(index));
        history
    }

    fn fetch(&mut self) -> usize {
        self.version += usize::from(self.is_dynamic);
        self.version
    }

    /// The old pod's report is either collected in time, or taken over.
    fn replace(&mut self, index: usize) {
        self.clock += 1;
        let (version, is_reused) = (self.fetch(), self.pods[index].uid != 0 && self.rng.bool());
        let pod = &mut self.pods[index];
        (pod.uid, pod.started_on, pod.mounted) = (self.clock, version, version);
        if !is_reused {
            (pod.report_created, pod.report_generation) = (self.clock, 0);
        }
        self.outdated.retain(|outdated| *outdated != index);
        self.report(index, if is_reused { "takes over a report with" } else { "starts on" });
    }

    fn poll(&mut self, index: usize) {
        let version = self.fetch();
        if self.pods[index].mounted != version {
            self.pods[index].mounted = version;
            self.report(index, "is rotated to");
        }
    }

    /// The driver writes a pod's report, and the watcher touches the workload.
    fn report(&mut self, index: usize, event: &str) {
        let pod = &mut self.pods[index];
        pod.report_generation += 1;
        self.log.push(format!("pod {index} {event} {}", pod.mounted));
        self.shop.put(json!({
            "apiVersion": "secrets-store.csi.x-k8s.io/v1",
            "kind": "SecretProviderClassPodStatus",
            "metadata": {
                "name": format!("web-{index}-shop-vault"),
                "creationTimestamp": time(pod.report_created),
                "generation": pod.report_generation,
                "ownerReferences": [{"kind": "Pod", "name": format!("web-{index}"), "uid": pod.uid.to_string()}],
            },
            "status": {"secretProviderClassName": "vault", "objects": [{"id": "a", "version": pod.mounted.to_string()}]},
        }));
        if self.shop.check().rolled {
            self.require(self.pods.iter().any(|pod| pod.started_on != pod.mounted), "no needless restart");
            self.rollouts += 1;
            self.outdated = (0..self.pods.len()).collect();
        }
    }

    /// Each pod is polled once, while some are replaced by chance and a rollout goes on.
    fn poll_interval(&mut self) {
        let mut order = Vec::from_iter(0..self.pods.len());
        self.rng.shuffle(&mut order);
        for index in order {
            if self.rng.usize(..3) == 0 {
                self.replace(index);
            }
            self.poll(index);
            while let Some(index) = self.outdated.last().copied().filter(|_| self.rng.bool()) {
                self.replace(index);
            }
        }
        while let Some(index) = self.outdated.last().copied() {
            self.replace(index);
        }
    }

    #[track_caller]
    fn require(&self, holds: bool, promise: &str) {
        assert!(holds, "{}\nbroken: {promise}\n{}", self.log.join("\n"), self.shop.record());
    }
}

#[test]
fn rotations_and_returns_roll_exactly_the_pods_that_are_stale_whoever_had_their_reports() {
    let mut rollouts = 0;
    for seed in 0..30 {
        let mut history = History::new(seed, false);
        for _ in 0..12 {
            history.version = history.rng.usize(..3);
            history.poll_interval();
            history.require(history.pods.iter().all(|pod| pod.started_on == history.version), "no missed change");
        }
        rollouts += history.rollouts;
    }
    assert!(rollouts > 100, "only {rollouts} rollouts: the histories test little");
}

#[test]
fn a_dynamic_secret_stops_rolling_and_says_so_until_the_pods_agree() {
    for seed in 0..30 {
        let mut history = History::new(seed, true);
        (0..10).for_each(|_| history.poll_interval());
        history.require(history.rollouts <= 4, "the rollouts have a bound");
        let stored = history.shop.stored.clone();
        history.poll_interval();
        history.require(history.shop.stored == stored, "the writes have one too");
        let warnings = history.shop.check().warnings;
        history.require(warnings.iter().any(|line| line.starts_with(PER_POD)), "a warning names the cause");

        if history.pods.len() > 1 {
            (history.is_dynamic, history.version) = (false, 1000);
            history.poll_interval();
            history.require(history.pods.iter().all(|pod| pod.started_on == 1000), "a static secret rolls again");
        }
    }
}
