//! `skewlab-node publish` and `subscribe`.

use std::fs;

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::Value;
use skewlab_node::protocol::history::record::MAX_RECORD;
use tempfile::TempDir;

use crate::{event, skewlab, star, text};

/// Runs a script in a host, and returns its output and its errors.
fn script(folder: &TempDir, host: &str, script: &str) -> (Vec<u8>, String) {
    let shell = ["timeout", "120", "sh", "-ec", script];
    let output = skewlab(
        folder,
        &[&["exec", "star.toml", host, "--"], &shell[..]].concat(),
    );
    assert!(output.status.success(), "{}", text(&output.stderr));
    (output.stdout, text(&output.stderr))
}

#[test]
fn records_come_back_byte_for_byte_after_the_publishers_cn_and_one_more_have_died() {
    let folder = star(
        6,
        &(event("3s", "kill", "cn1") + &event("3.1s", "kill", "cn2")),
    );
    // Lines of any bytes and of many lengths, an empty one, and one of a whole MiB.
    let mut input = vec![0; 1_500_000];
    ChaCha8Rng::seed_from_u64(1).fill_bytes(&mut input);
    input.extend([&b"\n\n\r\n"[..], &[b'x'; 1 << 20], b"\n"].concat());
    fs::write(folder.path().join("input"), &input).unwrap();
    let (output, _) = script(
        &folder,
        "cn6",
        "skewlab on cn1 -- skewlab-node publish ../a/topic < input
         while skewlab on cn2 -- skewlab-node subscribe any --count 0; do sleep 0.2; done
         printf 'after, and without a newline' | skewlab-node publish ../a/topic
         skewlab-node subscribe ../a/topic --count $(($(wc -l < input) + 1))",
    );
    input.extend(b"after, and without a newline\n");
    assert!(
        output == input,
        "{} bytes for {}",
        output.len(),
        input.len()
    );
}

#[test]
fn a_subscriber_starts_at_a_number_or_a_time_and_goes_on_live() {
    let (output, _) = script(
        &star(2, ""),
        "cn2",
        "seq 0 4 | skewlab-node publish t
         seq 5 6 | skewlab on cn1 -- skewlab-node publish t
         skewlab-node subscribe t --from 3 --count 1
         time=$(skewlab-node subscribe t --from 5 --count 1 --positions | cut -f 2)
         skewlab-node subscribe t --from $time --count 4 &
         sleep 0.3; seq 7 9 | skewlab-node publish t; wait $!",
    );
    assert_eq!(text(&output), "3\n5\n6\n7\n8\n");
}

#[test]
fn an_oversized_line_and_a_full_disk_are_refused_and_harm_nothing() {
    let folder = star(
        1,
        "[history]\nblock_size = \"4KiB\"\ncapacity = \"64KiB\"\n",
    );
    let oversized = [&b"first\n"[..], &vec![b'x'; MAX_RECORD + 1], b"\nlast\n"].concat();
    fs::write(folder.path().join("oversized"), oversized).unwrap();
    let (output, errors) = script(
        &folder,
        "cn1",
        "skewlab-node publish t < oversized || echo status $?
         seq 100000 | skewlab-node publish t || echo status $?
         echo x | skewlab-node publish views || echo status $?
         skewlab-node subscribe t --count 3",
    );
    assert_eq!(text(&output), "status 2\nstatus 1\nstatus 2\nfirst\n1\n2\n");
    assert!(
        errors.contains("line 2 is longer than the limit of 4 MiB"),
        "{errors}"
    );
    assert!(errors.contains("cn1: the disk is full"), "{errors}");
}

#[test]
fn a_mechanism_that_was_offline_replays_the_views_that_others_were_served() {
    let (output, _) = script(
        &star(3, ""),
        "cn3",
        "for n in 1 2 3; do skewlab on cn1 -- skewlab-node view; done
         skewlab-node subscribe views --count 3",
    );
    let documents = serde_json::Deserializer::from_slice(&output).into_iter();
    let views: Vec<Value> = documents.map(Result::unwrap).collect();
    assert_eq!(views[..3], views[3..]);
    assert_eq!(views[5]["version"]["round"], 3);
}
