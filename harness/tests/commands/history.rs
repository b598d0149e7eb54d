//! The history service on real sockets and files: `publish`, `subscribe` and `[history]`.

use std::fs;

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::Value;
use skewlab_contract::{MAX_RECORD, Topic};

use crate::shell::{Outcome, Row, Shell};

skewlab_suite::cases![
    records_come_back_byte_for_byte_after_the_publishers_cn_and_one_more_have_died,
    a_subscriber_starts_at_a_number_or_a_time_and_goes_on_live,
    an_oversized_line_and_a_full_disk_are_refused_and_harm_nothing,
    a_mechanism_that_was_offline_replays_the_views_that_others_were_served,
    nothing_is_lost_when_the_pcn_and_a_sequencer_die_in_mid_write_and_then_all_cns_restart,
    an_outage_of_one_cn_copies_nothing,
    the_loss_of_two_cns_is_repaired,
    replays_that_ask_more_of_a_link_than_it_carries_show_it_near_its_rate,
    a_folder_with_a_record_taken_out_fails_its_check,
];

/// Writes `star.toml`: CNs around one router, each 1 ms from it, and then `rest`.
pub fn star(shell: &Shell, cns: usize, rest: &str) {
    let names: Vec<String> = (1..=cns).map(|n| format!("cn{n}")).collect();
    let link = |name| format!("{{ between = [{name:?}, 'r1'], delay = '1ms' }},");
    let links: String = names.iter().map(link).collect();
    let topology = format!("[topology]\ncns = {names:?}\nrouters = ['r1']\nlinks = [{links}]");
    shell.write("star.toml", &format!("{topology}\n{rest}"));
}

fn event(at: &str, fault: &str, target: &str) -> String {
    format!("[[event]]\nat = {at:?}\n{fault} = {target:?}\n")
}

/// Of six CNs, the nth from the place of the first topic on the ring.
fn successor(n: u128) -> String {
    let head = (u128::from(Topic::named("workload-1").0) * 6).div_ceil(1 << 64);
    format!("cn{}", (head + n) % 6 + 1)
}

fn script(shell: &Shell, host: &str, script: &str) -> Outcome {
    let exec = ["exec", "star.toml", host, "--"];
    let sh = ["timeout", "120", "sh", "-ec", script];
    shell.skewlab(&[&exec[..], &sh].concat()).exits(0)
}

fn run(shell: &Shell) -> Row {
    shell.try_run("star.toml", &[]).strained();
    let trial = shell.rows("trials.csv").remove(0);
    assert_eq!(
        (trial.text("violations"), trial.text("records_lost")),
        ("", "0")
    );
    trial
}

fn records_come_back_byte_for_byte_after_the_publishers_cn_and_one_more_have_died(shell: &Shell) {
    star(
        shell,
        6,
        &(event("3s", "kill", "cn1") + &event("3.1s", "kill", "cn2")),
    );
    // Lines of any bytes and of many lengths, an empty one, and one of a whole MiB.
    let mut input = vec![0; 500_000];
    ChaCha8Rng::seed_from_u64(1).fill_bytes(&mut input);
    input.extend([&b"\n\n\r\n"[..], &[b'x'; 1 << 20], b"\n"].concat());
    fs::write(shell.path("input"), &input).unwrap();
    script(
        shell,
        "cn6",
        "skewlab on cn1 -- skewlab-node publish ../a/topic < input
         while skewlab on cn2 -- skewlab-node subscribe any --count 0; do sleep 0.2; done
         printf 'after, and without a newline' | skewlab-node publish ../a/topic
         skewlab-node subscribe ../a/topic --count $(($(wc -l < input) + 1)) > output",
    );
    input.extend(b"after, and without a newline\n");
    let output = fs::read(shell.path("output")).unwrap();
    assert!(
        output == input,
        "{} bytes for {}",
        output.len(),
        input.len()
    );
}

fn a_subscriber_starts_at_a_number_or_a_time_and_goes_on_live(shell: &Shell) {
    star(shell, 2, "");
    let outcome = script(
        shell,
        "cn2",
        "seq 0 4 | skewlab-node publish t
         seq 5 6 | skewlab on cn1 -- skewlab-node publish t
         skewlab-node subscribe t --from 3 --count 1
         time=$(skewlab-node subscribe t --from 5 --count 1 --positions | cut -f 2)
         skewlab-node subscribe t --from $time --count 4 &
         sleep 0.3; seq 7 9 | skewlab-node publish t; wait $!",
    );
    assert_eq!(outcome.out, "3\n5\n6\n7\n8\n");
}

