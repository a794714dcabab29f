//! JSON that is parsed only along the paths that restamp needs.
//!
//! The rest stays the text that it arrived as, which is quick and cannot lose an unknown field.

use std::{
    borrow::{Borrow, Cow},
    collections::BTreeMap,
    fmt,
};

use serde::{
    Deserialize, Deserializer, Serialize,
    de::{DeserializeSeed, MapAccess, SeqAccess, Visitor},
};
use serde_json::{Value, value::RawValue};

/// Opened while the request is first read. To open them later would scan most of it twice more.
const ALWAYS_NEEDED: [&str; 3] = ["metadata", "annotations", "spec"];

pub type Fields<'a> = BTreeMap<Text<'a>, Json<'a>>;

/// Borrows from the JSON where it can; a bare `Cow` in a map never does.
#[derive(Clone, Debug, Default, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize)]
pub struct Text<'a>(#[serde(borrow)] pub Cow<'a, str>);

impl Text<'_> {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl Borrow<str> for Text<'_> {
    fn borrow(&self) -> &str {
        &self.0
    }
}

#[derive(Clone, Debug, Serialize)]
#[serde(untagged)]
pub enum Json<'a> {
    Unparsed(&'a RawValue),
    Map(Fields<'a>),
    List(Vec<Json<'a>>),
    Parsed(Cow<'a, Value>),
}

impl<'a> Json<'a> {
    /// Reads a Kubernetes object with its metadata, annotations and spec open.
    pub fn object<D: Deserializer<'a>>(deserializer: D) -> Result<Option<Self>, D::Error> {
        Opener { depth: 2 }.deserialize(deserializer).map(|object| Some(object).filter(|object| !object.is_null()))
    }

    pub fn is_null(&self) -> bool {
        match self {
            Self::Unparsed(raw) => raw.get() == "null",
            Self::Parsed(value) => value.is_null(),
            Self::Map(_) | Self::List(_) => false,
        }
    }

    /// Whether both are the same text. `false` says nothing about their values.
    pub fn is_same_text(&self, other: &Self) -> bool {
        matches!((self, other), (Self::Unparsed(one), Self::Unparsed(other)) if one.get() == other.get())
    }

    /// At least the length of [`Json::text`], and quicker to find.
    pub fn max_length(&self) -> usize {
        if let Self::Unparsed(raw) = self { raw.get().len() } else { self.text().len() }
    }

    pub fn to_value(&self) -> serde_json::Result<Value> {
        if let Self::Unparsed(raw) = self { serde_json::from_str(raw.get()) } else { serde_json::to_value(self) }
    }

    pub fn as_string(&self) -> Option<String> {
        if let Self::Unparsed(raw) = self { serde_json::from_str(raw.get()).ok() } else { None }
    }

    /// A string's text. Another type gives its JSON, so that an unquoted `true` reads as `"true"`.
    pub fn text(&self) -> String {
        self.as_string().or_else(|| serde_json::to_string(self).ok()).unwrap_or_default()
    }

    /// The fields of a map, and none for anything else.
    pub fn into_fields(self) -> Fields<'a> {
        if let Self::Map(fields) = self.opened().into_owned() { fields } else { Fields::new() }
    }

    /// The items of a list, and none for anything else.
    pub fn into_items(self) -> Vec<Self> {
        if let Self::List(items) = self.opened().into_owned() { items } else { Vec::new() }
    }

    /// The string at `path`, if there is one.
    pub fn text_at(&self, path: &[&str]) -> Option<String> {
        self.find(path)?.as_string()
    }

    /// The value at `path`, or `null`.
    pub fn value_at(&self, path: &[&str]) -> Value {
        self.find(path).and_then(|json| json.to_value().ok()).unwrap_or_default()
    }

    /// Sets a field of a map, or with `None` removes it.
    pub fn set(&mut self, name: &'a str, value: Option<Self>) {
        if let Some(fields) = self.fields_mut() {
            match value {
                Some(value) => fields.insert(Text(name.into()), value),
                None => fields.remove(name),
            };
        }
    }

    /// A field of a map, made an empty map if it was absent.
    pub fn field(&mut self, name: &'a str) -> Option<&mut Self> {
        Some(self.fields_mut()?.entry(Text(name.into())).or_insert(Self::Map(Fields::new())))
    }

    /// `null` becomes an empty map.
    fn fields_mut(&mut self) -> Option<&mut Fields<'a>> {
        if self.is_null() {
            *self = Self::Map(Fields::new());
        }
        if let Cow::Owned(opened) = self.opened() {
            *self = opened;
        }
        if let Self::Map(fields) = self { Some(fields) } else { None }
    }

    pub fn string(text: &str) -> Self {
        Self::Parsed(Cow::Owned(text.into()))
    }

    /// The value at `path`, if there is one.
    pub fn find(&self, path: &[impl AsRef<str>]) -> Option<Self> {
        let Some((step, rest)) = path.split_first() else { return Some(self.clone()) };
        match &*self.opened() {
            Self::Map(fields) => fields.get(step.as_ref())?.find(rest),
            Self::List(items) => items.get(step.as_ref().parse::<usize>().ok()?)?.find(rest),
            _ => None,
        }
    }

    /// The place at `path`, which must exist, opened on the way there.
    pub fn find_mut(&mut self, path: &[impl AsRef<str>]) -> Option<&mut Self> {
        let Some((step, rest)) = path.split_first() else { return Some(self) };
        if let Cow::Owned(opened) = self.opened() {
            *self = opened;
        }
        match self {
            Self::Map(fields) => fields.get_mut(step.as_ref())?.find_mut(rest),
            Self::List(items) => items.get_mut(step.as_ref().parse::<usize>().ok()?)?.find_mut(rest),
            _ => None,
        }
    }

    fn opened(&self) -> Cow<'_, Self> {
        let Self::Unparsed(raw) = self else { return Cow::Borrowed(self) };
        let opened = Opener { depth: 0 }.deserialize(&mut serde_json::Deserializer::from_str(raw.get()));
        opened.map_or(Cow::Borrowed(self), Cow::Owned)
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Json<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        <&RawValue>::deserialize(deserializer).map(Self::Unparsed)
    }
}

