//! JSON as a tree whose values know where they are in the file.

use std::collections::HashSet;

use jiter::{Jiter, JiterError, Peek};

use super::source::Source;
use crate::Problem;

const MAX_VALUES: usize = 4_000_000;

#[derive(Debug)]
pub struct Json {
    pub offset: usize,
    pub value: Value,
}

#[derive(Debug)]
pub enum Value {
    Null,
    /// As it is written. Python also writes `NaN` and `Infinity`.
    Number(String),
    /// A string, `true` or `false`.
    Text(String),
    List(Vec<Json>),
    Object(Vec<(String, Json)>),
}

/// A table may begin with a bracket too, as in `[ms],Oslo,Lima`.
pub fn is_json(text: &str) -> bool {
    // JSON has no comments or fences, but its parser is the one to say so.
    let remarks = text
        .split_inclusive('\n')
        .take_while(|it| it.starts_with("//") || it.starts_with("```"));
    let text = text[remarks.map(str::len).sum()..].trim_start();
    let is_list = |rest: &str| rest.trim_start().starts_with(['{', '[', '"', ']']);
    text.starts_with('{') || text.strip_prefix('[').is_some_and(is_list)
}

impl Json {
    /// `text` is the source's own, or a part of it.
    pub fn read(source: &Source, text: &str) -> Result<Self, Problem> {
        let mut parser = Parser {
            source,
            tokens: Jiter::new(text.as_bytes()).with_allow_inf_nan(),
            values: 0,
        };
        let whole = parser.value(0)?;
        parser.take(Jiter::finish)?;
        Ok(whole)
    }

    /// Of a number, a string or a truth value.
    pub fn text(&self) -> Option<&str> {
        match &self.value {
            Value::Number(text) | Value::Text(text) => Some(text),
            _ => None,
        }
    }

    pub fn is_object(&self) -> bool {
        matches!(self.value, Value::Object(_))
    }

    /// None, unless it is an object.
    pub fn members(&self) -> &[(String, Json)] {
        match &self.value {
            Value::Object(members) => members,
            _ => &[],
        }
    }

    pub fn items(&self) -> Option<&[Json]> {
        match &self.value {
            Value::List(items) => Some(items),
            _ => None,
        }
    }

    /// The members of this name, in any letter case.
    pub fn all(&self, name: &str) -> impl Iterator<Item = &Json> {
        let members = self.members().iter();
        members.filter_map(move |(key, json)| key.eq_ignore_ascii_case(name).then_some(json))
    }

    pub fn get(&self, name: &str) -> Option<&Json> {
        self.all(name).next()
    }
}

struct Parser<'a> {
    source: &'a Source,
    tokens: Jiter<'a>,
    values: usize,
}

impl<'a> Parser<'a> {
    fn take<'t, T>(
        &'t mut self,
        token: impl FnOnce(&'t mut Jiter<'a>) -> Result<T, JiterError>,
    ) -> Result<T, Problem> {
        token(&mut self.tokens).map_err(|error| {
            let message = format!("this is not well-formed JSON: {}", error.error_type);
            self.source.problem_at(error.index, message)
        })
    }

    fn value(&mut self, depth: usize) -> Result<Json, Problem> {
        let (next, offset) = (self.take(Jiter::peek)?, self.tokens.current_index());
        self.source.within_depth(offset, depth)?;
        self.values += 1;
        if self.values > MAX_VALUES {
            let message = format!("there are more values than the limit of {MAX_VALUES}");
            return Err(self.source.problem_at(offset, message));
        }
        let value = match next {
            Peek::Null => self.take(Jiter::known_null).map(|()| Value::Null)?,
            Peek::True | Peek::False => Value::Text(self.take(Jiter::next_bool)?.to_string()),
            Peek::String => Value::Text(self.take(Jiter::known_str)?.into()),
            Peek::Array => self.list(depth)?,
            Peek::Object => self.object(depth)?,
            _ => {
                self.take(Jiter::next_skip)?;
                Value::Number(String::from_utf8_lossy(self.tokens.slice_to_current(offset)).into())
            }
        };
        Ok(Json { offset, value })
    }

    fn list(&mut self, depth: usize) -> Result<Value, Problem> {
        let (mut items, mut next) = (Vec::new(), self.take(Jiter::known_array)?);
        while next.is_some() {
            items.push(self.value(depth + 1)?);
            next = self.take(Jiter::array_step)?;
        }
        Ok(Value::List(items))
    }

    fn object(&mut self, depth: usize) -> Result<Value, Problem> {
        let (mut members, mut seen) = (Vec::new(), HashSet::new());
        let mut next = self.take(Jiter::known_object)?.map(String::from);
        while let Some(key) = next {
            let value = self.value(depth + 1)?;
            if !seen.insert(key.clone()) {
                let message = format!("{key:?} is given twice in one object");
                return Err(self.source.problem_at(value.offset, message));
            }
            members.push((key, value));
            next = self.take(Jiter::next_key)?.map(String::from);
        }
        Ok(Value::Object(members))
    }
}
