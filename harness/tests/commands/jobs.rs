//! The job queues on real sockets.

use crate::shell::{Shell, assert_takes, has_exact_clock};

skewlab_suite::cases![
    the_papers_rule_keeps_to_its_formula needs [ExactClock],
    only_a_skewed_batch_is_rebalanced needs [ExactClock],
    a_kill_in_mid_transfer_loses_no_job needs [ExactClock],
    arrivals_outlive_a_restart_of_the_pcn,
    accepted_results_outlive_a_crash_of_every_cn needs [Succeeds("test -w /dev/fuse")],
    a_loaded_cn_is_passed_over_as_rscn,
    each_claim_is_judged_against_its_control,
    check_finds_a_job_that_has_no_result,
    an_impossible_job_setting_names_its_key,
];

/// The PCN is cn1, and cn2 starts with all jobs.
pub fn triangle(delay: &str, jobs: &str) -> String {
    let link = |a, b| format!("{{ between = ['cn{a}', 'cn{b}'], delay = '{delay}' }}");
    let links = [link(1, 2), link(1, 3), link(2, 3)].join(", ");
    format!(
        "[topology]\ncns = ['cn1', 'cn2', 'cn3']\nlinks = [{links}]\n[jobs]\nstart_on = ['cn2']\n{jobs}\n"
    )
}

fn the_papers_rule_keeps_to_its_formula(shell: &Shell) {
    shell.write(
        "s.toml",
        &triangle("20ms", "rule = 'paper'\ncount = 40\ncost = '40ms'"),
    );
    shell.run("s.toml", &[]);
    let (t, delta, t_p) = (800.0, 40.0, 1600.0);
    let formula = t + delta + (t_p - t) / 2.0;
    let trial = &shell.rows("trials.csv")[0];
    assert_eq!(trial.number("predicted_makespan_ms"), formula);
    assert_takes(trial.number("makespan_ms"), formula * 0.95, formula * 0.1);
    assert_eq!(shell.rows_where("events.csv", "event", "transfer").len(), 1);
}

fn only_a_skewed_batch_is_rebalanced(shell: &Shell) {
    let sweep = "[sweep]\n'jobs.start_on' = [['cn2'], ['cn2', 'cn3']]";
    shell.write(
        "s.toml",
        &triangle("1ms", &format!("count = 20\ncost = '80ms'\n{sweep}")),
    );
    shell.run("s.toml", &[]);
    let trials = shell.rows("trials.csv");
    for trial in &trials {
        assert_eq!(trial.number("ideal_makespan_ms"), 800.0);
        assert_takes(trial.number("makespan_ms"), 800.0, 120.0);
    }
    assert!(trials[0].number("job_moves") >= 5.0);
    assert!(!has_exact_clock() || trials[1].number("job_moves") == 0.0);
}

fn a_kill_in_mid_transfer_loses_no_job(shell: &Shell) {
    // The handshake takes 200 ms, and the jobs are then on the link for 100 ms.
    let jobs = "rule = 'paper'\ncheckpoint = '0%'\ncount = 30\ncost = '20ms'";
    let kill = "[[event]]\nat = '250ms'\nkill = '{vars.victim}'\n[vars]\nvictim = 'pcn'";
    let sweep = "[sweep]\n'vars.victim' = ['cn2', 'cn3', 'pcn']";
    shell.write(
        "s.toml",
        &triangle("100ms", &format!("{jobs}\n{kill}\n{sweep}")),
    );
    shell.run("s.toml", &[]);
    let jobs = shell.rows("jobs.csv");
    assert!(jobs.len() == 90 && jobs.iter().all(|job| job.number("finished_ms") > 0.0));
    assert!(
        shell.rows_where("events.csv", "event", "resubmit").len() > usize::from(has_exact_clock())
    );
    shell.skewlab(&["check", "out"]).exits(0);
}

