//! A file as rows of cells, whatever separates them.

use std::borrow::Cow;
use std::sync::LazyLock;

use csv::{ReaderBuilder, StringRecord};
use regex::Regex;

use super::cell::is_number;
use crate::Problem;
use crate::import::names::{ends, regex};
use crate::import::source::Source;

/// Where two of these do about as well, the earlier wins: a comma may be a decimal mark, and a name
/// may hold spaces.
const SEPARATORS: [u8; 5] = *b"\t;|, ";

/// How many rows decide how a file is laid out.
pub const SAMPLED_ROWS: usize = 200;

const MAX_LINES: usize = 4_000_000;
const MAX_LINE_KIB: usize = 256;

pub struct Row {
    /// Where the row starts in the file.
    pub offset: usize,
    /// A comment is kept, without its mark, because a header may hide in one.
    pub is_comment: bool,
    cells: StringRecord,
}

impl Row {
    pub fn new(offset: usize, cells: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        Self {
            offset,
            is_comment: false,
            cells: cells.into_iter().collect(),
        }
    }

    pub fn cell(&self, column: usize) -> &str {
        self.cells.get(column).unwrap_or_default()
    }

    /// The cells up to the last that is not empty.
    pub fn cells(&self) -> impl Iterator<Item = &str> {
        self.cells.iter().take(self.width())
    }

    pub fn width(&self) -> usize {
        let empty = self.cells.iter().rev().take_while(|cell| cell.is_empty());
        self.cells.len() - empty.count()
    }

    /// The width with the empty cells at the end.
    pub fn written_width(&self) -> usize {
        self.cells.len()
    }

    pub fn move_to_front(&mut self, column: usize) {
        let others = (0..self.cells.len()).filter(|&other| other != column);
        let order = [column].into_iter().chain(others);
        self.cells = order.map(|column| self.cell(column)).collect();
    }

    pub fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.is_empty()).count()
    }

    pub fn numbers(&self) -> usize {
        self.cells.iter().filter(|cell| is_number(cell)).count()
    }

    /// Whether it has at least `least` cells, with a number among them.
    pub fn has_values(&self, least: usize) -> bool {
        !self.is_comment && self.filled() >= least && self.numbers() > 0
    }

    /// Its cells as a header, which may be typed with spaces above rows that have another separator.
    pub fn headings(&self) -> Vec<String> {
        match self.written_width() {
            1 => self.cell(0).split_whitespace().map(String::from).collect(),
            _ => self.cells.iter().map(String::from).collect(),
        }
    }
}

/// The rows that could be part of a table: no remarks, rules, empty rows or empty margin. A row of
/// data has at least `least` cells. `text` has the offsets of the source's own.
pub fn read(source: &Source, text: &str, least: usize) -> Result<Vec<Row>, Problem> {
    let mut lines = text.lines().enumerate();
    if lines.any(|(index, line)| index >= MAX_LINES || line.len() > MAX_LINE_KIB << 10) {
        let message = format!("the limits of a table are {MAX_LINES} lines of {MAX_LINE_KIB} KiB");
        return Err(source.problem(message));
    }
    let mut rows = Vec::from_iter(split(text, separator(text, least)));
    let table = rows.iter().filter(|row| row.filled() > 1);
    let margins = table.map(|row| row.cells().take_while(|cell| cell.is_empty()).count());
    if let Some(margin @ 1..) = margins.min() {
        for row in &mut rows {
            row.cells = row.cells.iter().skip(margin).collect();
        }
    }
    Ok(rows)
}

