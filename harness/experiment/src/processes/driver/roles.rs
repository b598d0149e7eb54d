//! Finds the host that has a role, by the role's command.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use skewlab_lab::runner::Moment;
use skewlab_net::names::Directory;
use skewlab_net::network::HostId;
use skewlab_net::wording::{clip, printable};

use super::question::Question;
use crate::processes::plan::Instance;
use crate::trial::Trial;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Role {
    pub command: Arc<Instance>,
    question: Option<Question>,
    /// By the last answer.
    pub holder: Option<HostId>,
}

impl Role {
    pub fn new(command: Arc<Instance>) -> Self {
        Self {
            command,
            question: None,
            holder: None,
        }
    }

    /// Asks unless it is asking already, and says whether the answer has come.
    pub fn find(&mut self, trial: &Trial) -> Result<bool> {
        let Instance { host, spec, .. } = &*self.command;
        let question = match &mut self.question {
            _ if trial.lab.has_crashed(*host) => None,
            Some(question) => Some(question),
            none => Some(none.insert(Question::ask(
                trial,
                &self.command,
                None,
                Instance::invocation,
            )?)),
        };
        let mut line = None;
        if let Some(question) = question {
            let timeout = spec.table.timeout.map_or(DEFAULT_TIMEOUT, |it| it.0);
            match question.answer()? {
                None if Moment::now() < question.asked + timeout => return Ok(false),
                answer => line = answer.flatten().filter(|it| !it.is_empty()),
            }
        }
        self.question = None;
        self.holder = line.as_deref().and_then(|line| host_named(trial, line));
        if let (None, Some(line)) = (self.holder, line) {
            let line = printable(&clip(&line, 60));
            tracing::warn!(
                "the command of the role {} printed `{line}`, which is no host",
                spec.name
            );
        }
        Ok(true)
    }
}

fn host_named(trial: &Trial, text: &str) -> Option<HostId> {
    let (lab, address) = (&trial.lab, text.parse::<IpAddr>());
    let has_it = |&host: &HostId| {
        lab.addresses(host)
            .is_ok_and(|all| all.iter().any(|it| Ok(*it) == address))
    };
    let named = Directory::new(lab.network()).find(text);
    named.or_else(|| lab.network().host_ids().find(has_it))
}
