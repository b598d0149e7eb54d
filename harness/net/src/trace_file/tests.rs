use proptest::prelude::*;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::*;
use crate::trace::Traced;
use crate::units::{Rate, Share};

const MS: Duration = Duration::from_millis(1);
const PLAIN: &str = "time_s,rate_mbit,delay_ms,loss_percent\n0,8,20,0\n0.5,0,40,1.5\n1,4,30,0\n";

fn parse(text: &str) -> Result<Trace, String> {
    let course = if is_mahimahis(text.as_bytes()) {
        let read = mahimahi::read(text.as_bytes());
        Course::Chances(read.map_err(|(line, message)| format!("t, line {line}: {message}"))?)
    } else {
        let layout: Layout = toml::from_str("file = 't'").unwrap();
        let read = table::read(&layout, &Source::new("trace", &layout, text));
        Course::Steps(read.map_err(|problem| problem.to_string())?.0)
    };
    Ok(Trace::new(course))
}

#[test]
fn chances_repeat_at_the_last_time() {
    let trace = parse("0\n2\n2\n5\n").unwrap();
    let times = (1..=9).map(|chance| trace.time_to_carry(chance * 1_504).as_millis());
    assert_eq!(Vec::from_iter(times), [0, 2, 2, 5, 5, 7, 7, 10, 10]);
    assert_eq!(trace.offered_before(5 * MS), 4_512);
    assert_eq!(trace.mean_rate(), Some(Rate(9_600_000)));
    assert!(trace == parse("\u{feff}0\r\n# a remark\r\n 2\r\n\r\n2\r\n5").unwrap());
    assert!(trace == parse("0\r2\r2\r5\r").unwrap());
    assert!(trace != parse("0\n2\n3\n5\n").unwrap());
}

#[test]
fn a_chance_has_1504_bytes_and_each_packet_costs_4_more() {
    let trace = parse("1\n").unwrap();
    let time = |packets: u128, bytes| trace.time_to_carry(packets * trace.cost(bytes + 14, bytes));
    assert_eq!(time(1_000, 1_500), 1_000 * MS);
    assert_eq!(time(1_504, 52), 56 * MS);
}

#[test]
fn a_row_holds_until_the_next_and_a_rate_of_zero_carries_nothing() {
    let traced = Traced::new(Box::leak(Box::new(parse(PLAIN).unwrap())));
    let trace = traced.trace;
    assert!(trace.to_string().starts_with("repeats every 1.5s"));
    assert_eq!(trace.mean_rate(), Some(Rate(4_000_000)));
    assert_eq!(trace.time_to_carry(trace.cost(500_000, 0)), 500 * MS);
    assert_eq!(trace.time_to_carry(trace.cost(500_500, 0)), 1_001 * MS);
    assert_eq!(traced.delay_at(2_000 * MS), Some(40 * MS));
    assert_eq!(traced.loss_at(999 * MS), Some(Share(0.015)));
    assert_eq!(traced.longest_delay(), Some(40 * MS));
    assert_eq!(traced.slowest_rate(), Some(Rate(4_000_000)));
}

#[test]
fn a_table_means_the_same_however_it_is_saved() {
    for text in [
        "Drive 3\n\nTime (s);Rate (Mbit/s);Delay (ms);Loss (%)\n0;8;20;0\n;;;\n0,5;0;40;1,5\n1;4;30;0",
        "TIME\tRATE\tDELAY\tLOSS\r\n0s\t8mbit\t20 ms\t0%\r\n500ms\t0\t0.04s\t1.5%\r\n1s\t4 Mbps\t30ms\t0",
        "cell,loss_fraction,latency_us,kbps_x,bandwidth_kbps,TimeMs\na,0,20000,1,8000,7000\n\
         b,0.015,40000,1,0,7500\nc,0,30000,1,4000,8000\n",
        "time,rate,delay,loss\n[s],Mbit/s,ms,%\n0,8,20,0\n0.5,0,40,1.5\n1,4,30,0\n",
        "TIME_S,RATE_KBPS,DELAY_MS,LOSS_PCT\n0,8000,20,0\n0.5,0,40,1.5\n1,4000,30,0\n",
        "# t_s rate_mbit delay_ms loss_pct\n0 8 20 0\n0.5 0 40 1.5\n1 4 30 0\n",
    ] {
        assert_eq!(parse(text), parse(PLAIN), "{text}");
    }
    let held = parse("time_s,rate_mbit,delay_ms\n0,8,20\n1,,30\n");
    assert_eq!(held, parse("time_s,rate_mbit,delay_ms\n0,8,20\n1,8,30\n"));
}

