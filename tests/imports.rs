//! The import rule: a layer imports only from the layers before it.

use std::path::{Path, PathBuf};

use libtest_mimic::{Failed, Trial};

const LAYERS: [&str; 11] =
    ["column", "kernels", "value", "sql", "io", "stream", "builtins", "syntax", "eval", "server", "cli"];

fn may_import(layer: &str, imported: &str) -> bool {
    let rank = |name: &str| LAYERS.iter().position(|&known| known == name);
    match (layer, imported) {
        _ if layer == imported => true,
        ("syntax", _) | ("server", "syntax") => false,
        _ => rank(imported).is_some() && rank(imported) < rank(layer),
    }
}

fn sources(folder: &Path) -> Vec<PathBuf> {
    let entries = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    entries.flat_map(|path| if path.is_dir() { sources(&path) } else { vec![path] }).collect()
}

fn check() -> Result<(), Failed> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let path = regex::Regex::new(r"\bcrate::(\w+|\{)")?;
    let mut broken = Vec::new();
    // Tests may drive a layer from above.
    for file in sources(&root).iter().filter(|file| file.parent() != Some(&root) && !file.ends_with("tests.rs")) {
        let layer = file.strip_prefix(&root)?.iter().next().and_then(|layer| layer.to_str()).unwrap_or_default();
        let text = std::fs::read_to_string(file)?;
        let imports = path.captures_iter(text.split("#[cfg(test)]\nmod tests {").next().unwrap_or_default());
        broken.extend(
            imports
                .filter(|import| !may_import(layer, &import[1]))
                .map(|import| format!("{} imports {}", file.display(), &import[1])),
        );
    }
    if broken.is_empty() { Ok(()) } else { Err(broken.join("\n").into()) }
}

pub fn trials() -> Vec<Trial> {
    vec![Trial::test("imports::layers_import_only_downwards", check)]
}
