//! Work that an earlier release stored goes on as if it had never stopped. `fixtures/make` made the
//! files.

use libtest_mimic::{Failed, Trial};

use crate::scripting::{Row, Scripts, difference};
use crate::storage::Home;

/// The engines that version 1 could not make, and so has no snapshot of.
const SINCE_VERSION_2: [&str; 6] = [
    "asof_stateful",
    "asof_nearest",
    "time_series_earlier_results",
    "reactive_narrow",
    "reactive_dual",
    "reactive_objects",
];
const TABLES: &str = "tests/fixtures/v1/tables";

pub fn trials() -> Vec<Trial> {
    let trial = |engine: Engine| {
        Trial::test(format!("stored_formats::engine::{}", engine.name), move || resumes(&engine))
    };
    let mut trials: Vec<Trial> = engines().into_iter().map(trial).collect();
    trials.push(Trial::test("stored_formats::every_engine_is_listed", every_engine_is_listed));
    trials.push(Trial::test("stored_formats::bound_code_goes_on", bound_code_goes_on));
    trials.push(Trial::test("stored_formats::checkpoint_goes_on", checkpoint_goes_on));
    trials.push(Trial::test("stored_formats::damaged_backup_is_mended", damaged_backup_is_mended));
    trials.push(Trial::test("stored_formats::mvcc_notes_go_on", mvcc_notes_go_on));
    trials.push(Trial::test("stored_formats::merged_replay_goes_on", merged_replay_goes_on));
    trials.push(Trial::test("stored_formats::catalogs_go_on", catalogs_go_on));
    trials.push(Trial::test("stored_formats::tables_go_on", || {
        tables_go_on(&Home::copy_of(TABLES)?, "")
    }));
    trials.push(Trial::test("stored_formats::new_tables_go_on", || {
        tables_go_on(&Home::new()?, "writeStoredBatches()")
    }));
    trials
}

/// An entry of `fixtures/engines.txt`.
pub struct Engine {
    pub name: String,
    pub output_types: String,
    pub creation: String,
}

pub fn engines() -> Vec<Engine> {
    let engine = |entry: &str| {
        let entry = entry.split_whitespace().collect::<Vec<_>>().join(" ");
        let (name, rest) = entry.split_once(": ").expect("an entry starts with its name");
        let (types, creation) =
            rest.split_at(rest.find(char::is_lowercase).expect("a call follows the types"));
        Engine {
            name: name.into(),
            output_types: types.trim().replace(' ', ", "),
            creation: creation.into(),
        }
    };
    include_str!("fixtures/engines.txt")
        .split("\n\n")
        .filter(|entry| !entry.starts_with('#'))
        .map(engine)
        .collect()
}

impl Engine {
    fn feed(&self, home: &Home, batches: &str) -> Result<Scripts, Failed> {
        let Engine { name, output_types, creation } = self;
        let mut scripts = Scripts::start(&home.path(""))?;
        scripts.run(&format!(
            "name = '{name}'; types = [{output_types}]; creation = '{creation}'; \
                 batches = {batches}"
        ))?;
        scripts.run(include_str!("fixtures/engines.dos"))?;
        Ok(scripts)
    }

    /// All that it outputs after the fourth batch, with what timers and the end of the data
    /// release.
    fn later_rows(&self, home: &Home, batches: &str) -> Result<Vec<Row>, Failed> {
        let mut scripts = self.feed(home, batches)?;
        scripts.run("sleep(10000); vaquita::flush(engine)")?;
        Ok(scripts.rows("out")?)
    }

    /// A home with its snapshots of some version.
    fn stored_snapshots(&self, version: &str) -> Result<Home, Failed> {
        let (home, mut is_stored) = (Home::new()?, false);
        for file in std::fs::read_dir(format!("tests/fixtures/{version}/engines"))? {
            let file = file?;
            let name = file.file_name().to_string_lossy().into_owned();
            // The engines of a pipeline are numbered.
            if name.trim_end_matches(".snapshot").trim_end_matches(char::is_numeric) == self.name {
                std::fs::copy(file.path(), home.path(&name))?;
                is_stored = true;
            }
        }
        if is_stored { Ok(home) } else { Err(format!("it has no snapshot in {version}").into()) }
    }
}

