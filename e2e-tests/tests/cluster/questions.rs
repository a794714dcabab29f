//! `restamp explain`, `uses` and `plan`, and the habits that all commands share.

mod plan;

use std::{fs, os::unix::fs::symlink};

use restamp_e2e::{
    cluster::{ControlPlane, Finished, Installation, Kubectl, eventually, run},
    objects::{annotated, config_map, container, deployment, secret},
    workspace_binary,
};
use serde_json::{Value, json};
use tempfile::TempDir;

use self::plan::*;
use crate::{
    Scenario,
    commands::{assert_says, rows, settings_flag, started, tracked},
    scenarios,
    scene::{Scene, Stage, db, shell},
    workload::{Kind, Workload, kubewarden_definitions},
};

pub const SCENARIOS: &[Scenario] = scenarios![
    explain_gives_the_cause_of_each_rollout,
    explain_says_what_is_in_the_way_and_its_remedy_works,
    explain_fits_the_terminal_and_names_the_first_cause_and_what_is_optional,
    uses_tells_who_would_roll_wait_or_keep_the_old_value,
    uses_says_rolls_only_where_pods_restart,
    the_view_role_gets_answers_that_say_what_was_not_checked,
    the_settings_are_found_in_the_installation,
    the_command_has_kubectls_habits,
    plan_answers_a_pipeline_and_writes_nothing,
    plan_needs_no_access_to_the_digest_key,
    plan_agrees_with_what_then_rolls,
    plan_lists_template_edits_as_rolling_at_once,
    plan_says_where_it_looked_and_what_it_cannot_see,
];

/// An account with a ClusterRole in the scene alone, which so cannot see another scene's installation.
fn account(scene: &Scene, name: &str, role: &str) -> Kubectl {
    let account = scene.account(name, &format!("--clusterrole={role}"));
    eventually("the role is in force", || account.attempt(&["get", "configmap/app"], "").code == Some(0));
    account
}

fn owner(scene: &Scene) -> Kubectl {
    account(scene, "owner", "cluster-admin")
}

/// These are the rules of `view`, which only a controller that the stage lacks would copy there.
pub fn viewer(scene: &Scene) -> Kubectl {
    account(scene, "viewer", "system:aggregate-to-view")
}

/// Runs the command, and sees that it shows no Secret's content, in the clear or encoded.
#[track_caller]
pub fn ask(account: &Kubectl, line: &str, input: &str) -> Finished {
    let result = run(account.command(workspace_binary("restamp")).args(line.split(' ')), input);
    let output = format!("{}{}", result.stdout, result.stderr);
    assert!(!output.contains("hunter2") && !output.contains("aHVudGVy"), "{result:?}");
    result
}

/// Some fields of each object in a list, with spaces between them.
pub fn fields(list: &Value, names: &[&str]) -> Vec<String> {
    let line =
        |item: &Value| Vec::from_iter(names.iter().map(|name| item[name].to_string().replace('"', ""))).join(" ");
    list.as_array().unwrap().iter().map(line).collect()
}

pub fn explained(account: &Kubectl, path: &str) -> Value {
    ask(account, &format!("explain {path} -o json"), "").ok().json()["workloads"][0].take()
}

fn explain_gives_the_cause_of_each_rollout(stage: &Stage) {
    let scene = stage.scene(json!({}));
    let owner = owner(&scene);
    let by_variable = json!({"reloader.stakater.com/auto": "true", "restamp/stamp": "env"});
    let workloads = [
        started(tracked(&scene, Kind::Deployment, "web"), json!({})),
        started(Workload::new(&scene.kubectl, Kind::StatefulSet, "db", by_variable), json!({})),
    ];
    let steps: [&dyn Fn(); 4] = [
        &|| scene.set_level("1"),
        &|| drop(scene.kubectl.run(&["set", "image", "deployment/web", "statefulset/db", "app=app:2"])),
        &|| drop(scene.kubectl.apply(&[db("1")])),
        &|| drop(scene.kubectl.apply(&[db("0")])),
    ];
    for (step, revisions) in steps.into_iter().zip(2..) {
        step();
        ask(&owner, "sync", "").ok();
        workloads.iter().for_each(|workload| workload.assert_revisions(revisions));
    }

    let [web, db] = workloads.map(|workload| explained(&owner, &workload.path));
    let causes = [
        "5 secret/db changed",
        "4 secret/db changed",
        "3 the template was edited",
        "2 configmap/app changed",
        "1 created",
    ];
    assert_eq!(fields(&web["rollouts"], &["revision", "cause"]), causes);
    assert_eq!(web["rollouts"][4]["time"].as_str().map(str::len), Some("2030-01-01T00:00:00Z".len()));
    // A ControllerRevision that is taken up again keeps no trace of its earlier number.
    let causes =
        ["5 secret/db changed", "4 not known: the revision before it is gone", "2 configmap/app changed", "1 created"];
    assert_eq!(fields(&db["rollouts"], &["revision", "cause"]), causes);
    assert!(
        web["why"].to_string().contains("restamp/track")
            && db["why"].to_string().contains("reloader.stakater.com/auto")
    );
}

