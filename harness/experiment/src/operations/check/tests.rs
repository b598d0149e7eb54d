use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};

use super::*;

/// Calls of four clients on a real register, of which a few get a wrong result.
fn random_history(rng: &mut ChaCha8Rng) -> Vec<OperationRow> {
    let (mut history, mut open, mut register) =
        (Vec::<OperationRow>::new(), [None; 4], Value::Null);
    let values = rng.random_range(2..6);
    for line in 1..rng.random_range(6..32) {
        let (process, value) = (rng.random_range(0..4), json!(rng.random_range(0..values)));
        match open[process] {
            None => {
                let old = [register.clone(), json!(rng.random_range(0..values))]
                    [rng.random_range(0..2)]
                .clone();
                let calls = [
                    ("read", json!(null)),
                    ("write", value.clone()),
                    ("cas", json!([old, value])),
                ];
                let (f, value) = &calls[rng.random_range(0..3)];
                open[process] = Some((history.len(), false));
                history.push(OperationRow {
                    process: process.to_string(),
                    f: (*f).into(),
                    value: value.to_string(),
                    invoked_line: line,
                    ..OperationRow::default()
                });
            }
            Some((id, false)) => {
                let row = &mut history[id];
                let given: Value = row.value.parse().unwrap();
                row.outcome = Completion::Ok;
                match row.f.as_str() {
                    "read" if rng.random_bool(0.25) => row.value = value.to_string(),
                    "read" => row.value = register.to_string(),
                    "write" => register = given,
                    _ if given[0] == register || rng.random_bool(0.2) => {
                        register = given[1].clone()
                    }
                    _ => row.outcome = Completion::Fail,
                }
                open[process] = Some((id, true));
            }
            Some((id, true)) => {
                (open[process], history[id].completed_line) = (None, Some(line));
                if rng.random_bool(0.25) {
                    history[id].outcome = Completion::Info;
                }
            }
        }
    }
    let unanswered = history.iter_mut().filter(|it| it.completed_line.is_none());
    unanswered.for_each(|it| it.outcome = Completion::Info);
    history
}

/// Tries every order of the calls, straight from the definition.
fn has_order(register: &Value, left: &[&OperationRow]) -> bool {
    left.iter().all(|it| !it.is_ok())
        || (0..left.len()).any(|next| {
            let (row, rest) = (left[next], [&left[..next], &left[next + 1..]].concat());
            let given: Value = row.value.parse().unwrap();
            let is_early =
                |it: &&OperationRow| it.is_ok() && it.completed_line < Some(row.invoked_line);
            row.outcome != Completion::Fail
                && !rest.iter().any(is_early)
                && match row.f.as_str() {
                    "read" => row.is_ok() && given == *register && has_order(register, &rest),
                    "write" => has_order(&given, &rest),
                    _ => given[0] == *register && has_order(&given[1], &rest),
                }
        })
}

#[test]
fn the_search_agrees_with_brute_force_and_its_witnesses_suffice() {
    let (mut rng, mut violations) = (ChaCha8Rng::seed_from_u64(1), 0);
    for _ in 0..20_000 {
        let mut history = random_history(&mut rng);
        let found = check(&mut history, Model::Register, Duration::from_secs(600)).unwrap();
        let is_violated = matches!(found, Finding::Violated(_));
        assert_eq!(
            is_violated,
            !has_order(&Value::Null, &Vec::from_iter(&history)),
            "{history:#?}"
        );
        violations += usize::from(is_violated);
        history.retain(|it| it.is_witness || it.f != "read");
        assert_eq!(
            is_violated,
            is_violated && !has_order(&Value::Null, &Vec::from_iter(&history))
        );
    }
    assert!((3_000..17_000).contains(&violations), "{violations}");
}

#[test]
fn a_check_that_runs_out_of_time_decides_nothing() {
    let call = |f: &str, value: &str, line| OperationRow {
        f: f.into(),
        value: value.into(),
        outcome: Completion::Ok,
        invoked_line: line,
        completed_line: Some(line + 1),
        ..OperationRow::default()
    };
    for (model, change, read) in [(Model::Register, "write", "1"), (Model::Set, "add", "[1]")] {
        let mut history = [call(change, "1", 1), call("read", read, 3)];
        let mut within = |limit| check(&mut history, model, limit).unwrap();
        assert_eq!(within(Duration::from_secs(600)), Finding::Holds);
        let found = within(Duration::ZERO);
        assert!(matches!(found, Finding::Undecided(why) if why.contains("did not end")));
    }
}
