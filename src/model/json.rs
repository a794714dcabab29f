//! JSON that is opened only along the paths that restamp needs.
//!
//! The rest stays the text that it arrived as, which is quick and cannot lose an unknown field.

mod block;
mod edit;
mod fields;
mod scanner;
mod string;
#[cfg(test)]
mod tests;

use std::{borrow::Cow, rc::Rc};

use serde_json::Value;

pub use self::fields::Fields;
use self::{scanner::Scanner, string::unquoted};

/// A clone shares everything, until one of the two is changed.
#[derive(Clone, Debug)]
pub enum Json<'a> {
    Unparsed(&'a str),
    Map(Rc<Fields<'a>>),
    List(Rc<Vec<Json<'a>>>),
    /// The JSON text of a value that restamp has put in, which is never opened.
    Written(Rc<String>),
}

/// The keys on the way to what is sure to be read. They are opened in one pass; later each would take another.
#[derive(Clone, Copy)]
pub struct Needed {
    pub keys: &'static [&'static str],
    /// How many levels of maps and lists are opened at most.
    pub levels: u8,
}

impl Needed {
    pub const TOP_LEVEL: Self = Self { keys: &[], levels: 1 };
}

impl<'a> Json<'a> {
    pub const NULL: Self = Self::Unparsed("null");

    /// `None` unless the text starts with a whole map. What is not opened is not checked.
    pub fn open_map(text: &'a [u8], needed: Needed) -> Option<Self> {
        Self::scan(&mut Scanner::new(str::from_utf8(text).ok()?), needed).filter(Self::is_map)
    }

    pub fn open(self, needed: Needed) -> Self {
        let Self::Unparsed(text) = self else { return self };
        Self::scan(&mut Scanner::new(text), needed).unwrap_or(self)
    }

    fn scan(scanner: &mut Scanner<'a>, Needed { keys, levels }: Needed) -> Option<Self> {
        if levels > 0 && scanner.take(b'{') {
            let mut fields = Fields::with_room();
            while !scanner.take(b'}') {
                let key = unquoted(scanner.key()?)?;
                let levels = if keys.contains(&&*key) { levels - 1 } else { 0 };
                fields.push(key, Self::scan(scanner, Needed { keys, levels })?);
                scanner.take(b',');
            }
            Some(Self::Map(fields.into()))
        } else if levels > 0 && scanner.take(b'[') {
            let mut items = Vec::new();
            while !scanner.take(b']') {
                items.push(Self::scan(scanner, Needed { keys, levels: levels - 1 })?);
                scanner.take(b',');
            }
            Some(Self::List(items.into()))
        } else {
            scanner.value().map(Self::Unparsed)
        }
    }

    /// `None` unless it is a map or a list that is still to be opened.
    fn opened(&self) -> Option<Self> {
        match self {
            Self::Unparsed(text) if self.is_map() || self.is_list() => {
                Self::scan(&mut Scanner::new(text), Needed::TOP_LEVEL)
            }
            _ => None,
        }
    }

    fn unopened(&self) -> Option<&str> {
        match self {
            Self::Unparsed(text) => Some(text),
            Self::Written(text) => Some(text),
            Self::Map(_) | Self::List(_) => None,
        }
    }

    pub fn is_null(&self) -> bool {
        self.starts_with(b'n')
    }

    pub fn is_true(&self) -> bool {
        self.starts_with(b't')
    }

    pub fn is_map(&self) -> bool {
        matches!(self, Self::Map(_)) || self.starts_with(b'{')
    }

    pub fn is_list(&self) -> bool {
        matches!(self, Self::List(_)) || self.starts_with(b'[')
    }

    fn starts_with(&self, byte: u8) -> bool {
        self.unopened().is_some_and(|text| text.as_bytes().first() == Some(&byte))
    }

    /// The value at `path`, if there is one.
    pub fn find(&self, path: &[impl AsRef<str>]) -> Option<Self> {
        let Some((step, rest)) = path.split_first() else { return Some(self.clone()) };
        match self {
            Self::Map(fields) => fields.get(step.as_ref())?.find(rest),
            Self::List(items) => items.get(step.as_ref().parse::<usize>().ok()?)?.find(rest),
            Self::Unparsed(text) if self.is_map() => Self::Unparsed(field_in(text, step.as_ref())?).find(rest),
            _ => self.opened()?.find(path),
        }
    }

    /// A field of a map, or `null`.
    pub fn get(&self, name: &str) -> Self {
        self.find(&[name]).unwrap_or(Self::NULL)
    }

    /// The string at `path`, if there is one.
    pub fn text_at(&self, path: &[&str]) -> Option<String> {
        self.find(path)?.as_string()
    }

    /// The value at `path`, or `null`.
    pub fn value_at(&self, path: &[&str]) -> Value {
        self.find(path).and_then(|json| json.to_value().ok()).unwrap_or_default()
    }

    pub fn as_str(&self) -> Option<Cow<'a, str>> {
        match self {
            Self::Unparsed(text) => unquoted(text),
            _ => Some(unquoted(self.unopened()?)?.into_owned().into()),
        }
    }

    pub fn as_string(&self) -> Option<String> {
        self.as_str().map(Cow::into_owned)
    }

    pub fn as_u64(&self) -> Option<u64> {
        self.unopened()?.parse().ok()
    }

    /// A string's text. Another type gives its JSON, so that an unquoted `true` reads as `"true"`.
    pub fn text(&self) -> String {
        self.as_string().unwrap_or_else(|| self.to_json())
    }

    pub fn to_value(&self) -> serde_json::Result<Value> {
        serde_json::from_str(&self.unopened().map_or_else(|| self.to_json().into(), Cow::Borrowed))
    }

    /// The fields of a map, and none for anything else.
    pub fn into_fields(self) -> Rc<Fields<'a>> {
        if let Self::Map(fields) = self.opened().unwrap_or(self) { fields } else { Rc::default() }
    }

    /// The items of a list, and none for anything else.
    pub fn into_items(self) -> Rc<Vec<Self>> {
        if let Self::List(items) = self.opened().unwrap_or(self) { items } else { Rc::default() }
    }
}

/// Finds one field without opening the map.
fn field_in<'a>(map: &'a str, name: &str) -> Option<&'a str> {
    let mut scanner = Scanner::new(map);
    while scanner.take(b'{') || scanner.take(b',') {
        let (key, value) = (scanner.key()?, scanner.value()?);
        if unquoted(key)? == name {
            return Some(value);
        }
    }
    None
}

/// Whether both are spelled alike. One value in two spellings, or with its keys in two orders, differs.
impl PartialEq for Json<'_> {
    fn eq(&self, other: &Self) -> bool {
        match (self, other, self.unopened(), other.unopened()) {
            (.., Some(own), Some(other)) => block::is_same(own, other),
            (.., Some(_), None) => self.opened().is_some_and(|opened| opened == *other),
            (.., None, Some(_)) => other == self,
            (Self::Map(own), Self::Map(other), ..) => Rc::ptr_eq(own, other) || own == other,
            (Self::List(own), Self::List(other), ..) => Rc::ptr_eq(own, other) || own == other,
            _ => false,
        }
    }
}
