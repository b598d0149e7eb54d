//! The history workload: runs its script in a lab.

mod account;
mod ledger;
mod script;

use anyhow::Result;
use skewlab_node::contract::{Fact, HistoryFact, Peer, Record, TrueTime};

pub use self::account::Account;
use self::account::TopicNames;
pub use self::script::{POLL_INTERVAL, Script};
use super::{Applied, Progress, Stage, Workload};
use crate::check::{self, Violation};
use crate::plan::timeline::Fault;
use crate::results::history_rows::Purpose;
use crate::results::rows::TrialRow;

struct History {
    script: Script,
    names: TopicNames,
    next_poll: TrueTime,
}

pub fn workload(stage: &Stage) -> Option<Box<dyn Workload>> {
    let (load, control) = (stage.plan.history.as_ref()?, stage.plan.control.as_ref()?);
    Some(Box::new(History {
        script: Script::new(
            load,
            (&stage.plan.history_settings(), &control.timers),
            stage.seed,
            stage.clock.start,
        ),
        names: TopicNames::new(load),
        next_poll: TrueTime::default(),
    }))
}

impl Workload for History {
    fn advance(&mut self, stage: &mut Stage, now: TrueTime) -> Result<Progress> {
        if now >= self.next_poll {
            self.next_poll = now + POLL_INTERVAL;
            for (cn, command) in self.script.poll(now, !stage.has_events_left) {
                stage.nodes.send(cn, command.at, command.action)?;
            }
        }
        Ok(match self.script.is_done() {
            true => Progress::Done,
            false => Progress::Until(self.next_poll),
        })
    }

    fn on_record(&mut self, stage: &mut Stage, from: Peer, record: &Record) -> Result<()> {
        let (Peer::Cn(cn), Some(control)) = (from, &stage.plan.control) else {
            return Ok(());
        };
        self.script.ledger.record(cn, record);
        if let Fact::History(HistoryFact::Sequencing { topic }) = record.fact {
            let host = Some(control.host(from));
            stage.write_event(record.at, host, "sequencer", self.names.of(topic))?;
        }
        Ok(())
    }

    fn on_change(&mut self, _stage: &mut Stage, change: Applied) -> Result<()> {
        if let Applied::Node {
            peer: Peer::Cn(cn),
            fault,
            ..
        } = change
        {
            match fault {
                Fault::Kill => self.script.killed(cn),
                Fault::Restart => self.script.restarted(cn),
                Fault::Pause | Fault::Resume => {}
            }
        }
        Ok(())
    }

    fn finish(
        self: Box<Self>,
        stage: &mut Stage,
        _end: TrueTime,
        row: &mut TrialRow,
    ) -> Result<Vec<Violation>> {
        let (Some(load), Some(control)) = (&stage.plan.history, &stage.plan.control) else {
            return Ok(Vec::new());
        };
        let account = Account {
            trial: stage.trial,
            clock: stage.clock,
            load,
            cluster: &control.cluster,
            ledger: &self.script.ledger,
        };
        let rows = account.rows();
        account.summarise(&rows, row);
        ["history deliveries", "history replays"]
            .into_iter()
            .for_each(|it| stage.samples.has_no_tail(it));
        for row in &rows {
            let statistic = match row.purpose {
                None => "history publishes",
                Some(Purpose::Live) => "history deliveries",
                Some(Purpose::Replay) => "history replays",
                Some(Purpose::Audit) => continue,
            };
            stage.note_span(statistic, row.issued_ms.unwrap_or_default(), row.latency_ms);
        }
        stage.write_all(&rows)?;
        stage.write_all(&account.blocks(&self.names))?;
        stage.write_all(&account.storage())?;
        Ok(check::history::check(&rows))
    }
}
