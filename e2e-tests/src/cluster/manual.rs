//! The manual's code blocks, for scenarios that run them as they are written.

use std::fs;

use crate::project_root;

/// The fenced blocks of a page such as `docs/pacing.md`, each after its language.
pub fn all_blocks(page: &str) -> Vec<(String, String)> {
    let text = fs::read_to_string(project_root().join(page)).unwrap();
    let fenced = text.split("```").skip(1).step_by(2).filter_map(|block| block.split_once('\n'));
    fenced.map(|(language, block)| (language.to_owned(), block.to_owned())).collect()
}

/// Those of one language.
pub fn blocks(page: &str, language: &str) -> Vec<String> {
    all_blocks(page).into_iter().filter(|(found, _)| found == language).map(|(_, block)| block).collect()
}

/// The first `sh` block that has `text`, on a page such as `pacing`.
#[track_caller]
pub fn commands(page: &str, text: &str) -> String {
    let found = blocks(&format!("docs/{page}.md"), "sh").into_iter().find(|block| block.contains(text));
    found.unwrap_or_else(|| panic!("{page}.md has no command with {text}"))
}

/// Each command of a `console` block, with the output that it shows.
pub fn steps(block: &str) -> impl Iterator<Item = (&str, &str)> {
    block["$ ".len()..].split("\n$ ").map(|step| step.split_once('\n').unwrap_or((step, "")))
}

/// With single spaces, since the widths of columns depend on names that vary.
pub fn lines(text: &str) -> Vec<String> {
    text.lines().map(|line| Vec::from_iter(line.split_whitespace()).join(" ")).collect()
}
