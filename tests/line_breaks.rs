//! Breaking a line after an operator or a comma never changes a script.
//!
//! Every script of the golden tests is parsed with each break alone, and run with all of them. To
//! try other scripts and Markdown pages, which are only parsed, set `MORE_SCRIPTS` to their folder.

use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use libtest_mimic::{Failed, Trial};
use regex::Regex;
use similar::TextDiff;
use vaquita::internal::{golden, outline};

type Outcome = Result<(), Failed>;

pub fn trials() -> Vec<Trial> {
    let trial = |kind: &str, test: fn(&Path) -> Outcome, file: PathBuf| {
        Trial::test(format!("line_breaks::{kind}::{}", file.display()), move || test(&file))
    };
    let mut trials = vec![Trial::test("line_breaks::operators_are_found", operators_are_found)];
    for file in crate::golden::files() {
        trials.push(trial("parsed", parses_alike, file.clone()));
        trials.push(trial("run", runs_alike, file));
    }
    let more = std::env::var_os("MORE_SCRIPTS").map(|folder| golden::find(Path::new(&folder)));
    trials.extend(more.into_iter().flatten().map(|file| trial("more", parses_alike, file)));
    trials
}

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

/// The ends of a script's operators and commas. This owes nothing to the grammar, whose mistakes it
/// is to find.
fn breaks(script: &str) -> Vec<usize> {
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            &r#"(?xs)
              # comments and text
              //[^\n]* | /\*.*?\*/ | "(?:\\.|[^"\\])*" | '(?:\\.|[^'\\])*' | `[\w.]*
              # annotations and adverbs
            | @\w+(?:\s*:)? | _\$+ | :: | ADVERB
              # times and exponents
            | (?:\d{4}\.\d\d\.\d\dT)?\d\d?:\d\d(?:m|:\d\d) | \d+(?:\.\d*)?[eE][-+]\d+
            | \w+!= | \w+!?
            | (?<operator> (?: \.\.\.? | \*\* | << | >> | <> | <- | -> | && | \|\|
                | [-+*/\\<>=!]= | [-+*/\\%$<>|^&@?=!:,])
                ADVERB*)"#
                .replace("ADVERB", r"(?:\x20*:[ERLPOATGCXHVU][DCUK]?\b)"),
        )
    });
    static WORD: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"(?i)^(and|or|as|in|between|like|is)$|!=$"));
    static OPERAND: LazyLock<Regex> = LazyLock::new(|| pattern(r#"^[ \t]*([\w(\[`"'!-]|\.\d)"#));
    static NOT_AN_OPERAND: LazyLock<Regex> = LazyLock::new(|| pattern(r"^[ \t]*(as|join)\b"));
    let is_break = |token: &regex::Captures| {
        let whole = token.get_match();
        let (before, after) = (&script[..whole.start()], &script[whole.end()..]);
        match whole.as_str() {
            // With no operand after it, it closes metacode.
            ">" | ">>" | ">=" => OPERAND.is_match(after) && !NOT_AN_OPERAND.is_match(after),
            // A sign is part of its number, as in `-1 -2`.
            "-" if after.starts_with(|c: char| c.is_ascii_digit() || c == '.') => {
                before.ends_with(|c: char| c.is_alphanumeric() || ")]".contains(c))
            }
            word if WORD.is_match(word) => {
                OPERAND.is_match(after) && after.starts_with(' ') || word.ends_with('=')
            }
            _ => token.name("operator").is_some(),
        }
    };
    TOKEN.captures_iter(script).filter(is_break).map(|token| token.get_match().end()).collect()
}

fn broken_at(script: &str, breaks: impl DoubleEndedIterator<Item = usize>) -> String {
    let mut script = script.to_owned();
    for at in breaks.rev() {
        script.insert(at, '\n');
    }
    script
}

fn operators_are_found() -> Outcome {
    let script = "m = <a>-1 && b in -1 -2>; f:E(x, '+', 09:30m, 1e-3) // a, b";
    let expected = "m =\n <\na>\n-1 &&\n b in\n -1 -2>; f:E(x,\n '+',\n 09:30m,\n 1e-3) // a, b";
    assert_eq!(broken_at(script, breaks(script).into_iter()), expected);
    assert_ne!(outline::shape("a = b + 1"), outline::shape("a = b\n+ 1"));
    Ok(())
}

/// Where a file's scripts are. Some pages show syntax errors, which are left alone.
fn scripts(file: &Path, text: &str) -> Vec<Range<usize>> {
    static FENCED: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?ms)^```(\w*)\n(.*?)^```"));
    if file.extension().is_some_and(|ending| ending == "dos") {
        return std::iter::once(0..text.len()).collect();
    }
    // On a page that labels its blocks, one without a label is not a script.
    let labels: &[&str] = if text.contains("```dolphindb") { &["dolphindb"] } else { &["", "dos"] };
    let blocks = FENCED.captures_iter(text).filter(|block| labels.contains(&&block[1]));
    let code = blocks.filter_map(|block| block.get(2));
    code.filter(|code| outline::shape(code.as_str()).is_some()).map(|code| code.range()).collect()
}

