//! A link's settings, from text or from typed values.

use std::fmt::Display;
use std::time::Duration;

use skewlab_net::link::LinkSettings;
use skewlab_net::{Problem, words};

/// Some settings of a link. Those that are not given keep their defaults or their present values.
///
/// Text such as `"delay=50ms loss=1%"` converts into it. Typed values can be added to that, and
/// replace what it says of the same key:
///
/// ```
/// use std::time::Duration;
///
/// use skewlab_lab::Settings;
///
/// let uplink = Settings::new().rate(2_000_000);
/// let settings = Settings::from("queue=fq_codel")
///     .delay(Duration::from_millis(50))
///     .rate(20_000_000)
///     .reverse(uplink);
/// ```
///
/// A value that is out of range is refused where the settings are used.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Settings {
    /// Each is `key=value`, so that text and typed values meet the same checks.
    words: Vec<String>,
}

impl Settings {
    /// No settings.
    pub fn new() -> Self {
        Self::default()
    }

    /// The delay of one way.
    pub fn delay(self, delay: Duration) -> Self {
        self.with_time("delay", delay)
    }

    /// Half the width of a uniform distribution of delays, or the deviation of another.
    pub fn jitter(self, jitter: Duration) -> Self {
        self.with_time("jitter", jitter)
    }

    /// The share of packets that are lost, from 0 to 1.
    pub fn loss(self, share: f64) -> Self {
        self.with_share("loss", share)
    }

    /// The share of packets that are sent twice, from 0 to 1.
    pub fn duplicate(self, share: f64) -> Self {
        self.with_share("duplicate", share)
    }

    /// The share of packets in which a bit is flipped, from 0 to 1.
    pub fn corrupt(self, share: f64) -> Self {
        self.with_share("corrupt", share)
    }

    /// The share of packets that skip the delay, from 0 to 1.
    pub fn reorder(self, share: f64) -> Self {
        self.with_share("reorder", share)
    }

    /// The rate, in bits a second.
    pub fn rate(self, bits_per_second: u64) -> Self {
        self.with("rate", format_args!("{bits_per_second}bit"))
    }

    /// What may wait for the rate, as the time that it takes to send.
    pub fn buffer(self, time: Duration) -> Self {
        self.with_time("buffer", time)
    }

    /// The largest IP packet, in bytes.
    pub fn mtu(self, bytes: u32) -> Self {
        self.with("mtu", bytes)
    }

    /// What differs on the way from the second end to the first.
    pub fn reverse(self, settings: impl Into<Self>) -> Self {
        let words = settings.into().words.into_iter();
        words.fold(self, |all, word| all.with_word(format!("reverse.{word}")))
    }

    /// Any other setting, as in `with("queue", "codel")`. The value may contain spaces.
    pub fn with(self, key: &str, value: impl Display) -> Self {
        self.with_word(format!("{key}={value}"))
    }

    /// `table` is where a mistake is said to be.
    pub(super) fn parse(&self, table: &str) -> Result<LinkSettings, Problem> {
        let in_table = |key: &str| format!("{table}.{key}").trim_matches('.').into();
        let words = self.words.iter().map(String::as_str);
        words::parse(words).map_err(|problem| problem.map_key(in_table))
    }

    fn with_time(self, key: &str, time: Duration) -> Self {
        self.with(key, format_args!("{}ns", time.as_nanos()))
    }

    fn with_share(self, key: &str, share: f64) -> Self {
        self.with(key, format_args!("{}%", 100.0 * share))
    }

    fn with_word(mut self, word: String) -> Self {
        self.words
            .retain(|other| other.split('=').next() != word.split('=').next());
        self.words.push(word);
        self
    }
}

impl<T: AsRef<str> + ?Sized> From<&T> for Settings {
    fn from(text: &T) -> Self {
        let words = text.as_ref().split_whitespace().map(String::from).collect();
        Self { words }
    }
}

#[cfg(test)]
mod tests {
    use skewlab_net::shape::{Buffer, Distribution, Loss, Shape};
    use skewlab_net::units::{Rate, Share};

    use super::*;

    fn shapes(settings: impl Into<Settings>) -> [Shape; 2] {
        let [mut there, mut back] = [Shape::default(); 2];
        settings
            .into()
            .parse("")
            .unwrap()
            .apply(&mut there, &mut back);
        [there, back]
    }

    fn ms(millis: u64) -> Duration {
        Duration::from_millis(millis)
    }

    #[test]
    fn every_link_setting_can_be_written() {
        let written = shapes(
            "delay=50ms jitter=5ms distribution=normal corrupt=2% reorder=3% rate=10mbit \
             buffer=20ms mtu=9000 loss.to_bad=1% loss.to_good=25% reverse.loss=0% \
             reverse.duplicate=4% reverse.jitter=0ms reverse.keep_order=false",
        );
        let [to_bad, to_good, in_bad, in_good] = [0.01, 0.25, 1.0, 0.0].map(Share);
        let there = Shape {
            delay: ms(50),
            jitter: ms(5),
            distribution: Distribution::Normal,
            keep_order: true,
            loss: Loss::Bursty {
                to_bad,
                to_good,
                in_bad,
                in_good,
            },
            duplicate: Share(0.0),
            corrupt: Share(0.02),
            reorder: Share(0.03),
            rate: Some(Rate(10_000_000)),
            buffer: Some(Buffer::Time(ms(20))),
            mtu: 9_000,
            ..Shape::default()
        };
        let back = Shape {
            loss: Loss::Independent(Share(0.0)),
            duplicate: Share(0.04),
            jitter: ms(0),
            keep_order: false,
            ..there
        };
        assert_eq!(written, [there, back]);
    }

    #[test]
    fn typed_values_mean_what_their_text_does_and_replace_it() {
        let typed = Settings::from("delay=1s queue=codel")
            .delay(Duration::from_micros(50_250))
            .jitter(ms(5))
            .loss(0.01)
            .duplicate(0.02)
            .corrupt(0.25)
            .reorder(0.5)
            .rate(10_000_000)
            .buffer(ms(20))
            .mtu(9_000)
            .reverse(Settings::new().rate(1_000).rate(64_000));
        let text = "delay=50.25ms jitter=5ms loss=1% duplicate=2% corrupt=25% reorder=50% \
            rate=10mbit buffer=20ms mtu=9000 queue=codel reverse.rate=64kbit";
        assert_eq!(shapes(typed), shapes(text));
    }

    #[test]
    fn a_typed_value_out_of_range_is_refused_with_its_key() {
        for share in [1.5, -0.1, f64::NAN] {
            let refusal = Settings::new().loss(share).parse("").unwrap_err();
            assert_eq!(refusal.key, "loss", "{share}");
        }
    }
}
