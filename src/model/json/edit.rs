//! Changing JSON, and writing it out. Only the maps and lists on the way to a change are opened and copied.

use std::rc::Rc;

use serde::Serialize;

use super::{Fields, Json, string::push_quoted};

impl<'a> Json<'a> {
    pub fn of(value: &(impl Serialize + ?Sized)) -> Self {
        Self::Written(serde_json::to_string(value).unwrap_or_default().into())
    }

    /// Sets a field of a map, or with `None` removes it.
    pub fn set(&mut self, name: &'a str, value: Option<Self>) {
        let Some(fields) = self.fields_mut() else { return };
        match (fields.get_mut(name), value) {
            (Some(field), Some(value)) => *field = value,
            (None, Some(value)) => fields.push(name.into(), value),
            (_, None) => fields.retain(|key, _| key != name),
        }
    }

    /// A field of a map, made `null` if it was absent.
    pub fn field(&mut self, name: &'a str) -> Option<&mut Self> {
        let fields = self.fields_mut()?;
        if !fields.has(name) {
            fields.push(name.into(), Self::NULL);
        }
        fields.get_mut(name)
    }

    /// The place at `path`, which must exist.
    pub fn find_mut(&mut self, path: &[impl AsRef<str>]) -> Option<&mut Self> {
        let Some((step, rest)) = path.split_first() else { return Some(self) };
        match self.open_in_place() {
            Self::Map(fields) => Rc::make_mut(fields).get_mut(step.as_ref())?.find_mut(rest),
            Self::List(items) => Rc::make_mut(items).get_mut(step.as_ref().parse::<usize>().ok()?)?.find_mut(rest),
            _ => None,
        }
    }

    pub fn items_mut(&mut self) -> Option<&mut Vec<Self>> {
        if let Self::List(items) = self.open_in_place() { Some(Rc::make_mut(items)) } else { None }
    }

    /// `null` becomes an empty map.
    fn fields_mut(&mut self) -> Option<&mut Fields<'a>> {
        if self.is_null() {
            *self = Self::Map(Rc::default());
        }
        if let Self::Map(fields) = self.open_in_place() { Some(Rc::make_mut(fields)) } else { None }
    }

    fn open_in_place(&mut self) -> &mut Self {
        if let Some(opened) = self.opened() {
            *self = opened;
        }
        self
    }

    /// About the length of [`Json::to_json`], without writing it. For a string, at least the length of its text.
    pub fn length(&self) -> usize {
        match self {
            Self::Map(fields) => {
                fields.iter().fold(2, |sum, (key, value)| sum + key.len() + r#""":,"#.len() + value.length())
            }
            Self::List(items) => items.iter().fold(2, |sum, item| sum + item.length() + ",".len()),
            _ => self.unopened().map_or(0, str::len),
        }
    }

    pub fn to_json(&self) -> String {
        let mut json = String::with_capacity(self.length());
        self.push_to(&mut json);
        json
    }

    fn push_to(&self, json: &mut String) {
        match self {
            Self::Map(fields) => {
                json.push('{');
                for (index, (key, value)) in fields.iter().enumerate() {
                    json.extend((index > 0).then_some(','));
                    push_quoted(json, key);
                    json.push(':');
                    value.push_to(json);
                }
                json.push('}');
            }
            Self::List(items) => {
                json.push('[');
                for (index, item) in items.iter().enumerate() {
                    json.extend((index > 0).then_some(','));
                    item.push_to(json);
                }
                json.push(']');
            }
            _ => json.push_str(self.unopened().unwrap_or_default()),
        }
    }
}
