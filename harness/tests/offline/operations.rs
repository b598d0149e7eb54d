//! `skewlab check` on logs of operations.

use std::process::Command;

/// Each line is `PROCESS TYPE F VALUE`, perhaps with a time after it.
fn log(lines: &str) -> String {
    let line = |line: &str| {
        let words = Vec::from_iter(line.split_whitespace());
        let time = words
            .get(4)
            .map(|it| format!(r#","time":{it}"#))
            .unwrap_or_default();
        let [process, kind, f, value] = words[..4] else {
            unreachable!()
        };
        format!(
            "{{\"process\":{process},\"type\":\"{kind}\",\"f\":\"{f}\",\"value\":{value}{time}}}\n"
        )
    };
    lines.split(';').map(line).collect()
}

#[track_caller]
fn check(model: &str, text: &str, status: i32, says: &str) {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_skewlab"));
    let output = command
        .args(["check", "--model", model])
        .arg(file.path())
        .output()
        .unwrap();
    let all = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(
        output.status.code() == Some(status) && all.contains(says),
        "{}: {all}",
        output.status
    );
}

const WRITE: &str = "1 invoke write 1; 1 ok write 1";

#[test]
fn a_call_without_an_answer_may_take_effect_at_any_later_time_but_a_failed_one_never() {
    let history = |end: &str| {
        log(&format!(
            "{WRITE}; 2 invoke write 2; {end}; 1 invoke read null; 1 ok read 1; 1 invoke read null; 1 ok read 2"
        ))
    };
    check("register", &history("2 info write 2"), 0, "all 4");
    check("register", &history("2 invoke read null"), 0, "all 5");
    check("register", &history("2 fail write 2"), 1, "write 2 failed");
}

#[test]
fn a_set_must_keep_what_was_acknowledged_and_invent_nothing() {
    let adds = "1 invoke add 1; 1 ok add 1; 1 invoke add 2; 1 fail add 2; 2 invoke add 3";
    let read = |values: &str| log(&format!("{adds}; 1 invoke read null; 1 ok read {values}"));
    check("set", &read("[1.0]"), 0, "allows");
    check("set", &read("[3,1]"), 0, "allows");
    check("set", &read("[3]"), 1, "lacked 1 acknowledged write");
    check("set", &read("[1,2]"), 1, "no-phantom");
    check("set", &read("[1,4]"), 1, "no-phantom");
    check("set", &log(adds), 3, "prove nothing");
    let (early, late) = (
        "1 invoke read null; 1 ok read [1]",
        "1 invoke add 4; 1 ok add 4",
    );
    let after = |rest: &str| log(&format!("{adds}; {early}; {late}; {rest}"));
    check("set", &after("1 invoke read null"), 0, "allows");
    check(
        "set",
        &after("1 invoke read null; 1 info read null"),
        3,
        "1 of the 2",
    );
    check("set", &after("1 invoke add 5; 1 ok add 5"), 3, "2 of the 3");
    let other = read("[1]") + &log(late).replace('{', r#"{"key":"b","#);
    check("set", &other, 3, "1 of the 1");
    check("set", "", 3, "no operation");
}

#[test]
fn no_violation_rests_on_lines_whose_times_contradict_their_order() {
    let stale = |[a, b, c, d]: [u32; 4]| {
        log(&format!(
            "1 invoke write 1 {a}; 1 ok write 1 {b}; 2 invoke read null {c}; 2 ok read null {d}"
        ))
    };
    check("register", &stale([1, 2, 3, 4]), 1, "read returned null");
    check("register", &stale([3, 4, 1, 2]), 3, "buffered");
    check("register", &stale([1, 3, 2, 4]), 3, "buffered");
    let calls_only = "1 invoke write 1 3; 1 ok write 1; 2 invoke read null 1; 2 ok read null";
    check("register", &log(calls_only), 3, "buffered");
}

#[test]
fn a_log_as_other_tools_write_it_gives_the_same_answer_or_names_the_line() {
    let clean = log(&format!("{WRITE}; 1 invoke read null; 1 ok read 1"));
    let nemesis = r#"{"process":"nemesis","type":"info","f":"start"}"#;
    for variant in [
        format!("\u{feff}{}", clean.replace('\n', "\r\n\r\n")),
        clean.to_uppercase().replace("NULL", "null"),
        (clean.replace(r#""read""#, r#"" read ""#)).replace(r#""type""#, r#""type ""#),
        format!(
            "{nemesis}\n{}",
            clean.replace(r#""ok""#, r#"":ok""#).trim_end()
        ),
    ] {
        check("register", &variant, 0, "all 2");
    }
    let late = log("1 invoke write 1; 1 invoke write 2; 1 ok write 1");
    check(
        "register",
        &late,
        2,
        "differs from that of the call on line 2",
    );
    for (last, why) in [
        ("1 ok write 1", "no open call"),
        ("1 done write 1", "`type`"),
        ("1 invoke add 1", "only read, write and cas"),
        ("1 invoke cas 1", "[old, new]"),
        ("1 invoke write 18446744073709551617", "write that as text"),
    ] {
        check("register", &log(&format!("{WRITE}; {last}")), 2, "line 3");
        check("register", &log(&format!("{WRITE}; {last}")), 2, why);
    }
}
