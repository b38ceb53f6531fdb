//! Running unit-test files from a script.

use std::path::PathBuf;

use crate::error::Result;
use crate::function::{Call, builtins};
use crate::io::{failure, resolve};
use crate::value::Value;

builtins! {
    /// Runs the unit tests in a file, or in the files of a folder, and prints the failures and the
    /// totals or writes them to `outputFile`, which is relative to the home folder.
    /// > path = getHomeDir() + "/sums.txt"
    /// > out = file(path, "w"); n = out.writeLine('@testing:case="sum"; assert 1 + 1 == 2')
    /// > out.close(); test(path)
    /// #Fail/#Total Testing Cases: 0/1
    "test(scriptFile: string, [outputFile: string], [testMemLeaking: bool = false]) -> nothing",
        Effect, test;
}

fn test(call: &mut Call) -> Result<Value> {
    if call.flag("testMemLeaking")? {
        call.unsupported("testMemLeaking")?;
    }
    let (path, output) =
        (resolve(call.host, &call.string(0)?)?, call.optional("outputFile", Call::string)?);
    let mut files = vec![path.clone()];
    if path.is_dir() {
        let entries = path.read_dir().map_err(failure("read", &path))?;
        files = entries
            .flatten()
            .map(|entry| entry.path())
            .filter(|file| file.is_file())
            .collect::<Vec<PathBuf>>();
        files.sort();
    }
    let (mut report, mut failed, mut total) = (String::new(), 0, 0);
    for file in files {
        let name = file.to_string_lossy();
        let script = std::fs::read(resolve(call.host, &name)?).map_err(failure("read", &file))?;
        for verdict in call.host.session_mut().run_tests(&name, &script)? {
            report.extend(
                verdict.failures.iter().map(|error| format!("{name}: {}: {error}\n", verdict.case)),
            );
            failed += usize::from(!verdict.failures.is_empty());
            total += 1;
        }
    }
    report += &format!("#Fail/#Total Testing Cases: {failed}/{total}");
    match output {
        Some(output) => {
            let home = call.runtime().home.folder();
            let path =
                crate::io::resolve_to_change(call.host, &home.join(output).to_string_lossy())?;
            let folder = path.parent().map_or(Ok(()), std::fs::create_dir_all);
            folder
                .and_then(|()| std::fs::write(&path, report + "\n"))
                .map_err(failure("write", &path))?;
        }
        None => call.host.print(&report)?,
    }
    Ok(Value::Nothing)
}
