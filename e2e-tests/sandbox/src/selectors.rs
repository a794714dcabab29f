//! A list's label and field selectors, as the API server applies them.

use serde::Deserialize;
use serde_json::Value;

#[derive(Clone, Default, Deserialize, Eq, Hash, PartialEq)]
pub struct Selectors {
    pub label_selector: Option<String>,
    pub field_selector: Option<String>,
}

impl Selectors {
    /// The objects that meet both selectors. An error is a selector that the API server would refuse.
    pub fn select(&self, kind: &str, mut objects: Vec<Value>) -> Result<Vec<Value>, String> {
        for term in terms(&self.label_selector) {
            let requirement = Requirement::on_label(term).ok_or(format!("unable to parse requirement: {term}"))?;
            objects.retain(|object| requirement.is_met_by(object["metadata"]["labels"][requirement.key].as_str()));
        }
        for term in terms(&self.field_selector) {
            let requirement = Requirement::equality(term).ok_or(format!("invalid selector: {term}"))?;
            let (pointer, default) = match (kind, requirement.key) {
                (_, "metadata.name") => ("/metadata/name", ""),
                ("Secret", "type") => ("/type", "Opaque"),
                (_, field) => return Err(format!("field label not supported: {field}")),
            };
            objects.retain(|object| {
                requirement.is_met_by(object.pointer(pointer).and_then(Value::as_str).or(Some(default)))
            });
        }
        Ok(objects)
    }
}

/// Splits at the commas outside brackets.
fn terms(selector: &Option<String>) -> impl Iterator<Item = &str> {
    let mut is_in_set = false;
    let ends_term = move |character| {
        is_in_set = character == '(' || (is_in_set && character != ')');
        character == ',' && !is_in_set
    };
    selector.as_deref().unwrap_or_default().split(ends_term).map(str::trim).filter(|term| !term.is_empty())
}

struct Requirement<'a> {
    key: &'a str,
    /// `None` takes any value.
    values: Option<Vec<&'a str>>,
    is_negated: bool,
}

impl<'a> Requirement<'a> {
    fn on_label(term: &'a str) -> Option<Self> {
        let requirement = Self::equality(term).or_else(|| Self::membership(term)).unwrap_or(Self::existence(term));
        let is_word =
            |text: &&str| text.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_./".contains(letter));
        let is_valid = requirement.values.iter().flatten().chain([&requirement.key]).all(is_word);
        (is_valid && !requirement.key.is_empty()).then_some(requirement)
    }

    fn equality(term: &'a str) -> Option<Self> {
        let (key, value) = ["!=", "==", "="].into_iter().find_map(|operator| term.split_once(operator))?;
        Some(Self { key: key.trim(), values: Some(vec![value.trim()]), is_negated: term.contains("!=") })
    }

    fn membership(term: &'a str) -> Option<Self> {
        let (head, values) = term.strip_suffix(')')?.split_once('(')?;
        let (key, operator @ ("in" | "notin")) = head.trim().rsplit_once(' ')? else { return None };
        let values = Some(values.split(',').map(str::trim).collect());
        Some(Self { key: key.trim(), values, is_negated: operator == "notin" })
    }

    fn existence(term: &'a str) -> Self {
        Self { key: term.strip_prefix('!').unwrap_or(term).trim(), values: None, is_negated: term.starts_with('!') }
    }

    fn is_met_by(&self, value: Option<&str>) -> bool {
        value.is_some_and(|value| self.values.as_ref().is_none_or(|values| values.contains(&value))) != self.is_negated
    }
}
