//! The part of `up` that is inside the sandbox.

use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;

use anyhow::Result;
use serde_json::Value;
use skewlab_lab::runner::{self, handle_on, send_whole};

use crate::Status;
use crate::run::Running;
use crate::run::exec::{Guest, Visit, outlive};
use crate::run::live::socket_path;

pub struct Resident {
    /// Hears when the lab is ready, and gets the way to its control socket.
    front: Option<UnixStream>,
    report: Value,
}

impl Resident {
    /// Keeps the lab until it is interrupted. Also gives its last report.
    pub fn stay(visit: &Visit, front: UnixStream) -> Result<(Status, Value)> {
        let mut resident = Self {
            front: Some(front),
            report: Value::Null,
        };
        let status = visit.receive(visit.settle_shaper()?, &mut resident)?;
        Ok((status, resident.report))
    }
}

impl Guest for Resident {
    fn poll(&mut self, running: &mut Running) -> Result<Option<Status>> {
        if let Some(front) = self.front.take() {
            let (shaper, door) = (running.trial.lab.shaper(), handle_on(socket_path())?);
            send_whole(&front, &shaper.to_string(), &[door.as_fd()])?;
        }
        if !runner::interrupted() {
            return Ok(None);
        }
        running.drivers.each().for_each(|driver| driver.hurry());
        let advanced = running.advance();
        outlive(running, advanced)?;
        self.report = running.live.report(&running.trial, &running.events);
        Ok(Some(match running.live.failures.is_empty() {
            true => Status::Done,
            false => Status::Failed,
        }))
    }
}
