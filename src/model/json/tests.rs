//! serde_json is the peer: whatever it writes must read the same here, wherever a block happens to end.

use fastrand::Rng;
use rstest::rstest;
use serde_json::json;

use super::*;

const SEEDS: u64 = 1000;

fn awkward_text(random: &mut Rng) -> String {
    let pieces =
        ["\\", "\\", "\\\\\\", "\"", "{", "}", "[", "]", ",", ":", "\n", "\r", "\t", "é", "😀", "n", "plain text "];
    let length = if random.bool() { random.usize(..4) } else { random.usize(..50) };
    let text: String = (0..length).map(|_| pieces[random.usize(..pieces.len())]).collect();
    if random.u8(..10) == 0 { text + "\u{0}\u{8}" } else { text }
}

fn any_value(random: &mut Rng, depth: u8) -> Value {
    match random.u8(..if depth == 0 { 3 } else { 7 }) {
        0 => [json!(null), json!(true), json!(false), json!(0), json!(-1.5e300), json!(u64::MAX)][random.usize(..6)]
            .clone(),
        1 | 2 => awkward_text(random).into(),
        3 | 4 => (0..random.usize(..4)).map(|_| any_value(random, depth - 1)).collect(),
        _ => any_map(random, depth),
    }
}

fn any_map(random: &mut Rng, depth: u8) -> Value {
    (0..random.usize(..4)).map(|_| (awkward_text(random), any_value(random, depth - 1))).collect()
}

/// Each seed's map, compact or indented.
fn documents() -> impl Iterator<Item = (Value, String)> {
    (0..SEEDS).map(|seed| {
        let value = any_map(&mut Rng::with_seed(seed), 4);
        let text = if seed % 2 == 0 { format!("{value}") } else { format!(" {value:#}\r\n") };
        (value, text)
    })
}

fn open(text: &str) -> Option<Json<'_>> {
    Json::open_map(text.as_bytes(), Needed::TOP_LEVEL)
}

/// Opens all of it, and checks it on the way.
fn read<'a>(json: &Json<'a>, expected: &Value) -> Json<'a> {
    match expected {
        Value::Object(fields) => {
            assert_eq!(Vec::from_iter(json.clone().into_fields().keys()), Vec::from_iter(fields.keys()), "{json:?}");
            let mut opened = Fields::default();
            fields.iter().for_each(|(key, value)| opened.push(key.clone().into(), read(&json.get(key), value)));
            Json::Map(opened.into())
        }
        Value::Array(items) => {
            let own = json.clone().into_items();
            assert_eq!(own.len(), items.len(), "{json:?}");
            Json::List(Vec::from_iter(own.iter().zip(items).map(|(own, item)| read(own, item))).into())
        }
        _ => {
            let found = (json.as_str(), json.as_u64(), json.is_null(), json.is_true());
            assert_eq!(
                found,
                (expected.as_str().map(Cow::from), expected.as_u64(), expected.is_null(), expected == true)
            );
            json.clone()
        }
    }
}

#[test]
fn every_value_is_found_and_written_out_again() {
    for (value, text) in documents() {
        let json = open(&text).unwrap();
        let opened = read(&json, &value);
        assert_eq!(opened.to_json(), value.to_string());
        assert_eq!(json.to_value().unwrap(), value);
        assert!(json == opened, "{text}");
    }
}

#[test]
fn a_map_that_is_cut_short_does_not_open() {
    for (_, text) in documents().take(100) {
        let text = text.trim_end().as_bytes();
        for length in 0..text.len() {
            assert!(Json::open_map(&text[..length], Needed::TOP_LEVEL).is_none(), "{length} of {text:?}");
        }
    }
}

#[test]
fn damaged_text_gives_nothing_but_parts_of_itself() {
    for (seed, (_, text)) in (0..).zip(documents()) {
        let (mut random, mut bytes) = (Rng::with_seed(seed), text.into_bytes());
        let place = random.usize(..bytes.len());
        bytes[place] = random.choice(*b"\\\"{}[],: x").unwrap();
        for (_, value) in Json::open_map(&bytes, Needed::TOP_LEVEL).map(Json::into_fields).unwrap_or_default().iter() {
            let text = value.to_json();
            assert!(str::from_utf8(&bytes).unwrap().contains(&text) && value.text().len() <= text.len());
            assert!(value.clone().into_items().len() + value.clone().into_fields().keys().count() < text.len());
        }
    }
}

#[rstest]
#[case::another_writers_escapes(r#""\/\u00e9\ud83d\ude00\n""#, Some("/é😀\n"))]
#[case::no_such_escape(r#""\x""#, None)]
#[case::half_a_pair(r#""\ud83d""#, None)]
#[case::no_string("17", None)]
fn rarer_strings(#[case] json: &str, #[case] text: Option<&str>) {
    assert_eq!(Json::Unparsed(json).as_str().as_deref(), text);
}

#[test]
fn texts_differ_wherever_their_one_difference_is() {
    let text = format!("\"{}\"", "a".repeat(100));
    for place in 1..=100 {
        let mut other = text.clone();
        other.replace_range(place..=place, "b");
        assert_ne!(Json::Unparsed(&text), Json::Unparsed(&other));
    }
    assert_ne!(Json::Unparsed(&"1".repeat(32)), Json::Unparsed(&"1".repeat(64)));
}

#[test]
fn replacing_one_value_keeps_the_text_of_the_others_and_of_a_clone() {
    let text = r#"{"a":[1.10,{"b":0}],"n":123456789012345678901234567890,"spec":"\n"}"#;
    let original = open(text).unwrap();
    let mut object = original.clone();
    *object.find_mut(&["a", "1", "b"]).unwrap() = Json::of("x");
    assert_eq!(object.to_json(), text.replace(":0", r#":"x""#));
    assert_eq!(original.to_json(), text);
    assert_ne!(object, original);
    assert_eq!(object.find(&["a", "0"]).unwrap().text(), "1.10");
    assert!(object.find(&["a", "2"]).is_none());
    assert!(object.find(&["n", "b"]).is_none());
}
