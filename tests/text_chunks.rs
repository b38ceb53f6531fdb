//! A text file that is read a chunk at a time gives the rows and types of the whole, and is never
//! all in memory.

use std::fmt::Write;
use std::fs;
use std::process::Command;

use libtest_mimic::{Failed, Trial};
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use crate::storage::Home;
use crate::storage_text::expect;

const ROWS: usize = 30_000;
/// Under this limit, `loadTextEx` takes chunks of less than a megabyte.
const LIMIT: &str = "--max-memory=24M";
const DATABASE: &str = "db = database('dfs://d', HASH, [INT, 2])";

/// Whether a script succeeds within the memory limit, and all that it says.
fn run_limited(home: &Home, script: &str) -> Result<(bool, String), Failed> {
    let mut command = Command::new(env!("CARGO_BIN_EXE_vaquita"));
    let ended = command
        .current_dir(home.path(""))
        .args([LIMIT, "--quiet", "--home", ".", "--eval", script])
        .output()?;
    Ok((
        ended.status.success(),
        String::from_utf8([ended.stdout, ended.stderr].concat())?.trim().into(),
    ))
}

/// Most line ends are inside quotes, and the last row makes `qty` a DOUBLE.
fn chunks_equal_the_rows_written(
    line_end: &str,
    encode: fn(&str) -> Vec<u8>,
) -> Result<(), Failed> {
    let (mut rng, mut text, mut bytes) =
        (Xoshiro256PlusPlus::seed_from_u64(3), format!("id,note,qty{line_end}"), 0);
    for id in 0..ROWS {
        let parts = ["上", "😀", ",", "\"", line_end, line_end, "some words"];
        let note: String =
            (0..rng.random_range(1..50)).map(|_| parts[rng.random_range(0..parts.len())]).collect();
        bytes += note.len();
        write!(
            text,
            "{id},\"{}\",{}{line_end}",
            note.replace('"', "\"\""),
            if id + 1 == ROWS { "1.5" } else { "1" }
        )?;
    }
    let home = Home::new()?;
    fs::write(home.path("in.csv"), encode(&text))?;
    let script = format!(
        "parts = mr(textChunkDS('in.csv', 1), t -> t); t = unionAll(parts, false)
         print size(parts) > 2; print typestr(parts[0].qty); print eqObj(t.id, 0..({ROWS} - 1)); \
             print sum(strlen(t.note))"
    );
    expect(&home, &script, &format!("true FAST DOUBLE VECTOR true {bytes}"), "")
}

/// Rows that take 32 MB as text and little as a table.
fn large_file(last_row: &str) -> Result<Home, Failed> {
    let (home, row) = (Home::new()?, format!("7,{}1\n", " ".repeat(1000)));
    fs::write(home.path("in.csv"), format!("id,qty\n7,1\n{}{last_row}\n", row.repeat(32_000)))?;
    Ok(home)
}

fn file_beyond_memory() -> Result<(), Failed> {
    let script = format!(
        "print mr(textChunkDS('in.csv', 1), t -> sum(t.qty), add); \
         print extractTextSchema('in.csv').type
         {DATABASE}; print exec sum(qty) from loadTextEx(db, `pt, `id, 'in.csv')"
    );
    let shown = "32001.5\n[\"INT\",\"DOUBLE\"]\n32001.5";
    assert_eq!(run_limited(&large_file("8,0.5")?, &script)?, (true, shown.into()));
    Ok(())
}

fn late_fault_writes_nothing(last_row: &str, complaint: &str) -> Result<(), Failed> {
    let home = large_file(last_row)?;
    let create = "db.createPartitionedTable(table(1:0, `id`qty, [INT, INT]), `pt, `id)";
    let (succeeded, said) =
        run_limited(&home, &format!("{DATABASE}; {create}; loadTextEx(db, `pt, `id, 'in.csv')"))?;
    assert!(!succeeded && said.contains(complaint), "{said}");
    expect(&home, "print exec count(*) from loadTable('dfs://d', `pt)", "0", "")
}

