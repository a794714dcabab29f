//! A file's documents. As in kubectl, the file is cut into sections by lines before any is parsed.

use serde_json::value::RawValue;

use super::{Malformed, Sink, json, line_breaks, yaml};

const BYTE_ORDER_MARK: char = '\u{feff}';

/// Line breaks to YAML, and text to JSON.
const YAML_BREAKS: [char; 3] = ['\u{85}', '\u{2028}', '\u{2029}'];

pub fn documents(bytes: &[u8], alias_bytes_left: &mut usize, sink: &mut Sink) -> Result<(), Malformed> {
    let (text, _, is_damaged) = encoding_rs::UTF_8.decode(bytes);
    if is_damaged {
        let before = text.split(char::REPLACEMENT_CHARACTER).next().unwrap_or_default();
        return Err(Malformed::at(1 + line_breaks(before), "the text is not valid UTF-8"));
    }
    let (mut start, mut end, mut first_line) = (0, 0, 1);
    let mut follows_directive = false;
    for (number, line) in (1..).zip(text.split_inclusive('\n')) {
        // `cat` leaves each file's mark where that file began.
        let unmarked = line.trim_start_matches(BYTE_ORDER_MARK);
        let separates = is_separator(unmarked) && !follows_directive;
        if separates || unmarked.len() < line.len() {
            section(&text[start..end], first_line, alias_bytes_left, sink)?;
            start = end + line.len() - if separates { 0 } else { unmarked.len() };
            first_line = number + u64::from(separates);
        }
        follows_directive = unmarked.starts_with('%');
        end += line.len();
    }
    section(&text[start..], first_line, alias_bytes_left, sink)
}

fn is_separator(line: &str) -> bool {
    line.strip_prefix("---").map(str::trim).is_some_and(|rest| rest.is_empty() || rest.starts_with('#'))
}

/// JSON objects for as long as they come, and then YAML, which may open with a brace too.
fn section(mut text: &str, mut line: u64, alias_bytes_left: &mut usize, sink: &mut Sink) -> Result<(), Malformed> {
    // Past the first section kubectl reads JSON as YAML.
    let reads_json = line == 1 || !text.contains(YAML_BREAKS);
    loop {
        let rest = text.trim_start_matches(|first: char| first.is_ascii_whitespace() || first == BYTE_ORDER_MARK);
        if rest.is_empty() {
            return Ok(());
        }
        if !(reads_json && rest.starts_with('{')) {
            return yaml::documents(text, line, alias_bytes_left, sink);
        }
        let start = line + line_breaks(&text[..text.len() - rest.len()]);
        match serde_json::Deserializer::from_str(rest).into_iter::<&RawValue>().next().expect("a value, after a brace")
        {
            Ok(object) => {
                sink(start, object.get())?;
                (text, line) = (&rest[object.get().len()..], start + line_breaks(object.get()));
            }
            Err(error) => {
                let mut is_yaml = false;
                let read = yaml::documents(text, line, alias_bytes_left, &mut |line, document| {
                    is_yaml = true;
                    sink(line, document)
                });
                let cause = format!("{} at column {}", json::cause(&error), error.column());
                let as_json = Malformed::at(start + error.line() as u64 - 1, cause);
                return read.map_err(|as_yaml| if is_yaml { as_yaml } else { as_json });
            }
        }
    }
}
