//! A label selector, as kubectl's `-l` takes it.

#[derive(Clone, Debug, Default)]
pub struct Selector(Vec<Requirement>);

#[derive(Clone, Debug)]
struct Requirement {
    key: String,
    /// `None` stands for any value.
    values: Option<Vec<String>>,
    is_negated: bool,
}

impl Selector {
    pub fn parse(text: &str) -> Option<Self> {
        let mut is_in_set = false;
        let terms = text.split(|character: char| {
            is_in_set = (is_in_set || character == '(') && character != ')';
            character == ',' && !is_in_set
        });
        terms.map(str::trim).filter(|term| !term.is_empty()).map(Requirement::parse).collect::<Option<_>>().map(Self)
    }

    pub fn matches(&self, label: impl Fn(&str) -> Option<String>) -> bool {
        self.0.iter().all(|Requirement { key, values, is_negated }| {
            label(key).is_some_and(|value| values.as_ref().is_none_or(|values| values.contains(&value))) != *is_negated
        })
    }
}

impl Requirement {
    fn parse(term: &str) -> Option<Self> {
        let (key, values, is_negated) = if let Some((head, set)) = term.split_once('(') {
            let (key, operator) = head.trim().rsplit_once(char::is_whitespace)?;
            (key, Some(set.strip_suffix(')')?), ["in", "notin"].iter().position(|known| *known == operator)? == 1)
        } else if let Some((head, value)) = term.split_once('=') {
            match head.strip_suffix('!') {
                Some(key) => (key, Some(value), true),
                None => (head, Some(value.strip_prefix('=').unwrap_or(value)), false),
            }
        } else {
            (term.strip_prefix('!').unwrap_or(term), None, term.starts_with('!'))
        };
        let values = match values {
            Some(values) => Some(values.split(',').map(word).collect::<Option<_>>()?),
            None => None,
        };
        Some(Self { key: word(key).filter(|key| !key.is_empty())?, values, is_negated })
    }
}

fn word(text: &str) -> Option<String> {
    let text = text.trim();
    text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_./".contains(&byte)).then(|| text.to_owned())
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case("", true)]
    #[case("tier=web", true)]
    #[case(" tier == web ,", true)]
    #[case("tier=db", false)]
    #[case("tier!=web", false)]
    #[case("team!=a", true)]
    #[case("tier", true)]
    #[case("!tier", false)]
    #[case("tier in (db, web),!team", true)]
    #[case("tier notin (db,web)", false)]
    #[case("team notin (a),tier=db", false)]
    fn a_selector_means_what_it_does_to_kubectl(#[case] text: &str, #[case] matches: bool) {
        assert_eq!(Selector::parse(text).unwrap().matches(|key| (key == "tier").then(|| "web".into())), matches);
    }

    #[rstest]
    fn a_broken_selector_is_refused(#[values("=a", "a in (b", "a within (b)", "a: b", "a=b=c", "!")] text: &str) {
        assert!(Selector::parse(text).is_none());
    }
}
