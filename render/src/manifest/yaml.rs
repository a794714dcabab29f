//! YAML documents as JSON values, with anchors and merge keys resolved.

use std::{
    collections::HashMap,
    panic::{self, AssertUnwindSafe},
    sync::Once,
};

use libyaml_safer::{Event, EventData, Parser, ScalarStyle};
use serde_json::{Map, Value};

use super::{Malformed, line_breaks, scalar};

/// What anchors and aliases may add to the input, with each value counted as [`VALUE_BYTES`].
pub const MAX_ALIAS_BYTES: usize = 64 << 20;
const VALUE_BYTES: usize = 128;

/// Just under the limit of the JSON parser that the policy's core reads with.
const MAX_DEPTH: usize = 120;

/// Each document with the line that it starts on.
pub fn documents(text: &str, alias_bytes_left: &mut usize) -> Result<Vec<(u64, Value)>, Malformed> {
    // The parser refuses these too, but does not say where.
    if let Some((before, _)) = text.split_once(is_forbidden) {
        return Err(Malformed {
            line: 1 + line_breaks(before),
            cause: "control characters are not allowed".to_owned(),
        });
    }
    // kubectl ends every line, so a block that ends the file has its line break.
    let text = [text, if text.ends_with('\n') { "" } else { "\n" }].concat();
    let mut parser = Parser::new();
    parser.set_input(text.as_bytes());
    let mut builder = Builder { text: &text, parser, line: 1, anchors: HashMap::new(), alias_bytes_left };
    let mut documents = Vec::new();
    loop {
        match builder.next()? {
            EventData::StreamEnd => return Ok(documents),
            EventData::DocumentStart { .. } => {
                builder.anchors.clear();
                let first = builder.next()?;
                documents.push((builder.line, builder.value(first, 0)?));
            }
            _ => {}
        }
    }
}

fn is_forbidden(character: char) -> bool {
    (character.is_control() && !"\t\n\r\u{85}".contains(character)) || "\u{fffe}\u{ffff}".contains(character)
}

/// What looks like a space and is none, on the faulty line or the one before it.
fn unseen_suspect(text: &str, faulty_line: u64) -> Option<String> {
    let mut nearby = (1..=faulty_line).zip(text.lines()).skip_while(|(line, _)| line + 1 < faulty_line);
    nearby.find_map(|(line, text)| {
        let tab = text.trim_start_matches(' ').starts_with('\t').then_some("is indented with a tab");
        let suspect = tab.or(text.contains('\u{a0}').then_some("has a no-break space"))?;
        Some(format!("; line {line} {suspect}, where YAML takes only plain spaces"))
    })
}

/// libyaml-safer 0.3 panics on a tag that a comma follows, as in `[!a, b]`. That gives `None`.
fn parse_quietly(parser: &mut Parser<&[u8]>) -> Option<Result<Event, libyaml_safer::Error>> {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            if !info.location().is_some_and(|location| location.file().contains("libyaml-safer")) {
                report(info);
            }
        }));
    });
    panic::catch_unwind(AssertUnwindSafe(|| parser.parse())).ok()
}

struct Builder<'a> {
    text: &'a str,
    parser: Parser<&'a [u8]>,
    line: u64,
    anchors: HashMap<String, Value>,
    alias_bytes_left: &'a mut usize,
}