/// Opens a value of any type, and the fields that are always needed to this depth within it.
struct Opener {
    depth: u8,
}

impl<'a> DeserializeSeed<'a> for Opener {
    type Value = Json<'a>;

    fn deserialize<D: Deserializer<'a>>(self, deserializer: D) -> Result<Json<'a>, D::Error> {
        deserializer.deserialize_any(self)
    }
}

macro_rules! visit_scalars {
    ($($method:ident: $type:ty),*) => {$(
        fn $method<E>(self, value: $type) -> Result<Json<'a>, E> {
            Ok(Json::Parsed(Cow::Owned(value.into())))
        }
    )*};
}

impl<'a> Visitor<'a> for Opener {
    type Value = Json<'a>;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("any JSON value")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut map: A) -> Result<Json<'a>, A::Error> {
        let mut fields = Fields::new();
        while let Some(key) = map.next_key::<Text>()? {
            let value = match self.depth.checked_sub(1).filter(|_| ALWAYS_NEEDED.contains(&key.as_str())) {
                Some(depth) => map.next_value_seed(Self { depth })?,
                None => map.next_value()?,
            };
            fields.insert(key, value);
        }
        Ok(Json::Map(fields))
    }

    fn visit_seq<A: SeqAccess<'a>>(self, mut list: A) -> Result<Json<'a>, A::Error> {
        std::iter::from_fn(|| list.next_element().transpose()).collect::<Result<_, _>>().map(Json::List)
    }

    fn visit_unit<E>(self) -> Result<Json<'a>, E> {
        Ok(Json::Parsed(Cow::Owned(Value::Null)))
    }

    visit_scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn replacing_one_value_keeps_the_text_of_the_others() {
        let text = r#"{"a":[1.10,{"b":0}],"n":123456789012345678901234567890,"spec":"\n"}"#;
        let mut object = Json::object(&mut serde_json::Deserializer::from_str(text)).unwrap().unwrap();
        *object.find_mut(&["a", "1", "b"]).unwrap() = Json::Parsed(Cow::Owned("x".into()));
        assert_eq!(serde_json::to_string(&object).unwrap(), text.replace(":0", r#":"x""#));
        assert_eq!(object.find(&["a", "0"]).unwrap().text(), "1.10");
        assert!(object.find(&["a", "2"]).is_none());
        assert!(object.find(&["n", "b"]).is_none());
    }
}
