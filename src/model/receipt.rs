//! Receipts: how the policy answers a touch.
//!
//! Warnings reach the client whether or not anything is written, so each line of a receipt is a warning of
//! the form `restamp: receipt: WORD REST`. The word is a [`Finding`], a [`Handling`] or a [`Reason`].

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{from_value, json};

use super::{
    reason::{PolicyWarning, Reason},
    source::SourceId,
};

const PREFIX: &str = "restamp: receipt: ";

/// Leaves room for a word and a count within the 256 characters that the API server may cut a warning to.
const LIST_BYTES: usize = 220;

/// What the policy found.
#[derive(Clone, Copy, Debug, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Finding {
    /// Sources changed, and this request rolls the workload.
    Rolled,
    /// Sources could not be read.
    Unreadable,
    /// Changes wait, or a required source is missing.
    Waiting,
    /// The workload runs on its current configuration.
    Current,
    /// The policy does not track the workload.
    Untracked,
}

/// What the policy did with the instruction.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Handling {
    /// It has written the workload.
    Applied,
    /// It has nothing to write.
    Unchanged,
    /// It has something to write, but was to write only a rollout.
    Declined,
    /// It is of another version than the command, and has not understood.
    #[default]
    Unsupported,
}

/// The answer to one touch.
#[derive(Clone, Debug, Default, Eq, PartialEq)]
pub struct Receipt {
    /// Each with its sources. A list that was cut ends in `+N`.
    findings: BTreeMap<Finding, Vec<String>>,
    /// What became of the instruction.
    pub handling: Handling,
    /// A name for the policy's version and settings.
    pub settings: String,
    /// What the policy would say to a person.
    pub warnings: Vec<PolicyWarning>,
}

#[derive(Deserialize, Serialize)]
#[serde(untagged)]
enum Word {
    Finding(Finding),
    Handling(Handling),
    Reason(Reason),
}

impl Receipt {
    /// The receipt among a response's warnings, or `None` if the policy did not see the request.
    ///
    /// After a conflict the API server admits again, and passes on the warnings of each try. The later one counts.
    pub fn parse(warnings: &[String]) -> Option<Self> {
        let stands_alone = |finding: &Finding| matches!(finding, Finding::Current | Finding::Untracked);
        let mut receipt = None;
        for line in warnings.iter().filter_map(|warning| warning.strip_prefix(PREFIX)) {
            let Self { findings, handling, settings, warnings } = receipt.get_or_insert_default();
            let (word, rest) = line.split_once(' ').unwrap_or((line, ""));
            match from_value(word.into()) {
                Ok(Word::Finding(finding)) => {
                    if stands_alone(&finding) || findings.keys().any(stands_alone) {
                        findings.clear();
                    }
                    findings.insert(finding, rest.split_whitespace().map(String::from).collect());
                }
                Ok(Word::Handling(word)) => (*handling, *settings) = (word, rest.to_owned()),
                Ok(Word::Reason(reason)) => warnings.push(PolicyWarning { reason, text: rest.to_owned() }),
                Err(_) => warnings.push(PolicyWarning { reason: Reason::Advice, text: rest.to_owned() }),
            }
        }
        receipt
    }

    /// The warnings come last, since the API server drops the last lines of a long answer.
    pub(crate) fn lines(&self) -> Vec<String> {
        let line = |word: Word, rest: &str| {
            format!("{PREFIX}{} {rest}", json!(word).as_str().unwrap_or_default()).trim_end().to_owned()
        };
        let findings = self.findings().map(|(finding, sources)| line(Word::Finding(finding), &list(sources)));
        let warnings = self.warnings.iter().map(|warning| line(Word::Reason(warning.reason), &warning.text));
        findings.chain([line(Word::Handling(self.handling), &self.settings)]).chain(warnings).collect()
    }

    /// The findings, the most pressing first.
    pub fn findings(&self) -> impl Iterator<Item = (Finding, &[String])> {
        self.findings.iter().map(|(finding, sources)| (*finding, sources.as_slice()))
    }

    /// The sources behind a finding, if it was made.
    pub fn sources(&self, finding: Finding) -> Option<&[String]> {
        self.findings.get(&finding).map(Vec::as_slice)
    }

    pub(crate) fn of(finding: Finding) -> Self {
        let mut receipt = Self::default();
        receipt.add(finding, &[]);
        receipt
    }

    pub(crate) fn add(&mut self, finding: Finding, sources: &[SourceId]) {
        self.findings.entry(finding).or_default().extend(sources.iter().map(SourceId::to_string));
    }
}

fn list(sources: &[String]) -> String {
    let mut list = String::new();
    for (shown, source) in sources.iter().enumerate() {
        if list.len() + source.len() > LIST_BYTES {
            return format!("{list}+{}", sources.len() - shown);
        }
        list.extend([source, " "]);
    }
    list
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::reason::Blocker;

    fn parse(lines: &[&str]) -> Receipt {
        Receipt::parse(&Vec::from_iter(lines.iter().map(|line| format!("{PREFIX}{line}")))).unwrap()
    }

    #[test]
    fn a_receipt_is_found_among_other_warnings() {
        let mut receipt =
            Receipt { handling: Handling::Applied, settings: "1f".into(), ..Receipt::of(Finding::Waiting) };
        receipt.add(Finding::Rolled, &["configmap/a".parse().unwrap(), "x/secret/b".parse().unwrap()]);
        receipt.warnings = [Reason::MissingSource, Reason::Waiting(Blocker::MissingSource)]
            .map(|reason| PolicyWarning { reason, text: "some text".into() })
            .into();
        let mut warnings = vec!["spec.template: would violate PodSecurity".to_owned()];
        assert_eq!(Receipt::parse(&warnings), None);
        warnings.extend(receipt.lines());
        assert_eq!(warnings[1], "restamp: receipt: rolled configmap/a x/secret/b");
        assert_eq!(Receipt::parse(&warnings), Some(receipt));
    }

    #[test]
    fn of_two_tries_the_later_one_counts() {
        assert_eq!(parse(&["rolled", "applied 1", "current", "unchanged 1"]), parse(&["current", "unchanged 1"]));
        assert_eq!(parse(&["current", "unchanged 1", "rolled", "applied 1"]), parse(&["rolled", "applied 1"]));
    }

    #[test]
    fn a_long_list_is_cut_and_counts_the_rest() {
        for length in 1..=253 {
            let mut receipt = Receipt::default();
            receipt.add(Finding::Unreadable, &vec![format!("secret/{}", "s".repeat(length)).parse().unwrap(); 256]);
            let line = &receipt.lines()[0];
            let (shown, rest) = line.rsplit_once(" +").unwrap();
            assert!(line.len() <= 256, "{line}");
            assert_eq!(shown.matches("secret/").count() + rest.parse::<usize>().unwrap(), 256);
        }
    }
}
