//! The bytes of a file, as pages that may be missing or shared with a snapshot.

use std::ops::Range;
use std::sync::{Arc, LazyLock};

use super::trie::Trie;

/// The unit in which a disk's space is counted.
pub const PAGE: u64 = 4096;

type Page = [u8; PAGE as usize];

/// Every page starts as this one, so reserved space takes almost no memory until it is written.
static ZEROS: LazyLock<Arc<Page>> = LazyLock::new(|| Arc::new([0; PAGE as usize]));

/// All bytes beyond the size are zero.
#[derive(Clone, Default)]
pub struct Content {
    size: u64,
    pages: Trie<Page>,
}

impl Content {
    pub fn size(&self) -> u64 {
        self.size
    }

    /// How many pages of the disk it takes.
    pub fn pages(&self) -> u64 {
        self.pages.len()
    }

    pub fn read(&self, range: Range<u64>) -> impl Iterator<Item = &[u8]> {
        pieces(range.start..range.end.min(self.size))
            .map(|(index, part)| &self.pages.get(index).unwrap_or(&ZEROS)[part])
    }

    /// Writes as much as fits with `room` new pages, and says how much that was.
    pub fn write(&mut self, offset: u64, data: &[u8], mut room: u64) -> usize {
        let mut written = 0;
        for (index, part) in pieces(offset..offset + data.len() as u64) {
            if room > 0 && self.reserve_page(index) {
                room -= 1;
            }
            let Some(page) = self.pages.get_mut(index) else {
                break;
            };
            let end = written + part.len();
            page[part].copy_from_slice(&data[written..end]);
            written = end;
            self.extend_to(offset + written as u64);
        }
        written
    }

    pub fn extend_to(&mut self, size: u64) {
        self.size = self.size.max(size);
    }

    /// Discards all from this offset on, including space that was reserved beyond the size.
    pub fn cut_at(&mut self, offset: u64) {
        match offset {
            0 => self.pages = Trie::default(),
            _ => self.punch(offset..u64::MAX),
        }
        self.size = self.size.min(offset);
    }

    /// Fills the range with zeros, and frees the pages that it covers entirely.
    pub fn punch(&mut self, range: Range<u64>) {
        for index in Vec::from_iter(self.present(&range)) {
            let part = part_of(index, &range);
            if part.len() == PAGE as usize {
                self.pages.remove(index);
            } else if let Some(page) = self.pages.get_mut(index) {
                page[part].fill(0);
            }
        }
    }

    /// How many pages [`Content::reserve`] would add.
    pub fn missing(&self, range: &Range<u64>) -> u64 {
        let all = indices(range);
        all.end - all.start - self.present(range).count() as u64
    }

    pub fn reserve(&mut self, range: &Range<u64>) {
        for index in indices(range) {
            self.reserve_page(index);
        }
    }

    /// Says whether the page is new.
    fn reserve_page(&mut self, index: u64) -> bool {
        let is_new = self.pages.get(index).is_none();
        if is_new {
            self.pages.insert(index, ZEROS.clone());
        }
        is_new
    }

    /// The pages that exist within the range, which may be vast.
    fn present(&self, range: &Range<u64>) -> impl Iterator<Item = u64> {
        let Range { start, end } = indices(range);
        let below = self.pages.below(end).map(|(index, _)| index);
        below.take_while(move |&index| index >= start)
    }
}

/// The pages that a range of bytes touches.
fn indices(range: &Range<u64>) -> Range<u64> {
    match range.is_empty() {
        true => 0..0,
        false => range.start / PAGE..range.end.div_ceil(PAGE),
    }
}

/// The bytes of this page that are within the range.
fn part_of(index: u64, range: &Range<u64>) -> Range<usize> {
    let within = |offset: u64| offset.saturating_sub(index * PAGE).min(PAGE) as usize;
    within(range.start)..within(range.end)
}

fn pieces(range: Range<u64>) -> impl Iterator<Item = (u64, Range<usize>)> {
    indices(&range).map(move |index| (index, part_of(index, &range)))
}
