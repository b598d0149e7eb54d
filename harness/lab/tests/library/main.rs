//! The lab as a test of another crate uses it. Only counts, order and lower bounds are checked.

mod building;
#[cfg(feature = "tokio")]
mod crashes;
mod isolation;
mod links;
mod programs;
#[cfg(feature = "tokio")]
mod tasks;

use std::net::UdpSocket;
use std::time::{Duration, Instant};

use skewlab_lab::{Builder, Lab, Result, ShaperChoice};

const PATIENCE: Duration = Duration::from_secs(60);

fn shaper() -> ShaperChoice {
    match std::env::var("SKEWLAB_TEST_SHAPER").as_deref() {
        Ok("netem") => ShaperChoice::Netem,
        Ok("builtin") => ShaperChoice::Builtin,
        Ok(other) => panic!("SKEWLAB_TEST_SHAPER must be netem or builtin, not {other}"),
        Err(_) => ShaperChoice::Auto,
    }
}

fn builder() -> Builder {
    Lab::builder().shaper(shaper())
}

/// The hosts a and b.
fn pair(settings: &str) -> Result<Lab> {
    builder().hosts(["a", "b"]).link("a", "b", settings).build()
}

fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

#[track_caller]
fn eventually(mut has_happened: impl FnMut() -> bool) {
    let start = Instant::now();
    while !has_happened() {
        assert!(start.elapsed() < PATIENCE, "it never happened");
        std::thread::sleep(ms(2));
    }
}

/// Datagrams of one byte, from one host to another.
struct Flow {
    sender: UdpSocket,
    receiver: UdpSocket,
}

impl Flow {
    fn open(lab: &Lab, from: &str, to: &str) -> Result<Self> {
        let sender = lab.enter(from, || UdpSocket::bind((from, 0)))??;
        let receiver = lab.enter(to, || UdpSocket::bind((to, 0)))??;
        sender.connect(receiver.local_addr()?)?;
        receiver.set_read_timeout(Some(PATIENCE))?;
        Ok(Self { sender, receiver })
    }

    fn send(&self, byte: u8) {
        self.sender.send(&[byte]).unwrap();
    }

    #[track_caller]
    fn receive(&self) -> u8 {
        let mut byte = [0];
        self.receiver.recv(&mut byte).unwrap();
        byte[0]
    }

    /// How long a datagram takes. None that was sent earlier may arrive before it.
    #[track_caller]
    fn time(&self) -> Duration {
        let sent = Instant::now();
        self.send(u8::MAX);
        assert_eq!(self.receive(), u8::MAX);
        sent.elapsed()
    }
}

#[test]
fn the_guide_shows_the_first_test() {
    let docs = include_str!("../../../../docs/guide/tests.md");
    let first = docs.split("```").find_map(|it| it.strip_prefix("rust\n"));
    assert_eq!(first, Some(include_str!("../first_test.rs")));
    assert!(first.unwrap().lines().count() <= 25);
}
