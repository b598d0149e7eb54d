//! What figures are made of.

pub mod distribution;
pub mod draw;
pub mod sweep;
pub mod timeline;

/// More panels than this make a figure that nobody reads.
pub const MOST_PANELS: usize = 12;

pub struct Figure {
    /// The file's stem. It is never the user's text.
    pub name: String,
    pub title: String,
    pub caption: String,
    pub svg: String,
}

/// Keeps at most `most` items, evenly spread and with both ends, so that no part of a sweep is favoured.
pub fn thin<T>(items: Vec<T>, most: usize) -> Vec<T> {
    let count = items.len();
    if count <= most {
        return items;
    }
    let mut wanted = (0..most)
        .map(|n| n * (count - 1) / (most - 1).max(1))
        .peekable();
    let kept = items.into_iter().enumerate();
    let kept = kept.filter(|(at, _)| wanted.next_if_eq(at).is_some());
    kept.map(|(_, item)| item).collect()
}

/// A caption's sentence on what [`thin`] left out.
pub fn thinned(count: usize, most: usize, things: &str) -> String {
    if count <= most {
        return String::new();
    }
    format!(" It shows {most} of the {count} {things}.")
}
