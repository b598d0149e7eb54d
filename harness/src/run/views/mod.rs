//! The view workload.

mod ledger;

pub use self::ledger::{Account, Ledger, Request, Setup};
