//! What a trial says of stored history.

use skewlab_experiment::results::measure::{Kind, column, derived};

skewlab_experiment::measures! {
    PLACEMENT: String = column("placement", "");
    RECORDS_PUBLISHED: u64 = column("records_published", "");
    RECORDS_ACKED: u64 = column("records_acked", "")
        .higher("records acknowledged", Kind::Outcomes);
    /// Acknowledged, but not read back at the end.
    RECORDS_LOST: u64 = column("records_lost", "").lower("records lost", Kind::Count);
    /// Acknowledged records over the workload's duration, or until the last if that came later.
    RECORDS_PER_S: f64 = column("records_per_s", "1/s");
    PUBLISH_MEDIAN_MS: f64 = column("publish_median_ms", "ms")
        .lower("median publish", Kind::Amount).explained();
    PUBLISH_P99_MS: f64 = column("publish_p99_ms", "ms")
        .lower("p99 publish", Kind::Watched).tail_of(&PUBLISH_MEDIAN_MS);
    /// From publishing a record until a live reader has it.
    DELIVERY_MEDIAN_MS: f64 = column("delivery_median_ms", "ms")
        .lower("median delivery", Kind::Amount);
    REPLAY_MEDIAN_MS: f64 = column("replay_median_ms", "ms")
        .lower("median replay", Kind::Amount);
    REPLAYS_FAILED: u64 = column("replays_failed", "")
        .lower("failed replays", Kind::Outcomes);
    /// The bytes stored on the fullest CN over the mean of all.
    LOAD_MAX_OVER_MEAN: f64 = column("load_max_over_mean", "");
    /// Of the blocks that were sealed because they were full.
    BLOCK_MIN_OVER_TARGET: f64 = column("block_min_over_target", "");
    BLOCK_MAX_OVER_TARGET: f64 = column("block_max_over_target", "");
    HISTORY_MESSAGES: u64 = column("history_messages", "");
    HISTORY_BYTES: u64 = column("history_bytes", "bytes")
        .lower("history bytes", Kind::Watched);
    /// Each history message's megabytes times the planned delay of its path, summed.
    NETWORK_COST_MB_MS: f64 = column("network_cost_mb_ms", "MB × ms");
    REPAIR_BYTES: u64 = column("repair_bytes", "bytes");
    LOOKUP_HOPS_MEAN: f64 = column("lookup_hops_mean", "");
    /// Unlike the median, it shows the slow replays where half of them read from their own CN.
    REPLAY_MEAN_MS: f64 = column("replay_mean_ms", "ms");
    /// The time in the trial at which the first replay that did not fail began, and the last ended.
    REPLAYS_BEGAN_MS: f64 = column("replays_began_ms", "ms");
    REPLAYS_ENDED_MS: f64 = column("replays_ended_ms", "ms");
    /// The most that one direction of a link carried in that time, as a share of its planned rate.
    REPLAY_LINK_PERCENT: f64 = derived("replay_link_percent", "%");
    /// The longest wait in that direction's queue.
    REPLAY_LINK_QUEUE_MS: f64 = derived("replay_link_queue_ms", "ms");
}
