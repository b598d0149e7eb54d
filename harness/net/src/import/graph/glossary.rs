//! Which of a file's attributes are quantities or units: by their names, or as the scenario says.

use std::collections::{BTreeMap, BTreeSet};

use super::Graph;
use super::drawing::{Attributes, Drawing};
use crate::Problem;
use crate::import::quantity::{Meaning, Quantity};
use crate::import::source::Source;
use crate::import::table::cell::is_number;

const KEY: &str = "topology.graph.attributes";
pub const IGNORE: &str = "ignore";
/// The Topology Zoo's speed in bit/s, which repeats its `LinkSpeed` and `LinkSpeedUnits`.
const ZOO_RAW: &str = "LinkSpeedRaw";

/// An attribute that is a quantity, or may be.
#[derive(Clone, Copy)]
pub struct Field<'a> {
    pub name: &'a str,
    pub text: &'a str,
    pub meaning: Meaning,
    pub offset: usize,
}

pub struct Glossary<'a> {
    /// Of every name in the file that has one.
    meanings: BTreeMap<&'a str, Meaning>,
    /// Whether a time without a unit may be in seconds, as Shadow reads it.
    pub is_shadows: bool,
}

impl<'a> Glossary<'a> {
    pub fn of(settings: &Graph, source: &Source, drawing: &'a Drawing) -> Result<Self, Problem> {
        let values = drawing.all_attributes().flat_map(|it| &it.values);
        let names = BTreeSet::from_iter(values.map(|(name, _)| name.as_str()));
        let mut meanings: BTreeMap<_, _> = names
            .iter()
            .filter_map(|&name| match name.eq_ignore_ascii_case(ZOO_RAW) {
                true => Some((name, Meaning::Value(Quantity::Rate, Some(1.0)))),
                false => Some((name, Meaning::of(name)?)),
            })
            .collect();
        let on_edges = drawing
            .edges
            .iter()
            .flat_map(|edge| &edge.attributes.values);
        let numeric = on_edges.rev().filter(|(_, text)| is_number(text.trim()));
        for (name, text) in BTreeMap::from_iter(numeric.map(|(name, text)| (name.as_str(), text))) {
            // Outside a table, a value such as `10 Gbps` may be a mere label, as it is in the Zoo.
            let cell = drawing.columns.as_ref().map_or("", |_| text);
            if let Some(quantity) = Quantity::suspected_in(name, cell) {
                meanings.entry(name).or_insert(Meaning::Open(quantity));
            }
        }
        for (wanted, plain) in &settings.attributes {
            let key = format!("{KEY}.{wanted}");
            let mut spellings = names
                .iter()
                .filter(|name| name.eq_ignore_ascii_case(wanted))
                .peekable();
            if spellings.peek().is_none() {
                return Err(Problem::at(
                    key,
                    format!("{} has no attribute {wanted:?}", source.name),
                ));
            }
            match Meaning::of(plain) {
                _ if plain == IGNORE => {
                    meanings.retain(|name, _| !name.eq_ignore_ascii_case(wanted))
                }
                Some(meaning @ Meaning::Value(..)) => {
                    meanings.extend(spellings.map(|&name| (name, meaning)))
                }
                _ => {
                    return Err(Problem::at(key, format!("{plain:?} is no quantity of a link"))
                        .remedy("write a name such as \"delay_ms\", \"loss_percent\" or \"rate_mbit\", or \"ignore\""));
                }
            }
        }
        let is_host_rate = |meaning: &Meaning| {
            matches!(
                meaning.quantity(),
                Some(Quantity::RateUp | Quantity::RateDown)
            )
        };
        let is_shadows = drawing.is_gml
            && names
                .iter()
                .filter_map(|name| Meaning::of(name))
                .any(|it| is_host_rate(&it));
        meanings.retain(|_, meaning| {
            settings.rates || !meaning.quantity().is_some_and(Quantity::is_rate)
        });
        Ok(Self {
            meanings,
            is_shadows,
        })
    }

    /// Each name once: a GraphML default comes after the value that overrides it.
    pub fn fields(&self, attributes: &'a Attributes) -> Vec<Field<'a>> {
        let (mut fields, mut seen) = (Vec::<Field>::new(), BTreeSet::new());
        for (name, text) in &attributes.values {
            if let Some(&meaning) = self.meanings.get(name.as_str())
                && !text.trim().is_empty()
                && seen.insert(name)
            {
                let (text, offset) = (text.trim(), attributes.offset);
                fields.push(Field {
                    name,
                    text,
                    meaning,
                    offset,
                });
            }
        }
        if fields
            .iter()
            .any(|field| field.name.eq_ignore_ascii_case(ZOO_RAW))
        {
            let is_repeat = |name: &str| {
                ["LinkSpeed", "LinkSpeedUnits"]
                    .iter()
                    .any(|zoo| zoo.eq_ignore_ascii_case(name))
            };
            fields.retain(|field| !is_repeat(field.name));
        }
        fields
    }
}