fn an_oversized_line_and_a_full_disk_are_refused_and_harm_nothing(shell: &Shell) {
    star(
        shell,
        1,
        "[history]\nblock_size = '4KiB'\ncapacity = '64KiB'\n",
    );
    shell.write(
        "oversized",
        &format!("first\n{}\nlast\n", "x".repeat(MAX_RECORD + 1)),
    );
    let outcome = script(
        shell,
        "cn1",
        "skewlab-node publish t < oversized || echo status $?
         seq 100000 | skewlab-node publish t || echo status $?
         echo x | skewlab-node publish views || echo status $?
         skewlab-node subscribe t --count 3",
    );
    assert_eq!(outcome.out, "status 2\nstatus 1\nstatus 2\nfirst\n1\n2\n");
    outcome
        .says("line 2 is longer than the limit of 4 MiB")
        .says("cn1: the disk is full");
}

fn a_mechanism_that_was_offline_replays_the_views_that_others_were_served(shell: &Shell) {
    star(shell, 3, "");
    let outcome = script(
        shell,
        "cn3",
        "for n in 1 2 3; do skewlab on cn1 -- skewlab-node view; done
         skewlab-node subscribe views --count 3",
    );
    let documents = serde_json::Deserializer::from_str(&outcome.out).into_iter();
    let views: Vec<Value> = documents.map(Result::unwrap).collect();
    assert_eq!(views[..3], views[3..]);
    assert_eq!(views[5]["version"]["round"], 3);
}

fn nothing_is_lost_when_the_pcn_and_a_sequencer_die_in_mid_write_and_then_all_cns_restart(
    shell: &Shell,
) {
    let sequencer = successor(0);
    let mut rest = "[history]\ntopics = 3\nrate = '200/s'\nduration = '6s'\n\
                    block_size = '16KiB'\npublishers = 6\nreaders = 2\nreplays = 0\n"
        .to_owned();
    rest += &(event("1s", "kill", "pcn") + &event("1.1s", "kill", &sequencer));
    rest.extend((1..=6).map(|n| event("5s", "restart", &format!("cn{n}"))));
    star(shell, 6, &rest);
    run(shell);

    let sequencers = shell.rows_where("events.csv", "detail", "workload-1");
    assert!(sequencers.len() > 1 && sequencers[0].text("host") == sequencer);
    let publishes = shell.rows_where("history.csv", "operation", "publish");
    assert!(publishes.iter().all(|row| row.text("outcome") != "timeout"));
    assert_eq!([0, 1199].map(|n| publishes[n].text("outcome")), ["ok"; 2]);
}

/// The bytes that are copied when a holder of every block is killed after a workload, and `also` happens.
fn repair_bytes(shell: &Shell, also: String) -> f64 {
    let table = "[history]\nplacement = 'static'\ntopics = 1\nduration = '0.5s'\n\
                 block_size = '4KiB'\nreplays = 0\n";
    // Its only purpose is to keep the trial going.
    let last = event("7s", "restart", "r1");
    let kill = event("2s", "kill", &successor(1));
    star(shell, 6, &format!("{table}{kill}{also}{last}"));
    run(shell).number("repair_bytes")
}

fn an_outage_of_one_cn_copies_nothing(shell: &Shell) {
    assert_eq!(
        repair_bytes(shell, event("6s", "restart", &successor(1))),
        0.0
    );
}

fn the_loss_of_two_cns_is_repaired(shell: &Shell) {
    assert!(repair_bytes(shell, event("2s", "kill", &successor(2))) > 0.0);
}

fn replays_that_ask_more_of_a_link_than_it_carries_show_it_near_its_rate(shell: &Shell) {
    // One CN holds all, and the other's replays ask it for about 600 kB within a second.
    let table = "[history]\nplacement = 'static'\ntopics = 1\nkeep = 1\nrate = '30/s'\n\
                 duration = '1s'\nrecord_size = '1KiB'\nreplays = 40\nreplay_length = 30\n";
    star(shell, 2, table);
    let outcome = shell.run("star.toml", &["topology.defaults.rate=2mbit"]);
    outcome.says("busiest link");
    let share = shell.rows("summary.csv")[0].number("replay_link_percent");
    assert!((50.0..105.0).contains(&share), "{share}");
}

fn a_folder_with_a_record_taken_out_fails_its_check(shell: &Shell) {
    star(shell, 3, "[history]\nduration = '0.3s'\nreplays = 3\n");
    let trial = run(shell);
    assert_eq!(
        (trial.text("records_acked"), trial.text("replays_failed")),
        ("60", "0")
    );
    // The way from the sequencer to a second replica, and back.
    assert!(trial.number("publish_median_ms") >= 4.0);
    shell.skewlab(&["check", "out"]).exits(0);

    let all = shell.read("out/history.csv");
    let (_, last) = all.trim_end().rsplit_once('\n').unwrap();
    assert!(last.contains("audit"));
    shell.unwrite_last_row("history.csv");
    shell.skewlab(&["check", "out"]).exits(1).says("H1");
}