fn explain_says_what_is_in_the_way_and_its_remedy_works(stage: &Stage) {
    let scene = stage.scene(json!({}));
    let owner = owner(&scene);
    let [plain, stale, mut held, paced] = [
        ("plain", json!({})),
        ("stale", json!({"restamp/track": "true"})),
        ("held", json!({"restamp/track": "true", "restamp/hold": "true", "restamp/except": "secret/db"})),
        ("paced", json!({"restamp/track": "true", "restamp/rollout": "paced"})),
    ]
    .map(|(name, annotations)| Workload::new(&scene.kubectl, Kind::Deployment, name, annotations));
    *container(&mut held.manifest) = json!({
        "name": "app", "image": "app:1", "envFrom": [{"secretRef": {"name": "db"}}],
        "env": [{"name": "LEVEL", "valueFrom": {"configMapKeyRef": {"name": "app", "key": "level"}}}],
    });
    scene.kubectl.apply(&[&plain, &stale, &held, &paced].map(|workload| workload.manifest.clone()));
    scene.set_level("1");

    let page = explained(&owner, &held.path);
    assert_eq!(
        fields(&page["sources"], &["source", "state", "keys"]),
        ["configmap/app changed [level]", "secret/db untracked null"]
    );
    assert!(page["reasons"].to_string().contains("restamp/hold"), "{page}");
    for (workload, state, revisions) in
        [(plain, "untracked", 1), (stale, "stale", 2), (held, "waiting", 2), (paced, "waiting", 2)]
    {
        let page = explained(&owner, &workload.path);
        assert_eq!(page["state"], state);
        run(&mut shell(&owner, page["remedies"][0].as_str().unwrap()), "").ok();
        workload.assert_revisions(revisions);
        eventually("it is current", || explained(&owner, &workload.path)["state"] == "current");
    }
    assert_says(&ask(&owner, "explain", ""), "name a workload");
}

fn explain_fits_the_terminal_and_names_the_first_cause_and_what_is_optional(stage: &Stage) {
    let mut scene = stage.bare_scene(json!({}));
    let adopted = [(Kind::Deployment, "web"), (Kind::StatefulSet, "db")]
        .map(|(kind, name)| started(tracked(&scene, kind, name), json!({})));
    scene.install();
    let owner = owner(&scene);
    ask(&owner, "sync", "").ok();
    scene.kubectl.apply(&[db("1")]);
    ask(&owner, "sync", "").ok();
    for workload in adopted {
        workload.assert_revisions(2);
        assert_eq!(explained(&owner, &workload.path)["rollouts"][0]["cause"], "secret/db changed");
    }

    let mut server = deployment("server", json!({"restamp/track": "true"}), &["secret/required"]);
    let variable = |number| {
        let reference =
            json!({"name": "parameters", "key": format!("server.setting.number.{number}"), "optional": true});
        json!({"name": format!("V{number}"), "valueFrom": {"configMapKeyRef": reference}})
    };
    container(&mut server)["env"] = (0..50).map(variable).collect();
    scene.kubectl.apply(&[server]);
    let page = run(shell(&owner, "restamp explain deploy/server").env("COLUMNS", "90"), "").ok().stdout;
    assert!(page.lines().all(|line| line.len() <= 90 || line.starts_with("Remedy:")), "{page}");
    for (source, state) in [("configmap/parameters", "missing (optional)"), ("secret/required", "missing (required)")] {
        assert!(page.lines().any(|line| line.starts_with(source) && line.contains(state)), "{page}");
    }
}

