//! `make demo`.

use std::process::Command;

use restamp_e2e::{cluster::run, project_root};

fn demo(arguments: &[&str], input: &str) -> restamp_e2e::cluster::Finished {
    run(Command::new(env!("CARGO_BIN_EXE_restamp-demo")).args(arguments), input)
}

#[test]
fn the_readme_shows_the_story_as_the_demo_tells_it() {
    let story = demo(&[], "").ok().stdout;
    assert!(story.contains("the pods roll") && story.contains("nothing restarts"), "{story}");
    assert!(std::fs::read_to_string(project_root().join("README.md")).unwrap().contains(story.trim_end()), "{story}");
}

#[test]
fn a_users_manifests_get_their_stamps_or_the_reason_why_not() {
    let app = include_str!("../../examples/app.yaml");
    let stamped =
        demo(&["-"], &app.replace("restamp/track: \"true\"", "configmap.fabric8.io/update-on-change: app-config"));
    assert_eq!(
        stamped.ok().stdout,
        "Create Deployment web.\n  FABRIC8_APP_CONFIG_CONFIGMAP: \"level=debug;port=8080\"\n\n"
    );
    assert!(demo(&["-"], &app.replace("restamp/track", "team")).ok().stdout.contains("Not tracked"));
    assert!(demo(&["-"], "a: [").stderr.starts_with("error: standard input:2: "));
}
