//! The manual's links, and its reference pages beside what they describe.

use std::{collections::BTreeSet, fs, path::Path};

use restamp_e2e::project_root;

use crate::text;

/// The files below a folder, by their paths from the project's root.
fn files(folder: &str) -> Vec<String> {
    let entries = fs::read_dir(project_root().join(folder)).unwrap().map(Result::unwrap);
    let below = |entry: fs::DirEntry| {
        let path = format!("{folder}/{}", entry.file_name().display());
        if entry.path().is_dir() { files(&path) } else { vec![path] }
    };
    entries.flat_map(below).collect()
}

fn without_code_blocks(page: &str) -> String {
    text(page).split("```").step_by(2).collect()
}

/// What stands between each `start` and the next `end`.
fn between<'a>(text: &'a str, start: &'a str, end: char) -> impl Iterator<Item = &'a str> {
    text.split(start).skip(1).filter_map(move |rest| Some(rest.split_once(end)?.0))
}

/// Whether `PATH` or `PATH#ANCHOR` exists. Anchors are made from headings as on GitHub.
fn exists(target: &str) -> bool {
    let Some((page, anchor)) = target.split_once('#') else { return project_root().join(target).exists() };
    let anchor_of = |heading: &str| {
        let heading = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        heading.replace(|letter: char| !letter.is_alphanumeric() && !"-_".contains(letter), "")
    };
    exists(page) && without_code_blocks(page).lines().any(|line| line.starts_with('#') && anchor_of(line) == anchor)
}

#[test]
fn no_link_or_anchor_is_broken() {
    let mut links = Vec::new();
    for page in files("docs").into_iter().chain(["README.md", "CHANGELOG.md"].map(String::from)) {
        for link in between(&without_code_blocks(&page), "](", ')').filter(|link| !link.starts_with("https://")) {
            let target = match link.starts_with('#') {
                true => format!("{page}{link}"),
                false => Path::new(&page).with_file_name(link).display().to_string(),
            };
            links.push((page.clone(), target));
        }
    }
    assert!(links.len() > 100);
    links.retain(|(_, target)| !exists(target));
    assert_eq!(links, []);
}

#[test]
fn each_page_that_the_code_names_exists() {
    for file in ["src", "cli/src", "charts", "examples", "e2e-tests/src"].into_iter().flat_map(files) {
        // A `{` begins a placeholder of `format!`.
        for name in between(&text(&file), "docs/", '.').filter(|name| !name.starts_with('{')) {
            assert!(exists(&format!("docs/{name}.md")), "{file} names {name}");
        }
    }
}

#[test]
fn the_readme_links_to_every_page() {
    let readme = text("README.md");
    for page in files("docs") {
        assert!(readme.contains(&format!("({page})")), "{page}");
    }
}

#[test]
fn each_alert_links_to_its_section_of_the_on_call_page() {
    let template = text("charts/restamp/templates/metrics.yaml");
    let anchors = Vec::from_iter(between(&template, "- alert: ", '\n').map(str::to_lowercase));
    assert!(!anchors.is_empty());
    assert_eq!(Vec::from_iter(between(&template, "\"restamp.runbook\" (list . \"", '"')), anchors);
    for anchor in anchors {
        assert!(exists(&format!("docs/on-call.md#{anchor}")), "{anchor}");
    }
}

/// Its table is made from what is served, which leaves out a family that has no series yet.
#[test]
fn the_metrics_page_has_the_watchers_metrics() {
    let code = String::from_iter(files("cli/src/report").iter().map(|file| text(file)));
    let calls = [".register(", ".encode_descriptor("].into_iter().flat_map(|call| code.split(call).skip(1));
    let in_code = calls.filter_map(|rest| rest.trim_start().strip_prefix('"')?.split('"').next());
    let page = text("docs/metrics.md");
    let on_page = between(&page, "`restamp_", '`').filter_map(|name| name.split('{').next());
    assert_eq!(BTreeSet::from_iter(on_page.map(|name| name.trim_end_matches("_total"))), in_code.collect());
}

#[test]
fn the_annotations_page_has_each_annotation_that_a_workload_takes() {
    let (warnings, page) = (text("src/model/warning.rs"), text("docs/annotations.md"));
    let names = between(&warnings, "a workload takes restamp/", '"').next().unwrap().replace(" and ", ", ");
    for name in names.split(", ") {
        assert!(page.contains(&format!("| `restamp/{name}: ")), "{name}");
    }
}

/// How a clause begins that tells the user what to do.
const REMEDIES: [&str; 26] = [
    "add", "annotate", "apply", "change", "check", "choose", "create", "delete", "expected", "fix", "give", "grant",
    "leave", "let", "lower", "put", "remove", "resume", "revert", "see", "set", "shorten", "start", "take", "turn",
    "upgrade",
];

/// The texts of the policy's warnings and of their causes, with `{…}` for what varies.
fn warning_texts() -> Vec<String> {
    let code =
        ["src/model/warning.rs", "src/model/reason.rs", "src/model/errors.rs", "src/model/lease.rs"].map(text).concat();
    let attributes = code.split("#[error(").skip(1).filter_map(|rest| rest.trim_start().strip_prefix('"'));
    attributes.map(|rest| rest.split('"').next().unwrap().to_owned()).collect()
}

/// The first words of warnings, from the table's first column.
fn quoted_on_the_warnings_page() -> Vec<String> {
    let page = text("docs/warnings.md");
    let first_cells = page.lines().filter(|line| line.starts_with("| `")).filter_map(|row| row.split(" | ").next());
    first_cells.flat_map(|cell| cell.split('`').skip(1).step_by(2)).map(String::from).collect()
}

#[test]
fn every_warning_says_what_to_do_or_has_its_first_words_on_the_warnings_page() {
    let (quoted, mut texts) = (quoted_on_the_warnings_page(), warning_texts());
    assert!(texts.len() > 70);
    let is_remedy = |clause: &str| {
        REMEDIES.contains(&clause.split(' ').next().unwrap())
            || ["restamp sync", "restamp rollout", "kubectl rollout"].iter().any(|command| clause.contains(command))
    };
    texts.retain(|text| {
        let wording = String::from_iter(text.split(['{', '}']).step_by(2));
        let is_explained = |words: &String| wording.trim_start().starts_with(words.as_str());
        !text.split("; ").any(is_remedy) && !quoted.iter().any(is_explained)
    });
    assert_eq!(texts, [""; 0]);
}

#[test]
fn the_warnings_page_quotes_only_what_the_policy_says() {
    let (code, mut quoted) = (warning_texts().join("\n"), quoted_on_the_warnings_page());
    quoted.retain(|words| !code.contains(words.as_str()));
    assert_eq!(quoted, [""; 0]);
}
