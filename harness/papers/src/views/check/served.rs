//! What the checks need of a request that got a view. A trial can have a million.

use std::ops::Deref;
use std::rc::Rc;

use skewlab_contract::Granularity;
use skewlab_experiment::Violation;

use crate::views::rows::RequestRow;

pub struct Served {
    request: u64,
    pub issued_ms: f64,
    pub accepted_ms: Option<f64>,
    pub delivered_ms: f64,
    pub answer: Rc<Answer>,
}

/// What a CN's requests of one round have in common.
#[derive(PartialEq)]
pub struct Answer {
    requester: String,
    pcn: Option<String>,
    pub granularity: Granularity,
    pub version: Option<(u64, u64)>,
    pub view: Option<u64>,
}

impl Served {
    /// `previous` is the answer to the same CN's last request.
    pub fn new(row: &RequestRow, previous: Option<&Rc<Answer>>) -> Self {
        let answer = Answer {
            requester: row.requester.clone(),
            pcn: row.pcn.clone(),
            granularity: row.granularity,
            version: row.epoch.zip(row.round),
            view: row.view,
        };
        let shared = previous.filter(|previous| ***previous == answer).cloned();
        Self {
            request: row.request,
            issued_ms: row.issued_ms,
            accepted_ms: row.accepted_ms,
            delivered_ms: row.issued_ms + row.latency_ms.unwrap_or_default(),
            answer: shared.unwrap_or_else(|| answer.into()),
        }
    }

    fn describe(&self) -> String {
        let mut line = format!(
            "request {} of {}: issued at {:.3} ms",
            self.request, self.requester, self.issued_ms
        );
        if let (Some(pcn), Some(accepted)) = (&self.pcn, self.accepted_ms) {
            line += &format!(", accepted by {pcn} at {accepted:.3} ms");
        }
        line += &format!(", answered at {:.3} ms", self.delivered_ms);
        if let Some((epoch, round)) = self.version {
            line += &format!(" with version ({epoch}, {round})");
        }
        line
    }
}

impl Deref for Served {
    type Target = Answer;

    fn deref(&self) -> &Answer {
        &self.answer
    }
}

pub fn violation(property: &'static str, message: String, requests: &[&Served]) -> Violation {
    Violation {
        property,
        message,
        witnesses: requests.iter().map(|request| request.describe()).collect(),
    }
}
