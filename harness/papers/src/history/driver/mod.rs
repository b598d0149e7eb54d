//! The history workload: runs its script in a lab.

mod account;
mod operations;
mod script;

use anyhow::Result;
use skewlab_contract::{CnId, Fact, HistoryFact, Peer, Record, TrueTime};
use skewlab_experiment::Violation;
use skewlab_experiment::trial::{Recorder, Trial};
use skewlab_net::change::ProgramFault;

pub use self::account::Account;
use self::account::TopicNames;
pub use self::script::{POLL_INTERVAL, Script};
use super::check;
use super::plan::HistoryLoad;
use super::rows::Purpose;
use crate::cluster::{Client, Clock, Control, MessageCounts, Nodes, moment};

struct History<'a> {
    load: &'a HistoryLoad,
    control: &'a Control,
    script: Script,
    names: TopicNames,
    next_poll: TrueTime,
}

pub fn start<'a>(
    load: &'a HistoryLoad,
    control: &'a Control,
    trial: &Trial,
) -> Box<dyn Client + 'a> {
    Box::new(History {
        load,
        control,
        script: Script::new(
            load,
            (&control.settings.history, &control.timers),
            trial.seed(),
            Clock::of(trial.clock()).start,
        ),
        names: TopicNames::new(load),
        next_poll: TrueTime::default(),
    })
}

impl Client for History<'_> {
    fn advance(
        &mut self,
        trial: &Trial,
        nodes: &mut Nodes,
        now: TrueTime,
    ) -> Result<Option<TrueTime>> {
        if now >= self.next_poll {
            self.next_poll = now + POLL_INTERVAL;
            for (cn, command) in self.script.poll(now, !trial.has_events_left()) {
                nodes.send(cn, command.at, command.action)?;
            }
        }
        Ok((!self.script.is_done()).then_some(self.next_poll))
    }

    fn on_record(&mut self, recorder: &mut Recorder, from: Peer, record: &Record) -> Result<()> {
        let Peer::Cn(cn) = from else {
            return Ok(());
        };
        self.script.log.record(cn, record);
        if let Fact::History(HistoryFact::Sequencing { topic }) = record.fact {
            let host = Some(self.control.host(from));
            recorder.write_event(moment(record.at), host, "sequencer", self.names.of(topic))?;
        }
        Ok(())
    }

    fn on_fault(
        &mut self,
        _: &mut Nodes,
        cn: CnId,
        fault: ProgramFault,
        _: TrueTime,
    ) -> Result<()> {
        match fault {
            ProgramFault::Kill | ProgramFault::Crash => self.script.killed(cn),
            ProgramFault::Restart => self.script.restarted(cn),
            ProgramFault::Pause | ProgramFault::Resume => {}
        }
        Ok(())
    }

    fn finish(
        self: Box<Self>,
        recorder: &mut Recorder,
        _: MessageCounts,
        _: TrueTime,
    ) -> Result<Vec<Violation>> {
        let account = Account {
            trial: recorder.id(),
            clock: Clock::of(recorder.clock()),
            load: self.load,
            cluster: &self.control.cluster,
            log: &self.script.log,
        };
        let rows = account.rows();
        account.summarise(&rows, &mut recorder.row);
        ["history deliveries", "history replays"]
            .into_iter()
            .for_each(|it| recorder.samples.has_no_tail(it));
        for row in &rows {
            let statistic = match row.purpose {
                None => "history publishes",
                Some(Purpose::Live) => "history deliveries",
                Some(Purpose::Replay) => "history replays",
                Some(Purpose::Audit) => continue,
            };
            recorder.note_span(statistic, row.issued_ms.unwrap_or_default(), row.latency_ms);
        }
        recorder.write_all(&rows)?;
        recorder.write_all(&account.blocks(&self.names))?;
        recorder.write_all(&account.storage())?;
        Ok(check::check(&rows))
    }
}
