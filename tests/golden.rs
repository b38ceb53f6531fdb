//! Each script under `tests/golden` and `scripts` against the `.out` file beside it.

use std::path::{Path, PathBuf};

use libtest_mimic::Trial;
use vaquita::golden;

pub fn trials() -> Vec<Trial> {
    let examples =
        golden::find(Path::new("scripts")).into_iter().filter(|script| script.with_extension("out").exists());
    let trial = |script: PathBuf| {
        Trial::test(script.with_extension("").to_string_lossy(), move || Ok(golden::check(&script, crate::blessing())?))
    };
    golden::find(Path::new("tests/golden")).into_iter().chain(examples).map(trial).collect()
}
