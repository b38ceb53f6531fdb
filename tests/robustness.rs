//! Calls every built-in with empty, null, extreme and wrongly typed arguments. Errors are fine; a
//! crash or a hang is not.
//!
//! Random arguments would seldom get past a function's first check, so the search keeps the last
//! arguments that were accepted and changes one at a time. `VAQUITA_CALLS` sets how many calls each
//! function gets.

use std::fs::{self, File};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use libtest_mimic::{Failed, Trial};

const WATCHDOG: Duration = Duration::from_secs(120);

/// Likely arguments come first, and are tried more often.
const LIKELY: &[&str] = &["NULL", "2", "1 2 3", "2.5 NULL 0.5", "true", "0.5"];
#[rustfmt::skip]
const ODD: &[&str] = &[
    "0", "-1", "1", "3", "int()", "2147483647", "-2147483647", "9223372036854775807l", "-9223372036854775807l", "1e308",
    "double('nan')", "double('inf')", "'a'", "\"\"", "\"ab\"", "\"值\"", "2024.02.29", "23:59:59.999", "2024.01M",
    "nanotimestamp(9223372036854775807l)", "2d", "duration('-2147483647y')", "3B", "decimal32(1.5, 8)", "uuid()",
    "array(INT, 0)", "array(STRING, 0)", "take(double(), 3)", "true false NULL", "[-1, 0, 2147483647]",
    "[9223372036854775807l, -9223372036854775807l, 0]", "double(`nan`inf`1e308)", "`x`y`x", "symbol(`x``y)",
    "2024.01.01 2024.01.31 2024.03.01", "decimal128(`1`0`1e35, 3)", "[7]", "1:3", "0:0", "3:-1", "2147483647:2147483647",
    "(1, `x, 1 2)", "[1 2 3, 4 5 6]", "array(ANY, 0)", "[1 2, 3 4 5, 6].setColumnarTuple!()", "arrayVector(2 3 5, 1 2 NULL 4 5)",
    "array(INT[], 0)", "1..9 $ 3:3", "matrix(DOUBLE, 0, 2)", "matrix(INT, 3, 0)", "indexedSeries(2024.01.01 + 0 1 5, 1 NULL 3)",
    "set(1 2)", "dict(`x`y, 1 2)", "dict(STRING, ANY)", "table(1 2 3 as x, `x`y`x as y)", "table(1:0, `x`y, [DATE, DOUBLE])",
    "sum", "add", "<x + 1>",
];

/// A function's name, and the fewest and most arguments to give it.
type Function = (String, usize, usize);

fn functions(reference: &str) -> Vec<Function> {
    let parse = |line: &str| {
        let (name, parameters) =
            line.strip_prefix("- `")?.split_once(") -> ")?.0.split_once('(')?;
        let parameters: Vec<&str> =
            parameters.split(", ").filter(|parameter| !parameter.is_empty()).collect();
        let required = parameters.iter().filter(|parameter| !parameter.starts_with('[')).count();
        let more = if parameters.iter().any(|parameter| parameter.contains("...")) { 2 } else { 0 };
        Some((name.to_string(), required, parameters.len() + more))
    };
    reference.lines().filter_map(parse).collect()
}

fn script((name, required, most): &Function, values: &[&str]) -> String {
    let calls = std::env::var("VAQUITA_CALLS").unwrap_or_else(|_| "60".into());
    let makers: Vec<String> =
        values.iter().map(|value| format!("def() {{ return {value} }}")).collect();
    let (likely, all) = (LIKELY.len(), values.len());
    let mut script = format!("setRandomSeed({calls})\nmakers = [{}]\n", makers.join(", "));
    for arity in std::collections::BTreeSet::from([*required, *most]) {
        let names: Vec<String> = (0..arity).map(|at| format!("arg{at}")).collect();
        let bind: String =
            (0..arity).map(|at| format!("arg{at} = call(makers[picks[{at}]])\n")).collect();
        let shown: String = (0..arity).map(|at| format!(" + \" \" + picks[{at}]")).collect();
        script += &format!(
            "accepted = NULL
                 for (attempt in 0:iif({arity} == 0, 1, {calls})) {{
                     picks = iif(rand(true false, {arity}), rand({likely}, {arity}), rand({all}, \
                         {arity}))
                     picks[til({arity}) >= {required}] = 0
                     if (!isVoid(accepted) && attempt % 4 > 0) picks = accepted
                     if ({arity} > 0) picks[rand({arity})] = rand({all})
                     {bind}
                     print('calling {name}'{shown})
                     try {{ result = {name}({}); accepted = picks }} catch (error) {{}}
                 }}\n",
            names.join(", ")
        );
    }
    script + "print('survived')\n"
}

fn survive(function: &Function) -> Result<(), Failed> {
    let values = [LIKELY, ODD].concat();
    let folder = tempfile::tempdir()?;
    let (home, log_path) = (folder.path().join("home"), folder.path().join("log"));
    fs::create_dir(&home)?;
    fs::write(folder.path().join("calls.dos"), script(function, &values))?;
    let log = File::create(&log_path)?;
    let mut child = Command::new(env!("CARGO_BIN_EXE_vaquita"))
        .args(["--quiet", "--clock=virtual", "--max-memory=256M", "../calls.dos"])
        .current_dir(&home)
        .env("HOME", &home)
        .stdin(Stdio::null())
        .stdout(log.try_clone()?)
        .stderr(log)
        .spawn()?;
    let started = Instant::now();
    while child.try_wait()?.is_none() {
        if started.elapsed() > WATCHDOG {
            child.kill()?;
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    let log = String::from_utf8_lossy(&fs::read(log_path)?).into_owned();
    if log.lines().any(|line| line == "survived") && !log.contains("panicked") {
        return Ok(());
    }
    let until_failure = &log[..log.find("panicked").unwrap_or(log.len())];
    let (call, aftermath) =
        log[until_failure.rfind("calling ").unwrap_or(0)..].split_once('\n').unwrap_or_default();
    let shown: Vec<&str> =
        call.split(' ').map(|word| word.parse().map_or(word, |pick: usize| values[pick])).collect();
    Err(format!(
        "{}\n{}",
        shown.join(" | "),
        aftermath.lines().take(5).collect::<Vec<_>>().join("\n")
    )
    .into())
}

pub fn trials() -> Vec<Trial> {
    let reference = fs::read_to_string("docs/functions.md").unwrap_or_default();
    let trial = |function: Function| {
        Trial::test(format!("robustness/{}", function.0), move || survive(&function))
    };
    functions(&reference).into_iter().map(trial).collect()
}