fn resumes(engine: &Engine) -> Result<(), Failed> {
    let uninterrupted = engine.later_rows(&Home::new()?, "0:8")?;
    let saved_now = Home::new()?;
    engine.feed(&saved_now, "0:4")?;
    let mut homes =
        vec![(saved_now, "a new snapshot"), (engine.stored_snapshots("v2")?, "version 2")];
    if !SINCE_VERSION_2.contains(&engine.name.as_str()) {
        homes.push((engine.stored_snapshots("v1")?, "version 1"));
    }
    for (home, snapshot) in homes {
        if let Some(difference) = difference(&engine.later_rows(&home, "4:8")?, &uninterrupted) {
            return Err(format!("resumed from {snapshot}, {difference}").into());
        }
    }
    let afresh = engine.later_rows(&Home::new()?, "4:8")?;
    assert!(
        difference(&afresh, &uninterrupted).is_some(),
        "the snapshot holds nothing that the later rows need"
    );
    Ok(())
}

/// Version 1 holds this engine's state as DOUBLE, and version 2 as LONG and with fingerprints.
fn bound_code_goes_on() -> Result<(), Failed> {
    for version in ["v1", "v2"] {
        let home = Home::copy_of(&format!("tests/fixtures/{version}/bound"))?;
        // Each run loads what the one before has saved.
        for (rows, expected) in [("[7l]", "[30]"), ("[-1l, 2l]", "[24,18]")] {
            let script = format!("{}\nprint(feed({rows}))", include_str!("fixtures/bound.dos"));
            assert_eq!(home.shown(&script)?, expected, "{version}");
        }
    }
    let edited = include_str!("fixtures/bound.dos").replace("return 0l", "return 1l");
    let ran = Home::copy_of("tests/fixtures/v2/bound")?.run(&edited)?;
    assert!(ran.complaints.contains("the function positive has changed"), "{}", ran.complaints);
    Ok(())
}

/// The run was killed with provisional rows in both outputs, and rows waiting in a table in memory.
fn checkpoint_goes_on() -> Result<(), Failed> {
    let home = Home::copy_of("tests/fixtures/v2/checkpoint")?.with("--checkpoint 1h");
    let script = format!(
        "{}\ntrades.tableInsert(`ore`ore, 6 7); print(worths.worth); print(exec n from totals)",
        include_str!("fixtures/checkpoint.dos")
    );
    assert_eq!(home.shown(&script)?, "[10,20,30,-1,80,150,180,210]\n[10,30,60,140,290,470,680]");
    Ok(())
}