fn uses_tells_who_would_roll_wait_or_keep_the_old_value(stage: &Stage) {
    let scene = stage.scene(json!({}));
    let owner = owner(&scene);
    let credentials = |password: &str| secret("db", json!({"password": password, "user": "app"}));
    let mut user_only = deployment("user-only", json!({"restamp/track": "true"}), &[]);
    container(&mut user_only)["env"] =
        json!([{"name": "U", "valueFrom": {"secretKeyRef": {"name": "db", "key": "user"}}}]);
    scene.kubectl.apply(&[
        credentials("hunter2"),
        user_only,
        deployment("web", json!({"restamp/track": "true"}), &["secret/db"]),
        deployment("matched", json!({"secret.reloader.stakater.com/reload": "d."}), &[]),
        deployment("held", json!({"restamp/track": "true", "restamp/hold": "true"}), &["secret/db"]),
        deployment("blocked", json!({"restamp/track": "true"}), &["secret/db", "configmap/absent"]),
        deployment("plain", json!({}), &["secret/db"]),
        deployment("excepted", json!({"restamp/track": "true", "restamp/except": "secret/db"}), &["secret/db"]),
        deployment("elsewhere", json!({"restamp/track": "true"}), &["configmap/app"]),
    ]);
    let effects = |line: &str| fields(&ask(&owner, line, "").ok().json()["workloads"], &["name", "effect"]).join(", ");
    let others = "excepted untracked, plain untracked, blocked waits, held waits, matched rolls";
    assert_eq!(effects("uses secret db -o json"), format!("{others}, user-only rolls, web rolls"));
    assert_eq!(effects("uses secret/db --key password -o json"), format!("{others}, web rolls, user-only unaffected"));
    assert!(rows(&ask(&owner, "uses secret/db", ""))[1].starts_with("deployment/plain NOT TRACKED secret/db"));
    assert_says(&ask(&owner, "uses secret/db --key pasword", ""), "has no key \"pasword\"");
    assert_says(&ask(&owner, "uses cm/db", ""), "configmap/db does not exist");

    scene.kubectl.apply(&[credentials("hunter2-new")]);
    let sync = ask(&owner, "sync", "");
    let rolled = rows(&sync).into_iter().filter(|row| row.contains(" rolled "));
    assert_eq!(Vec::from_iter(rolled), ["deployment/matched rolled secret/db", "deployment/web rolled secret/db"]);
}

fn uses_says_rolls_only_where_pods_restart(stage: &Stage) {
    let scene = stage.scene(json!({"settings": {"onSourceCreated": "ignore"}}));
    let owner = owner(&scene);
    let fleets = json!([{"group": "example.com", "kind": "Fleet", "templatePath": "/spec/template"}]);
    let (settings, _file) = settings_flag(json!({"onSourceCreated": "ignore", "workloads": fleets}));
    let bundle =
        |text: &str| annotated(config_map("bundle", json!({"ca": text})), json!({"restamp/ignore-keys": "ca"}));
    let [mut optional, mut ignoring] = ["optional", "ignoring"].map(|name| tracked(&scene, Kind::Deployment, name));
    container(&mut optional.manifest)["envFrom"] = json!([{"configMapRef": {"name": "later", "optional": true}}]);
    container(&mut ignoring.manifest)["envFrom"] = json!([{"configMapRef": {"name": "bundle"}}]);
    let mut in_place = tracked(&scene, Kind::Fleet, "in-place");
    in_place.manifest["spec"]["updateStrategy"] = json!({"type": "InPlaceIfPossible"});
    scene.kubectl.apply(&[bundle("0"), optional.manifest.clone(), ignoring.manifest.clone(), in_place.manifest]);

    for (source, name, expected) in [
        ("cm/later", "optional", "untracked keeps the old value: onSourceCreated is ignore"),
        ("cm/bundle", "ignoring", "untracked keeps the old value: none of the keys that it uses counts"),
        ("secret/db", "in-place", "waits its pods stay: an in-place update restarts no container"),
    ] {
        let uses = ask(&owner, &format!("uses {source} {settings} -o json"), "").ok().json();
        let found = fields(&uses["workloads"], &["name", "effect", "detail"]);
        assert!(found.iter().any(|line| line.starts_with(&format!("{name} {expected}"))), "{found:?}");
    }
    scene.kubectl.apply(&[bundle("1"), config_map("later", json!({"a": "1"}))]);
    ask(&owner, "sync deploy", "").ok();
    assert_eq!([optional.revisions(), ignoring.revisions()], [1, 1]);
}

