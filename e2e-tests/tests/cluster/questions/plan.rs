//! `restamp plan`.

use std::collections::BTreeSet;

use fastrand::Rng;
use restamp_e2e::{
    cluster::Kubectl,
    objects::{annotated, config_map, container, deployment, secret},
};
use serde_json::{Value, json};

use super::{ask, fields, owner, viewer};
use crate::{
    commands::{assert_says, settings_flag},
    scene::{Stage, app, db},
    workload::definition,
};

const SEED: u64 = 12;
const WORKLOADS: usize = 14;
const ROUNDS: usize = 25;
const SOURCES: [(&str, &str); 4] = [("configMap", "one"), ("configMap", "two"), ("secret", "one"), ("secret", "two")];
const KEYS: [&str; 3] = ["a", "b", "c"];

fn list(objects: &[Value]) -> String {
    json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string()
}

fn typed(password: &str) -> String {
    format!("apiVersion: v1\nkind: Secret\nmetadata: {{name: db}}\nstringData: {{password: {password}}}\n")
}

fn effects(account: &Kubectl, password: &str) -> Vec<String> {
    fields(&ask(account, "plan -o json", &typed(password)).json()["workloads"], &["name", "effect"])
}

pub fn plan_needs_no_access_to_the_digest_key(stage: &Stage) {
    let key = json!({"namespace": "default", "name": "key-for-plan", "key": "key"});
    stage.plane.admin("default").apply(&[secret("key-for-plan", json!({}))]);
    let scene = stage.scene(json!({"settings": {"secretDigestKey": key}}));
    scene.kubectl.apply(&[deployment("api", json!({"restamp/track": "true"}), &["secret/db"])]);
    let owner = owner(&scene);
    assert_eq!([effects(&owner, "hunter2-0"), effects(&owner, "hunter2-1")], [&[][..], &["api rolls"]]);
}

pub fn plan_answers_a_pipeline_and_writes_nothing(stage: &Stage) {
    let scene = stage.scene(json!({}));
    let (owner, viewer) = (owner(&scene), viewer(&scene));
    scene.kubectl.apply(&[
        deployment("web", json!({"restamp/track": "true"}), &["configmap/app"]),
        deployment("api", json!({"restamp/track": "true"}), &["secret/db"]),
        deployment("plain", json!({}), &["configmap/app"]),
    ]);
    let written = || (templates(&scene.kubectl), scene.kubectl.get("configmaps,secrets")["items"].take());
    let before = written();

    let same = ask(&owner, "plan", &list(&[app("0"), db("0")])).ok();
    assert_eq!(same.stdout, "");
    assert_says(&same, "no ConfigMap or Secret changes");
    let changed = ask(&owner, "plan -f - -o markdown", &list(&[app("1"), db("0")]));
    let lines = Vec::from_iter(changed.stdout.lines());
    assert_eq!((changed.code, lines[0]), (Some(1), "**restamp:** 1 untracked, 1 rolls"));
    assert!(
        lines[4].contains("`deployment/plain` | `NOT TRACKED`") && lines[5].contains("`deployment/web` | `rolls`"),
        "{changed:?}"
    );

    ask(&owner, "plan", &typed("hunter2-0")).ok();
    assert_eq!(effects(&owner, "hunter2-1"), ["api rolls"]);
    // Someone who cannot read the Secret must not learn whether a guess is right.
    assert_eq!([effects(&viewer, "hunter2-0"), effects(&viewer, "hunter2-1")], [["api unknown"]; 2]);
    for (line, input, cause) in [
        ("plan", String::new(), "no objects"),
        ("plan", typed("[hunter2"), "standard input:"),
        ("plan", list(&[config_map("../secrets/db", json!({}))]), "not valid"),
        ("plan -f absent.yaml", String::new(), "absent.yaml"),
    ] {
        let refused = ask(&owner, line, &input);
        assert_eq!(refused.code, Some(2), "{refused:?}");
        assert_says(&refused, cause);
    }
    assert_eq!(written(), before);
}

