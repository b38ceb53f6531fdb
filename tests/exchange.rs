//! Parquet and Feather files from other tools load right, or with a message; and other tools see
//! the documented types.

use std::fs::{self, File};
use std::path::Path;
use std::sync::Arc;

use arrow::datatypes::{DataType, TimeUnit};
use arrow::ipc::reader::FileReader;
use libtest_mimic::{Failed, Trial};
use parquet::basic::{LogicalType, Type as Physical};
use parquet::data_type::ByteArrayType;
use parquet::file::reader::{FileReader as _, SerializedFileReader};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;

use crate::storage::Home;
use crate::storage_text::expect;

/// `@` stands for the folder of fixtures, which `make.py` there describes.
const HELPERS: &str = r#"
def show(t) { print concat(t.schema().colDefs.typeString, " "); print t.values() }
def only(file, column) { return parquet::loadParquet("@/" + file + ".parquet", , [column]) }
def retyped(file, column, type) {
    schema = table([`x] as name, [type] as type)
    return parquet::loadParquet("@/" + file + ".parquet", schema, [column])
}
def described(t) {
    cells = each(x -> concat(flatten(string(x)), ","), t.values())
    return concat(t.schema().colDefs.typeString) + concat(cells)
}
def save(t, path) { mkdir(regexReplace(path, "/[^/]*$", "")); parquet::saveParquet(t, path) }
"#;

const STALE: &str = "DOUBLE DATE MONTH TIMESTAMP DECIMAL64(2) \
    ([1.25],[2022.07.19],[2022.07M],[1970.01.01T00:00:01.500],[0.25])";
const FAR: &str = "TIMESTAMP ([2021.05.06T07:08:09.123,9999.12.31T00:00:00.000])";

/// A name, a script, what it prints, and a part of the warning or error.
const CASES: &[(&str, &str, &str, &str)] = &[
    ("brotli", "show(only(`brotli, 0))", "LONG ([3,,5])", ""),
    ("int96", "show(only(`int96, 0))", "NANOTIMESTAMP ([2021.05.06T07:08:09.123456000,])", ""),
    ("int96_far_off", "only(`int96, 1)", "", "column 'far': a time is outside the range of \
        NANOTIMESTAMP"),
    ("int96_far_off_in_lists", "only(`int96, 2)", "", "column 'lists': a time is outside the \
        range"),
    ("int96_as_timestamp", "show(retyped(`int96, 1, `TIMESTAMP))", FAR, "rounded"),
    ("micros_far_off", "only(`micros, 1)", "", "load it as TIMESTAMP"),
    ("micros_as_timestamp", "show(retyped(`micros, 1, `TIMESTAMP))", FAR, "rounded"),
    ("micros_as_time", "show(retyped(`micros, 0, `NANOTIME))", "NANOTIME ([07:08:09.123456000,])", ""),
    ("plain_bytes", "show(only(`bytes, 0)); show(only(`bytes, 1))", r#"STRING (["tin",]) STRING (["0123456789abcdef",])"#, ""),
    ("bytes_that_are_no_text", "print parquet::extractParquetSchema('@/bytes.parquet').type[2]", "BLOB", ""),
    ("bytes_forced_to_text", "retyped(`bytes, 2, `STRING)", "", "not UTF-8"),
    ("uuid", "print only(`bytes, 3).key[0] == uuid('01234567-89ab-cdef-0123-456789abcdef')", "true", ""),
    ("uuid_as_text", "print retyped(`bytes, 3, `STRING).x[0]", "01234567-89ab-cdef-0123-456789abcdef", ""),
    ("unsigned", "show(only(`numbers, 0))", "LONG ([9223372036854775807,])", "'unsigned' has \
        values that LONG cannot hold"),
    ("least_integer", "show(only(`numbers, 1))", "INT ([,1])", "load as null"),
    ("least_integer_widened", "show(retyped(`numbers, 1, `LONG))", "LONG ([-2147483648,1])", ""),
    ("narrowed", "retyped(`numbers, 2, `INT)", "", "5000000000 is outside the range of INT"),
    ("narrowed_text", "retyped(`numbers, 5, `INT)", "", "5000000000 is outside the range of INT"),
    ("text_as_numbers", "show(retyped(`numbers, 5, `LONG))", "LONG ([12,5000000000])", ""),
    ("rounded", "show(retyped(`numbers, 3, `INT))", "INT ([2,2])", "rounded"),
    ("not_rounded", "show(retyped(`numbers, 3, 'DECIMAL32(2)'))", "DECIMAL32(2) ([2.00,2.25])", ""),
    ("end_of_day", "show(only(`numbers, 6))", "TIME ([23:59:59.999,])", "load as null"),
    ("decimal", "show(only(`numbers, 4))", "DECIMAL64(2) ([1234567890123456.78,])", ""),
    ("decimal_as_double", "print size(retyped(`numbers, 4, `DOUBLE))", "2", "rounded"),
    ("stale_types_in_parquet", "show(parquet::loadParquet('@/stale.parquet'))", STALE, ""),
    ("stale_types_in_feather", "show(feather::load('@/stale.feather'))", STALE, ""),
    (
        "feather_types",
        "show(feather::load('@/kinds.feather', `day`second`micro`whole`byte))",
        "TIMESTAMP SECOND NANOTIME TIMESTAMP SHORT \
         ([1970.01.02T00:00:00.001],[00:01:01],[00:00:00.000001000],[1970.01.01T00:00:02.000],\
         [255])",
        "",
    ),
    ("feather_uuid", "print last(feather::extractSchema('@/kinds.feather').DolphinDBType)", "UUID", ""),
    ("feather_nan", "show(feather::load('@/floats.feather', `gap))", "DOUBLE ([,1.5])", ""),
    ("feather_infinity", "show(feather::load('@/floats.feather', `huge))", "DOUBLE ([,1.5])", "load as null"),
    (
        "feather_levels",
        "t = table(1..9 as x); feather::save(t, 'a', 'zstd', 19); feather::save(t, 'b', 'lz4', 3)
         print sum(feather::load('a').x + feather::load('b').x)",
        "90",
        "",
    ),
    (
        "released_and_own_files",
        "run('@/table.dos'); parquet::saveParquet(t, 'a'); feather::save(t, 'b')
         all = [parquet::loadParquet('@/released.parquet'), feather::load('@/released.feather'), \
             parquet::loadParquet('a'), feather::load('b')]
         print each(described, all) == described(t)",
        "[true,true,true,true]",
        "",
    ),
    (
        "folder",
        "show(parquet::loadParquet('@/fills'))",
        r#"LONG DATE SYMBOL ([1,2,4],[2022.07.19,2022.07.19,2022.07.20],["007",,"a/b c"])"#,
        "",
    ),
    ("folder_partition_alone", "print parquet::loadParquet('@/fills', , [2], 1, 2).venue", r#"[,"a/b c"]"#, ""),
    ("folder_sources", "print mr(parquet::parquetDS('@/fills'), t -> t.qty[0], , flatten)", "[1,2,4]", ""),
    (
        "folder_with_markers_and_columns_in_two_orders",
        "save(table([1] as a, [2.5] as b), 'd/n=1/x'); save(table([3.5] as b, [4] as a), 'd/n=20/x')
         file('d/_SUCCESS', 'w').close(); file('d/n=1/.x.crc', 'w').close(); \
             show(parquet::loadParquet('d'))",
        "INT DOUBLE INT ([1,4],[2.5,3.5],[1,20])",
        "",
    ),
    ("folder_with_its_key_inside", "save(table([1] as n), 'd/n=1/x'); \
        show(parquet::loadParquet('d'))", "INT ([1])", ""),
    (
        "folder_of_two_types",
        "save(table([1] as a), 'd/x'); save(table([1.5] as a), 'd/y'); parquet::loadParquet('d')",
        "",
        "column 'a' is INT in d/x, but DOUBLE in d/y",
    ),
    (
        "folder_of_two_tables",
        "save(table([1] as a), 'd/x'); save(table([1] as b), 'd/y'); parquet::loadParquet('d')",
        "",
        "d/y: its columns differ",
    ),
    (
        "folder_of_two_schemes",
        "save(table([1] as a), 'd/n=1/x'); save(table([1] as a), 'd/y'); parquet::loadParquet('d')",
        "",
        "not partitioned by the same columns",
    ),
    ("folder_with_a_log", "save(table([1] as a), 'd/x'); mkdir('d/_delta_log'); \
        parquet::loadParquet('d')", "", "Delta Lake"),
    ("empty_folder", "mkdir('d'); parquet::loadParquet('d')", "", "no data files"),
    (
        "read_threads",
        "print parquet::getReadThreadNum(); parquet::setReadThreadNum(0); \
         print parquet::getReadThreadNum()",
        "1 0",
        "",
    ),
];

fn script(body: &str) -> String {
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/exchange");
    format!("{HELPERS}{body}").replace('@', &fixtures.to_string_lossy().replace('\\', "/"))
}

fn saved_types() -> Result<(), Failed> {
    let home = Home::new()?;
    let save = "run('@/table.dos'); t = select c, se, sy, u from t; parquet::saveParquet(t, 'a'); \
        feather::save(t, 'b'); print 1";
    expect(&home, &script(save), "1", "")?;
    let parquet = SerializedFileReader::new(File::open(home.path("a"))?)?;
    let columns = parquet.metadata().file_metadata().schema_descr().columns();
    let physical: Vec<_> = columns.iter().map(|column| column.physical_type()).collect();
    assert_eq!(
        physical,
        [
            Physical::FIXED_LEN_BYTE_ARRAY,
            Physical::INT32,
            Physical::BYTE_ARRAY,
            Physical::FIXED_LEN_BYTE_ARRAY
        ]
    );
    assert_eq!(columns[3].logical_type_ref(), Some(&LogicalType::Uuid));
    let feather = FileReader::try_new(File::open(home.path("b"))?, None)?.schema();
    let types: Vec<_> = feather.fields().iter().map(|field| field.data_type().clone()).collect();
    assert_eq!(
        types,
        [
            DataType::Int8,
            DataType::Time32(TimeUnit::Second),
            DataType::Utf8,
            DataType::FixedSizeBinary(16)
        ]
    );
    Ok(())
}

/// PyArrow cannot write this type.
fn enums_are_symbols() -> Result<(), Failed> {
    let (home, schema) =
        (Home::new()?, parse_message_type("message m { required binary side (ENUM); }")?);
    let mut file = SerializedFileWriter::new(Vec::new(), Arc::new(schema), Arc::default())?;
    let mut group = file.next_row_group()?;
    let mut column = group.next_column()?.ok_or("no column")?;
    column.typed::<ByteArrayType>().write_batch(&["BUY".into(), "SELL".into()], None, None)?;
    column.close()?;
    group.close()?;
    fs::write(home.path("a"), file.into_inner()?)?;
    expect(&home, &script("show(parquet::loadParquet('a'))"), r#"SYMBOL (["BUY","SELL"])"#, "")
}

/// Several row groups, which threads write and read a column at a time.
fn long_files_keep_their_rows_and_statistics() -> Result<(), Failed> {
    let (home, round_trip) = (
        Home::new()?,
        "n = 300000
        t = table(symbol(take(['M', '', 'B', 'a long name of a venue'], n - 1) join 'Z') as sym,
            1..n as id, take(['a text that is repeated', '', 'xy'], n) as note,
            take([0.5, NULL], n) as price)
        parquet::saveParquet(t, 'a', 'snappy'); print eqObj(t, parquet::loadParquet('a'))
        print eqObj(t[262144:n], parquet::loadParquet('a', startRowGroup=1))
        saveText(t, 'b'); print eqObj(t.values(), loadText('b').values())",
    );
    expect(&home, round_trip, "true true true", "")?;
    let parquet = SerializedFileReader::new(File::open(home.path("a"))?)?;
    let seen = |group: usize| {
        let own = parquet.metadata().row_group(group).column(0).statistics()?;
        Some((own.min_bytes_opt()?, own.max_bytes_opt()?, own.null_count_opt()?))
    };
    let (least, greatest) = (&b"B"[..], &b"a long name of a venue"[..]);
    assert_eq!([seen(0), seen(1)], [Some((least, greatest, 65536)), Some((least, greatest, 9464))]);
    Ok(())
}

pub fn trials() -> Vec<Trial> {
    let case =
        |&(name, body, shown, complaint): &(&str, &'static str, &'static str, &'static str)| {
            Trial::test(format!("exchange::{name}"), move || {
                expect(&Home::new()?, &script(body), shown, complaint)
            })
        };
    let others = [
        Trial::test("exchange::saved_types", saved_types),
        Trial::test("exchange::enums_are_symbols", enums_are_symbols),
        Trial::test("exchange::long_files", long_files_keep_their_rows_and_statistics),
    ];
    CASES.iter().map(case).chain(others).collect()
}
