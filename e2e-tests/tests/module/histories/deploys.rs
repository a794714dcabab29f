//! Histories of a workload that scales to zero, takes a ConfigMap by a hashed name, and mounts a file by `subPath`.

use fastrand::Rng;

use crate::support::*;

/// What a container finds at its `subPath`: a version of the file, or a directory.
type File = Option<usize>;

struct History {
    shop: Sandbox,
    /// The version of the ConfigMap that the manifest names.
    version: usize,
    file: File,
    /// What the one pod has read, unless the workload is scaled to zero.
    pod: Option<File>,
    /// The file changed while the change had to wait, so a container may have read it.
    may_have_read_another: bool,
    rollouts: usize,
    log: Vec<String>,
}

fn hashed_name(version: usize) -> String {
    format!("web-{:08x}", 0xabc0_0000 + version)
}

impl History {
    fn new(seed: u64) -> Self {
        let shop = shop(json!({"rollout": if seed.is_multiple_of(2) { "paced" } else { "immediate" }}));
        shop.put(secret("tls", json!({"crt": "0"})));
        let log = vec![format!("seed {seed}")];
        let mut history = Self {
            shop,
            version: 0,
            file: Some(0),
            pod: Some(Some(0)),
            may_have_read_another: false,
            rollouts: 0,
            log,
        };
        history.shop.put(config_map(&hashed_name(0), json!({"version": "0"})));
        history.apply();
        history
    }

    fn apply(&mut self) {
        let annotations = json!({"configmap.reloader.stakater.com/reload": "web-.*", "restamp/also": "secret/tls"});
        let mut manifest = deployment("web", annotations, &[&hashed_name(self.version)]);
        container(&mut manifest)["volumeMounts"] = json!([{"name": "v", "subPath": "crt"}]);
        manifest["spec"]["template"]["spec"]["volumes"] = json!([{"name": "v", "secret": {"secretName": "tls"}}]);
        manifest["spec"]["replicas"] = usize::from(self.pod.is_some()).into();
        self.shop.write(manifest);
        self.start_pod_anew();
    }

    fn start_pod_anew(&mut self) {
        (self.pod, self.may_have_read_another) = (self.pod.map(|_| self.file), false);
    }

    /// The watcher sees the new ConfigMap before the workload is pointed at it, and the old one is pruned last.
    fn deploy(&mut self) {
        self.version += 1;
        self.shop.put(config_map(&hashed_name(self.version), json!({"version": self.version.to_string()})));
        self.touch(json!({"check": {}}));
        self.apply();
        self.shop.delete(&format!("configmap/{}", hashed_name(self.version - 1)));
    }

    fn write_file(&mut self, file: File) {
        self.may_have_read_another |= file != self.file && (self.pod.is_some() || file.is_none());
        self.file = file;
        self.shop.put(secret("tls", file.map_or(json!({}), |version| json!({"crt": version.to_string()}))));
    }

    /// Through the scale subresource, which the policy does not see.
    fn scale(&mut self) {
        self.pod = if self.pod.is_some() { None } else { Some(self.file) };
        self.shop.stored["spec"]["replicas"] = usize::from(self.pod.is_some()).into();
    }

    fn touch(&mut self, instruction: Value) {
        let admission = self.shop.ask(instruction);
        self.log.push(format!("  {:?}", admission.warnings));
        if admission.rolled {
            self.require(self.file.is_some(), "no rollout into pods that lack their file");
            self.require(self.pod != Some(self.file) || self.may_have_read_another, "no needless restart");
            self.rollouts += 1;
            self.start_pod_anew();
        }
        let is_stale = self.pod.is_some_and(|read| read != self.file);
        self.require(!is_stale || admission.warnings[0] == "receipt: waiting secret/tls", "no missed change");
    }

    #[track_caller]
    fn require(&self, holds: bool, promise: &str) {
        assert!(holds, "{}\nbroken: {promise}\n{}", self.log.join("\n"), self.shop.record());
    }
}

#[test]
fn deploys_scaling_and_an_emptied_secret_keep_the_three_promises() {
    let mut rollouts = 0;
    for seed in 0..20 {
        let (mut rng, mut history) = (Rng::with_seed(seed), History::new(seed));
        for _ in 0..40 {
            let step = rng.choice(["deploy", "rotate", "rotate", "empty", "scale", "release"]).unwrap();
            history.log.push(step.to_owned());
            match step {
                "deploy" => history.deploy(),
                "rotate" => history.write_file(Some(rng.usize(..3))),
                "empty" => history.write_file(None),
                "scale" => history.scale(),
                _ => history.touch(json!({"now": {"at": 1}})),
            }
            history.touch(json!({"check": {}}));
        }
        rollouts += history.rollouts;
    }
    assert!(rollouts > 60, "only {rollouts} rollouts: the histories test little");
}
