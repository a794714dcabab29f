//! Files and folders, within limits that hold for all of them together.

use std::{
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result, anyhow};
use serde_json::Value;

use super::{Malformed, Manifest, Origin, Packed, json, list, stream, yaml};

/// The most that one run reads.
const MAX_INPUT_BYTES: usize = 64 << 20;

/// Escapes, and the type that a list lends its items, make objects larger than their input.
const MAX_PACKED_BYTES: usize = 128 << 20;
const MAX_OBJECTS: usize = 1_000_000;

/// The files that kubectl takes from a folder.
const EXTENSIONS: [&str; 3] = ["json", "yaml", "yml"];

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
        Ok(self.packed(paths)?.into_iter().map(|packed| packed.unpack()).collect())
    }

    /// The same in a fraction of the memory.
    pub fn packed(&mut self, paths: &[PathBuf]) -> Result<Vec<Packed>> {
        let (mut objects, mut bytes) = (Vec::new(), 0);
        let mut keep = |manifest: Manifest| {
            let packed = manifest.pack();
            bytes += packed.bytes();
            objects.push(packed);
            if bytes > MAX_PACKED_BYTES {
                Err(format!("as JSON, the objects are larger than the limit of {} MiB", MAX_PACKED_BYTES >> 20))
            } else if objects.len() > MAX_OBJECTS {
                Err(format!("there are more objects than the limit of {MAX_OBJECTS}"))
            } else {
                Ok(())
            }
        };
        for path in paths {
            for file in files_at(path).with_context(|| path.display().to_string())? {
                self.read(&file, |origin, document| {
                    list::objects(document, &mut |object| keep(Manifest { origin: origin.clone(), object }))
                })?;
            }
        }
        Ok(objects)
    }

    /// The documents of a file that are not empty.
    pub fn documents(&mut self, path: &Path) -> Result<Vec<(Origin, Value)>> {
        let mut documents = Vec::new();
        self.read(path, |origin, document| json::tree(document).map(|value| documents.push((origin, value))))?;
        Ok(documents)
    }

    /// Hands each document that is not empty to `take`, as JSON text.
    fn read(&mut self, path: &Path, mut take: impl FnMut(Origin, &str) -> Result<(), String>) -> Result<()> {
        let is_stdin = path == Path::new("-");
        let file: Arc<str> = if is_stdin { "standard input".into() } else { path.display().to_string().into() };
        let input: Box<dyn Read> =
            if is_stdin { Box::new(io::stdin()) } else { Box::new(File::open(path).with_context(|| file.clone())?) };
        let mut bytes = Vec::new();
        input.take(self.bytes_left as u64 + 1).read_to_end(&mut bytes).with_context(|| file.clone())?;
        let too_large = || anyhow!("{file}: the input is larger than the limit of {} MiB", MAX_INPUT_BYTES >> 20);
        self.bytes_left = self.bytes_left.checked_sub(bytes.len()).ok_or_else(too_large)?;

        let mut sink = |line, document: &str| match document {
            "null" => Ok(()),
            _ => json::check_depth(document)
                .and_then(|()| take(Origin { file: file.clone(), line }, document))
                .map_err(|cause| Malformed::at(line, cause)),
        };
        stream::documents(&bytes, &mut self.alias_bytes_left, &mut sink)
            .map_err(|Malformed { line, cause }| anyhow!("{file}:{line}: {cause}"))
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
