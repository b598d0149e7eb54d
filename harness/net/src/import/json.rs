//! JSON as a tree whose values know where they are in the file.

use std::collections::HashSet;

use jiter::{Jiter, JiterError, Peek};

use super::source::Source;
use crate::Problem;

const MAX_DEPTH: usize = 64;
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

pub struct Mistake {
    pub offset: usize,
    pub message: String,
}

impl From<JiterError> for Mistake {
    fn from(error: JiterError) -> Self {
        Self {
            offset: error.index,
            message: format!("this is not well-formed JSON: {}", error.error_type),
        }
    }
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
    pub fn read(source: &Source) -> Result<Self, Problem> {
        Self::parse(&source.text).map_err(|it| source.problem_at(it.offset, it.message))
    }

    pub fn parse(text: &str) -> Result<Self, Mistake> {
        let mut parser = Parser {
            tokens: Jiter::new(text.as_bytes()).with_allow_inf_nan(),
            values: 0,
        };
        let whole = parser.value(0)?;
        parser.tokens.finish()?;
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

    /// The member of this name, in any letter case.
    pub fn get(&self, name: &str) -> Option<&Json> {
        let mut members = self.members().iter();
        let (_, value) = members.find(|(key, _)| key.eq_ignore_ascii_case(name))?;
        Some(value)
    }
}

struct Parser<'a> {
    tokens: Jiter<'a>,
    values: usize,
}

impl Parser<'_> {
    fn value(&mut self, depth: usize) -> Result<Json, Mistake> {
        let next = self.tokens.peek()?;
        let offset = self.tokens.current_index();
        let refuse = |message| Err(Mistake { offset, message });
        self.values += 1;
        if depth > MAX_DEPTH {
            return refuse(format!(
                "values are nested deeper than the limit of {MAX_DEPTH}"
            ));
        } else if self.values > MAX_VALUES {
            return refuse(format!(
                "there are more values than the limit of {MAX_VALUES}"
            ));
        }
        let value = match next {
            Peek::Null => self.tokens.known_null().map(|()| Value::Null)?,
            Peek::True | Peek::False => Value::Text(self.tokens.known_bool(next)?.to_string()),
            Peek::String => Value::Text(self.tokens.known_str()?.into()),
            Peek::Array => self.list(depth)?,
            Peek::Object => self.object(depth)?,
            _ => {
                self.tokens.known_skip(next)?;
                Value::Number(String::from_utf8_lossy(self.tokens.slice_to_current(offset)).into())
            }
        };
        Ok(Json { offset, value })
    }

    fn list(&mut self, depth: usize) -> Result<Value, Mistake> {
        let (mut items, mut next) = (Vec::new(), self.tokens.known_array()?);
        while next.is_some() {
            items.push(self.value(depth + 1)?);
            next = self.tokens.array_step()?;
        }
        Ok(Value::List(items))
    }

    fn object(&mut self, depth: usize) -> Result<Value, Mistake> {
        let (mut members, mut seen) = (Vec::new(), HashSet::new());
        let mut next = self.tokens.known_object()?.map(String::from);
        while let Some(key) = next {
            let value = self.value(depth + 1)?;
            if !seen.insert(key.clone()) {
                return Err(Mistake {
                    offset: value.offset,
                    message: format!("{key:?} is given twice in one object"),
                });
            }
            members.push((key, value));
            next = self.tokens.next_key()?.map(String::from);
        }
        Ok(Value::Object(members))
    }
}
