//! The jobs and the history service under the kernel's shaper, where there is one. Their other
//! cases cover the builtin shaper. These are small, because a guest is slow to emulate.

use crate::history::star;
use crate::jobs::triangle;
use crate::shell::{Row, Shell, assert_takes, chosen_shaper};

skewlab_suite::cases![
    jobs_move_only_after_their_handshake_has_crossed_the_link needs [ExactClock, EachShaper, Patience],
    records_wait_for_a_second_copy_and_all_are_read_back needs [EachShaper, Patience],
];

/// Runs the one trial, and has J1 to J4, or H1 to H5, checked again from its rows.
fn checked_trial(shell: &Shell, scenario: &str) -> Row {
    shell.run(scenario, &[]);
    let trial = shell.rows("trials.csv").remove(0);
    assert!(chosen_shaper().is_none_or(|shaper| shaper == trial.text("shaper")));
    assert_eq!(trial.text("violations"), "");
    let checked = shell.skewlab(&["check", "out"]).exits(0);
    checked.says("No property was violated in 1 trial");
    trial
}

fn jobs_move_only_after_their_handshake_has_crossed_the_link(shell: &Shell) {
    const DELAY_MS: f64 = 20.0;
    shell.write("s.toml", &triangle("20ms", "count = 10\ncost = '60ms'"));
    let trial = checked_trial(shell, "s.toml");
    assert_eq!(trial.number("jobs_completed"), 10.0);
    assert_eq!(trial.number("job_reruns"), 0.0);
    // The helper idles until the question, the grant and the jobs have crossed.
    assert_takes(
        trial.number("makespan_ms"),
        (600.0 + 3.0 * DELAY_MS) / 2.0,
        60.0,
    );

    let moved = shell.rows_where("jobs.csv", "host", "cn3");
    assert!(!moved.is_empty());
    for job in moved {
        assert!(job.number("started_ms") - job.number("submitted_ms") >= 3.0 * DELAY_MS);
    }
    for job in shell.rows("jobs.csv") {
        // The result goes to the PCN, which has a second CN store it.
        assert!(job.number("accepted_ms") - job.number("finished_ms") >= 3.0 * DELAY_MS);
    }
}

fn records_wait_for_a_second_copy_and_all_are_read_back(shell: &Shell) {
    const ROUND_TRIP_MS: f64 = 40.0;
    let table = "[history]\ntopics = 1\nrate = '40/s'\nduration = '0.5s'\nblock_size = '4KiB'\n\
                 record_size = '512B'\nreplays = 1\nreplay_length = 10\n";
    star(shell, 3, table);
    shell.write(
        "star.toml",
        &shell.read("star.toml").replace("'1ms'", "'10ms'"),
    );
    let trial = checked_trial(shell, "star.toml");
    assert_eq!(trial.number("records_acked"), 20.0);
    assert!(shell.rows("history_blocks.csv").len() >= 2);

    for (purpose, count) in [("live", 20), ("replay", 10), ("audit", 20)] {
        let reads = shell.rows_where("history.csv", "purpose", purpose);
        assert_eq!(reads.len(), count, "{purpose}");
    }
    // Nobody hears of a record before the sequencer knows that another CN has it.
    let publishes = shell.rows_where("history.csv", "operation", "publish");
    for row in [
        publishes,
        shell.rows_where("history.csv", "purpose", "live"),
    ]
    .concat()
    {
        assert!(row.number("latency_ms") >= ROUND_TRIP_MS, "{row:?}");
    }
}
