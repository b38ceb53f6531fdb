//! The scripts under `tests/golden` and `scripts` against their `.out` files, and the examples in Markdown pages.

use std::path::{Path, PathBuf};

use libtest_mimic::Trial;
use vaquita::golden;

pub fn trials() -> Vec<Trial> {
    let find = |folder| golden::find(Path::new(folder));
    let examples = find("scripts").into_iter().filter(|script| script.with_extension("out").exists());
    let trial =
        |file: PathBuf| Trial::test(file.display().to_string(), move || Ok(golden::check(&file, crate::blessing())?));
    find("tests/golden")
        .into_iter()
        .chain(examples)
        .chain(find("docs"))
        .chain(["README.md".into()])
        .map(trial)
        .collect()
}