pub fn plan_lists_template_edits_as_rolling_at_once(stage: &Stage) {
    let scene = stage.scene(json!({"settings": {"rollout": "paced"}}));
    let (owner, (settings, _file)) = (owner(&scene), settings_flag(json!({"rollout": "paced"})));
    let release = |level: &str, image: &str| {
        let [mut own, mut same, mut bumped] = ["own", "same", "bumped"]
            .map(|name| deployment(name, json!({"restamp/track": "true"}), &["configmap/app"]));
        own["spec"]["template"]["metadata"]["annotations"] = json!({"checksum/cm": level});
        // The API server spells these otherwise.
        container(&mut same)["resources"] = json!({"requests": {"cpu": 0.5}});
        same["spec"]["template"]["spec"]["hostNetwork"] = false.into();
        container(&mut bumped)["image"] = image.into();
        [app(level), own, same, bumped]
    };
    scene.kubectl.run(&["delete", "configmap/app"]);
    scene.helm_upgrade(&release("0", "app:1"));
    ask(&owner, &format!("plan {settings}"), &list(&release("0", "app:1"))).ok();

    let plan = ask(&owner, &format!("plan {settings} -o json"), &list(&release("1", "app:2")));
    let expected = [
        "same waits for its turn: it is paced, and goes in step 1",
        "bumped rolls at once: its template changes in spec.containers[0].image",
        "own rolls at once: its template changes in metadata.annotations.checksum/cm",
    ];
    assert_eq!(fields(&plan.json()["workloads"], &["name", "effect", "detail"]), expected);
    assert_says(&plan, "own annotation checksum/cm restarts the pods at once, which bypasses pacing");
    let before = templates(&scene.kubectl);
    scene.helm_upgrade(&release("1", "app:2"));
    let rolled = before.into_iter().zip(templates(&scene.kubectl)).filter(|(before, after)| before != after);
    assert_eq!(Vec::from_iter(rolled.map(|(before, _)| before.0)), ["bumped", "own"]);
}

pub fn plan_says_where_it_looked_and_what_it_cannot_see(stage: &Stage) {
    let scene = stage.scene(json!({}));
    let owner = owner(&scene);
    let elsewhere = ask(&owner, "plan", &list(&[config_map("params", json!({})), secret("tls", json!({}))])).ok();
    let looked =
        format!("looked in the namespace {}, where configmap/params, secret/tls do not exist", scene.namespace);
    [&looked, "name it with -n"].iter().for_each(|text| assert_says(&elsewhere, text));

    stage.define(definition("external-secrets.io/v1", "ExternalSecret", "externalsecrets"));
    let external = |key: &str| {
        let spec = json!({"target": {"name": "db"}, "dataFrom": [{"extract": {"key": key}}]});
        json!({"apiVersion": "external-secrets.io/v1", "kind": "ExternalSecret", "metadata": {"name": "vault"}, "spec": spec})
    };
    scene.kubectl.apply(&[external("one"), deployment("api", json!({"restamp/track": "true"}), &["secret/db"])]);
    assert_says(&ask(&owner, "plan", &list(&[external("one")])).ok(), "no ConfigMap or Secret changes");
    let certificate = json!({"apiVersion": "cert-manager.io/v1", "kind": "Certificate", "metadata": {"name": "new"}, "spec": {"secretName": "db"}});
    for (changed, path) in [(external("two"), "externalsecret/vault"), (certificate, "certificate/new")] {
        let plan = ask(&owner, "plan -o json", &list(&[changed]));
        assert_eq!(
            (plan.code, fields(&plan.json()["workloads"], &["name", "effect"])),
            (Some(1), vec!["api unknown".to_owned()])
        );
        assert_says(&plan, &format!("secret/db, whose content a controller makes from the changed {path}"));
    }
}

