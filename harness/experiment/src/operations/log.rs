//! From the lines of a log to its operations.

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Map, Value};
use skewlab_net::BadInput;
use skewlab_net::wording::{clip, printable};

use super::model::Model;
use crate::processes::{TIME_KEYS, of_date};
use crate::results::label;
use crate::results::rows::{Completion, OperationRow};

pub const MOST_BYTES: u64 = 1 << 30;

/// Gives a line its time, from the offset of its end and from its own time, if it has one.
pub trait Clock: FnMut(u64, Option<(&str, &str)>) -> Option<f64> {}
impl<T: FnMut(u64, Option<(&str, &str)>) -> Option<f64>> Clock for T {}

struct Log<C> {
    model: Model,
    clock: C,
    operations: Vec<OperationRow>,
    /// By process, the position of its open call.
    open: HashMap<String, usize>,
}

/// Reads a log from anywhere. Its times keep their own unit, since only their order matters.
pub fn read_file(path: &Path, model: Model) -> Result<Vec<OperationRow>, BadInput> {
    let clock = |_, own: Option<(&str, &str)>| match own {
        Some((_, text)) => text.parse().ok().or_else(|| Some(of_date(text)? as f64)),
        None => Some(0.0),
    };
    let opened = File::open(path).map_err(Into::into);
    let operations = opened.and_then(|file| read(file, model, clock));
    operations.map_err(|error| BadInput(format!("{}: {error:#}", path.display())))
}

/// The operations are in the order in which they began.
pub fn read(file: File, model: Model, clock: impl Clock) -> Result<Vec<OperationRow>> {
    const TOO_LARGE: &str = "it is larger than the limit of 1 GiB";
    ensure!(file.metadata()?.len() <= MOST_BYTES, TOO_LARGE);
    let mut log = Log {
        model,
        clock,
        operations: Vec::new(),
        open: HashMap::new(),
    };
    let mut end = 0;
    for (number, line) in (1..).zip(BufReader::new(file.take(MOST_BYTES + 1)).split(b'\n')) {
        let line = line?;
        end += line.len() as u64 + 1;
        ensure!(end <= MOST_BYTES + 1, TOO_LARGE);
        let text = String::from_utf8_lossy(&line);
        let text = text.trim_start_matches('\u{feff}').trim();
        if !text.is_empty() {
            let shown = || format!("line {number}, {}", printable(&clip(text, 100)));
            log.take(text, number, end).with_context(shown)?;
        }
    }
    Ok(log.operations)
}

impl<C: Clock> Log<C> {
    fn take(&mut self, text: &str, number: u64, end: u64) -> Result<()> {
        let fields: Map<String, Value> = serde_json::from_str(text)
            .ok()
            .context("it is no JSON object")?;
        let mut fields = HashMap::<_, _>::from_iter(
            fields
                .into_iter()
                .map(|(key, value)| (key.trim().to_lowercase(), value)),
        );
        for key in ["process", "key", "value"] {
            fields.get_mut(key).map_or(Ok(()), make_canonical)?;
        }
        let value = fields.remove("value");
        let text_of = |key: &str| fields.get(key).filter(|it| !it.is_null()).map(label);
        let needed = |key| text_of(key).with_context(|| format!("it has no `{key}`"));
        // Jepsen writes its words with a colon, and logs its faults as the calls of a process.
        let word = |key| needed(key).map(|it| it.trim().trim_start_matches(':').to_lowercase());
        let process = needed("process")?;
        if word("process")? == "nemesis" {
            return Ok(());
        }
        let (f, key) = (word("f")?, text_of("key"));
        let own = TIME_KEYS
            .into_iter()
            .find_map(|key| Some((key, text_of(key)?)));
        let time = (self.clock)(end, own.as_ref().map(|(key, text)| (*key, text.as_str())));
        let time = time.context("its time is no number or date, or is not within the trial")?;
        let outcome = match word("type")?.as_str() {
            "invoke" => {
                self.open.insert(process.clone(), self.operations.len());
                self.operations.push(OperationRow {
                    value: self.argument(&f, value)?,
                    process,
                    f,
                    key,
                    invoked_line: number,
                    invoked_ms: time,
                    invoked_is_timed: own.is_some(),
                    ..OperationRow::default()
                });
                return Ok(());
            }
            "ok" => Completion::Ok,
            "fail" => Completion::Fail,
            "info" => Completion::Info,
            _ => bail!("its `type` must be invoke, ok, fail or info"),
        };
        let open = self.open.remove(&process);
        let call = &mut self.operations[open.context("its process has no open call")?];
        let argument = (value.as_ref())
            .filter(|it| !it.is_null() && f != "read" && outcome != Completion::Info)
            .map(Value::to_string);
        ensure!(
            call.f == f
                && (key.is_none() || key == call.key)
                && argument.is_none_or(|it| it == call.value),
            "its `f`, `key` or `value` differs from that of the call on line {}. Do two clients share a `process`?",
            call.invoked_line
        );
        if f == "read" && outcome == Completion::Ok {
            let value = value.context("a read must give a `value`, which may be null")?;
            ensure!(
                self.model != Model::Set || value.is_array(),
                "a read of a set must give a list"
            );
            call.value = value.to_string();
        }
        (call.outcome, call.completed_line, call.completed_ms) =
            (outcome, Some(number), Some(time));
        call.completed_is_timed = own.is_some();
        Ok(())
    }

    fn argument(&self, f: &str, value: Option<Value>) -> Result<String> {
        let value = match (self.model, f) {
            (_, "read") => return Ok(String::new()),
            (Model::Register, "write" | "cas") | (Model::Set, "add") => value,
            (Model::Register, _) => bail!("a register has only read, write and cas"),
            (Model::Set, _) => bail!("a set has only add and read"),
        };
        let value = value.with_context(|| format!("`{f}` needs a `value`"))?;
        let is_pair = value.as_array().is_some_and(|it| it.len() == 2);
        ensure!(
            f != "cas" || is_pair,
            "the value of `cas` must be [old, new]"
        );
        Ok(value.to_string())
    }
}

/// Equal values get equal text, whatever the order of their keys and the form of their numbers.
fn make_canonical(value: &mut Value) -> Result<()> {
    const EXACT: f64 = (1u64 << 53) as f64;
    match value {
        Value::Array(items) => items.iter_mut().try_for_each(make_canonical)?,
        Value::Object(table) => {
            table.sort_keys();
            table.values_mut().try_for_each(make_canonical)?;
        }
        Value::Number(number) if number.is_f64() => {
            if let Some(whole) = number.as_f64().filter(|it| it.fract() == 0.0) {
                ensure!(
                    whole.abs() < EXACT,
                    "it has a number that is too large to compare exactly; write that as text"
                );
                *number = (whole as i64).into();
            }
        }
        _ => {}
    }
    Ok(())
}
