//! A sample's labels as one piece of text, such as `op=read size=4`.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;

/// None if there are none.
pub fn join(labels: &BTreeMap<String, String>) -> Option<String> {
    let word = |text: &String| {
        let is_plain = |c: char| !c.is_whitespace() && !c.is_control() && !"=\"".contains(c);
        match !text.is_empty() && text.chars().all(is_plain) {
            true => text.clone(),
            false => serde_json::Value::from(text.as_str()).to_string(),
        }
    };
    let each = labels
        .iter()
        .map(|(key, value)| format!("{}={}", word(key), word(value)));
    (!labels.is_empty()).then(|| Vec::from_iter(each).join(" "))
}

/// Each label's key, and the whole label, as they are written.
pub fn split(text: &str) -> impl Iterator<Item = (&str, &str)> {
    static LABEL: LazyLock<Regex> = LazyLock::new(|| {
        let word = r#""(?:[^"\\]|\\.)*"|[^\s="]+"#;
        Regex::new(&format!("({word})=(?:{word})")).expect("the pattern is fixed")
    });
    LABEL.captures_iter(text).map(|found| {
        let (label, [key]) = found.extract();
        (key, label)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_cannot_pass_for_another_label() {
        let labels = [("op", "read"), ("a b", "x\" op=write"), ("z", "")];
        let text = join(&labels.map(|(key, value)| (key.into(), value.into())).into()).unwrap();
        assert_eq!(
            Vec::from_iter(split(&text)),
            [
                (r#""a b""#, r#""a b"="x\" op=write""#),
                ("op", "op=read"),
                ("z", r#"z="""#)
            ]
        );
    }
}
