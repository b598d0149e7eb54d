//! The drivers of one trial.

use anyhow::{Context, Result};
use skewlab_net::change::ProgramId;
use skewlab_net::network::HostId;

use crate::trial::{Driver, State};

/// In the order in which they got ready.
#[derive(Default)]
pub struct Drivers<'a>(pub Vec<Box<dyn Driver + 'a>>);

impl<'a> Drivers<'a> {
    pub fn each(&mut self) -> impl DoubleEndedIterator<Item = &mut Box<dyn Driver + 'a>> {
        self.0.iter_mut()
    }

    pub fn state(&self, program: ProgramId) -> State {
        let mut drivers = self.0.iter();
        drivers
            .find_map(|driver| driver.state(program))
            .unwrap_or(State::Waiting)
    }

    pub fn owner(&mut self, program: ProgramId) -> Result<&mut Box<dyn Driver + 'a>> {
        self.each()
            .find(|driver| driver.state(program).is_some())
            .context("no driver runs it")
    }

    pub fn holder(&self, alias: &str) -> Option<HostId> {
        self.0.iter().find_map(|driver| driver.holder(alias))
    }
}
