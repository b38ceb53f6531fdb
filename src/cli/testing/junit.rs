//! Results in the XML that CI servers read.

use std::path::PathBuf;

use super::runner::Outcome;
use crate::builtins::escape_xml;

pub fn report(files: &[(PathBuf, Vec<Outcome>)]) -> String {
    let totals = |outcomes: Vec<&Outcome>| {
        let failures = outcomes.iter().filter(|outcome| outcome.failure.is_some()).count();
        let seconds: f64 = outcomes.iter().map(|outcome| outcome.time.as_secs_f64()).sum();
        format!(r#"tests="{}" failures="{failures}" time="{:.3}""#, outcomes.len(), seconds.abs())
    };
    let mut xml = String::from("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n");
    xml += &format!("<testsuites {}>\n", totals(files.iter().flat_map(|file| &file.1).collect()));
    for (file, outcomes) in files.iter().filter(|file| !file.1.is_empty()) {
        let file = escape_xml(&file.to_string_lossy());
        xml += &format!("  <testsuite name=\"{file}\" {}>\n", totals(outcomes.iter().collect()));
        for Outcome { case, failure, time } in outcomes {
            let name = if case.is_empty() { file.clone() } else { escape_xml(case) };
            xml += &format!(
                r#"    <testcase name="{name}" classname="{file}" time="{:.3}""#,
                time.as_secs_f64()
            );
            xml += &failure.as_ref().map_or("/>\n".into(), |failure| {
                let message = failure
                    .lines()
                    .find_map(|line| line.strip_prefix("error: "))
                    .unwrap_or("failed");
                format!(
                    "><failure message=\"{}\">{}</failure></testcase>\n",
                    escape_xml(message),
                    escape_xml(failure)
                )
            });
        }
        xml += "  </testsuite>\n";
    }
    xml + "</testsuites>\n"
}
