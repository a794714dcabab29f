//! JSON that is parsed only along the paths that restamp needs.
//!
//! The rest stays the text that it arrived as, which is quick and cannot lose an unknown field.

use std::collections::BTreeMap;

use serde_json::value::{RawValue, to_raw_value};

/// An object whose values are not parsed.
pub type Fields<'a> = BTreeMap<String, &'a RawValue>;

/// The fields of an object. Absent and `null` have none; any other type is an error.
pub fn fields(raw: Option<&RawValue>) -> serde_json::Result<Fields<'_>> {
    let fields: Option<Fields> = serde_json::from_str(raw.map_or("null", RawValue::get))?;
    Ok(fields.unwrap_or_default())
}

/// The value at `path`, if there is one.
pub fn find<'a>(raw: &'a RawValue, path: &[impl AsRef<str>]) -> Option<&'a RawValue> {
    path.iter().try_fold(raw, |parent, step| {
        if is_list(parent) {
            let items: Vec<&RawValue> = serde_json::from_str(parent.get()).ok()?;
            items.get(step.as_ref().parse::<usize>().ok()?).copied()
        } else {
            fields(Some(parent)).ok()?.remove(step.as_ref())
        }
    })
}

/// A copy of `raw` with `value` at `path`, which must exist.
pub fn replaced(raw: &RawValue, path: &[String], value: Box<RawValue>) -> Option<Box<RawValue>> {
    let Some((step, rest)) = path.split_first() else {
        return Some(value);
    };
    let child: Box<RawValue>;
    if is_list(raw) {
        let mut items: Vec<&RawValue> = serde_json::from_str(raw.get()).ok()?;
        let slot = items.get_mut(step.parse::<usize>().ok()?)?;
        child = replaced(slot, rest, value)?;
        *slot = &child;
        to_raw_value(&items).ok()
    } else {
        let mut fields = fields(Some(raw)).ok()?;
        let slot = fields.get_mut(step)?;
        child = replaced(slot, rest, value)?;
        *slot = &child;
        to_raw_value(&fields).ok()
    }
}

/// A string's text. Another type gives its JSON, so that an unquoted `true` reads as `"true"`.
pub fn text(raw: &RawValue) -> String {
    serde_json::from_str(raw.get()).unwrap_or_else(|_| raw.get().to_owned())
}

fn is_list(raw: &RawValue) -> bool {
    raw.get().starts_with('[')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn replacing_one_value_keeps_the_text_of_the_others() {
        let raw = RawValue::from_string(r#"{"a":[1.10,{"b":0}],"n":123456789012345678901234567890}"#.into()).unwrap();
        let path = ["a", "1", "b"].map(String::from);
        let result = replaced(&raw, &path, to_raw_value("x").unwrap()).unwrap();
        assert_eq!(result.get(), r#"{"a":[1.10,{"b":"x"}],"n":123456789012345678901234567890}"#);
        assert_eq!(find(&result, &path).unwrap().get(), r#""x""#);
        assert!(find(&result, &["a", "2"]).is_none());
        assert!(find(&result, &["n", "b"]).is_none());
    }
}
