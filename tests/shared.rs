//! Scripts and data that belong to others, read from the folder `shared` beside the checkout (or
//! `VAQUITA_SHARED`). Without that folder these tests are listed as ignored.

use std::path::{Path, PathBuf};
use std::process::Command;

use libtest_mimic::{Failed, Trial};

fn folder() -> PathBuf {
    std::env::var_os("VAQUITA_SHARED")
        .map_or_else(|| Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared"), PathBuf::from)
}

/// The words of some output, without the dashes under table headers.
fn words(text: &str) -> Vec<&str> {
    text.split_whitespace().filter(|word| !word.bytes().all(|byte| byte == b'-')).collect()
}

fn check(script: &Path) -> Result<(), Failed> {
    let output = Command::new(env!("CARGO_BIN_EXE_vaquita"))
        .arg("run")
        .arg(script)
        .current_dir(script.parent().ok_or("no folder")?)
        .output()?;
    let (shown, expected) = (
        String::from_utf8(output.stdout)?,
        std::fs::read_to_string(script.with_extension("expected"))?,
    );
    if !output.status.success() || words(&shown) != words(&expected) {
        return Err(format!(
            "expected:\n{expected}\nshown:\n{shown}{}",
            String::from_utf8_lossy(&output.stderr)
        )
        .into());
    }
    Ok(())
}

pub fn trials() -> Vec<Trial> {
    let trial = |name: &str| {
        let script = folder().join(name).with_extension("dos");
        let is_missing = !script.exists();
        if is_missing {
            eprintln!("skipping shared::{name}: {} is not there", script.display());
        }
        Trial::test(format!("shared::{name}"), move || check(&script)).with_ignored_flag(is_missing)
    };
    ["documented/createAsofJoinEngine", "market/trade_cost"].map(trial).into()
}
