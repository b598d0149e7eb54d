//! What is known of each attempt at each request, in little memory.

use std::collections::HashMap;
use std::hash::Hash;

use skewlab_contract::Ticket;

/// Nearly every request has one attempt, which then costs no entry in a map.
pub struct Attempts<K, T> {
    /// By ticket: the attempt that was heard of first.
    first: Vec<Option<(K, T)>>,
    others: HashMap<(Ticket, K), T>,
}

impl<K, T> Default for Attempts<K, T> {
    fn default() -> Self {
        Self {
            first: Vec::new(),
            others: HashMap::new(),
        }
    }
}

impl<K: Copy + Eq + Hash, T: Copy> Attempts<K, T> {
    pub fn get_or_insert(&mut self, ticket: Ticket, attempt: K, value: T) -> &mut T {
        match place_of(&mut self.first, ticket).get_or_insert((attempt, value)) {
            (first, value) if *first == attempt => value,
            _ => self.others.entry((ticket, attempt)).or_insert(value),
        }
    }

    pub fn get(&self, ticket: Ticket, attempt: K) -> Option<&T> {
        match self.first.get(ticket.0 as usize)?.as_ref()? {
            (first, value) if *first == attempt => Some(value),
            _ => self.others.get(&(ticket, attempt)),
        }
    }
}

/// Only for the harness's own tickets, which count from 1.
pub fn place_of<T>(all: &mut Vec<Option<T>>, ticket: Ticket) -> &mut Option<T> {
    let index = ticket.0 as usize;
    all.resize_with(all.len().max(index + 1), || None);
    &mut all[index]
}
