//! Patterns that match nothing, and output that nobody reads.

use std::fs::File;

use crate::shell::{PAIR, SKEWLAB, Shell};

skewlab_suite::cases![
    a_pattern_that_never_matches_fails_the_run_and_its_resumption,
    a_pattern_that_never_matches_fails_a_comparison,
    a_pattern_may_be_optional_or_match_in_one_cell_only,
    a_pattern_is_not_excused_by_another_of_its_metric,
    a_pattern_whose_process_never_started_says_so,
    output_that_nobody_reads_changes_no_status,
    a_plan_lists_each_links_loss,
    a_list_that_would_fill_the_memory_is_refused,
];

fn echo(text: &str, samples: &str) -> String {
    format!(
        "[[process]]\nname = 'say'\nhost = 'a'\ncommand = ['echo', '{text}']\nsamples = [{samples}]\n"
    )
}

const RIGHT: &str = r"{ metric = 'rtt_ms', pattern = 'time=(\d+)' }";
const TYPO: &str = r"{ metric = 'rtt_ms', pattern = 'tmie=(\d+)' }";

fn a_pattern_that_never_matches_fails_the_run_and_its_resumption(shell: &Shell) {
    let resume = "skewlab run test.toml --out out --set trials=1 --set retries=0 --resume";
    for outcome in [shell.try_tables(&echo("time=4", TYPO)), shell.sh(resume)] {
        outcome
            .exits(1)
            .says("no sample of rtt_ms")
            .says("| time=4");
    }
    shell
        .sh("skewlab merge out --out all")
        .exits(1)
        .says("no sample of rtt_ms");
    assert!(
        shell
            .read("out/report.html")
            .contains("no sample of rtt_ms")
    );
}

fn a_pattern_that_never_matches_fails_a_comparison(shell: &Shell) {
    let samples = format!("{RIGHT}, {}", TYPO.replace("rtt_ms", "other_ms"));
    shell.write("s.toml", &format!("{PAIR}\n{}", echo("time=4", &samples)));
    for sides in [
        "s.toml --head retries=1 --trials 2 --out out",
        "out/base out/head",
    ] {
        let outcome = shell.sh(&format!("skewlab compare {sides}"));
        outcome.exits(1).says("no sample of other_ms");
    }
}

fn a_pattern_may_be_optional_or_match_in_one_cell_only(shell: &Shell) {
    let optional = TYPO.replace(" }", ", optional = true }");
    shell.try_tables(&echo("time=4", &optional)).measured();
    let sweep = "[vars]\nsaid = ''\n[sweep]\n'vars.said' = ['nothing', 'time=4']";
    shell
        .try_tables(&(echo("{vars.said}", RIGHT) + sweep))
        .measured();
    assert_eq!(shell.values("rtt_ms"), [4.0]);
    shell
        .sh("skewlab run test.toml --trials 1 --set retries=0 --shard 1/2 --out part")
        .measured();
}

fn a_pattern_is_not_excused_by_another_of_its_metric(shell: &Shell) {
    let outcome = shell.try_tables(&echo("time=4", &format!("{RIGHT}, {TYPO}")));
    assert!(!outcome.exits(1).says("'tmie=").err.contains("'time="));
}

fn a_pattern_whose_process_never_started_says_so(shell: &Shell) {
    let late = echo("time=4", RIGHT) + "background = true\nat = '1h'\n";
    let brief = "[[process]]\nname = 'brief'\nhost = 'b'\ncommand = ['true']";
    shell
        .try_tables(&(late + brief))
        .exits(1)
        .says("say never started");
}

fn output_that_nobody_reads_changes_no_status(shell: &Shell) {
    shell.write(
        "s.toml",
        &format!("retries = 0\ntrials = 2\n{PAIR}\n{}", echo("time=4", TYPO)),
    );
    for (out, is_full) in [("piped", false), ("full", true)] {
        let status = |arguments: &[&str]| {
            let mut command = shell.command(SKEWLAB);
            if is_full {
                let full = || File::create("/dev/full").unwrap();
                command.stdout(full()).stderr(full());
            } else {
                let (_, writer) = std::io::pipe().unwrap();
                command.stdout(writer.try_clone().unwrap()).stderr(writer);
            }
            command.args(arguments).status().unwrap().code()
        };
        assert_eq!(status(&["run", "s.toml", "--out", out]), Some(1));
        assert_eq!(shell.read(&format!("{out}/trials.csv")).lines().count(), 3);
        assert_eq!(status(&["report", out]), Some(0));
        assert_eq!(status(&["check", out]), Some(0));
        assert_eq!(status(&["check", "nowhere"]), Some(2));
        // Here the output is the whole result, so a full disk must not pass for success.
        assert_eq!(status(&["schema"]), Some(if is_full { 3 } else { 0 }));
    }
}

fn a_plan_lists_each_links_loss(shell: &Shell) {
    let edge = "edge [ source 0 target 1 latency 30 packetloss 0.07 ]";
    shell.write(
        "n.gml",
        &format!("graph [ node [ id 0 ] node [ id 1 ] {edge} ]"),
    );
    shell.write("s.toml", "topology.graph.file = 'n.gml'");
    let listing = shell.sh("skewlab plan s.toml --csv links").exits(0).out;
    let link = &crate::shell::rows_of(&listing)[0];
    let columns = ["delay_ms", "loss_percent", "reverse_loss_percent"];
    assert_eq!(columns.map(|column| link.number(column)), [30.0, 7.0, 7.0]);
}

fn a_list_that_would_fill_the_memory_is_refused(shell: &Shell) {
    let command = format!("['echo', '{{group.each:{}}}']", "x".repeat(200_000));
    let process = format!("[[process]]\nname = 'p'\nhost = 'h*'\ncommand = {command}");
    let links = "switches = ['s']\nlinks = [{ between = ['h*', 's'] }]";
    shell.write(
        "s.toml",
        &format!("[topology]\nhosts = ['h{{1..100}}']\n{links}\n{process}"),
    );
    shell
        .sh("skewlab plan s.toml")
        .exits(2)
        .says("limit of 16 MiB");
}