#[test]
fn a_mistake_is_named_with_its_line() {
    for (text, expected) in [
        ("1\n2\nx\n", "line 3: \"x\" is not a whole"),
        ("1\n2.5\n", "line 2: \"2.5\" is not a whole"),
        ("5\n\n4\n", "line 3: 4 comes after 5"),
        ("0\n0\n", "line 2: the trace repeats"),
        ("1700000000000\n", "line 1: 1700000000000 ms is beyond"),
        ("", "line 1: this trace has no rows"),
        ("0,5\n1,6\n", "line 1: nothing says which"),
        ("time,rate_mbit\n0,5\n1,6\n", "line 3: \"1\" under \"time\""),
        ("time_s,rate\n0,5\n", "line 2: \"5\" under \"rate\" has no"),
        ("time_s,rtt_ms\n0,5\n", "line 1: \"rtt_ms\" may or may not"),
        ("time_s,delay_ms\n#DIV/0!,5\n1,6\n", "line 2: \"#DIV/0!\""),
        ("time_s,delay_ms\n1e30,5\n", "line 2: \"1e30\" under"),
        ("time_s,rsrp\n0,5\n", "line 1: nothing says which"),
        ("time_s,delay_ms\n2,5\n1,6\n", "line 3: \"1\" under"),
        ("time_s,delay_ms\n0,5\n1,-6\n", "line 3: \"-6\" under"),
        ("time_s,delay_ms\n0,5\n1,6,5\n", "line 3: this row has 3"),
        ("time_s,loss_percent\n0,101\n", "line 2: \"101\" under"),
        ("time_s;rate_kbit\n0;1,500\n", "line 2: the comma"),
    ] {
        let message = parse(text).unwrap_err();
        assert!(message.contains(expected), "{text:?}: {message}");
    }
}

#[test]
fn damaged_traces_are_read_or_refused_by_line() {
    let mut random = ChaCha8Rng::seed_from_u64(1);
    let pieces = [
        "",
        "\n",
        ",",
        ";",
        "\"",
        "-",
        "e99",
        "9999999999",
        "µ",
        "%",
        "#",
        ".",
        "0",
        " ",
        "inf",
    ];
    for sample in [PLAIN, "0\n1\n1\n7\n12\n12\n"].repeat(400) {
        let mut text = Vec::from_iter(sample.chars().map(String::from));
        for _ in 0..random.random_range(1..5) {
            let at = random.random_range(0..text.len());
            text[at] = pieces[random.random_range(0..pieces.len())].into();
        }
        match parse(&text.concat()) {
            Ok(trace) if trace.mean_rate() >= Some(MIN_RATE) => {
                assert!(trace.time_to_carry(1) <= trace.time_to_carry(trace.cost(1_514, 1_500)))
            }
            Ok(_) => {}
            Err(message) => assert!(message.contains(", line "), "{message}"),
        }
    }
}

proptest! {
    #[test]
    fn every_line_is_one_chance(gaps in prop::collection::vec(0..4u64, 0..40), repeat in 0..3u64) {
        let mut times = Vec::new();
        for gap in gaps.into_iter().chain([1]) {
            times.push(times.last().unwrap_or(&0) + gap);
        }
        let trace = parse(&String::from_iter(times.iter().map(|time| format!("{time}\n")))).unwrap();
        for (before, time) in (repeat as u128 * times.len() as u128..).zip(&times) {
            let time = Duration::from_millis(time + repeat * times[times.len() - 1]);
            prop_assert_eq!(trace.time_to_carry(before * 1_504 + 1), time);
            prop_assert_eq!(trace.time_to_carry(before * 1_504 + 1_504), time);
            prop_assert!(trace.offered_before(time) <= before * 1_504);
            prop_assert!(trace.offered_before(time + MS / 2) > before * 1_504);
        }
    }

    #[test]
    fn an_amount_is_carried_as_soon_as_the_rows_allow(
        rows in prop::collection::vec((1..50u32, 0..3u32), 0..12),
        bytes in 1..100_000usize,
    ) {
        let (mut text, mut time) = ("time_ms,rate_mbit\n".to_owned(), 0);
        for (length, rate) in rows.into_iter().chain([(1, 1)]) {
            text += &format!("{time},{rate}\n");
            time += length;
        }
        let trace = parse(&text).unwrap();
        let (amount, tick) = (trace.cost(bytes, 0), Duration::from_nanos(1));
        let done = trace.time_to_carry(amount);
        prop_assert!(trace.offered_before(done) >= amount);
        prop_assert!(trace.offered_before(done - tick) < amount);
    }
}
