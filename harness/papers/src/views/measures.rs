//! What a trial says of views, and of the cluster that serves them.

use skewlab_experiment::results::measure::{Kind, column, derived};

skewlab_experiment::measures! {
    ALGORITHM: String = column("algorithm", "");
    CNS: u64 = column("cns", "");
    ROUTERS: u64 = column("routers", "");
    REQUESTERS: u64 = column("requesters", "");
    REQUESTS: u64 = column("requests", "").higher("requests", Kind::Operations);
    REQUESTS_FAILED: u64 = column("requests_failed", "");
    /// The rounds that PCNs began.
    ROUNDS: u64 = column("rounds", "");
    LATENCY_MEDIAN_MS: f64 = column("latency_median_ms", "ms")
        .lower("median latency", Kind::Amount).explained();
    LATENCY_P99_MS: f64 = column("latency_p99_ms", "ms")
        .lower("p99 latency", Kind::Watched).tail_of(&LATENCY_MEDIAN_MS);
    /// The median of latency less floor.
    ABOVE_FLOOR_MEDIAN_MS: f64 = column("above_floor_median_ms", "ms")
        .lower("above the floor", Kind::Context);
    /// Resends are among them.
    VIEW_MESSAGES: u64 = column("view_messages", "").lower("view messages", Kind::Count);
    VIEW_RESENDS: u64 = column("view_resends", "");
    /// What the formula gives, where no fault disturbs it.
    PREDICTED_VIEW_MESSAGES: u64 = column("predicted_view_messages", "");
    VIEW_BYTES: u64 = column("view_bytes", "bytes").lower("view bytes", Kind::Count);
    /// The background traffic: classes `election` and `report`.
    CONTROL_MESSAGES: u64 = column("control_messages", "")
        .lower("other messages", Kind::Watched);
    ELECTION_MESSAGES: u64 = column("election_messages", "");
    INVERSIONS: u64 = column("inversions", "").lower("inversions", Kind::Context);
    /// The longest time in which requests waited and no whole view was delivered.
    LONGEST_GAP_MS: f64 = column("longest_gap_ms", "ms");
    /// Only of answered requests, so that it stands beside the same ones as the latency.
    FLOOR_MEDIAN_MS: f64 = derived("floor_median_ms", "ms");
    /// All that the algorithm needs: view messages, routers' reports and, unless it is a baseline,
    /// the election's.
    NEEDED_MESSAGES: f64 = derived("needed_messages", "");
    STALENESS_MEAN_MS: f64 = derived("staleness_mean_ms", "ms")
        .lower("staleness", Kind::Context);
    STALENESS_MAX_MS: f64 = derived("staleness_max_ms", "ms");
    REQUESTS_FAILED_PERCENT: f64 = derived("requests_failed_percent", "%")
        .lower("failed requests", Kind::Failures);
}
