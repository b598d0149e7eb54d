//! What a scenario says about the columns of a trace.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::import::matrix::Values;
use crate::import::table::Column;
use crate::import::table::cell::Decimal;

/// A trace in columns. Once any column is named here, no other drives the link.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "TraceLayout")]
pub struct Layout {
    /// The file, starting from the scenario's folder.
    pub file: String,
    /// The column of times, where its heading does not give it away.
    pub time: Option<Reading>,
    pub rate: Option<Reading>,
    pub delay: Option<Reading>,
    pub loss: Option<Reading>,
    /// The decimal mark, where a number such as 1,234 leaves it open.
    pub decimal: Option<Decimal>,
}

/// A column of a trace, and how to read it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "TraceColumn")]
pub struct Reading {
    pub column: Column,
    /// The unit of bare numbers, such as "ms", "kbit" or "percent". By default it is the one in the heading.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unit: Option<String>,
    /// For times that are neither numbers nor ISO 8601: their format, as in strftime.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub format: Option<String>,
    /// For delays: with "rtt" they are round trips, which are halved.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub values: Option<Values>,
}

impl Layout {
    pub fn of(file: &str) -> Self {
        Self {
            file: file.into(),
            ..Self::default()
        }
    }

    pub fn readings(&self) -> [Option<&Reading>; 4] {
        [&self.time, &self.rate, &self.delay, &self.loss].map(Option::as_ref)
    }
}
