//! What is seen of any program on the wire.

use std::collections::BTreeMap;

use crate::shell::{Row, Shell, column};

skewlab_suite::cases![
    pings_count_once_and_neither_probes_nor_a_setup_do needs [Program("ping")],
    the_wire_agrees_with_the_messages_of_the_node,
];

fn sum(rows: &[Row], name: &str) -> f64 {
    rows.iter().map(|row| row.number(name)).sum()
}

fn pings_count_once_and_neither_probes_nor_a_setup_do(shell: &Shell) {
    shell.write(
        "ping.toml",
        r#"wire.interval = "50ms"
        topology = { hosts = ["a", "b"], routers = ["r"], links = [{ between = ["*", "r"], delay = "2ms" }] }
        process = [
          { name = "early", host = "b", setup = true, command = ["ping", "-c1", "a"] },
          { name = "ping", host = "a", command = ["ping", "-c3", "-i0.2", "-s100", "b"] },
        ]"#,
    );
    shell.run("ping.toml", &[]);
    assert_eq!(
        shell.read("out/flows.csv"),
        "trial,from,to,protocol,port,packets,bytes,payload_bytes,retransmitted_bytes,connections\n\
         1,a,b,icmp,,3,426,300,0,0\n1,b,a,icmp,,3,426,300,0,0\n"
    );
    assert_eq!(shell.rows("trials.csv")[0].text("wire_packets"), "6");
    let (early, series): (Vec<_>, Vec<_>) = shell
        .rows("series.csv")
        .into_iter()
        .partition(|row| row.number("at_ms") < 0.0);
    assert_eq!(
        (sum(&early, "packets"), sum(&series, "packets")),
        (4.0, 12.0)
    );
    assert_eq!(sum(&shell.rows("links.csv"), "packets"), 16.0);
    assert!(series.iter().all(|row| row.number("at_ms") % 50.0 == 0.0));
    let packets = shell.rows("packets.csv");
    assert_eq!(column(&packets, "from"), ["a", "b"].repeat(3));
    assert!(
        packets
            .iter()
            .all(|row| row.number("received_ms") - row.number("sent_ms") > 3.99)
    );

    shell.sh("rm -r out").exits(0);
    shell.run("ping.toml", &["wire.observe=false"]);
    assert!(!shell.path("out/flows.csv").exists());
    assert_eq!(shell.rows("trials.csv")[0].text("wire_packets"), "");
}

fn the_wire_agrees_with_the_messages_of_the_node(shell: &Shell) {
    shell.run("figure1", &["views.algorithm=scm-raw", "views.rounds=3"]);
    let pair = |row: &Row| (row.text("from").to_owned(), row.text("to").to_owned());
    let (mut said, mut seen) = (BTreeMap::<_, f64>::new(), BTreeMap::<_, f64>::new());
    let mut largest = BTreeMap::<_, f64>::new();
    for message in shell.rows("messages.csv") {
        *said.entry(pair(&message)).or_default() += message.number("bytes");
        if message.text("class") != "view" {
            let most = largest.entry(pair(&message)).or_default();
            *most = most.max(message.number("bytes"));
        }
    }
    for flow in shell.rows("flows.csv") {
        *seen.entry(pair(&flow)).or_default() +=
            flow.number("payload_bytes") - flow.number("retransmitted_bytes");
    }
    assert!(said.len() >= 12, "{said:?}");
    for (pair, said) in &said {
        // The wire also has the polls and reports that are sent while the nodes are being stopped.
        let more = seen[pair] - said;
        assert!(
            (0.0..=3.0 * largest.get(pair).unwrap_or(&50.0)).contains(&more),
            "{pair:?}: {said} and {more} more"
        );
    }
}
