//! Turns attributes into numbers of known units. What speaks of a link's shape is used, refused or
//! named in a note, and never passed over.

use std::collections::BTreeMap;

use serde_json::json;

use super::Graph;
use super::drawing::{Attributes, Columns, Drawing};
use super::glossary::{Field, Glossary, IGNORE};
use crate::Problem;
use crate::import::quantity::{Meaning, Quantity};
use crate::import::source::Source;
use crate::import::table::cell::{Decimal, number_and_unit};
use crate::import::table::describe;

pub struct Reader<'a> {
    source: &'a Source,
    columns: Option<&'a Columns>,
    glossary: Glossary<'a>,
    decimal: Option<Decimal>,
    /// Those that the graph as a whole names.
    units: Vec<Field<'a>>,
    used: BTreeMap<&'a str, Quantity>,
    /// A sentence about each attribute that was not plainly used.
    notes: BTreeMap<&'a str, String>,
    /// The first attribute whose meaning is open.
    doubt: Option<Problem>,
    /// The scenario's `attributes`, with a guess for each attribute whose meaning is open.
    settled: BTreeMap<String, String>,
}

impl<'a> Reader<'a> {
    pub fn new(
        settings: &Graph,
        source: &'a Source,
        drawing: &'a Drawing,
    ) -> Result<Self, Problem> {
        let glossary = Glossary::of(settings, source, drawing)?;
        let mut units = glossary.fields(&drawing.attributes);
        units.retain(|field| matches!(field.meaning, Meaning::Unit(_)));
        let fields = drawing.all_attributes().flat_map(|it| glossary.fields(it));
        let values = fields.map(|field| (field.offset, field.text));
        Ok(Self {
            source,
            columns: drawing.columns.as_ref(),
            decimal: Decimal::among(settings.decimal, source, values)?,
            glossary,
            units,
            used: BTreeMap::new(),
            notes: BTreeMap::new(),
            doubt: None,
            settled: settings.attributes.clone(),
        })
    }

    /// The value of the attributes that give one of these quantities, in its base unit. A round trip
    /// is halved. Where several give one, they must agree.
    pub fn read(
        &mut self,
        attributes: &'a Attributes,
        wanted: &[Quantity],
    ) -> Result<Option<f64>, Problem> {
        let fields = self.glossary.fields(attributes);
        let (mut found, mut open) = (None::<(Field, f64)>, Vec::new());
        for &field in &fields {
            let (quantity, value) = match field.meaning {
                Meaning::Value(quantity, unit) if wanted.contains(&quantity) => {
                    (quantity, self.value(field, quantity, unit, &fields)?)
                }
                Meaning::Open(quantity) if wanted.contains(&quantity) => {
                    open.push((field, quantity));
                    continue;
                }
                _ => continue,
            };
            let Some(value) = value else { continue };
            self.used.insert(field.name, quantity);
            let (first, earlier) = *found.get_or_insert((field, value));
            if (earlier - value).abs() > 1e-9 * earlier {
                let why = format!("disagrees with the {} {:?}", first.name, first.text);
                self.doubt(field, None, &why);
            }
        }
        for (index, &(field, quantity)) in open.iter().enumerate() {
            if let Some((Field { name, .. }, _)) = found {
                self.note(
                    field,
                    &format!("is not used, because {name:?} gives the same setting"),
                );
            } else {
                let guess = (index == 0).then_some(quantity);
                self.set_aside(field, guess, "may or may not be that of the link");
            }
        }
        Ok(found.map(|(_, value)| value))
    }

    /// Sets aside the quantities that have no use on this `owner`: all but those in `used`.
    pub fn reject_others(&mut self, attributes: &'a Attributes, used: &[Quantity], owner: &str) {
        for field in self.glossary.fields(attributes) {
            if let Meaning::Value(quantity, _) | Meaning::Open(quantity) = field.meaning
                && quantity != Quantity::Length
                && !used.contains(&quantity)
            {
                self.set_aside(field, None, &format!("has no plain meaning on {owner}"));
            }
        }
    }

    fn set_aside(&mut self, field: Field<'a>, guess: Option<Quantity>, why: &str) {
        let rate = field.meaning.quantity().filter(|it| it.is_rate());
        match (number_and_unit(field.text, self.decimal), rate) {
            (Some((0.0, _)), _) => {}
            // Published graphs have capacities in no unit at all. A table's column is there to be used.
            (Some((_, "")), Some(rate)) if self.columns.is_none() => {
                let (name, plain) = (field.name, self.plain_name(field, Some(rate)));
                self.note(field, &format!("limits no link, because its unit or its meaning is open; topology.graph.attributes = {{ {name:?} = {plain:?} }} would settle it"));
            }
            _ => self.doubt(field, guess, why),
        }
    }

