//! The text of a JSON value, which serde_json reads and writes as it is.
//!
//! It asks serde_json for the text by the private name that `RawValue` uses. `RawValue` then scans the text a
//! second time, to refuse a map with that name as a key, which `Value` would misread. Most of a request never
//! becomes a `Value`, so that check is left to [`Json::to_value`](super::Json::to_value).

use std::fmt;

use serde::{
    Deserialize, Deserializer, Serialize, Serializer,
    de::{Error, IgnoredAny, MapAccess, Visitor},
    ser::SerializeStruct,
};

const RAW_VALUE: &str = "$serde_json::private::RawValue";

/// The text must be valid JSON, as it is if serde_json has read or written it.
#[derive(Clone, Debug)]
pub struct Raw<T>(pub T);

impl<T: AsRef<str>> Serialize for Raw<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut raw = serializer.serialize_struct(RAW_VALUE, 1)?;
        raw.serialize_field(RAW_VALUE, self.0.as_ref())?;
        raw.end()
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Raw<&'a str> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_newtype_struct(RAW_VALUE, TextVisitor).map(Self)
    }
}

struct TextVisitor;

impl<'de> Visitor<'de> for TextVisitor {
    type Value = &'de str;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("any JSON value")
    }

    /// serde_json hands the text over as the value of a map's only entry.
    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<&'de str, A::Error> {
        let (IgnoredAny, text) = map.next_entry()?.ok_or_else(|| A::Error::missing_field(RAW_VALUE))?;
        Ok(text)
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;
    use serde_json::value::RawValue;

    use super::*;

    #[rstest]
    #[case(r#"[ {"a" : [1.10, "\u00e9\"]"]} , null,"\n" ]"#)]
    #[case(r#"[{"a": tru}]"#)]
    #[case(r#"[{"a": "\x"}]"#)]
    #[case(r#"[{"a": 1]"#)]
    fn it_reads_refuses_and_writes_what_raw_value_does(#[case] list: &str) {
        fn rewritten<'a, T: Deserialize<'a> + Serialize>(list: &'a str) -> Result<String, String> {
            let items = serde_json::from_str::<Vec<T>>(list);
            items.and_then(|items| serde_json::to_string(&items)).map_err(|error| error.to_string())
        }
        assert_eq!(rewritten::<Raw<&str>>(list), rewritten::<&RawValue>(list));
    }
}
