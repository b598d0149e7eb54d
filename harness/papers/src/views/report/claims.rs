//! Whether the paper's two claims held, and whether `push` beat `scm`.

use skewlab_experiment::study::standing::Standing;
use skewlab_experiment::study::table::{Column, Table};
use skewlab_experiment::study::wording::number;
use skewlab_experiment::study::{CellStudy, Study};
use skewlab_net::wording::count;

use super::contest::{BASELINES, Contest, Criterion, in_words};
use super::factors;
use super::factors::{ALGORITHM, REQUESTERS};
use crate::views::measures::INVERSIONS;

pub fn of_the_paper(study: &Study) -> Table {
    let columns = [
        "size",
        "against",
        "lower construction time",
        "fewer view messages",
        "fewer messages in all",
    ];
    let mut table = Table::new(
        "The paper's claims for SCVCA, by the share of CNs that ask",
        columns.map(Column::text).into(),
    );
    let mut all = Vec::new();
    for (size, cells) in sizes(study) {
        for baseline in BASELINES {
            let contests = Contest::all(study, &cells, ["scvca", baseline]);
            if !contests.is_empty() {
                let mut row = vec![size.clone(), baseline.to_owned()];
                row.extend(verdicts(study, &contests, ["held", "failed"]));
                table.rows.push(row);
                all.extend(contests);
            }
        }
    }
    all.retain(|contest| contest.standing(Criterion::Latency) < Standing::Single);
    let [time, view, in_all] = Criterion::ALL.map(|criterion| {
        all.iter()
            .filter(|contest| contest.standing(criterion) == Standing::Won)
            .count()
    });
    table.notes.push(format!(
        "Of {}, SCVCA had the lower construction time in {time}, fewer view messages in {view} and fewer messages in all in {in_all}.",
        count(all.len(), "comparison"),
    ));

    table
}

pub fn of_push(study: &Study) -> Table {
    let mut columns: Vec<_> = ["size", "latency", "view messages", "all messages"]
        .map(Column::text)
        .into();
    columns.push(Column::numeric("inversions\npush / scm"));
    let mut table = Table::new("push against scm, by the share of CNs that ask", columns);
    for (size, cells) in sizes(study) {
        let contests = Contest::all(study, &cells, ["push", "scm"]);
        if contests.is_empty() {
            continue;
        }
        let inversions = |cell: &CellStudy| cell.total(&INVERSIONS);
        let both = contests
            .iter()
            .filter_map(|it| inversions(it.challenger).zip(inversions(it.baseline)));
        let sums = both.reduce(|a, b| (a.0 + b.0, a.1 + b.1));
        let mut row = vec![size];
        row.extend(verdicts(study, &contests, ["won", "lost"]));
        row.push(sums.map_or(String::new(), |(push, scm)| {
            format!("{} / {}", number(push), number(scm))
        }));
        table.rows.push(row);
    }
    let caveat =
        "push answers from what it was last told, so its view can be older than the request.";
    table.notes.push(caveat.into());
    table
}

/// The cells of each size. Any further swept key splits a size.
fn sizes(study: &Study) -> Vec<(String, Vec<&CellStudy>)> {
    let varying = [study.factor(ALGORITHM), study.factor(REQUESTERS)];
    let named = |cells: &[&CellStudy]| {
        let rest = study.describe(cells[0], &[varying[0], varying[1], study.size_factor()]);
        let size = match study.size_factor() {
            Some(at) => study.level(cells[0], at).to_owned(),
            None => factors::size(cells[0]).unwrap_or_default(),
        };
        if rest.is_empty() {
            size
        } else {
            format!("{size}, {rest}")
        }
    };
    let groups = study.groups(&study.cells, &varying).into_iter();
    groups.map(|cells| (named(&cells), cells)).collect()
}

fn verdicts(study: &Study, contests: &[Contest], words: [&str; 2]) -> [String; 3] {
    let share = |contest: &Contest| match study.factor(REQUESTERS) {
        Some(at) => study.level(contest.challenger, at).to_owned(),
        None => String::new(),
    };
    Criterion::ALL.map(|criterion| {
        let standings: Vec<_> = contests
            .iter()
            .map(|c| (share(c), c.standing(criterion)))
            .collect();
        in_words(&standings, words)
    })
}
