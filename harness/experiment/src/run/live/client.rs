//! Asking a lab, from inside it or from outside.

use std::os::unix::net::UnixStream;
use std::path::Path;

use anyhow::{Context, Result, bail};
use serde_json::Value;
use skewlab_lab::runner::{Received, SANDBOX_FOLDER, receive_whole, send_whole};
use skewlab_net::BadInput;

use super::socket::{self, MAX_REQUEST_BYTES};
use super::{Reply, Request, names};
use crate::EventFailed;

const OVER: &str = "the lab takes no more requests, because its trial is over";

/// Whether this choice of a lab means the one in which the caller runs.
pub fn is_own_lab(name: Option<&str>) -> bool {
    name.is_none() && Path::new(SANDBOX_FOLDER).exists()
}

/// Asks the lab of that name, or else the one around the caller, or else the only one that is up.
/// It returns once the request has been carried out.
pub fn ask(lab: Option<&str>, request: &Request) -> Result<Received<Value>> {
    match is_own_lab(lab) {
        true => exchange(UnixStream::connect(socket::path()), request),
        false => exchange(Ok(names::connect(lab)?), request),
    }
}

pub fn exchange(lab: std::io::Result<UnixStream>, request: &Request) -> Result<Received<Value>> {
    if serde_json::to_vec(request)?.len() as u64 > MAX_REQUEST_BYTES {
        bail!(BadInput("the request is past the limit of 1 MiB".into()));
    }
    let lab = lab.context(OVER)?;
    send_whole(&lab, request, &[]).context(OVER)?;
    match receive_whole(&lab, u64::MAX).context(OVER)? {
        (Reply::Done(answer), files) => Ok((answer, files)),
        (Reply::Refused(why), _) => bail!(BadInput(why)),
        (Reply::Failed(why), _) => bail!(EventFailed(why)),
    }
}
