//! Affected workloads as a table, as JSON or as Markdown.

use serde_json::json;

use crate::{
    cmd::common::answer::{Answer, BAD, GOOD, NOTABLE, PLAIN, Remarks, table, tally},
    evaluate::impact::{Effect, Impact},
    report::one_line,
};

const HEADER: [&str; 5] = ["NAMESPACE", "WORKLOAD", "EFFECT", "SOURCES", "DETAIL"];

/// GitHub refuses a comment of more than 65,536 characters.
const MARKDOWN_BYTES: usize = 50_000;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(super) enum ImpactFormat {
    Table,
    Json,
    Markdown,
}

pub(super) fn answer(workloads: &[Impact], format: ImpactFormat, mut remarks: Remarks, nothing: &str) -> Answer {
    let nothing = remarks.errors.is_empty().then(|| nothing.to_owned());
    let count = tally(workloads.iter().map(|workload| workload.effect)).or(nothing);
    let text = match format {
        ImpactFormat::Table => table(HEADER, workloads.iter().map(|workload| (style(workload), cells(workload)))),
        ImpactFormat::Json => remarks.with_json(json!({"workloads": workloads})),
        ImpactFormat::Markdown => markdown(workloads, count.as_deref().unwrap_or("no answer"), &remarks),
    };
    remarks.notes.extend(count);
    Answer { text, remarks, has_findings: false }
}

fn style(workload: &Impact) -> anstyle::Style {
    match workload.effect {
        Effect::Untracked => BAD,
        Effect::Unknown | Effect::Waits => NOTABLE,
        Effect::Rolls => GOOD,
        Effect::Unaffected => PLAIN,
    }
}

fn cells(workload: &Impact) -> [String; 5] {
    let Impact { id, effect, sources, detail, .. } = workload;
    let effect = if *effect == Effect::Untracked { "NOT TRACKED".to_owned() } else { effect.to_string() };
    [id.namespace.clone(), id.path(), effect, sources.join(","), detail.clone()]
}

fn markdown(workloads: &[Impact], count: &str, remarks: &Remarks) -> String {
    let mut text = format!("**restamp:** {count}\n");
    if !workloads.is_empty() {
        text += &format!("\n| {} |\n{}|\n", HEADER.join(" | ").to_lowercase(), "|---".repeat(HEADER.len()));
    }
    for (shown, workload) in workloads.iter().enumerate() {
        if text.len() > MARKDOWN_BYTES {
            text += &format!("\nAnd {} more.\n", workloads.len() - shown);
            break;
        }
        text += &format!("| {} |\n", cells(workload).map(|cell| code(&cell).replace('|', "\\|")).join(" | "));
    }
    let errors = remarks.errors.iter().map(|error| format!("error: {error}"));
    errors.chain(remarks.notes.iter().cloned()).fold(text, |text, line| format!("{text}\n{}\n", code(&line)))
}

/// In a code span, an annotation's text cannot be a link, an image or a mention.
fn code(text: &str) -> String {
    if text.is_empty() { String::new() } else { format!("`{}`", one_line(text).replace('`', "'")) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workload::{Stored, WorkloadId};

    fn workload(detail: &str) -> Impact {
        let object = json!({"metadata": {"namespace": "shop", "name": "web"}});
        let workload = Stored::of(&WorkloadId::for_tests("Deployment", "shop", "web").resource, object);
        Impact::new(&workload.into(), Effect::Waits, Vec::new(), detail.to_owned())
    }

    #[test]
    fn a_users_text_stays_inside_its_cell_and_its_code_span() {
        let text = markdown(&[workload("a|b`\n@all")], "1 waits", &Remarks::default());
        assert_eq!(text.lines().last(), Some(r"| `shop` | `deployment/web` | `waits` |  | `a\|b' @all` |"));
    }

    #[test]
    fn a_long_table_fits_a_comment_and_counts_the_rest() {
        let text = markdown(&Vec::from_iter((0..2000).map(|_| workload("for a hold to end"))), "", &Remarks::default());
        let shown = text.matches("deployment/web").count();
        assert!(text.len() < 65_536 && text.ends_with(&format!("And {} more.\n", 2000 - shown)));
    }
}
