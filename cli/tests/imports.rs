//! No modules import each other in a circle, so that the code can be read in one direction.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

use rstest::rstest;

/// A module or an item, from the crate's root.
type Name = Vec<String>;

/// Each file's code, without comments and tests, by its module.
fn read(folder: &Path, module: &[String], files: &mut BTreeMap<Name, String>) {
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        let name = [module, &[path.file_stem().unwrap().to_str().unwrap().to_owned()]].concat();
        match name.last().unwrap().as_str() {
            "tests" => {}
            _ if path.is_dir() => read(&path, &name, files),
            stem => {
                let text = fs::read_to_string(&path).unwrap();
                let lines = text.lines().take_while(|line| *line != "mod tests {");
                let code = lines.map(|line| line.split("//").next().unwrap().to_owned() + "\n").collect();
                files.insert(if stem == "lib" { Name::new() } else { name }, code);
            }
        }
    }
}

/// Every `a::b` in a module's code, with braces expanded and `crate`, `super` and `self` resolved.
fn paths(module: &Name, code: &str) -> Vec<Name> {
    let (mut all, mut prefixes) = (Vec::new(), vec![String::new()]);
    for piece in code.split_inclusive(|it: char| !it.is_alphanumeric() && !"_:".contains(it)) {
        let path =
            prefixes.last().unwrap().clone() + piece.trim_end_matches(|it: char| !it.is_alphanumeric() && it != ':');
        if piece.ends_with("::{") {
            prefixes.push(path);
            continue;
        }
        if piece.ends_with('}') && prefixes.len() > 1 {
            prefixes.pop();
        }
        if path.contains("::") && (!path.ends_with("::") || piece.ends_with('*')) {
            let mut name = module.clone();
            path.split("::").for_each(|step| match step {
                "crate" => name.clear(),
                "super" => drop(name.pop()),
                "self" => {}
                step => name.push(step.to_owned()),
            });
            all.push(name);
        }
    }
    all
}

/// The file that defines an item. A re-export counts as the item itself.
fn home(item: &Name, files: &BTreeMap<Name, String>) -> Name {
    let length = (0..=item.len()).rfind(|length| files.contains_key(&item[..*length])).unwrap();
    let module = item[..length].to_vec();
    let mut exports = statements(&files[&module], true).flat_map(|statement| paths(&module, statement));
    match exports.find(|export| export.last() == item.get(length) && export != item) {
        Some(export) => home(&[&export, &item[length + 1..]].concat(), files),
        None => module,
    }
}

/// The re-exports of some code, or all else.
fn statements(code: &str, are_exports: bool) -> impl Iterator<Item = &str> {
    let is_export = |statement: &str| statement.lines().any(|line| line.starts_with("pub") && line.contains(" use "));
    code.split(';').filter(move |statement| is_export(statement) == are_exports)
}

/// The imports that lie on a circle.
fn circles(imports: &BTreeSet<(Name, Name)>) -> Vec<String> {
    let leads_back = |(start, next): &&(Name, Name)| {
        let (mut seen, mut open) = (BTreeSet::new(), vec![next]);
        while let Some(module) = open.pop() {
            open.extend(imports.iter().filter(|(one, other)| one == module && seen.insert(other)).map(|(_, it)| it));
        }
        start != next && seen.contains(start)
    };
    imports
        .iter()
        .filter(leads_back)
        .map(|(one, other)| format!("{} -> {}", one.join("::"), other.join("::")))
        .collect()
}

#[rstest]
#[case::the_command("src")]
#[case::the_policy("../src")]
fn neither_files_nor_folders_import_each_other(#[case] folder: &str) {
    let (mut files, mut of_files, mut of_folders) = (BTreeMap::new(), BTreeSet::new(), BTreeSet::new());
    read(&Path::new(env!("CARGO_MANIFEST_DIR")).join(folder), &[], &mut files);
    for (module, code) in &files {
        for imported in statements(code, false).flat_map(|it| paths(module, it)).map(|item| home(&item, &files)) {
            if let Some(fork) = module.iter().zip(&imported).position(|(one, other)| one != other) {
                of_folders.insert((module[..=fork].to_vec(), imported[..=fork].to_vec()));
            }
            of_files.insert((module.clone(), imported));
        }
    }
    assert!(of_folders.len() > 10, "the imports were not understood");
    let circles = [circles(&of_files), circles(&of_folders)].concat();
    assert!(circles.is_empty(), "{circles:#?}");
}
