//! `vaquita check`: whether scripts will run, without running them.

use std::path::PathBuf;
use std::sync::Arc;

use clap::Args;

use super::terminal::{self, Terminal};
use super::{Options, files_under};
use crate::diagnostic;
use crate::eval::{Console, Session};

/// The arguments of `vaquita check`.
#[derive(Args)]
pub struct Check {
    /// Scripts, or folders of `.dos` files
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Fails on warnings too
    #[arg(long)]
    strict: bool,
}

impl Check {
    pub fn run(&self, options: &Options) -> bool {
        let console = Arc::new(Terminal::default());
        let is_script = |file: &PathBuf| super::ending(file) == "dos";
        let scripts = self.paths.iter().flat_map(|path| {
            if path.is_dir() {
                files_under(path, &[]).into_iter().filter(is_script).collect()
            } else {
                vec![path.clone()]
            }
        });
        let (mut files, mut errors, mut warnings) = (0, 0, 0);
        for script in scripts {
            let mut session = Session::new(options.runtime(), console.clone());
            crate::io::views::load(&mut session);
            let findings = session.check(&script);
            findings.errors.iter().for_each(|error| console.report(error));
            let colour = terminal::has_colour(&std::io::stderr());
            findings
                .warnings
                .iter()
                .for_each(|warning| console.log(&diagnostic::render_warning(warning, colour)));
            files += 1;
            errors += findings.errors.len();
            warnings += findings.warnings.len();
        }
        let counted = |count: usize, noun: &str| {
            format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
        };
        let (files_text, errors_text) = (counted(files, "file"), counted(errors, "error"));
        let printed = console.print(&format!(
            "{files_text} checked: {errors_text}, {}",
            counted(warnings, "warning")
        ));
        printed.is_ok() && errors == 0 && !(self.strict && warnings > 0)
    }
}
