//! Text files as people save them: each loads right, or gets a message that names the cause.

use libtest_mimic::{Failed, Trial};

use crate::storage::Home;

const SHOW: &str = "t = loadText('in.csv'); print t.columnNames(); print t.values()";

/// A name, the file, the columns' names and values, and a part of the warning or error.
const CASES: &[(&str, &[u8], &str, &str)] = &[
    ("bom_and_crlf", b"\xEF\xBB\xBFa,b\r\n1,x\r\n2,y\r\n\r\n\r\n", r#"["a","b"] ([1,2],["x","y"])"#, ""),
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
    ("stray_text", b"a,b\n1,1\n2,2\n(3),3\n", r#"["a","b"] (["1","2","(3)"],[1,2,3])"#, "\"(3)\" in row 2"),
    ("decimal_commas", b"a;b\n1,5;2,5\n", "", "delimiter"),
    ("title", b"Report\na,b\n1,2\n", "", "skipRows"),
    ("unpaired_quote", b"a,b\n1,\"x\n2,y\n", "", "quote"),
    ("ragged", b"a,b\n1,2\n3,4,5\n", "", "fields"),
    ("gbk", b"a,b\n1,\xBC\xDB\xB8\xF1\n", "", "GBK"),
    ("empty", b"", "", "empty"),
];

fn check(file: &[u8], script: &str, shown: &str, complaint: &str) -> Result<(), Failed> {
    let home = Home::new()?;
    std::fs::write(home.path("in.csv"), file)?;
    let ran = home.run(script)?;
    let message = ran.complaints.lines().next().unwrap_or_default();
    assert_eq!((&*ran.output.replace('\n', " "), ran.succeeded), (shown, !shown.is_empty()), "{message}");
    assert!(message.contains(complaint) && message.is_empty() == complaint.is_empty(), "{message}");
    Ok(())
}

pub fn trials() -> Vec<Trial> {
    let trial = |name: &str, file: Vec<u8>, script: String, shown: &'static str, complaint: &'static str| {
        Trial::test(format!("storage_text::{name}"), move || check(&file, &script, shown, complaint))
    };
    let typed = "t = loadText('in.csv', , table(`a`b as name, `SYMBOL`INT as type)); print t.values()";
    let late = format!("a,b\n{}2.5,1\n", "1,1\n".repeat(30_000));
    let cases =
        CASES.iter().map(|&(name, file, shown, complaint)| trial(name, file.into(), SHOW.into(), shown, complaint));
    cases
        .chain([
            trial("codes", b"a,b\n000001,2\n".into(), typed.into(), r#"(["000001"],[2])"#, ""),
            trial("header_only", b"a,b\n".into(), typed.into(), "([],[])", ""),
            trial("late_fraction", late.into(), "print last(loadText('in.csv').a)".into(), "2.5", ""),
            trial("missing", Vec::new(), "loadText('none.csv')".into(), "", "none.csv"),
        ])
        .collect()
}
