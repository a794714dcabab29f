//! Name patterns, from Reloader's `reload` annotations.

use std::str::FromStr;

use regex_lite::{Regex, RegexBuilder};

use crate::source::{SourceId, SourceKind};

/// Matching costs the name's length times the compiled size, so the size is bounded.
const COMPILED_BYTES: usize = 64 * 1024;

/// A regular expression over whole names in the workload's namespace, written `configmap/REGEX`.
#[derive(Clone, Debug)]
pub struct Pattern {
    text: String,
    kind: SourceKind,
    regex: Regex,
}

/// A text that is no regular expression, or too large a one.
#[derive(Debug, thiserror::Error)]
#[error("not a usable regular expression")]
pub struct InvalidPattern;

impl Pattern {
    pub(crate) fn new(kind: SourceKind, expression: &str) -> Result<Self, InvalidPattern> {
        let compile = |expression: &str| {
            RegexBuilder::new(expression).size_limit(COMPILED_BYTES).build().map_err(|_| InvalidPattern)
        };
        // Compiled alone first: `a)|(b` would be valid once wrapped, and no longer anchored.
        compile(expression)?;
        let regex = compile(&format!("^(?:{expression})$"))?;
        Ok(Self { text: format!("{}/{expression}", kind.word()), kind, regex })
    }

    /// Whether the pattern names this source.
    pub fn matches(&self, source: &SourceId) -> bool {
        source.kind() == self.kind && source.namespace().is_none() && self.regex.is_match(source.name())
    }

    /// The pattern as the record keeps it.
    pub fn as_str(&self) -> &str {
        &self.text
    }

    pub(crate) fn kind(&self) -> SourceKind {
        self.kind
    }
}

impl FromStr for Pattern {
    type Err = InvalidPattern;

    fn from_str(text: &str) -> Result<Self, InvalidPattern> {
        let (kind, expression) = text.split_once('/').ok_or(InvalidPattern)?;
        Self::new(SourceKind::from_word(kind).ok_or(InvalidPattern)?, expression)
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case::whole_name("configmap/app-.*", "configmap/app-1", true)]
    #[case::anchored_at_the_start("configmap/app-.*", "configmap/my-app-1", false)]
    #[case::each_alternative_is_anchored("configmap/a|b", "configmap/ab", false)]
    #[case::other_kind("configmap/.*", "secret/app", false)]
    #[case::other_namespace("configmap/.*", "infra/configmap/app", false)]
    fn a_pattern_matches_whole_local_names(#[case] pattern: &str, #[case] source: &str, #[case] matches: bool) {
        assert_eq!(pattern.parse::<Pattern>().unwrap().matches(&source.parse().unwrap()), matches);
    }

    #[rstest]
    fn a_broken_or_huge_pattern_is_refused(#[values("app-(", "a)|(b", "((a{99}){99}){99}")] expression: &str) {
        assert!(Pattern::new(SourceKind::Secret, expression).is_err());
    }
}
