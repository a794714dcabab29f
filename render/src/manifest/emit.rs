//! Objects as YAML that means the same under YAML 1.1 and 1.2.

use std::{borrow::Borrow, io::Write};

use anyhow::Result;
use libyaml_safer::{Emitter, Encoding, Event, MappingStyle, ScalarStyle, SequenceStyle};
use serde_json::Value;

use super::scalar;

/// One document for each object.
pub fn to_yaml<'a>(objects: impl IntoIterator<Item = &'a Value>) -> Result<String> {
    let mut output = Vec::new();
    write_yaml(objects, &mut output)?;
    Ok(String::from_utf8(output)?)
}

/// The same, written as the objects come.
pub fn write_yaml(objects: impl IntoIterator<Item = impl Borrow<Value>>, output: &mut dyn Write) -> Result<()> {
    let mut emitter = Emitter::new();
    emitter.set_output(output);
    emitter.set_unicode(true);
    emitter.set_width(-1);
    emitter.emit(Event::stream_start(Encoding::Utf8))?;
    for object in objects {
        emitter.emit(Event::document_start(None, &[], false))?;
        emit(object.borrow(), &mut emitter)?;
        emitter.emit(Event::document_end(true))?;
    }
    Ok(emitter.emit(Event::stream_end())?)
}

fn emit(value: &Value, emitter: &mut Emitter) -> Result<(), libyaml_safer::Error> {
    match value {
        Value::String(value) => emitter.emit(text(value)),
        Value::Array(items) => {
            emitter.emit(Event::sequence_start(None, None, true, SequenceStyle::Block))?;
            items.iter().try_for_each(|item| emit(item, emitter))?;
            emitter.emit(Event::sequence_end())
        }
        Value::Object(fields) => {
            emitter.emit(Event::mapping_start(None, None, true, MappingStyle::Block))?;
            for (key, field) in fields {
                emitter.emit(text(key))?;
                emit(field, emitter)?;
            }
            emitter.emit(Event::mapping_end())
        }
        _ => emitter.emit(Event::scalar(None, None, &value.to_string(), true, false, ScalarStyle::Plain)),
    }
}

/// The emitter adds quotes where the syntax needs them. These are the ones that the meaning needs.
fn text(text: &str) -> Event {
    let is_tame = text.chars().all(|character| {
        character == '\n' || character == ' ' || !(character.is_control() || character.is_whitespace())
    });
    // Whatever starts otherwise may be a number, a date or a merge key to some reader.
    let starts_as_text = text.starts_with(|first: char| first.is_alphabetic() || first == '/');
    let style = match text.trim_end_matches('\n') {
        // A block that keeps blank lines at its end would depend on what follows it.
        body if is_tame && text.contains('\n') && !body.is_empty() && text.len() - body.len() <= 1 => {
            ScalarStyle::Literal
        }
        body if is_tame && body == text && starts_as_text && scalar::non_text(text) == Ok(None) => ScalarStyle::Plain,
        _ => ScalarStyle::DoubleQuoted,
    };
    Event::scalar(None, None, text, true, true, style)
}
