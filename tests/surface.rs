//! Whatever release 0.1.0 offered is still there. Additions pass. The lists in `fixtures/surface`
//! are never edited.

use std::fmt::Debug;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::path::PathBuf;
use std::process::{Command, Output};
use std::sync::mpsc::Receiver;

use libtest_mimic::{Failed, Trial};
use vaquita::arrow::array::RecordBatch;
use vaquita::{Builder, Error, Session};

use crate::scripting::Scripts;

type Outcome = Result<(), Failed>;

const FUNCTIONS: &str = include_str!("fixtures/surface/functions.txt");

pub fn trials() -> Vec<Trial> {
    let trial = |name: &str, test: fn() -> Outcome| Trial::test(format!("surface::{name}"), test);
    vec![
        trial("functions", functions),
        trial("changed_signatures_are_noticed", changed_signatures_are_noticed),
        trial("constants", constants),
        trial("commands", commands),
        trial("environment", environment),
        trial("rust_items", rust_items),
    ]
}

fn entries(list: &str) -> impl Iterator<Item = &str> {
    list.lines().filter(|line| !line.starts_with('#'))
}

fn none_of(losses: Vec<String>) -> Outcome {
    if losses.is_empty() { Ok(()) } else { Err(losses.join("\n").into()) }
}

fn function_name(signature: &str) -> &str {
    signature.split('(').next().unwrap_or_default()
}

struct Parameter<'a> {
    /// A call may use any of them as its keyword.
    names: Vec<&'a str>,
    default: Option<String>,
    is_optional: bool,
    repeats: bool,
}

fn parameters(signature: &str) -> Vec<Parameter<'_>> {
    let list = signature[function_name(signature).len()..].trim_matches(['(', ')']);
    let mut parameters = Vec::new();
    for text in list.split(", ").filter(|text| !text.is_empty()) {
        let mut parts = text.trim_matches(['[', ']']).splitn(2, '=');
        parameters.push(Parameter {
            names: parts.next().unwrap_or_default().trim_end_matches('.').split('|').collect(),
            default: parts.next().map(|default| default.replace('"', "'")),
            is_optional: text.starts_with('['),
            repeats: text.contains("..."),
        });
    }
    parameters
}

/// Whether every call that fits the released signature fits the present one, with the same meaning.
fn still_accepts(released: &str, present: &str) -> bool {
    let (released, present) = (parameters(released), parameters(present));
    let is_kept = |(old, new): (&Parameter, &Parameter)| {
        old.names.iter().all(|name| new.names.contains(name))
            && (old.default.is_none() || old.default == new.default)
            && (new.is_optional || !old.is_optional)
            && (new.repeats || !old.repeats)
    };
    present.len() >= released.len()
        && released.iter().zip(&present).all(is_kept)
        && present[released.len()..].iter().all(|added| added.is_optional)
}

fn functions() -> Outcome {
    let home = tempfile::tempdir()?;
    let (mut scripts, mut losses) = (Scripts::start(home.path())?, Vec::new());
    assert_eq!(entries(FUNCTIONS).count(), 971);
    for released in entries(FUNCTIONS) {
        match scripts.run(&format!("print(syntax(funcByName(\"{}\")))", function_name(released))) {
            Ok(present) if still_accepts(released, &present.concat()) => {}
            Ok(present) => losses.push(format!("{released} has become {}", present.concat())),
            Err(_) => losses.push(format!("{released} is gone")),
        }
    }
    none_of(losses)
}

fn changed_signatures_are_noticed() -> Outcome {
    let released = "f(X, n|m, [by='a'])";
    for kept in [released, "f(X, [n|m], [by=\"a\"])", "f(X|Y, n|m, [by='a'], [more=1])"] {
        assert!(still_accepts(released, kept), "{kept}");
    }
    let broken = [
        "f(n|m, X, [by='a'])",
        "f(X, n, [by='a'])",
        "f(X, n|m, by='a')",
        "f(X, n|m, [by='b'])",
        "f(X, n|m)",
    ];
    for present in broken.into_iter().chain(["f(X, n|m, [by='a'], more)"]) {
        assert!(!still_accepts(released, present), "{present}");
    }
    assert!(!still_accepts("f(args...)", "f(args)"));
    Ok(())
}

fn constants() -> Outcome {
    let home = tempfile::tempdir()?;
    let (mut scripts, mut losses) = (Scripts::start(home.path())?, Vec::new());
    for released in entries(include_str!("fixtures/surface/constants.txt")) {
        let name = released.split(' ').next().unwrap_or_default();
        let present =
            scripts.run(&format!("print(\"{name} \" + string({name}) + \" \" + typestr({name}))"));
        if present != Ok(vec![released.to_owned()]) {
            losses.push(format!("{released} has become {present:?}"));
        }
    }
    none_of(losses)
}

fn vaquita() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_vaquita"));
    command.env_remove("VAQUITA_HOME").env_remove("VAQUITA_PASSWORD");
    command
}