/// What rolled is read from the templates, after the API server and the compiled policy have had their say.
pub fn plan_agrees_with_what_then_rolls(stage: &Stage) {
    let scene = stage.scene(json!({}));
    let (owner, mut rng) = (owner(&scene), Rng::with_seed(SEED));
    // The last source does not exist at first.
    scene.kubectl.apply(&Vec::from_iter(SOURCES[..3].iter().map(|source| random_source(&mut rng, *source))));
    scene.kubectl.apply(&Vec::from_iter((0..WORKLOADS).map(|index| random_workload(&mut rng, index))));

    let (mut effects, mut codes) = (BTreeSet::new(), BTreeSet::new());
    let mut before = templates(&scene.kubectl);
    for round in 0..ROUNDS {
        let count = rng.usize(1..=2);
        let chosen = rng.choose_multiple(SOURCES, count);
        let mut manifests = Vec::from_iter(chosen.into_iter().map(|source| random_source(&mut rng, source)));
        // Now and then the change is one that nobody sees.
        if round % 6 == 5 {
            manifests = vec![config_map("unused", json!({"round": round.to_string()}))];
        }
        let plan = ask(&owner, "plan -o json", &list(&manifests));
        scene.kubectl.apply(&manifests);
        let sync = ask(&owner, "sync --rate=0 -o json", "").json();

        let after = templates(&scene.kubectl);
        let rolled = before.iter().zip(&after).filter(|(before, after)| before != after).map(|(_, after)| &*after.0);
        let planned = fields(&plan.json()["workloads"], &["effect", "name"]);
        let those = |effect: &str| Vec::from_iter(planned.iter().filter_map(|line| line.strip_prefix(effect)));
        let context = format!("round {round} of seed {SEED}: {manifests:?}\n{plan:?}\n{sync}");
        assert_eq!(those("rolls "), Vec::from_iter(rolled), "{context}");
        let states = fields(&sync["workloads"], &["state", "name"]);
        assert!(those("waits ").iter().all(|name| states.contains(&format!("waiting {name}"))), "{context}");
        assert_eq!(plan.code, Some((those("rolls ").len() + those("waits ").len()).min(1) as i32), "{context}");

        effects.extend(fields(&plan.json()["workloads"], &["effect"]));
        codes.extend(plan.code);
        before = after;
    }
    assert_eq!((Vec::from_iter(effects).join(" "), codes), ("rolls untracked waits".to_owned(), [0, 1].into()));
}

/// Each Deployment's name and template, by name.
fn templates(kubectl: &Kubectl) -> Vec<(String, Value)> {
    let pair = |item: &Value| (item["metadata"]["name"].as_str().unwrap().to_owned(), item["spec"]["template"].clone());
    kubectl.get("deployments")["items"].as_array().unwrap().iter().map(pair).collect()
}

fn random_source(rng: &mut Rng, (kind, name): (&str, &str)) -> Value {
    let entries = KEYS.map(|key| (rng.u8(..6) > 0).then(|| (key, format!("hunter2-{}", rng.u8(..2)))));
    let data = Value::from_iter(entries.into_iter().flatten());
    let mut source = if kind == "secret" { secret(name, data) } else { config_map(name, data) };
    source["metadata"]["labels"] = json!({"build": rng.u8(..2).to_string()});
    match rng.u8(..10) {
        0 => annotated(source, json!({"restamp/ignore": "true"})),
        1 => annotated(source, json!({"restamp/ignore-keys": "a"})),
        2..6 => annotated(source, json!({"reloader.stakater.com/match": "true"})),
        _ => source,
    }
}

fn random_workload(rng: &mut Rng, index: usize) -> Value {
    let annotations = [
        json!({"restamp/track": "true"}),
        json!({}),
        json!({"restamp/track": "true", "restamp/hold": "true"}),
        json!({"restamp/track": "true", "restamp/except": "secret/one", "restamp/stamp": "env"}),
        json!({"reloader.stakater.com/search": "true"}),
        json!({"secret.reloader.stakater.com/reload": "t.*"}),
        json!({"restamp/track": "true", "restamp/also": "configmap/two", "restamp/keys": "configmap/two:b"}),
    ];
    let mut workload = deployment(&format!("app-{index:02}"), annotations[index % annotations.len()].clone(), &[]);
    workload["spec"]["replicas"] = 0.into();
    let (mut variables, mut whole) = (Vec::new(), Vec::new());
    for (kind, name) in SOURCES {
        let optional = rng.u8(..4) > 0;
        match rng.u8(..4) {
            0 => whole.push(json!({format!("{kind}Ref"): {"name": name, "optional": optional}})),
            1 => {
                let reference = json!({"name": name, "key": rng.choice(KEYS), "optional": optional});
                variables
                    .push(json!({"name": format!("{kind}_{name}"), "valueFrom": {format!("{kind}KeyRef"): reference}}));
            }
            _ => {}
        }
    }
    *container(&mut workload) = json!({"name": "app", "image": "app:1", "env": variables, "envFrom": whole});
    workload
}
