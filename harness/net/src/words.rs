//! Settings as a test or a command line writes them: `delay=50ms loss=1% reverse.rate=2mbit`.

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{Problem, keys};

/// The keys, the values and the refusals are those of a scenario.
pub fn parse<'a, T: DeserializeOwned>(
    words: impl IntoIterator<Item = &'a str>,
) -> Result<T, Problem> {
    let mut tree = Value::Object(Default::default());
    for word in words {
        let parts = word.split_once('=');
        let Some((key, value)) = parts.filter(|(key, _)| !key.is_empty()) else {
            let problem = Problem::at("", format!("{word:?} is not a setting"));
            return Err(problem.remedy("write settings as in \"delay=50ms loss=1%\""));
        };
        if key.split('.').any(|step| step == "between") {
            return Err(Problem::at(
                key,
                "the ends of a link cannot be given as a setting",
            ));
        }
        let place = key.split('.').try_fold(&mut tree, |table, step| {
            (!table.is_string()).then(|| &mut table[step])
        });
        match place {
            Some(place @ Value::Null) if key == "subnet" => *place = value.split(',').collect(),
            Some(place @ Value::Null) => *place = value.into(),
            _ => return Err(Problem::at(key, "it is given twice")),
        }
    }
    keys::decode("", tree)
}
