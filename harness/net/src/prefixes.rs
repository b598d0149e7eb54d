//! The smallest longest-match table for a row of labels, by the ORTC algorithm (Draves, King,
//! Venkatachary and Zill, "Constructing optimal IP routing tables", 1999).

use std::ops::Range;

/// A binary tree over the row, which ends wherever all positions have one label.
struct Tree<L> {
    nodes: Vec<Node>,
    pool: Vec<L>,
}

struct Node {
    /// The sorted labels that it would be cheapest to inherit, as a range of the pool. None at all
    /// means that any will do.
    best: Range<usize>,
    halves: Option<[usize; 2]>,
}

/// Aligned ranges of positions with their labels, wider ones first. What no range covers has the
/// default label.
///
/// The row's `length` is a power of two. Each of its `runs` gives the label from a position on, or
/// `None` where any will do. They are in order, and begin at 0.
pub fn aggregate<L: Copy + Ord + Default>(
    runs: &[(usize, Option<L>)],
    length: usize,
) -> Vec<(Range<usize>, L)> {
    let mut table = Vec::new();
    if length > 0 {
        let mut tree = Tree {
            nodes: Vec::new(),
            pool: Vec::new(),
        };
        let root = tree.grow(runs, 0..length);
        tree.choose(root, 0..length, L::default(), &mut table);
    }
    table
}

impl<L: Copy + Ord> Tree<L> {
    fn grow(&mut self, runs: &[(usize, Option<L>)], span: Range<usize>) -> usize {
        let first = runs.partition_point(|run| run.0 <= span.start) - 1;
        let runs = &runs[first..runs.partition_point(|run| run.0 < span.end)];
        let node = if let [(_, label)] = runs {
            let start = self.pool.len();
            self.pool.extend(label);
            Node {
                best: start..self.pool.len(),
                halves: None,
            }
        } else {
            let middle = span.start + span.len() / 2;
            let halves = [span.start..middle, middle..span.end].map(|half| self.grow(runs, half));
            let [left, right] = halves.map(|half| self.nodes[half].best.clone());
            Node {
                best: self.shared_or_all(left, right),
                halves: Some(halves),
            }
        };
        self.nodes.push(node);
        self.nodes.len() - 1
    }

    fn shared_or_all(&mut self, left: Range<usize>, right: Range<usize>) -> Range<usize> {
        let start = self.pool.len();
        for at in left.clone() {
            let label = self.pool[at];
            if self.pool[right.clone()].binary_search(&label).is_ok() {
                self.pool.push(label);
            }
        }
        if self.pool.len() == start {
            self.pool.extend_from_within(left);
            self.pool.extend_from_within(right);
            self.pool[start..].sort_unstable();
        }
        start..self.pool.len()
    }

    fn choose(
        &self,
        node: usize,
        span: Range<usize>,
        mut label: L,
        table: &mut Vec<(Range<usize>, L)>,
    ) {
        let best = &self.pool[self.nodes[node].best.clone()];
        if let (Some(&other), Err(_)) = (best.last(), best.binary_search(&label)) {
            label = other;
            table.push((span.clone(), label));
        }
        if let Some([left, right]) = self.nodes[node].halves {
            let middle = span.start + span.len() / 2;
            self.choose(left, span.start..middle, label, table);
            self.choose(right, middle..span.end, label, table);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_exception_costs_one_entry() {
        let runs = [(0, Some(1)), (3, Some(2)), (4, Some(1))];
        assert_eq!(aggregate(&runs, 8), [(0..8, 1), (3..4, 2)]);
    }

    #[test]
    fn free_positions_and_the_default_label_cost_nothing() {
        let runs = [(0, Some(0)), (2, None), (3, Some(3))];
        assert_eq!(aggregate(&runs, 4).len(), 1);
    }
}
