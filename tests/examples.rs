//! Examples in Markdown: each `dolphindb` block that a `text` block follows must show that text.

use std::fs;
use std::path::{Path, PathBuf};

use libtest_mimic::{Failed, Trial};
use regex::{Captures, Regex};
use similar::TextDiff;

pub fn trials() -> Vec<Trial> {
    let files = [".", "docs", "tests/golden/language"].into_iter().flat_map(fs::read_dir).flatten().flatten();
    let pages = files.map(|entry| entry.path()).filter(|path| path.extension().is_some_and(|end| end == "md"));
    pages.map(|page: PathBuf| Trial::test(page.display().to_string(), move || check(&page))).collect()
}

fn check(page: &Path) -> Result<(), Failed> {
    let example =
        Regex::new(r"(?m)^(```dolphindb\n((?:`{0,2}(?:[^`\n].*)?\n)*)```\n+```text\n)(?:`{0,2}(?:[^`\n].*)?\n)*```$")?;
    let written = fs::read_to_string(page)?.replace("\r\n", "\n");
    let run = |found: &Captures| format!("{}{}```", &found[1], vaquita::golden::transcript(&found[2]));
    let actual = example.replace_all(&written, run);
    match actual == written {
        true => Ok(()),
        false if crate::blessing() => Ok(fs::write(page, &*actual)?),
        false => Err(TextDiff::from_lines(&*written, &*actual).unified_diff().header("written", "actual").into()),
    }
}