/// The rows take more than the limit as a table too, so most are on disk by the time that the last
/// chunk comes.
fn large_load_is_one_write(engine: &str, keep: &str, kept: &str) -> Result<(), Failed> {
    let (home, note) = (Home::new()?, "x".repeat(1000));
    let rows = (0..30_000).fold("id,key,note\n".to_owned(), |text, id| {
        text + &format!("{},{},{note}\n", id % 50, id % 100)
    });
    fs::write(home.path("in.csv"), rows + "0,-1,last\n")?;
    let script = format!(
        "db = database('dfs://d', HASH, [INT, 25], engine='{engine}')
         t = db.createPartitionedTable(table(1:0, `id`key`note, [INT, INT, STRING]), `pt, `id{keep})
         insert into t values (0, -1, 'first')
         def check(rows) {{ flushOLAPCache(); if (last(rows.note) == 'last') throw 'no'; \
             return rows }}
         try {{ loadTextEx(db, `pt, `id, 'in.csv', transform=check) }} catch (ex) {{ print size(t) \
             }}
         loadTextEx(db, `pt, `id, 'in.csv', atomic=true)
         print size(t); print exec string(note) from t where key = -1"
    );
    assert_eq!(run_limited(&home, &script)?, (true, format!("1\n{kept}")));
    Ok(())
}

fn unpaired_quote_is_named() -> Result<(), Failed> {
    let home = large_file("8,1")?;
    fs::write(
        home.path("in.csv"),
        fs::read_to_string(home.path("in.csv"))?.replacen("7,1\n", "7,1\n7,\"1\n", 1),
    )?;
    let (succeeded, said) = run_limited(&home, "textChunkDS('in.csv', 1)")?;
    assert!(!succeeded && said.contains("line 3") && said.contains("quote"), "{said}");
    Ok(())
}

fn changed_file_is_refused() -> Result<(), Failed> {
    let script =
        "saveText(table(take(1234567, 50000) as x), 'a.csv'); chunks = textChunkDS('a.csv', 1)
        saveText(table(take(7654321, 50000) as x), 'a.csv'); mr(chunks, size)";
    expect(&Home::new()?, script, "", "a.csv has changed")
}

fn table_does_not_wrap_or_round_in_silence() -> Result<(), Failed> {
    for (save, load) in
        [("saveText", "loadTextEx"), ("parquet::saveParquet", "parquet::loadParquetEx")]
    {
        let script = format!(
            "{DATABASE}; t = db.createPartitionedTable(table(1:0, `id`qty, [INT, INT]), `pt, `id)
             {save}(table(1 2 as id, 5000000000 1 as qty), 'wide'); \
                 {save}(table([1] as id, [2.7] as qty), 'fine')
             try {{ {load}(db, `pt, `id, 'wide') }} catch (ex) {{ print ex[1] like '%5000000000 is \
                 outside the range of INT' }}
             print exec qty from {load}(db, `pt, `id, 'fine')"
        );
        expect(
            &Home::new()?,
            &script,
            "true [3]",
            "column 'qty' has values that INT cannot hold, which are rounded",
        )?;
    }
    Ok(())
}

fn table_settles_the_types() -> Result<(), Failed> {
    let home = Home::new()?;
    fs::write(home.path("in.csv"), "id,at,code,note\n1,093000,600000,\n")?;
    let script = format!(
        "{DATABASE}; db.createPartitionedTable(table(1:0, `id`at`code`note, [INT, INT, SYMBOL, \
         STRING]), `pt, `id)
         print (select * from loadTextEx(db, `pt, `id, 'in.csv')).values()"
    );
    expect(&home, &script, r#"([1],[93000],["600000"],[])"#, "")
}

pub fn trials() -> Vec<Trial> {
    fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
        "\u{feff}".encode_utf16().chain(text.encode_utf16()).flat_map(bytes).collect()
    }
    type Test = fn() -> Result<(), Failed>;
    let tests: [(&str, Test); 13] = [
        ("utf8", || chunks_equal_the_rows_written("\r\n", |text| text.into())),
        ("utf16_little_endian", || {
            chunks_equal_the_rows_written("\n", |text| utf16(text, u16::to_le_bytes))
        }),
        ("utf16_big_endian", || {
            chunks_equal_the_rows_written("\r", |text| utf16(text, u16::to_be_bytes))
        }),
        ("file_beyond_memory", file_beyond_memory),
        ("late_ragged_row", || late_fault_writes_nothing("8,1,2", "line 32003")),
        ("late_quote", || late_fault_writes_nothing("8,\"1", "line 32003")),
        ("late_word", || late_fault_writes_nothing("8,many", "column 'qty'")),
        ("large_load_is_one_write", || {
            large_load_is_one_write("OLAP", "", "30002\n[\"first\",\"last\"]")
        }),
        ("large_load_by_key", || {
            large_load_is_one_write("PKEY", ", primaryKey=`id`key", "101\n[\"last\"]")
        }),
        ("table_does_not_wrap_or_round_in_silence", table_does_not_wrap_or_round_in_silence),
        ("unpaired_quote_is_named", unpaired_quote_is_named),
        ("changed_file_is_refused", changed_file_is_refused),
        ("table_settles_the_types", table_settles_the_types),
    ];
    tests
        .into_iter()
        .map(|(name, test)| Trial::test(format!("text_chunks::{name}"), test))
        .collect()
}
