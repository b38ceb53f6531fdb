//! Text files as people save them: each loads right, or gets a message that names the cause.

use libtest_mimic::{Failed, Trial};

use crate::storage::Home;

const SHOW: &str = "t = loadText('in.csv'); print t.columnNames(); print t.values()";

/// A name, the file, the columns' names and values, and a part of the warning or error.
const CASES: &[(&str, &[u8], &str, &str)] = &[
    (
        "bom_and_crlf",
        b"\xEF\xBB\xBFa,b\r\n1,x\r\n2,y\r\n\r\n\r\n",
        r#"["a","b"] ([1,2],["x","y"])"#,
        "",
    ),
    ("cr", b"a,b\r1,x\r2,y", r#"["a","b"] ([1,2],["x","y"])"#, ""),
    ("utf16", b"\xFF\xFEa\0,\0b\0\n\x001\0,\0x\0\n\0", r#"["a","b"] ([1],["x"])"#, ""),
    ("quotes", b"a,b\n1,\"x,y\"\n2,\"p\nq\"\n", "[\"a\",\"b\"] ([1,2],[\"x,y\",\"p q\"])", ""),
    (
        "numbers",
        b"a,b\n\"3,500\",1\n.12,2\n-.12,3\n1.5E3,4\nN/A,5\n,6\n",
        r#"["a","b"] ([3500,0.12,-0.12,1500,,],[1,2,3,4,5,6])"#,
        "",
    ),
    ("odd_headers", b"a b,2nd\n1,2\n", r#"["a_b","c2nd"] ([1],[2])"#, ""),
    ("dates", b"a,b\n2024-03-01,2024/03/14\n", r#"["a","b"] ([2024.03.01],[2024.03.14])"#, ""),
    ("empty_row", b"a,b\n1,2\n,\n3,4\n", r#"["a","b"] ([1,,3],[2,,4])"#, "empty rows"),
    (
        "stray_text",
        b"a,b\n1,1\n2,2\n(3),3\n",
        r#"["a","b"] (["1","2","(3)"],[1,2,3])"#,
        "line 4: column 'a' is mostly numbers, but loads as text because of \"(3)\"",
    ),
    (
        "stray_date",
        b"a\n2024-02-28\n2024-02-30\n2024-03-01\n",
        r#"["a"] (["2024-02-28","2024-02-30","2024-03-01"])"#,
        "mostly dates",
    ),
    (
        "stray_among_days_first",
        b"a\n13/01/2024\nsum\n14/01/2024\n",
        r#"["a"] (["13/01/2024","sum","14/01/2024"])"#,
        "\"sum\"",
    ),
    (
        "stray_time",
        b"a\n09:30:00\nopen\n09:31:00\n",
        r#"["a"] (["09:30:00","open","09:31:00"])"#,
        "mostly times",
    ),
    (
        "stray_boolean",
        b"a\ntrue\nfalse\nmaybe\n",
        r#"["a"] (["true","false","maybe"])"#,
        "mostly booleans",
    ),
    (
        "stray_decimal_comma",
        b"a;b\n1,5;1\n2,5;2\nx;3\n",
        r#"["a","b"] (["1,5","2,5","x"],[1,2,3])"#,
        "\"x\"",
    ),
    ("stray_code", b"a\n1\n20\n007\n", r#"["a"] (["1","20","007"])"#, "\"007\""),
    (
        "codes_keep_zeros",
        b"a,b\n600519,0\n601318,0.5\n000002,-07\n",
        r#"["a","b"] (["600519","601318","000002"],[0,0.5,-7])"#,
        "",
    ),
    ("one_currency", b"a,b\n$5,1\n\"$1,200\",2\n", r#"["a","b"] ([5,1200],[1,2])"#, ""),
    (
        "some_currency",
        b"a,b\n5,1\n$6,2\nN/A,3\n",
        r#"["a","b"] (["5","$6","N/A"],[1,2,3])"#,
        "\"$6\"",
    ),
    ("accountants_signs", b"a\n(1)\n2-\n3\n", r#"["a"] (["(1)","2-","3"])"#, "mostly numbers"),
    ("typographic_minus", "a\n−1.5\n2\n".as_bytes(), r#"["a"] ([-1.5,2])"#, ""),
    (
        "month_names",
        b"a,b\n1-Feb-2023,\"May 9, 2023\"\n",
        r#"["a","b"] ([2023.02.01],[2023.05.09])"#,
        "",
    ),
    ("offsets", b"a\n2023-02-01T01:00:00+02:00\n", r#"["a"] ([2023.01.31T23:00:00])"#, ""),
    (
        "time_too_far_off",
        b"a\n9999-12-31 00:00:00.000001\n",
        r#"["a"] (["9999-12-31 00:00:00.000001"])"#,
        "",
    ),
    ("day_or_month_first", b"a\n01/02/2024\n", "", "day first or month first"),
    ("tabs", b"a\tb\n1\tx, y\n2\tz\n", r#"["a","b"] ([1,2],["x, y","z"])"#, ""),
    ("semicolons", b"a;b\n1;\"x;y\"\n", r#"["a","b"] ([1],["x;y"])"#, ""),
    ("semicolons_named", b"sep=;\r\n1,5;2\r\n", r#"["col0","col1"] ([1.5],[2])"#, ""),
    (
        "semicolons_or_commas",
        b"1,5;2\n3,5;4\n",
        "",
        "line 1: the fields may be separated by commas or by semicolons",
    ),
    ("semicolons_in_text", b"1,x;y\n2,p;q\n", r#"["col0","col1"] ([1,2],["x;y","p;q"])"#, ""),
    ("semicolons_in_one_column", b"a\nx;y\np;q\n", r#"["a"] (["x;y","p;q"])"#, ""),
    ("semicolon_in_one_name", b"a;b\nx\ny\n", r#"["a_b"] (["x","y"])"#, ""),
    ("semicolons_ragged", b"a;b\n1;2\n3;4;5\n", "", "line 3: this row has 3 fields"),
    ("semicolons_title", b"Report\na;b\n1;2\n", "", "skipRows"),
    (
        "decimal_commas",
        b"a;b;c\n1,5;2,500;1.250\n1.000,25;3;7\n",
        r#"["a","b","c"] ([1.5,1000.25],[2.5,3],[1250,7])"#,
        "the point of 1.250 is read as marking thousands",
    ),
    (
        "stray_comma_among_prices",
        b"a\n1.000\n1.001\n\"1,5\"\n",
        r#"["a"] (["1.000","1.001","1,5"])"#,
        "mostly numbers",
    ),
    (
        "addresses_beside_decimal_commas",
        b"a;b\n1,5;192.168.100.200\n",
        r#"["a","b"] ([1.5],["192.168.100.200"])"#,
        "",
    ),
    (
        "decimal_commas_without_header",
        b"x;1,5\ny;2\n",
        r#"["col0","col1"] (["x","y"],[1.5,2])"#,
        "",
    ),
    ("decimal_or_thousands_comma", b"a;b\n1,500;2\n", "", "decimals or thousands"),
    (
        "decimal_or_thousands_point",
        b"a;b\n1.500;2\n",
        r#"["a","b"] ([1.5],[2])"#,
        "may mark thousands",
    ),
    (
        "spaces_after_separators",
        b"a, b, c\n1, x, \"p, q\"\n2,  y,\n",
        r#"["a","b","c"] ([1,2],["x","y"],["p, q",])"#,
        "",
    ),
    (
        "spaces_but_before_quotes",
        b"a, b, c\n1,\"x\", y\n2,, z\n",
        r#"["a","b","c"] ([1,2],["x",],["y","z"])"#,
        "",
    ),
    ("space_in_one_value", b"a,b\n1, x\n2,y\n", r#"["a","b"] ([1,2],[" x","y"])"#, ""),
    ("trailing_separator", b"a,b,\n1,x,\n", r#"["a","b"] ([1],["x"])"#, ""),
    ("trailing_separator_in_rows", b"a,b\n1,x,\n2,y,\n", r#"["a","b"] ([1,2],["x","y"])"#, ""),
    ("trailing_separator_in_header", b"a,b,\n1,x\n", r#"["a","b"] ([1],["x"])"#, ""),
    ("trailing_separator_in_one_row", b"a,b\n1,x\n2,y,\n", "", "line 3"),
    ("empty_last_column", b"a,b\n1,\n", r#"["a","b"] ([1],[])"#, ""),
    (
        "utf16_big_endian",
        b"\xFE\xFF\0a\0\t\0b\0\r\0\n\x001\0\t\x4E\x0A\0\r\0\n",
        r#"["a","b"] ([1],["上"])"#,
        "",
    ),
    ("utf16_without_its_mark", b"a\0,\0b\0\n\0", "", "UTF-16"),
    ("utf16_cut_short", b"\xFF\xFEa\0\n\x001", "", "line 2: the UTF-16 text is damaged"),
    ("title", b"Report\na,b\n1,2\n", "", "skipRows"),
    ("unpaired_quote", b"a,b\n1,\"x\n2,y\n", "", "quote"),
    ("ragged", b"a,b\n1,2\n3,4,5\n", "", "fields"),
    (
        "gbk",
        b"a,b\n1,\xBC\xDB\n",
        "[\"a\",\"b\"] ([1],[\"\u{10FEBC}\u{10FEDB}\"])",
        "line 2: the text is not UTF-8",
    ),
    ("empty", b"", "", "empty"),
];

/// A file with a schema: a name, the file, the types, the columns' values, and a part of the error.
const DECLARED: &[(&str, &str, &str, &str, &str)] = &[
    ("codes", "a,b\n000001,02\n", "SYMBOL INT", r#"(["000001"],[2])"#, ""),
    ("header_only", "a,b\n", "SYMBOL INT", "([],[])", ""),
    (
        "symbols_around_numbers",
        "a,b\n\"$7,250\",-1.5 kg\nnone,8%\n",
        "INT DOUBLE",
        "([7250,],[-1.5,8])",
        "",
    ),
    ("bracketed_number", "a,b\n1,(3)\n", "INT INT", "", "line 2: column 'b' has \"(3)\""),
    (
        "time_out_of_range",
        "a,b\n1,2050-01-01 00:00:00\n",
        "INT DATETIME",
        "",
        "not a valid DATETIME",
    ),
    ("day_of_an_offset", "a,b\n1,2024-01-01T00:00:00+08:00\n", "INT DATE", "", "not a valid DATE"),
    ("trailing_separator", "1,2,\n3,4,\n", "INT INT", "([1,3],[2,4])", ""),
    ("schema_settles_the_delimiter", "1,5;2,5\n", "DOUBLE DOUBLE", "([1.5],[2.5])", ""),
];

/// A cell that comes long after the sample: a name, the header, the usual row, the last row, the
/// type and the last value of the last column, and a part of the warning.
const LATE: &[(&str, &str, &str, &str, &str, &str)] = &[
    ("fraction", "a,b", "1,1", "1,2.5", "DOUBLE 2.5", ""),
    ("thousands", "a,b", "1,1", "1,\"2,500\"", "INT 2500", ""),
    ("decimal_comma", "a;b", "1;1", "1;2,5", "DOUBLE 2.5", ""),
    ("decimal_comma_like_thousands", "a;b", "1,5;1", "1;2,500", "DOUBLE 2.5", ""),
    ("code", "a,b", "1,600000", "1,000001", "SYMBOL 000001", ""),
    (
        "stray",
        "a,b",
        "1,2024-03-01",
        "1,Total",
        "SYMBOL Total",
        "line 30002: column 'b' is mostly dates",
    ),
    ("first_value", "a,b", "1,", "1,25/12/2024", "DATE 2024.12.25", ""),
    ("value_after_the_last_separator", "a,b,", "1,1,", "1,1,9", "INT 9", ""),
];

fn check(file: &[u8], script: &str, shown: &str, complaint: &str) -> Result<(), Failed> {
    let home = Home::new()?;
    std::fs::write(home.path("in.csv"), file)?;
    expect(&home, script, shown, complaint)
}

/// Runs a script, which must fail if it is to show nothing, and must complain of nothing unless it
/// is to.
pub fn expect(home: &Home, script: &str, shown: &str, complaint: &str) -> Result<(), Failed> {
    let ran = home.run(script)?;
    let message = ran.complaints.lines().next().unwrap_or_default();
    assert_eq!(
        (&*ran.output.replace('\n', " "), ran.succeeded),
        (shown, !shown.is_empty()),
        "{message}"
    );
    assert!(message.contains(complaint) && message.is_empty() == complaint.is_empty(), "{message}");
    Ok(())
}

pub fn trials() -> Vec<Trial> {
    let trial = |name: &str,
                 file: Vec<u8>,
                 script: String,
                 shown: &'static str,
                 complaint: &'static str| {
        Trial::test(format!("storage_text::{name}"), move || {
            check(&file, &script, shown, complaint)
        })
    };
    let guessed = CASES.iter().map(|&(name, file, shown, complaint)| {
        trial(name, file.into(), SHOW.into(), shown, complaint)
    });
    let declared = DECLARED.iter().map(|&(name, file, types, shown, complaint)| {
        let script = format!(
            "print loadText('in.csv', , table(`a`b as name, split('{types}', ' ') as \
             type)).values()"
        );
        trial(&format!("declared::{name}"), file.into(), script, shown, complaint)
    });
    let late = LATE.iter().map(|&(name, header, usual, last, shown, complaint)| {
        let file = format!("{header}\n{}{last}\n", format!("{usual}\n").repeat(30_000));
        let script = "t = loadText('in.csv'); print last(t.schema().colDefs.typeString); \
            print last(last(t.values()))";
        trial(&format!("late::{name}"), file.into(), script.into(), shown, complaint)
    });
    let formatted = "print loadText('in.csv', , table([`a] as name, [`DATE] as type, \
        ['dd/MM/yyyy'] as format)).a";
    let lines = "print file('in.csv').readLines()";
    let converted = "layout = extractTextSchema('in.csv')
        update layout set name = convertEncode(name, 'gbk', 'utf-8')
        print toUTF8(loadText('in.csv', schema=layout), 'gbk').名称";
    let others = [
        trial("gbk_converted", b"\xB4\xFA\xC2\xEB,\xC3\xFB\xB3\xC6\n1,\xC6\xD6\xB7\xA2\xD2\xF8\xD0\xD0\n2,\xC6\xBD\xB0\xB2\n".into(), converted.into(), r#"["浦发银行","平安"]"#, "line 1: the text is not UTF-8"),
        trial("format", b"a\n01/02/2024\nn/a\n".into(), formatted.into(), "[2024.02.01,]", ""),
        trial(
            "format_misfit",
            b"a\n01/02/2024\n2024-02-01\n".into(),
            formatted.into(),
            "",
            "in.csv, line 3",
        ),
        trial(
            "wrong_delimiter",
            b"a;b\n1;2\n".into(),
            "loadText('in.csv', ',')".into(),
            "",
            "semicolons",
        ),
        trial("lines_after_a_mark", b"\xEF\xBB\xBFa\r\nb".into(), lines.into(), r#"["a","b"]"#, ""),
        trial("missing", Vec::new(), "loadText('none.csv')".into(), "", "none.csv"),
    ];
    guessed.chain(declared).chain(late).chain(others).collect()
}
