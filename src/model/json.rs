//! Reading and editing JSON of any shape. Custom resources arrive unvalidated, so no shape may panic.

use std::{borrow::Cow, sync::LazyLock};

use serde::{Deserialize, Deserializer, de::DeserializeOwned};
use serde_json::{Map, Value, value::RawValue};

pub type Fields = Map<String, Value>;

pub trait ValueExt {
    /// The value under these keys, or `null`.
    fn at(&self, path: &[&str]) -> &Value;

    /// The string under these keys, unless it is empty.
    fn text_at(&self, path: &[&str]) -> Option<&str>;

    /// A string's text. Another type gives its JSON, so that an unquoted `true` reads as `"true"`.
    fn text(&self) -> Cow<'_, str>;

    /// The fields of a map, and none for anything else.
    fn fields(&self) -> &Fields;

    /// The items of a list, and none for anything else.
    fn items(&self) -> &[Value];

    /// Sets the field under these keys, or with `None` removes it. A parent that is absent becomes a map, and one of
    /// another type is left alone.
    fn set(&mut self, path: &[&str], value: Option<Value>);
}

impl ValueExt for Value {
    fn at(&self, path: &[&str]) -> &Value {
        path.iter().try_fold(self, |value, key| value.get(key)).unwrap_or(&Value::Null)
    }

    fn text_at(&self, path: &[&str]) -> Option<&str> {
        self.at(path).as_str().filter(|text| !text.is_empty())
    }

    fn text(&self) -> Cow<'_, str> {
        self.as_str().map_or_else(|| self.to_string().into(), Cow::Borrowed)
    }

    fn fields(&self) -> &Fields {
        static NONE: LazyLock<Fields> = LazyLock::new(Map::new);
        self.as_object().unwrap_or(&NONE)
    }

    fn items(&self) -> &[Value] {
        self.as_array().map_or(&[], Vec::as_slice)
    }

    fn set(&mut self, path: &[&str], value: Option<Value>) {
        if self.is_null() {
            *self = Map::new().into();
        }
        let Some(fields) = self.as_object_mut() else { return };
        match (path, value) {
            ([], _) => {}
            ([key], Some(value)) => _ = fields.insert((*key).to_owned(), value),
            ([key], None) => _ = fields.remove(*key),
            ([key, rest @ ..], value) => fields.entry(*key).or_insert(Value::Null).set(rest, value),
        }
    }
}

/// A damaged field must not cost the rest of a record.
pub fn if_understood<'de, D: Deserializer<'de>, T: DeserializeOwned + Default>(deserializer: D) -> Result<T, D::Error> {
    Box::<RawValue>::deserialize(deserializer).map(|raw| serde_json::from_str(raw.get()).unwrap_or_default())
}