fn commands() -> Outcome {
    // Arguments are checked in order, so `--help` is reached only if those before it are good, and
    // nothing runs.
    let accepts = |command: &str, option: &str| {
        let arguments =
            [command, option, "--help"].into_iter().filter(|argument| !argument.is_empty());
        let ended = vaquita().args(arguments).output();
        let is_its_help = |shown: &str| shown.contains(&format!(" {command} [OPTIONS]"));
        ended.is_ok_and(|ended| {
            ended.status.success()
                && (command.is_empty() || is_its_help(&String::from_utf8_lossy(&ended.stdout)))
        })
    };
    assert!(
        !accepts("run", "--port=0") && !accepts("run", "--clock=sundial") && !accepts("walk", "-q")
    );
    let lines = entries(include_str!("fixtures/surface/commands.txt"))
        .filter_map(|line| line.split_once(": "));
    let (shared, commands): (Vec<_>, Vec<_>) = lines.partition(|(command, _)| *command == "*");
    let mut losses = Vec::new();
    for (command, own) in commands {
        let options =
            shared.iter().map(|(_, options)| *options).chain([own]).flat_map(str::split_whitespace);
        losses.extend(
            options
                .filter(|option| !accepts(command, option))
                .map(|option| format!("{command} {option}")),
        );
    }
    none_of(losses)
}

/// `NO_COLOR` needs a terminal, and so is tested with the prompt.
fn environment() -> Outcome {
    let folder = tempfile::tempdir()?;
    let home_with = |variable: &str| -> Result<PathBuf, Failed> {
        let ended = vaquita()
            .env(variable, folder.path())
            .args(["--eval", "print(getHomeDir())"])
            .output()?;
        Ok(String::from_utf8(ended.stdout)?.trim().into())
    };
    assert_eq!(home_with("VAQUITA_HOME")?, folder.path());
    #[cfg(unix)]
    assert_eq!(home_with("HOME")?, folder.path().join(".vaquita"));

    // If the variable were ignored, the missing script would still end the server.
    let mut serve = vaquita();
    serve.args(["serve", "--port=0", "--home=.", "--init=missing.dos"]).current_dir(folder.path());
    let Output { stderr, .. } = serve.env("VAQUITA_PASSWORD", "").output()?;
    assert!(String::from_utf8(stderr)?.contains("the password is empty"));
    Ok(())
}

/// The compiler makes these checks.
fn rust_items() -> Outcome {
    fn is_error<
        T: std::error::Error + Clone + Send + Sync + Unpin + UnwindSafe + RefUnwindSafe + 'static,
    >() {
    }
    fn is_portable<T: Debug + Send + Sync + Unpin + 'static>() {}
    fn takes_any_path(builder: Builder, path: impl Into<PathBuf> + Clone) -> Builder {
        builder.home(path.clone()).modules(path)
    }
    fn takes_any_listener(
        builder: Builder,
        listener: impl Fn(&str) + Clone + Send + Sync + 'static,
    ) -> Builder {
        builder.on_print(listener.clone()).on_log(listener)
    }
    is_error::<Error>();
    is_portable::<Builder>();
    is_portable::<Session>();
    let _: fn(&Error) -> &str = Error::report;
    let _: fn(Builder) -> Builder = Builder::virtual_clock;
    let _: fn(Builder) -> Result<Session, Error> = Builder::start;
    let _: fn() -> Result<Session, Error> = Session::new;
    let _: fn() -> Builder = Session::builder;
    let _: fn(&mut Session, &str) -> Result<(), Error> = Session::run;
    let _: fn(&mut Session, &str, &RecordBatch) -> Result<(), Error> = Session::put;
    let _: fn(&mut Session, &str) -> Result<RecordBatch, Error> = Session::get;
    let _: fn(&mut Session, &str, &RecordBatch) -> Result<(), Error> = Session::append;
    let _: fn(&mut Session, &str) -> Result<Receiver<RecordBatch>, Error> = Session::subscribe;
    let _: fn(&mut Session) -> Result<Vec<u8>, Error> = Session::snapshot;
    let _: fn(&mut Session, &[u8]) -> Result<(), Error> = Session::restore;
    let _: fn(Session) -> Result<(), Error> = Session::close;

    // A program reaches Arrow through this crate, so that their versions agree.
    #[expect(unused_imports)]
    use vaquita::arrow::{
        array::{Array, ArrayRef, AsArray},
        buffer::Buffer,
        compute::{cast, concat_batches},
        datatypes::{DataType, Field, Schema},
        error::ArrowError,
        ipc::{reader::StreamReader, writer::StreamWriter},
        record_batch::RecordBatchReader,
        util::display::ArrayFormatter,
    };

    let folder = tempfile::tempdir()?;
    Ok(takes_any_listener(takes_any_path(Session::builder(), folder.path()), |_: &str| {})
        .start()?
        .close()?)
}
