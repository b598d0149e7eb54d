//! The history workload.

mod account;
mod ledger;
mod script;

pub use self::account::{Account, TopicNames};
pub use self::script::{POLL_INTERVAL, Script};
