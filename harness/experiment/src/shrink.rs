//! Finds the few items of many that something depends on, by delta debugging.

/// Removes ever smaller runs of items while `still_holds` of the rest, the earliest first. It stops
/// early if that gives no answer.
pub fn shrink<T: Clone>(
    mut items: Vec<T>,
    mut still_holds: impl FnMut(&[T]) -> Option<bool>,
) -> Vec<T> {
    let mut length = items.len();
    loop {
        length = length.min(items.len()).div_ceil(2).max(1);
        let mut start = 0;
        while start < items.len() {
            let end = items.len().min(start + length);
            let rest = [&items[..start], &items[end..]].concat();
            match still_holds(&rest) {
                Some(true) => items = rest,
                Some(false) => start = end,
                None => return items,
            }
        }
        if length == 1 {
            return items;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_few_needed_items_are_found_among_many_in_few_tries() {
        let mut tries = 0;
        let needed = shrink(Vec::from_iter(0..10_000), |rest| {
            tries += 1;
            Some([17, 9_000, 9_001].iter().all(|it| rest.contains(it)))
        });
        assert_eq!(needed, [17, 9_000, 9_001]);
        assert!(tries < 100, "{tries}");
        assert_eq!(shrink(vec![1, 2, 3], |_| Some(true)), [0; 0]);
        assert_eq!(shrink(vec![1, 2, 3], |_| None), [1, 2, 3]);
    }
}