fn parses_alike(file: &Path) -> Outcome {
    let text = fs::read_to_string(file)?;
    let mut misread = Vec::new();
    for script in scripts(file, &text).into_iter().map(|place| &text[place]) {
        let statements = outline::statements(script).ok_or("the script has a syntax error")?;
        let breaks = breaks(script);
        // Each break alone, in the innermost statement that has it.
        let owner = |at: usize| {
            statements.iter().rfind(|statement| statement.start < at && at < statement.end)
        };
        for own in breaks.chunk_by(|&a, &b| owner(a) == owner(b)) {
            let Some(place) = owner(own[0]) else { continue };
            let statement = &script[place.clone()];
            let shape = outline::shape(statement);
            let variants =
                own.iter().map(|at| broken_at(statement, std::iter::once(at - place.start)));
            misread.extend(variants.filter(|variant| outline::shape(variant) != shape));
        }
        // Many at once in the whole script, where a statement might run into the next.
        let shape = outline::shape(script);
        for (first, step) in [(0, 1), (0, 2), (1, 2)] {
            let variant = broken_at(script, breaks.iter().copied().skip(first).step_by(step));
            if misread.is_empty() && outline::shape(&variant) != shape {
                misread.push(variant);
            }
        }
    }
    if misread.is_empty() { Ok(()) } else { Err(misread.join("\n--------\n").into()) }
}

/// Output without what a break may change: white space, and the places and quotations in errors.
fn gist(output: &str) -> String {
    static PLACE: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"(?m)^ *(-->|:::|\d* *\||\.\.\.).*|, called at .*"));
    PLACE.replace_all(output, "").chars().filter(|c| !c.is_whitespace()).collect()
}

fn copy_broken(file: &Path, folder: &Path) -> Result<PathBuf, Failed> {
    let text = fs::read_to_string(file)?;
    let within = |place: Range<usize>| {
        breaks(&text[place.clone()]).into_iter().map(move |at| place.start + at)
    };
    let copy = folder.join(file.file_name().ok_or("no name")?);
    fs::create_dir_all(folder)?;
    fs::write(&copy, broken_at(&text, scripts(file, &text).into_iter().flat_map(within)))?;
    Ok(copy)
}

/// The tree does not show all: the meaning of a run of terms also depends on which of them touch.
fn runs_alike(file: &Path) -> Outcome {
    let folder = tempfile::tempdir()?;
    for module in fs::read_dir(file.with_file_name("modules")).into_iter().flatten() {
        copy_broken(&module?.path(), &folder.path().join("modules"))?;
    }
    let copy = copy_broken(file, folder.path())?;
    golden::check(&copy, true)?;
    // A page holds its own output.
    let output = |file: &Path| {
        fs::read_to_string(file.with_extension("out")).or_else(|_| fs::read_to_string(file))
    };
    let (expected, found) = (output(file)?, output(&copy)?);
    if gist(&expected) == gist(&found) {
        return Ok(());
    }
    Err(TextDiff::from_lines(&expected, &found)
        .unified_diff()
        .header("unbroken", "broken")
        .to_string()
        .into())
}
