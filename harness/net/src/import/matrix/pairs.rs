//! The sites and values of a matrix, whichever way the file lays them out.

use std::collections::HashMap;

use crate::import::names::{folded, tidy};
use crate::import::table::cell::is_missing;

#[derive(Default)]
pub struct Pairs<'a> {
    /// The labels, in the order in which the file first names them.
    pub sites: Vec<String>,
    positions: HashMap<String, usize>,
    pub entries: Vec<Entry<'a>>,
    /// The unit that a heading names.
    pub unit: Option<String>,
    pub notes: Vec<String>,
}

pub struct Entry<'a> {
    pub from: usize,
    pub to: usize,
    pub cell: &'a str,
    /// Where its row starts in the file.
    pub offset: usize,
}

impl<'a> Pairs<'a> {
    /// The position of a site, which is added if it is new.
    pub fn site(&mut self, label: &str) -> usize {
        *self.positions.entry(folded(label)).or_insert_with(|| {
            self.sites.push(tidy(label));
            self.sites.len() - 1
        })
    }

    pub fn add(&mut self, from: usize, to: usize, cell: &'a str, offset: usize) {
        if !is_missing(cell) {
            self.entries.push(Entry {
                from,
                to,
                cell,
                offset,
            });
        }
    }
}