fn the_view_role_gets_answers_that_say_what_was_not_checked(stage: &Stage) {
    let scene = stage.scene(json!({"settings": {"track": "all"}}));
    let viewer = viewer(&scene);
    scene.kubectl.apply(&[
        deployment("config", json!({}), &["configmap/app"]),
        deployment("secret", json!({}), &["secret/db"]),
        deployment("held", json!({"restamp/hold": "true"}), &["secret/db"]),
        deployment("out", json!({"restamp/track": "false"}), &["secret/db"]),
    ]);
    let status = ask(&viewer, "status", "").ok();
    let expected =
        ["deployment/held unchecked secret/db", "deployment/secret unchecked secret/db", "deployment/config current"];
    assert_eq!(rows(&status), expected);
    assert_says(&status, "not checked: Secrets; that needs permission to get secrets");

    scene.set_level("1");
    scene.kubectl.apply(&[db("1")]);
    scene.kubectl.merge("deployment/held", &json!({}));
    let status = ask(&viewer, "status", "");
    let expected = [
        "deployment/config stale configmap/app",
        "deployment/held waiting secret/db",
        "deployment/secret unchecked secret/db",
    ];
    assert_eq!((status.code, rows(&status)), (Some(1), expected.map(String::from).to_vec()));

    let page = explained(&viewer, "deploy/config");
    assert_eq!(fields(&page["sources"], &["source", "state"]), ["configmap/app changed"]);
    assert_eq!(fields(&page["rollouts"], &["cause"]), ["created"]);
    assert_says(&ask(&viewer, "explain deploy/secret", "").ok(), "not checked: Secrets");
    let uses = ask(&viewer, "uses secret/db -o json", "").ok().json();
    assert_eq!(fields(&uses["workloads"], &["name", "effect"]), ["out untracked", "held waits", "secret rolls"]);
    let everywhere = ask(&viewer, "uses secret/db -A", "");
    assert_eq!(everywhere.code, Some(2));
    assert_says(&everywhere, "not allowed to list deployments.apps");
}

/// On a control plane of its own, since any scene's administrator would find these installations.
fn the_settings_are_found_in_the_installation(_: &Stage) {
    let plane = ControlPlane::start();
    let admin = plane.admin("default");
    admin.apply(&[
        deployment("web", json!({"wave.pusher.com/update-on-config-change": "true"}), &["secret/db"]),
        db("0"),
    ]);
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("settings.yaml"), "dialects: []").unwrap();
    // With no policy there is no record, which `uses` mentions only of a workload that the settings track.
    let is_tracked =
        |flags: &str| ask(&admin, &format!("uses secret/db{flags}"), "").ok().stdout.contains("not recorded");
    assert!(is_tracked(""));
    assert_says(&ask(&admin, "uses secret/db", ""), "settings: the defaults");
    assert!(!is_tracked(&format!(" --settings {}/settings.yaml", folder.path().display())));

    let render = |values: Value| Installation::render("default", &values);
    admin.run(&["create", "namespace", "default-server"]);
    plane
        .admin("default-server")
        .apply(&[render(json!({"mode": "standalone", "settings": {"dialects": []}})).object("ConfigMap").clone()]);
    assert!(!is_tracked(""));

    admin.apply(&kubewarden_definitions());
    admin.run(&["wait", "--for=condition=Established", "crd", "--all"]);
    admin.apply(&[render(json!({"settings": {"dialects": ["wave"]}})).object("ClusterAdmissionPolicy").clone()]);
    assert!(is_tracked(""));
}

fn the_command_has_kubectls_habits(stage: &Stage) {
    let scene = stage.scene(json!({}));
    Workload::running(&scene.kubectl, Kind::Deployment, "web");
    let folder = TempDir::new().unwrap();
    symlink(workspace_binary("restamp"), folder.path().join("kubectl-restamp")).unwrap();
    let sh = |line: &str| {
        let mut shell = shell(&scene.kubectl, &format!("PATH=$PWD:$PATH; {line}"));
        shell.current_dir(&folder).env("TERM", "xterm");
        run(shell.env_remove("NO_COLOR").env_remove("CLICOLOR_FORCE"), "").ok()
    };
    assert_eq!(rows(&sh("kubectl restamp status deploy/web")), ["deployment/web current"]);
    assert!(sh("kubectl restamp sync --help").stdout.contains("Usage: kubectl restamp sync"));

    let on_a_terminal = |line: &str| sh(&format!("script --quiet --return --command '{line}' /dev/null")).stdout;
    let is_styled = |output: String| output.contains("\u{1b}[1mNAMESPACE");
    assert!(is_styled(on_a_terminal("restamp status")));
    assert!(!is_styled(on_a_terminal("NO_COLOR=1 restamp status")));
    assert!(!is_styled(sh("restamp status").stdout));
    scene.set_level("1");
    assert!(on_a_terminal("restamp sync --wait").contains("/1 rolled out"));

    let complete = "COMP_WORDS=(restamp sync --no); COMP_CWORD=2; _restamp restamp --no sync; echo ${COMPREPLY[@]}";
    assert_eq!(sh(&format!("bash -c 'source <(restamp completion bash); {complete}'")).stdout, "--now --no-restart\n");
}
