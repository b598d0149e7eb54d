//! Each algorithm against each baseline in every setting: by how much, and where it was the faster.

use skewlab_experiment::study::Study;
use skewlab_experiment::study::standing::Standing;
use skewlab_experiment::study::table::{Column, Table};
use skewlab_experiment::study::wording::estimate;
use skewlab_net::wording::count;

use super::contest::{BASELINES, Contest, Criterion};
use super::factors::ALGORITHM;

pub fn table(study: &Study) -> Table {
    let varying = [study.factor(ALGORITHM)];
    let settings = || study.factors_except(&varying);
    let mut columns = vec![Column::text("contest")];
    columns.extend(settings().map(|at| Column::text(&study.factors[at].title)));
    columns.extend(["latency\nms", "view\nmessages", "all\nmessages"].map(Column::numeric));
    let mut table = Table::new("Each algorithm less its baseline", columns);
    let cells = Vec::from_iter(&study.cells);
    for challenger in ["scvca", "direct", "push"] {
        for baseline in BASELINES {
            let contests = Contest::all(study, &cells, [challenger, baseline]);
            for contest in &contests {
                let mut row = vec![format!("{challenger} - {baseline}")];
                row.extend(settings().map(|at| study.level(contest.challenger, at).to_owned()));
                row.extend(Criterion::ALL.map(|criterion| {
                    let word = contest.standing(criterion).word(["won", "lost"]);
                    let difference = contest.difference(criterion).map(estimate);
                    difference.map_or(word.to_owned(), |by| format!("{by} {word}"))
                }));
                table.rows.push(row);
            }
            table
                .notes
                .extend(where_faster(study, &contests, [challenger, baseline]));
        }
    }

    table
}

fn where_faster(
    study: &Study,
    contests: &[Contest],
    [challenger, baseline]: [&str; 2],
) -> Option<String> {
    let with = |wanted: Standing| {
        let all = contests.iter();
        all.filter(move |contest| contest.standing(Criterion::Latency) == wanted)
    };
    let setting =
        |contest: &Contest| study.describe(contest.challenger, &[study.factor(ALGORITHM)]);
    let wins = Vec::from_iter(with(Standing::Won).map(setting));
    let judged =
        contests.len() - with(Standing::Single).count() - with(Standing::Unmeasured).count();
    let (settings, slower) = (count(judged, "setting"), with(Standing::Lost).count());
    Some(match wins.len() {
        _ if judged == 0 => return None,
        0 => format!(
            "{challenger} was never faster than {baseline}, and slower in {slower} of {settings}."
        ),
        all if all == judged => {
            format!("{challenger} was faster than {baseline} in {all} of {settings}.")
        }
        some => format!(
            "{challenger} was slower than {baseline} in {slower} of {settings}, and faster in {some}: {}.",
            wins.join("; ")
        ),
    })
}