fn arrivals_outlive_a_restart_of_the_pcn(shell: &Shell) {
    let jobs =
        "rate = '50/s'\nduration = '1s'\ncost = '10ms'\n[[event]]\nat = '500ms'\nrestart = 'pcn'";
    shell.write(
        "s.toml",
        &triangle("2ms", jobs).replace("start_on = ['cn2']", ""),
    );
    shell.run("s.toml", &[]);
    assert_eq!(shell.rows("trials.csv")[0].number("jobs_completed"), 50.0);
}

fn accepted_results_outlive_a_crash_of_every_cn(shell: &Shell) {
    let events = [("400ms", "crash"), ("600ms", "restart")].map(|(at, kind)| {
        String::from_iter((1..=3).map(|cn| format!("[[event]]\nat = '{at}'\n{kind} = 'cn{cn}'\n")))
    });
    let jobs = format!("count = 60\ncost = '40ms'\n{}", events.concat());
    shell.write("s.toml", &triangle("2ms", &jobs));
    // A forgotten result would be accepted a second time, which violates J2.
    shell.run("s.toml", &[]);
    let jobs = shell.rows("jobs.csv");
    let early = jobs.iter().filter(|job| job.number("finished_ms") < 400.0);
    assert!((1..60).contains(&early.count()));
}

fn a_loaded_cn_is_passed_over_as_rscn(shell: &Shell) {
    let requests =
        "[[event]]\nat = '0s'\nrequest = 'cn3'\n[[event]]\nat = '1400ms'\nrequest = 'cn3'";
    shell.write(
        "s.toml",
        &triangle(
            "2ms",
            &format!("policy = 'static'\nat = '500ms'\ncount = 70\n{requests}"),
        ),
    );
    shell.run("s.toml", &[]);
    let requests = shell.rows("requests.csv");
    assert_eq!(
        Vec::from_iter(requests.iter().map(|request| request.text("rscn"))),
        ["cn2", "cn3"]
    );
}

fn each_claim_is_judged_against_its_control(shell: &Shell) {
    let sweep = "[sweep]\n'jobs.policy' = ['feedback', 'threshold']";
    shell.write(
        "s.toml",
        &triangle("1ms", &format!("count = 10\ncost = '40ms'\n{sweep}")),
    );
    let summary = shell.run("s.toml", &["trials=2", "retries=20"]).out;
    let row = |claim: &str| {
        let (_, rest) = summary.split_once(claim).expect(&summary);
        Vec::from_iter(rest.lines().next().unwrap().split_whitespace())
    };
    let number = |field: &str| field.parse::<f64>().unwrap();
    let contest = row("threshold ends before feedback");
    assert!(
        contest[0] == "2" && contest[4].starts_with('±'),
        "{summary}"
    );
    assert!(number(contest[1]) >= 200.0 && number(contest[2]) >= 400.0);
    let predicted = shell.rows_where("trials.csv", "jobs.policy", "threshold")[0]
        .number("predicted_makespan_ms");
    assert!((number(row("threshold ends as predicted")[2]) - predicted).abs() < 0.1);
    assert!(!summary.contains("before static"));
    assert!(shell.read("out/figures/jobs.svg").contains("cn3"));
}

fn check_finds_a_job_that_has_no_result(shell: &Shell) {
    shell.write("s.toml", &triangle("1ms", "count = 5"));
    shell.run("s.toml", &[]);
    shell.unwrite_last_row("job_runs.csv");
    shell
        .skewlab(&["check", "out"])
        .exits(1)
        .says("J1")
        .says("job 5");
}

fn an_impossible_job_setting_names_its_key(shell: &Shell) {
    shell
        .try_run("jobs", &["jobs.cost=-5ms"])
        .exits(2)
        .says("jobs.cost");
    shell
        .try_run("jobs", &["jobs.low=2s", "jobs.high=1s"])
        .exits(2)
        .says("jobs.low");
}
