//! Where nodes are, and how long light in a fibre takes between them.

use std::collections::VecDeque;
use std::time::Duration;

use super::drawing::Attributes;
use crate::import::names::is_among;

const EARTH_RADIUS_KM: f64 = 6_371.0;
const FIBRE_KM_PER_S: f64 = 200_000.0;
/// Enough for a chain of some twenty nodes without coordinates to settle evenly.
const RELAXATIONS: usize = 500;

/// A point on the unit sphere. Averages of these are right across the date line too.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Point([f64; 3]);

impl Point {
    pub fn at((latitude, longitude): (f64, f64)) -> Self {
        let (latitude, longitude) = (latitude.to_radians(), longitude.to_radians());
        Self([
            latitude.cos() * longitude.cos(),
            latitude.cos() * longitude.sin(),
            latitude.sin(),
        ])
    }

    pub fn delay_to(self, other: Self) -> Duration {
        let chord = length([0, 1, 2].map(|axis| self.0[axis] - other.0[axis]));
        fibre_delay(2.0 * (chord / 2.0).min(1.0).asin() * EARTH_RADIUS_KM)
    }

    fn middle(points: impl Iterator<Item = Self>) -> Option<Self> {
        let mut points = points.peekable();
        let first = *points.peek()?;
        let sum = points.fold([0.0; 3], |sum, point| {
            [0, 1, 2].map(|axis| sum[axis] + point.0[axis])
        });
        let size = length(sum);
        // Opposite points have no middle.
        Some(if size < 1e-9 {
            first
        } else {
            Self(sum.map(|part| part / size))
        })
    }
}

fn length(vector: [f64; 3]) -> f64 {
    vector.iter().map(|part| part * part).sum::<f64>().sqrt()
}

pub fn fibre_delay(km: f64) -> Duration {
    Duration::from_nanos((km / FIBRE_KM_PER_S * 1e9).round() as u64)
}

/// A node's latitude and longitude, if it has both, or why they are not a place on Earth.
pub fn place(attributes: &Attributes) -> Result<Option<(f64, f64)>, String> {
    let degrees = |names: &str, most: f64| {
        // They may stand in an inner object, as `location.lat` does, but the node's own come first.
        let is_named = |name: &str| is_among(names, name.rsplit('.').next().unwrap_or(name));
        let named =
            (attributes.values.iter()).filter(|it| is_named(&it.0) && !it.1.trim().is_empty());
        let (own, inner): (Vec<_>, Vec<_>) = named.partition(|it| !it.0.contains('.'));
        let (name, text) = match (&own[..], &inner[..]) {
            ([(name, text), ..], _) | (_, [(name, text)]) => (name.to_lowercase(), text.trim()),
            (_, [(one, _), (other, _), ..]) => {
                return Err(format!(
                    "either {one:?} or {other:?} may be the node's place"
                ));
            }
            _ => return Ok(None),
        };
        match text.replace(',', ".").parse::<f64>() {
            Ok(degrees) if degrees.abs() <= most => Ok(Some(degrees)),
            // Data frames write an unknown number so.
            Ok(degrees) if degrees.is_nan() => Ok(None),
            _ => Err(format!(
                "the {name} {text:?} is not a number of degrees from -{most} to {most}"
            )),
        }
    };
    let latitude = degrees("latitude lat", 90.0)?;
    Ok(latitude.zip(degrees("longitude lon lng long", 360.0)?))
}

/// Puts each node without a place in the middle of its neighbours. A node stays without one only
/// if its whole component has none.
pub fn locate(places: &[Option<(f64, f64)>], neighbours: &[Vec<usize>]) -> Vec<Option<Point>> {
    let mut points: Vec<_> = places.iter().map(|place| place.map(Point::at)).collect();
    let mut frontier: VecDeque<_> = (0..points.len())
        .filter(|&node| points[node].is_some())
        .collect();
    let mut guessed = Vec::new();
    while let Some(node) = frontier.pop_front() {
        for &next in &neighbours[node] {
            if points[next].is_none() {
                points[next] = points[node];
                guessed.push(next);
                frontier.push_back(next);
            }
        }
    }
    for _ in 0..RELAXATIONS {
        for &node in &guessed {
            points[node] =
                Point::middle(neighbours[node].iter().filter_map(|&other| points[other]));
        }
    }
    points
}
