//! Keeps `docs/functions.md` in step with the declarations. Run the tests with `BLESS=1` to rewrite
//! it.

use std::path::Path;

use super::families;
use crate::function::Builtin;

fn reference() -> String {
    let mut page = String::from("# Functions\n\n");
    page += "This page is generated from the declarations in `src/builtins/`, and the tests run \
             its examples. A parameter in brackets may be left out, and any parameter may be \
             passed by name. After a colon are the kinds of value that it takes, and after the \
             arrow is the result: a type, a kind, or the parameter whose type it has. `numbers`, \
             `text` and `times` may come in any form.\n\n";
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
            page += &entry(builtin);
        }
    }
    page
}

fn entry(builtin: &Builtin) -> String {
    let aliases: Vec<String> = builtin.names().skip(1).map(|alias| format!("`{alias}`")).collect();
    let also =
        if aliases.is_empty() { String::new() } else { format!(" (also {})", aliases.join(", ")) };
    let mut text = format!("- `{}`{also}: {}\n", builtin.declaration, builtin.description());
    let Some(example) = builtin.example() else { return text };
    let (script, shown) = (example.script, example.shown);
    if script.contains('\n') || shown.contains('\n') {
        text += "  ```text\n";
        text.extend(script.lines().map(|line| format!("  > {line}\n")));
        text.extend(shown.lines().map(|line| format!("  {line}\n")));
        text + "  ```\n"
    } else {
        text + &format!("  {} gives {}.\n", inline(&script), inline(&shown))
    }
}

fn inline(code: &str) -> String {
    if code.contains('`') { format!("`` {code} ``") } else { format!("`{code}`") }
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
