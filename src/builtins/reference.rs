//! Keeps `docs/functions.md` in step with the declarations. Run the tests with `BLESS=1` to rewrite
//! it.

use std::collections::HashSet;
use std::path::Path;

use super::{all, families};

fn reference() -> String {
    let mut page = String::from("# Functions\n\n");
    page += "This page is generated from the declarations in `src/builtins/`. A parameter in brackets may be left out, and any \
             parameter may be passed by name.\n\n";
    for (heading, _) in families() {
        let anchor: String = heading
            .to_lowercase()
            .replace(' ', "-")
            .matches(|c: char| c.is_alphanumeric() || c == '-')
            .collect();
        page += &format!("- [{heading}](#{anchor})\n");
    }
    for (heading, builtins) in families() {
        page += &format!("\n## {heading}\n\n");
        for builtin in *builtins {
            let aliases: Vec<String> =
                builtin.names().skip(1).map(|alias| format!("`{alias}`")).collect();
            let also = if aliases.is_empty() {
                String::new()
            } else {
                format!(" (also {})", aliases.join(", "))
            };
            page += &format!(
                "- `{}`{also}: {}\n",
                builtin.signature,
                builtin.doc.trim().replace("\n ", "\n  ")
            );
        }
    }
    page
}

#[test]
fn the_reference_is_up_to_date() {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("docs/functions.md");
    if std::env::var_os("BLESS").is_some() {
        std::fs::write(&path, reference()).unwrap();
    }
    let is_current =
        std::fs::read_to_string(path).is_ok_and(|page| page.replace("\r\n", "\n") == reference());
    assert!(is_current, "docs/functions.md is stale; run the tests with BLESS=1 to rewrite it");
}

#[test]
fn no_name_is_declared_twice() {
    let mut seen = HashSet::new();
    let repeated: Vec<_> =
        all().flat_map(|builtin| builtin.names()).filter(|name| !seen.insert(*name)).collect();
    assert!(repeated.is_empty(), "declared twice: {repeated:?}");
}