impl Builder<'_> {
    fn next(&mut self) -> Result<EventData, Malformed> {
        let parsed = parse_quietly(&mut self.parser);
        let event = parsed.ok_or_else(|| self.fault("a tag has no value; quote a value that starts with !"))?.map_err(
            |error| {
                let line = error.problem_mark().map_or(self.line, |mark| mark.line + 1);
                let context = error.context().zip(error.context_mark());
                let context = context.map(|(context, mark)| format!(" ({context} from line {})", mark.line + 1));
                let suspect = unseen_suspect(self.text, line).unwrap_or_default();
                Malformed { line, cause: [error.problem(), &context.unwrap_or_default(), &suspect].concat() }
            },
        )?;
        self.line = event.start_mark.line + 1;
        Ok(event.data)
    }

    fn value(&mut self, event: EventData, depth: usize) -> Result<Value, Malformed> {
        self.check_depth(depth)?;
        let (anchor, value) = match event {
            EventData::Scalar { anchor, tag, value, style, .. } => {
                let value = scalar::resolve(value, tag.as_deref(), style == ScalarStyle::Plain);
                (anchor, value.map_err(|cause| self.fault(cause))?)
            }
            EventData::SequenceStart { anchor, .. } => (anchor, self.sequence(depth + 1)?),
            EventData::MappingStart { anchor, .. } => (anchor, self.mapping(depth + 1)?),
            EventData::Alias { anchor } => {
                let unknown = || self.fault("an alias has no anchor before it; quote a value that starts with *");
                let value = self.anchors.get(&anchor).ok_or_else(unknown)?.clone();
                self.pay_for_copy(&value, depth)?;
                return Ok(value);
            }
            _ => return Err(self.fault("a value is missing")),
        };
        if let Some(anchor) = anchor {
            self.pay_for_copy(&value, depth)?;
            self.anchors.insert(anchor, value.clone());
        }
        Ok(value)
    }

    fn sequence(&mut self, depth: usize) -> Result<Value, Malformed> {
        let mut items = Vec::new();
        loop {
            match self.next()? {
                EventData::SequenceEnd => return Ok(items.into()),
                event => items.push(self.value(event, depth)?),
            }
        }
    }

    /// As in kubectl, a later key replaces an earlier one, be it written out or merged in.
    fn mapping(&mut self, depth: usize) -> Result<Value, Malformed> {
        let mut fields = Map::new();
        loop {
            let key = match self.next()? {
                EventData::MappingEnd => return Ok(fields.into()),
                EventData::Scalar { value, plain_implicit: true, .. } if value == "<<" => None,
                event => Some(scalar::key(self.value(event, depth)?).map_err(|cause| self.fault(cause))?),
            };
            let event = self.next()?;
            match (key, self.value(event, depth)?) {
                (Some(key), value) => _ = fields.insert(key, value),
                (None, Value::Array(maps)) => {
                    maps.into_iter().rev().try_for_each(|map| self.merge(map, &mut fields))?
                }
                (None, map) => self.merge(map, &mut fields)?,
            }
        }
    }

    fn merge(&self, map: Value, fields: &mut Map<String, Value>) -> Result<(), Malformed> {
        let Value::Object(merged) = map else { return Err(self.fault("<< takes a map or a list of maps")) };
        fields.extend(merged);
        Ok(())
    }

    fn pay_for_copy(&mut self, value: &Value, depth: usize) -> Result<(), Malformed> {
        self.check_depth(depth)?;
        let mut bytes = VALUE_BYTES + value.as_str().map_or(0, str::len);
        for item in value.as_array().into_iter().flatten() {
            self.pay_for_copy(item, depth + 1)?;
        }
        for (key, field) in value.as_object().into_iter().flatten() {
            bytes += key.len();
            self.pay_for_copy(field, depth + 1)?;
        }
        let too_much = || self.fault(&format!("aliases expand past the limit of {} MiB", MAX_ALIAS_BYTES >> 20));
        *self.alias_bytes_left = self.alias_bytes_left.checked_sub(bytes).ok_or_else(too_much)?;
        Ok(())
    }

    fn check_depth(&self, depth: usize) -> Result<(), Malformed> {
        if depth > MAX_DEPTH {
            Err(self.fault(&format!("values nest deeper than the limit of {MAX_DEPTH}")))
        } else {
            Ok(())
        }
    }

    fn fault(&self, cause: &str) -> Malformed {
        Malformed { line: self.line, cause: cause.to_owned() }
    }
}
