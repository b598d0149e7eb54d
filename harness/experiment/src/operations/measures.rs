//! What a trial says of its operations, besides their latency.

use crate::results::measure::{Kind, derived};

/// The metric of the calls that succeeded, with their `f` as a label.
pub const LATENCY: &str = "operation_ms";

crate::measures! {
    /// The number of calls that clients logged.
    COUNT: f64 = derived("operations", "").higher("operations", Kind::Context);
    /// The share of them that did not end as `ok`.
    FAILED: f64 = derived("operations_failed_percent", "%").lower("failed operations", Kind::Failures);
    /// The longest time that operations took to succeed again after a fault.
    RECOVERY_MS: f64 = derived("recovery_ms", "ms").lower("recovery", Kind::Watched);
}
