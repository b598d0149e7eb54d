//! What an edge's attributes say about its link.

use std::time::Duration;

use super::drawing::Attributes;
use super::geography::fibre_delay;
use crate::units::{Rate, Share, Span};

/// Beyond the Moon, so most likely a length in metres.
const LONGEST_KM: f64 = 1e6;

#[derive(Clone, Copy, Debug, Default)]
pub struct Stated {
    pub delay: Option<Duration>,
    pub jitter: Duration,
    pub loss: Share,
    pub rate: Option<Rate>,
    /// The latency had no unit, and was read as milliseconds.
    pub bare_latency: bool,
    /// The bandwidth had no unit, and could not be used.
    pub bare_bandwidth: bool,
}

impl Stated {
    pub fn read(attributes: &Attributes) -> Result<Self, String> {
        let mut stated = Self::default();
        if let Some((name, text)) = attributes.get(&["latency", "delay", "latency_ms", "delay_ms"])
        {
            stated.delay = Some(duration(name, text)?);
            stated.bare_latency = is_bare(text) && !name.ends_with("_ms");
        } else if let Some((name, text)) =
            attributes.get(&["dist", "distance", "length", "length_km", "distance_km"])
        {
            let km = number(
                name,
                text.to_lowercase().trim_end_matches("km").trim(),
                LONGEST_KM,
            )?;
            stated.delay = Some(fibre_delay(km));
        }
        if let Some((name, text)) = attributes.get(&["jitter"]) {
            stated.jitter = duration(name, text)?;
        }
        if let Some((name, text)) = attributes.get(&["packet_loss", "packetloss"]) {
            stated.loss = Share(number(name, text, 1.0)?);
        }
        if let Some((name, text)) = attributes.get(&["LinkSpeedRaw"]) {
            let bits = number(name, text, f64::MAX)?;
            stated.rate = (bits > 0.0)
                .then(|| rate(name, &format!("{bits}bit")))
                .transpose()?;
        } else if let Some((name, text)) =
            attributes.get(&["bandwidth", "rate", "capacity", "speed"])
        {
            stated.bare_bandwidth = is_bare(text);
            stated.rate = (!is_bare(text)).then(|| rate(name, text)).transpose()?;
        }
        Ok(stated)
    }
}

fn is_bare(text: &str) -> bool {
    text.parse::<f64>().is_ok()
}

fn number(name: &str, text: &str, most: f64) -> Result<f64, String> {
    match text.parse::<f64>() {
        Ok(number) if number > most => {
            Err(format!("the {name} {text} is above the limit of {most}"))
        }
        Ok(number) if number >= 0.0 => Ok(number),
        _ => Err(format!(
            "the {name} {text:?} is not a number of zero or more"
        )),
    }
}

fn duration(name: &str, text: &str) -> Result<Duration, String> {
    let with_unit = text
        .parse::<f64>()
        .map_or(text.to_owned(), |ms| format!("{ms}ms"));
    with_unit
        .parse()
        .map(|Span(span)| span)
        .map_err(|error| explain(name, error))
}

pub fn rate(name: &str, text: &str) -> Result<Rate, String> {
    // In a drawing of a network, `Mbps` is always bits.
    let text = text.replace("bps", "bit").replace("b/s", "bit");
    text.parse().map_err(|error| explain(name, error))
}

fn explain(name: &str, error: String) -> String {
    format!("in the {name}, {}", error.replace('\n', "; "))
}
