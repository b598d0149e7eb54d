use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::json;

use super::tests::{import, read};

const NESTED: &str = r#"{"oslo": {"oslo": 1.1, "lima": 210.4},
 "lima": {"oslo": 212.0, "lima": 0.9}}"#;

#[test]
fn a_matrix_is_found_wherever_the_json_keeps_it() {
    let micros = r#"{"oslo": {"lima": 210400}, "lima": {"oslo": 2.12e5, "lima": null}}"#;
    for text in [
        NESTED.into(),
        format!(r#"{{"date": "today", "data": {NESTED}}}"#),
        format!(r#"{{"meta": {{"unit": "us"}}, "result": {{"data": {micros}}}}}"#),
        format!(r#"{{"rtt_us": {micros}}}"#),
        r#"{"unit": "s", "oslo": {"lima": 0.2104}, "lima": {"oslo": "212 ms"}}"#.into(),
        r#"{"oslo": {"lima": {"rtt": 210.4}}, "lima": {"oslo": {"rtt": 212}}}"#.into(),
        r#"[{"src": "oslo", "dst": "lima", "rtt": 210.4}, {"dst": "oslo", "src": "lima", "rtt": 212}]"#.into(),
    ] {
        assert_eq!(read("values = 'rtt'", &text), [105.2, 106.0], "{text}");
    }
}

#[test]
fn of_several_values_the_scenario_chooses_one() {
    let cells = r#"{"a": {"b": {"p50": 1, "p99": 5}}, "b": {"a": {"p50": 2, "p99": 6}}}"#;
    let tables =
        r#"{"p50": {"a": {"b": 1}, "b": {"a": 2}}, "p99": {"a": {"b": 5}, "b": {"a": 6}}}"#;
    for text in [cells, tables] {
        let message = import("", text).unwrap_err().message;
        assert!(message.ends_with(r#""p50", "p99""#), "{message}");
        assert_eq!(read("column = 'p99'", text), [5.0, 6.0]);
    }
}

#[test]
fn what_speaks_of_loss_is_not_passed_over() {
    assert!(import("", &format!(r#"{{"loss": {NESTED}}}"#)).is_err());
    let notes = import("", &format!(r#"{{"loss": 0.1, "data": {NESTED}}}"#))
        .unwrap()
        .notes;
    assert!(notes[0].contains("\"loss\" is not used"));
}

#[test]
fn a_mistake_names_its_line() {
    for (text, said) in [
        (
            NESTED.replace("212.0", "\"slow\""),
            "line 2: from \"lima\" to \"oslo\"",
        ),
        (
            NESTED.replace("212.0", "[1, 2]"),
            "line 2: from \"lima\" to \"oslo\"",
        ),
        (
            NESTED.replace("212.0,", "212.0"),
            "line 2: this is not well-formed JSON",
        ),
        (
            NESTED.replace("}}", "},\n\"unit\": \"km\"}"),
            "line 3: the unit \"km\"",
        ),
        (
            r#"{"nodes": [], "links": []}"#.into(),
            "line 1: there is no table",
        ),
    ] {
        let message = import("", &text).unwrap_err().message;
        assert!(message.contains(said), "{message}");
    }
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn any_matrix_reads_the_same_from_json_and_from_csv(
        sites in 2..6_usize,
        values in prop::collection::vec(0.001..900.0_f64, 25),
    ) {
        let (mut nested, mut long) = (json!({}), String::from("from,to,latency\n"));
        for (index, value) in values.iter().enumerate().take(sites * sites) {
            let [from, to] = [index / sites, index % sites].map(|site| format!("site {site}"));
            nested[&from][&to] = json!(value);
            long += &format!("{from},{to},{value}\n");
        }
        prop_assert_eq!(import("", &format!("{nested:#}")).unwrap().network, import("", &long).unwrap().network);
    }

    #[test]
    fn damaged_json_is_refused_or_gives_a_full_mesh(
        edits in prop::collection::vec((any::<prop::sample::Index>(), 0..8_usize, "[-\\[\\]{}\",:e0-9é \n]{0,3}"), 1..4),
    ) {
        let mut text: Vec<char> = NESTED.chars().collect();
        for (at, length, new) in edits {
            let start = at.index(text.len());
            text.splice(start..(start + length).min(text.len()), new.chars());
        }
        if let Ok(imported) = import("", &String::from_iter(text)) {
            let sites = imported.network.hosts.len();
            prop_assert_eq!(imported.network.links.len(), sites * (sites - 1) / 2);
        }
    }
}