fn separator(text: &str, least: usize) -> u8 {
    let samples = SEPARATORS.map(|separator| {
        let rows = split(text, separator).filter(|row| !row.is_comment);
        Vec::from_iter(rows.take(SAMPLED_ROWS).filter(|row| row.filled() > 1))
    });
    let mut scores = samples.each_ref().map(|rows| {
        let mut above = rows.iter().take_while(|row| !row.has_values(least));
        let has_header = above.any(|row| ends(&row.headings()).is_some());
        let is_data = |row: &&Row| has_header || row.has_values(least);
        rows.iter().filter(is_data).count()
    });
    // Spaces split prose too, but not into rows of one width.
    let ([.., spaced], [.., commas, spaces]) = (&samples, &mut scores);
    let spaced = spaced.iter().filter(|row| row.has_values(least));
    let width = spaced.clone().next_back().map(Row::width);
    *spaces = (spaced.clone().filter(|row| Some(row.width()) == width)).count();
    let mut with_commas = spaced.flat_map(Row::cells).filter(|it| it.contains(','));
    if *spaces >= *commas && with_commas.all(is_number) && *spaces > 0 {
        *commas = 0;
    }
    // An edge list needs no numbers.
    if scores == [0; 5] {
        scores = samples.each_ref().map(Vec::len);
    }
    let best = scores.into_iter().max().unwrap_or(0);
    SEPARATORS[scores.iter().position(|it| 2 * it > best).unwrap_or(0)]
}

fn split(text: &str, separator: u8) -> impl Iterator<Item = Row> {
    let rows: Box<dyn Iterator<Item = Row>> = match separator {
        b' ' => Box::new(split_at_spaces(text)),
        _ => Box::new(split_at(text, separator)),
    };
    let rows = rows.map(move |row| uncommented(row, separator));
    rows.filter(|row| {
        let is_remark = row.is_comment && row.numbers() > 0;
        !is_remark && row.cells().any(|cell| cell.contains(char::is_alphanumeric))
    })
}

fn uncommented(row: Row, separator: u8) -> Row {
    // A spreadsheet's error, such as `#DIV/0!`, is a cell like any other.
    static MARK: LazyLock<Regex> = LazyLock::new(|| regex(r"^(#N/A$|#[A-Z/0]+[!?]$)|^[#%]+\s*"));
    let mark = MARK.captures(row.cell(0)).filter(|it| it.get(1).is_none());
    let Some(mark) = mark else { return row };
    let first =
        Some(&row.cell(0)[mark[0].len()..]).filter(|it| !it.is_empty() || separator != b' ');
    let cells = first.into_iter().chain(row.cells.iter().skip(1));
    let mut comment = Row::new(row.offset, cells);
    comment.is_comment = true;
    comment
}

fn split_at(text: &str, separator: u8) -> impl Iterator<Item = Row> {
    let reader = ReaderBuilder::new()
        .delimiter(separator)
        .has_headers(false)
        .flexible(true)
        .from_reader(text.as_bytes());
    // Flexible reading of text that is in memory cannot fail.
    reader.into_records().flatten().map(|record| {
        let start = record.position().map_or(0, |it| it.byte() as usize);
        let blank_lines = text.bytes().skip(start).take_while(|&it| it == b'\n');
        let cells = record.iter().map(unquoted).map(ungrouped);
        Row::new(start + blank_lines.count(), cells)
    })
}

fn split_at_spaces(text: &str) -> impl Iterator<Item = Row> {
    static CELL: LazyLock<Regex> = LazyLock::new(|| regex(r#""[^"]*"|\S+"#));
    let mut next = 0;
    text.split_inclusive('\n').map(move |line| {
        next += line.len();
        let cells = CELL.find_iter(line).map(|cell| unquoted(cell.as_str()));
        Row::new(next - line.len(), cells)
    })
}

/// `1 340,5` as `1340,5`.
fn ungrouped(cell: &str) -> Cow<'_, str> {
    static GROUPED: LazyLock<Regex> =
        LazyLock::new(|| regex(r"^[1-9][0-9]{0,2}([\s'’][0-9]{3})+([.,][0-9]+)?$"));
    if cell.len() > 4 && GROUPED.is_match(cell) {
        cell.replace(|c: char| !c.is_ascii_digit() && c != '.' && c != ',', "")
            .into()
    } else {
        cell.into()
    }
}

/// Takes off Markdown's emphasis, and a quote after a space, as in `a, "b"`, which is not CSV's own.
fn unquoted(cell: &str) -> &str {
    let mut cell = cell.trim();
    while let Some(inside) = ['"', '\'', '*', '_', '`']
        .into_iter()
        .find_map(|mark| cell.strip_prefix(mark)?.strip_suffix(mark))
    {
        cell = inside.trim();
    }
    cell
}