/// A damaged manifest takes no other table with it, and a newer one is never replaced.
fn damaged_backup_is_mended() -> Result<(), Failed> {
    let script = r#"
        def refusal(f) { try { f() } catch (error) { return error[1] }; return "accepted" }
        db, rows, saved = database("dfs://a.b", VALUE, 1 2), table(1 2 as x), getHomeDir() + "/s"
        for (name in `t`u) createPartitionedTable(db, rows, name, `x).append!(rows)
        backupDB(saved, "dfs://a.b")
        manifest = saved + "/a~2E~b/t/backup.meta"
        saveText(rows, manifest)
        assert 1, eqObj(checkBackup(saved, "dfs://a.b").tableName, [`t])
        assert 2, eqObj(migrate(saved, "dfs://a.b", , "dfs://c").success, [false, true])
        assert 3, eqObj(migrate(saved).dbName, ["dfs://a.b", "dfs://a.b"])
        assert 4, refusal(backupDB{saved, "dfs://a.b"}) like "%damaged%force=true%"
        assert 5, refusal(backup{saved, "dfs://a.b", true, , false}) like "%damaged%"
        assert 6, backup(saved, "dfs://a.b", true) == 4 && size(files(saved + "/a~2E~b/t")) == 3
        assert 7, migrate(saved, "dfs://a.b", `t, "dfs://c", `t).success
        assert 8, eqObj(exec x from loadTable("dfs://c", `t), 1 2)
        saveTextFile("VQBK9999", manifest)
        assert 9, refusal(backup{saved, "dfs://a.b", true}) like "%newer vaquita"
    "#;
    let ran = Home::new()?.run(script)?;
    assert!(ran.succeeded, "{}", ran.complaints);
    Ok(())
}

fn mvcc_notes_go_on() -> Result<(), Failed> {
    let script = "t = loadMvccTable(getHomeDir(), `limits); print(schema(t).colDefs.comment[1]); \
                  try { tableInsert(t, `B, NULL) } catch (error) { print(t.lots) }";
    assert_eq!(Home::copy_of("tests/fixtures/v2/mvcc")?.shown(script)?, "of 100 shares\n[3]");
    Ok(())
}

/// The stored blobs and new ones, in one message, give the rows that were replayed.
fn merged_replay_goes_on() -> Result<(), Failed> {
    const SPLIT: &str = "replay(sources, mixed, `time, `time)
        seen = each(source -> (select * from source where false), sources)
        route = def (seen, kind): dict(`condition`handler, (kind, seen[kind]))
        streamFilter(`split, mixed, loop(route{seen}, sources.keys()), sources).append!(mixed)
        for (kind in sources.keys()) {
            print(all(each(eqObj, seen[kind].values(), unionAll(sources[kind], sources[kind]).values())))
        }";
    for version in ["v1", "v2"] {
        let home = Home::copy_of(&format!("tests/fixtures/{version}/merged"))?;
        let script = format!("{}\n{SPLIT}", include_str!("fixtures/merged.dos"));
        assert_eq!(home.shown(&script)?, "true\ntrue\ntrue", "{version}");
    }
    Ok(())
}

fn catalogs_go_on() -> Result<(), Failed> {
    let home = Home::copy_of("tests/fixtures/v1/catalogs")?;
    home.shown(
        "renameSchema(`trading, `stock, `metals); insert into trading.metals.fills values (`C, 8)",
    )?;
    let script = "print(exec lots from trading.metals.fills); print(schema(trading.metals.fills).indexes.name)";
    let indexes = r#"["lots_zonemap","lots_bloomfilter","_primary_key_bloomfilter"]"#;
    assert_eq!(home.shown(script)?, format!("[3,5,8]\n{indexes}"));

    std::fs::write(home.path("catalogs"), b"VQCL\x02\0\0\0")?;
    assert!(home.run("createCatalog(`other)")?.complaints.contains("use a newer vaquita"));
    Ok(())
}

fn every_engine_is_listed() -> Result<(), Failed> {
    let listed = engines();
    let home = Home::new()?;
    let saving =
        "for (name in exec name from defs() where syntax like '%snapshotDir%') print(name)";
    let constructors = Scripts::start(&home.path(""))?.run(saving)?;
    assert!(constructors.len() >= 14, "{constructors:?}");
    // A rule engine holds nothing of its rows.
    for constructor in constructors.iter().filter(|name| *name != "createRuleEngine") {
        assert!(
            listed.iter().any(|engine| engine.creation.starts_with(constructor)),
            "{constructor} has no snapshot"
        );
    }
    Ok(())
}

/// Each step is a process of its own, whose end merges what it wrote into the Parquet files.
fn tables_go_on(home: &Home, preparation: &str) -> Result<(), Failed> {
    for step in
        [&format!("{preparation}; check(3); write(3); check(4)"), "check(4); write(4)", "check(5)"]
    {
        let ran = home.run(&format!("{}\n{step}", include_str!("fixtures/tables.dos")))?;
        assert!(ran.succeeded && ran.complaints.is_empty(), "{step}: {}", ran.complaints);
    }
    Ok(())
}
