//! `make demo`.

use std::{
    io::Write,
    process::{Command, Stdio},
};

const APP: &str = include_str!("../../examples/app.yaml");

/// What it prints, or else its error.
fn demo(file: &str, settings: &str, input: &str) -> Result<String, String> {
    let mut command = Command::new(env!("CARGO_BIN_EXE_restamp-demo"));
    command.env("FILE", file).env("SETTINGS", settings);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    if output.status.success() { Ok(stdout) } else { Err(stderr) }
}

#[test]
fn the_manual_shows_the_story_as_the_demo_tells_it() {
    let story = demo("", "", "").unwrap();
    assert!(story.contains("the pods roll") && story.contains("nothing restarts"), "{story}");
    assert!(story.contains("It reads level=info from configmap/app-config-restamp-"), "{story}");
    assert!(include_str!("../../docs/concepts.md").contains(story.trim_end()), "{story}");
}

#[test]
fn a_users_manifests_get_their_stamps_or_the_reason_why_not() {
    let stamped =
        demo("-", "", &APP.replace("restamp/track: \"true\"", "configmap.fabric8.io/update-on-change: app-config"));
    assert_eq!(
        stamped.unwrap(),
        "Create Deployment web.\n  FABRIC8_APP_CONFIG_CONFIGMAP: \"v4OF5D3X9KMGvaaccGrilQGSaXGXbQhLJoOGemdJUnc=\"\n\n"
    );
    assert!(demo("-", "", &APP.replace("restamp/track", "team")).unwrap().contains("Not tracked"));
    assert!(demo("-", "", "a: [").unwrap_err().starts_with("error: standard input:2: "));
}

#[test]
fn settings_and_the_hosts_errors_reach_the_module() {
    let settings = demo("../examples/app.yaml", "-", "stamp: combined").unwrap();
    assert!(settings.contains("updatedHash") && !settings.contains("checksum/"), "{settings}");
    let without_secret = demo("-", "", &APP.replace("  name: db\n", "  name: other\n")).unwrap();
    assert!(without_secret.contains("required and missing: secret/db"), "{without_secret}");
}

#[test]
fn a_newcomer_waits_for_no_client_and_no_compiler_to_be_built() {
    let arguments = ["tree", "--frozen", "--package=restamp-demo", "--edges=no-dev", "--prefix=none"];
    let tree = String::from_utf8(Command::new(env!("CARGO")).args(arguments).output().unwrap().stdout).unwrap();
    let builds = |name: &str| tree.lines().any(|line| line.split(' ').next() == Some(name));
    assert!(builds("wasmi") && !["clap", "kube", "tokio", "wasmtime"].into_iter().any(builds), "{tree}");
}