    fn value(
        &mut self,
        field: Field<'a>,
        quantity: Quantity,
        named: Option<f64>,
        beside: &[Field],
    ) -> Result<Option<f64>, Problem> {
        let digits = field.text.replace('_', "");
        let Some((number, own)) = number_and_unit(&digits, self.decimal) else {
            return Err(self.refuse(field, "is not a number"));
        };
        let size = match own {
            "" if named.is_some() => named,
            "" => self.declared_unit(quantity, beside),
            _ => Some(
                quantity
                    .unit(own)
                    .ok_or_else(|| self.refuse(field, "has an unknown unit"))?,
            ),
        };
        let is_shadows_loss = ["packet_loss", "packetloss"]
            .iter()
            .any(|name| name.eq_ignore_ascii_case(field.name));
        let size = match size {
            // The Zoo writes zero for a speed that it does not know.
            _ if number == 0.0 && quantity.is_rate() && own.is_empty() => return Ok(None),
            Some(size) => size,
            None if number == 0.0 || quantity == Quantity::Length || is_shadows_loss => 1.0,
            None if quantity.is_time() && !self.glossary.is_shadows => {
                self.note(field, "has no unit, and is read as milliseconds");
                1e6
            }
            None => {
                let why = match quantity {
                    Quantity::Loss => "may be a fraction or a percentage",
                    _ if quantity.is_rate() => "has no unit",
                    _ => "has no unit: Shadow reads seconds, and others mean milliseconds",
                };
                self.set_aside(field, Some(quantity), why);
                return Ok(None);
            }
        };
        let legs = f64::from(1 + u8::from(quantity == Quantity::RoundTrip));
        let value = quantity.within_limits(number * size / legs);
        value.map(Some).map_err(|why| self.refuse(field, &why))
    }

    /// The unit that another attribute gives, beside the value or for the whole graph.
    fn declared_unit(&mut self, quantity: Quantity, beside: &[Field]) -> Option<f64> {
        for field in [beside, &self.units.clone()].concat() {
            let Meaning::Unit(of) = field.meaning else {
                continue;
            };
            // Alone, `m` is metres: neither minutes nor megabits.
            let is_length = Quantity::Length.unit(field.text).is_some();
            let fits = |quantity: Quantity| {
                quantity
                    .unit(field.text)
                    .filter(|_| of.is_some() || is_length == (quantity == Quantity::Length))
            };
            let is_ours = of.is_none_or(|of| {
                of == quantity
                    || of == Quantity::Rate && quantity.is_rate()
                    || of == Quantity::Delay && quantity.is_time()
            });
            let kinds = [
                Quantity::Delay,
                Quantity::Loss,
                Quantity::Rate,
                Quantity::Length,
            ];
            match fits(quantity) {
                _ if !is_ours => {}
                Some(size) => return Some(size),
                None if of.is_none() && kinds.into_iter().any(|other| fits(other).is_some()) => {}
                None => self.doubt(field, None, "is an unknown unit"),
            }
        }
        None
    }

    /// What the scenario could say that an attribute is.
    fn plain_name(&self, field: Field, guess: Option<Quantity>) -> String {
        let (number, _) = number_and_unit(field.text, self.decimal).unwrap_or_default();
        let name = |quantity: Quantity| {
            let unit =
                (quantity.unit_in(field.name)).unwrap_or(quantity.likely_unit(number).into());
            quantity
                .within_limits(number * quantity.unit(&unit)?)
                .ok()?;
            Some(format!("{}_{unit}", quantity.usual().0))
        };
        let likely = guess.filter(|it| it.is_likely_in(field.name));
        likely.and_then(name).unwrap_or(IGNORE.into())
    }

    /// Reading goes on after a doubt, so that one line can settle all of them.
    fn doubt(&mut self, field: Field, guess: Option<Quantity>, why: &str) {
        if self.settled.get(field.name).is_none_or(|it| it != IGNORE) {
            let plain = self.plain_name(field, guess);
            self.settled.insert(field.name.into(), plain);
        }
        if self.doubt.is_none() {
            self.doubt = Some(self.refuse(field, why));
        }
    }

    pub fn refuse_doubts(&mut self) -> Result<(), Problem> {
        let line = self.source.line(json!({ "attributes": self.settled }));
        let remedy = format!("check the meanings that are guessed here, and write {line}");
        self.doubt
            .take()
            .map_or(Ok(()), |it| Err(it.remedy(remedy)))
    }

    fn refuse(&self, field: Field, why: &str) -> Problem {
        let (name, text) = (field.name.escape_debug(), field.text);
        let remedy = "correct the value, or say in topology.graph.attributes what it is";
        let message = format!("in the {name}, {text:?} {why}");
        self.source.problem_at(field.offset, message).remedy(remedy)
    }

    fn note(&mut self, Field { name, .. }: Field<'a>, fate: &str) {
        let note = || format!("the attribute {name:?} {fate}");
        self.notes.entry(name).or_insert_with(note);
    }

    pub fn notes(self) -> impl Iterator<Item = String> {
        let columns = self.columns.map(|Columns { all, names, ends }| {
            let ends = ends.iter().copied().zip(["source", "destination"]);
            let used = |index: usize| Some((index, self.used.get(&*names[index])?.usual().0));
            let uses = ends.chain((0..names.len()).filter_map(used));
            describe(
                self.source,
                all,
                uses.map(|(index, noun)| (index, format!("the {noun}"))),
            )
        });
        columns.into_iter().chain(self.notes.into_values())
    }
}
