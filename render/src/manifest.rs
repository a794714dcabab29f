//! Manifests, read as kubectl reads them and written so that it reads them back the same.

mod emit;
mod scalar;
mod yaml;

use std::{
    fmt,
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, bail};
pub use emit::to_yaml;
use serde_json::Value;

/// The most that one run reads. It is all held in memory.
const MAX_INPUT_BYTES: usize = 64 << 20;

/// The files that kubectl takes from a folder.
const EXTENSIONS: [&str; 3] = ["json", "yaml", "yml"];

/// Where a document starts.
#[derive(Clone, Debug)]
pub struct Origin {
    file: String,
    line: u64,
}

impl fmt::Display for Origin {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}:{}", self.file, self.line)
    }
}

/// One Kubernetes object.
#[derive(Clone, Debug)]
pub struct Manifest {
    /// Where it was read.
    pub origin: Origin,
    /// The object.
    pub object: Value,
}

impl Manifest {
    /// The API group, which is empty for the core group.
    pub fn group(&self) -> &str {
        self.text("/apiVersion").split_once('/').map_or("", |(group, _)| group)
    }

    /// The object's kind.
    pub fn kind(&self) -> &str {
        self.text("/kind")
    }

    /// The object's name, which is empty if it has none.
    pub fn name(&self) -> &str {
        self.text("/metadata/name")
    }

    /// The object's namespace, or else `default`.
    pub fn namespace_or<'a>(&'a self, default: &'a str) -> &'a str {
        Some(self.text("/metadata/namespace")).filter(|namespace| !namespace.is_empty()).unwrap_or(default)
    }

    fn text(&self, pointer: &str) -> &str {
        self.object.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
    }
}

impl fmt::Display for Manifest {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}: {} {:?}", self.origin, self.kind().escape_debug(), self.name())
    }
}

/// A fault in a file. Its cause never quotes the file, which may hold a Secret.
#[derive(Debug)]
struct Malformed {
    line: u64,
    cause: String,
}

/// Reads files, within limits that hold for all of them together.
pub struct Reader {
    bytes_left: usize,
    alias_bytes_left: usize,
}

impl Default for Reader {
    fn default() -> Self {
        Self { bytes_left: MAX_INPUT_BYTES, alias_bytes_left: yaml::MAX_ALIAS_BYTES }
    }
}

impl Reader {
    /// The objects in these files and folders, with lists unpacked. `-` is standard input.
    pub fn manifests(&mut self, paths: &[PathBuf]) -> Result<Vec<Manifest>> {
        let mut manifests = Vec::new();
        for path in paths {
            for file in files_at(path).with_context(|| path.display().to_string())? {
                for (origin, object) in self.documents(&file)? {
                    unpack(Manifest { origin, object }, &mut manifests)?;
                }
            }
        }
        Ok(manifests)
    }

    /// The documents of a file that are not empty.
    pub fn documents(&mut self, path: &Path) -> Result<Vec<(Origin, Value)>> {
        let is_stdin = path == Path::new("-");
        let file = if is_stdin { "standard input".to_owned() } else { path.display().to_string() };
        let input: Box<dyn Read> =
            if is_stdin { Box::new(io::stdin()) } else { Box::new(File::open(path).with_context(|| file.clone())?) };
        let mut bytes = Vec::new();
        input.take(self.bytes_left as u64 + 1).read_to_end(&mut bytes).with_context(|| file.clone())?;
        let too_large = || anyhow!("{file}: the input is larger than the limit of {} MiB", MAX_INPUT_BYTES >> 20);
        self.bytes_left = self.bytes_left.checked_sub(bytes.len()).ok_or_else(too_large)?;

        let documents = self.parse(&bytes).map_err(|Malformed { line, cause }| anyhow!("{file}:{line}: {cause}"))?;
        let documents = documents.into_iter().filter(|(_, value)| !value.is_null());
        Ok(documents.map(|(line, value)| (Origin { file: file.clone(), line }, value)).collect())
    }

    fn parse(&mut self, bytes: &[u8]) -> Result<Vec<(u64, Value)>, Malformed> {
        let (text, _, is_damaged) = encoding_rs::UTF_8.decode(bytes);
        if is_damaged {
            let before = text.split(char::REPLACEMENT_CHARACTER).next().unwrap_or_default();
            return Err(Malformed { line: 1 + line_breaks(before), cause: "the text is not valid UTF-8".to_owned() });
        }
        // kubectl's rule. A stream of JSON objects is not YAML, and YAML may open with a brace too.
        if text.trim_start().starts_with('{') {
            json_documents(&text).or_else(|fault| yaml::documents(&text, &mut self.alias_bytes_left).map_err(|_| fault))
        } else {
            yaml::documents(&text, &mut self.alias_bytes_left)
        }
    }
}

fn files_at(path: &Path) -> io::Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let mut files: Vec<PathBuf> = path.read_dir()?.map(|entry| Ok(entry?.path())).collect::<io::Result<_>>()?;
    files.retain(|file| {
        file.is_file() && file.extension().is_some_and(|found| EXTENSIONS.iter().any(|known| found == *known))
    });
    files.sort();
    Ok(files)
}

fn json_documents(text: &str) -> Result<Vec<(u64, Value)>, Malformed> {
    let mut stream = serde_json::Deserializer::from_str(text).into_iter::<Value>();
    let (mut documents, mut line, mut offset) = (Vec::new(), 1, 0);
    while let Some(value) = stream.next() {
        let value = value.map_err(|error| Malformed { line: error.line() as u64, cause: error.to_string() })?;
        let read = &text[offset..stream.byte_offset()];
        offset += read.len();
        line += line_breaks(read);
        documents.push((line - line_breaks(read.trim_start()), value));
    }
    Ok(documents)
}

fn line_breaks(text: &str) -> u64 {
    text.matches('\n').count() as u64
}

fn unpack(mut manifest: Manifest, manifests: &mut Vec<Manifest>) -> Result<()> {
    if manifest.kind().is_empty() || manifest.text("/apiVersion").is_empty() {
        bail!("{}: this is not a Kubernetes object: it needs an apiVersion and a kind", manifest.origin);
    }
    // To kubectl, whatever has items is a list, whatever its kind.
    let Some(items @ (Value::Array(_) | Value::Null)) = manifest.object.get_mut("items") else {
        manifests.push(manifest);
        return Ok(());
    };
    let Value::Array(items) = items.take() else { return Ok(()) };
    let item_kind = manifest.kind().strip_suffix("List").unwrap_or(manifest.kind());
    for mut object in items {
        // The items of a typed list, such as a SecretList, do not repeat their type.
        if let Some(fields) = object.as_object_mut().filter(|fields| !fields.contains_key("kind")) {
            fields.insert("kind".to_owned(), item_kind.into());
            fields.entry("apiVersion").or_insert_with(|| manifest.text("/apiVersion").into());
        }
        unpack(Manifest { origin: manifest.origin.clone(), object }, manifests)?;
    }
    Ok(())
}
