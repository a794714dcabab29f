//! What a YAML scalar means to kubectl, which follows YAML 1.1: `0440` is 288 and `on` is true.

use serde_json::{Number, Value};

use crate::go_base64;

/// A scalar's value. `is_plain` says that it has no quotes and is no block.
pub fn resolve(text: String, tag: Option<&str>, is_plain: bool) -> Result<Value, &'static str> {
    let fits: fn(&Value) -> bool = match tag.map(|tag| tag.strip_prefix("tag:yaml.org,2002:")) {
        None if is_plain => |_| true,
        Some(Some("null")) => Value::is_null,
        Some(Some("bool")) => Value::is_boolean,
        Some(Some("int")) => |value| value.is_i64() || value.is_u64(),
        Some(Some("float")) => Value::is_number,
        Some(Some("binary")) => {
            let bytes = go_base64::decode(&text).ok_or("a !!binary value is not base64")?;
            return String::from_utf8(bytes).map(Value::String).map_err(|_| "a !!binary value is not text");
        }
        _ => return Ok(Value::String(text)),
    };
    Some(non_text(&text)?.unwrap_or(Value::String(text))).filter(fits).ok_or("a value does not fit its tag")
}

/// The value of a plain scalar, unless it is text.
pub fn non_text(text: &str) -> Result<Option<Value>, &'static str> {
    Ok(match text {
        "" | "~" | "null" | "Null" | "NULL" => Some(Value::Null),
        "y" | "Y" | "yes" | "Yes" | "YES" | "true" | "True" | "TRUE" | "on" | "On" | "ON" => Some(true.into()),
        "n" | "N" | "no" | "No" | "NO" | "false" | "False" | "FALSE" | "off" | "Off" | "OFF" => Some(false.into()),
        ".nan" | ".NaN" | ".NAN" | ".inf" | ".Inf" | ".INF" | "+.inf" | "+.Inf" | "+.INF" | "-.inf" | "-.Inf"
        | "-.INF" => {
            return Err("JSON has no infinity and no NaN; quote the value");
        }
        // Here Go takes an underscore only between two digits.
        _ if text.starts_with('.') => {
            let is_digit = |character: char| character.is_ascii_digit();
            let mut pairs = text.split('_').zip(text.split('_').skip(1));
            float(&text.replace('_', ""))
                .filter(|_| pairs.all(|(left, right)| left.ends_with(is_digit) && right.starts_with(is_digit)))
        }
        _ if text.starts_with(|first: char| first.is_ascii_digit() || "+-".contains(first)) => {
            let digits = text.replace('_', "");
            // kubectl takes a sign after `0b` too.
            let signed_binary = || i64::from_str_radix(digits.strip_prefix("0b")?, 2).ok().map(Value::from);
            integer(&digits).or_else(|| float(&digits)).or_else(signed_binary)
        }
        _ => None,
    })
}

/// A map key as JSON has it.
pub fn key(value: Value) -> Result<String, &'static str> {
    match value {
        Value::String(text) => Ok(text),
        Value::Bool(flag) => Ok(flag.to_string()),
        Value::Number(number) if number.is_i64() => Ok(number.to_string()),
        Value::Number(number) if number.is_f64() => Ok(float_key(number.as_f64().unwrap_or_default() as f32)),
        _ => Err("a map key must be text; quote it"),
    }
}

/// Go's shortest `%g`.
fn float_key(number: f32) -> String {
    let scientific = format!("{number:e}");
    match scientific.split_once('e').and_then(|(digits, exponent)| Some((digits, exponent.parse::<i32>().ok()?))) {
        Some((digits, exponent)) if !(-4..6).contains(&exponent) => format!("{digits}e{exponent:+03}"),
        _ => number.to_string(),
    }
}

fn integer(text: &str) -> Option<Value> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text).to_ascii_lowercase();
    let prefixes = [("0x", 16), ("0o", 8), ("0b", 2), ("0", 8), ("", 10)];
    let (digits, radix) = prefixes.into_iter().find_map(|(prefix, radix)| {
        Some((unsigned.strip_prefix(prefix).filter(|digits| !digits.is_empty())?, radix))
    })?;
    let magnitude = u64::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'))?;
    match text.as_bytes().first() {
        Some(b'-') => i64::try_from(-i128::from(magnitude)).ok().map(Value::from),
        Some(b'+') => i64::try_from(magnitude).ok().map(Value::from),
        _ => Some(magnitude.into()),
    }
}

/// Rust also reads `inf` and `nan`, which no JSON number can hold.
fn float(text: &str) -> Option<Value> {
    Number::from_f64(text.parse().ok()?).map(Value::Number)
}
