//! A plan's hosts, links and pairs as CSV.

use std::io::Write;

use crate::plan::Plan;
use crate::plan::shape::Loss;
use crate::results::as_text;
use crate::units::millis;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Listing {
    Hosts,
    Links,
    /// Every ordered pair that has a route
    Pairs,
}

/// The share of packets that are lost in the long run.
fn loss_percent(loss: Loss) -> f64 {
    let share = match loss {
        Loss::Independent(share) => share.0,
        Loss::Bursty {
            to_bad, in_good, ..
        } if to_bad.0 == 0.0 => in_good.0,
        Loss::Bursty {
            to_bad,
            to_good,
            in_bad,
            in_good,
        } => (to_bad.0 * in_bad.0 + to_good.0 * in_good.0) / (to_bad.0 + to_good.0),
    };
    // Hides the binary rounding of shares such as 0.07.
    (share * 1e14).round() / 1e12
}

pub fn write(listing: Listing, plan: &Plan, out: impl Write) -> csv::Result<()> {
    let network = &plan.network;
    let mut out = csv::Writer::from_writer(out);
    match listing {
        Listing::Hosts => {
            out.write_record(["name", "role", "address", "label", "domain"])?;
            for (id, host) in network.host_ids().zip(&network.hosts) {
                let domain = plan
                    .control
                    .as_ref()
                    .and_then(|control| control.home(id))
                    .map(|cn| network.name(cn));
                let address = plan.addresses.of(id).map(|address| address.to_string());
                out.serialize((
                    &host.name,
                    host.role,
                    address,
                    host.label.as_deref().map(as_text),
                    domain,
                ))?;
            }
        }
        Listing::Links => {
            out.write_record([
                "a",
                "b",
                "delay_ms",
                "reverse_delay_ms",
                "rate_bps",
                "estimated",
                "reverse_rate_bps",
                "loss_percent",
                "reverse_loss_percent",
            ])?;
            for link in &network.links {
                let [a, b] = link.ends.map(|end| network.name(end));
                let [delay, reverse_delay] = link.shapes.map(|shape| millis(shape.delay));
                let [rate, reverse_rate] = link.shapes.map(|shape| shape.rate.map(|rate| rate.0));
                let [loss, reverse_loss] = link.shapes.map(|shape| loss_percent(shape.loss));
                out.serialize((
                    a,
                    b,
                    delay,
                    reverse_delay,
                    rate,
                    link.estimated,
                    reverse_rate,
                    loss,
                    reverse_loss,
                ))?;
            }
        }
        Listing::Pairs => {
            out.write_record(["from", "to", "delay_ms", "hops"])?;
            for from in network.host_ids() {
                for to in network.host_ids().filter(|&to| to != from) {
                    if let Some(path) = plan.routes.path(from, to) {
                        let delay = path.iter().map(|&hop| network.shape(hop).delay).sum();
                        out.serialize((
                            network.name(from),
                            network.name(to),
                            millis(delay),
                            path.len(),
                        ))?;
                    }
                }
            }
        }
    }
    Ok(out.flush()?)
}
