//! Work in a sandbox of its own, whose errors keep their exit status on their way back.

use std::fs::File;

use anyhow::{Result, anyhow};
use serde::Serialize;
use serde::de::DeserializeOwned;
use skewlab_lab::runner::{self, Worker};
use skewlab_net::BadInput;

use crate::{ProcessFailed, Status};

type Answer<T> = Result<T, (Status, String)>;

pub fn start<T: Serialize>(work: impl FnOnce() -> Result<(T, Vec<File>)>) -> Result<Worker> {
    start_without(&mut None::<()>, work)
}

/// The worker drops its copy of `withheld` before it enters the sandbox.
pub fn start_without<T: Serialize>(
    withheld: &mut Option<impl Sized>,
    work: impl FnOnce() -> Result<(T, Vec<File>)>,
) -> Result<Worker> {
    Ok(Worker::start(|| -> (Answer<T>, _) {
        *withheld = None;
        match runner::enter_sandbox()
            .map_err(Into::into)
            .and_then(|()| work())
        {
            Ok((answer, files)) => (Ok(answer), files),
            Err(error) => (Err((Status::of(&error), format!("{error:#}"))), Vec::new()),
        }
    })?)
}

pub fn answer<T: DeserializeOwned>(worker: Worker) -> Result<(T, Vec<File>)> {
    match worker.answer::<Answer<T>>()? {
        (Ok(answer), files) => Ok((answer, files)),
        (Err((Status::BadInput, why)), _) => Err(BadInput(why).into()),
        (Err((Status::Failed, why)), _) => Err(ProcessFailed(why).into()),
        (Err((_, why)), _) => Err(anyhow!(why)),
    }
}
