use std::fs;

use serde_json::json;
use skewlab_experiment::results::rows::{MetricRow, TrialRow};
use skewlab_papers::history::measures::{
    RECORDS_ACKED, RECORDS_PUBLISHED, REPLAY_MEDIAN_MS, REPLAYS_FAILED,
};
use skewlab_papers::jobs::measures::{JOBS_COMPLETED, JOBS_SUBMITTED};
use skewlab_papers::views::measures::{REQUESTS, REQUESTS_FAILED};

use crate::{finish, sample, summary};

#[test]
fn summary_and_page_lead_with_work_that_mostly_failed() {
    type Fill = fn(&mut TrialRow, u64);
    let kinds: [(&str, Fill); 4] = [
        ("requests", |row, failed| {
            row.set(&REQUESTS, 10);
            row.set(&REQUESTS_FAILED, failed);
        }),
        ("publishes", |row, failed| {
            row.set(&RECORDS_PUBLISHED, 10);
            row.set(&RECORDS_ACKED, 10 - failed);
        }),
        ("replays", |row, failed| {
            row.set(&REPLAY_MEDIAN_MS, 1.0);
            row.set(&REPLAYS_FAILED, failed);
        }),
        ("jobs", |row, failed| {
            row.set(&JOBS_SUBMITTED, 10);
            row.set(&JOBS_COMPLETED, 10 - failed);
        }),
    ];
    for (noun, fill) in kinds {
        let folder = |failed| {
            let mut manifest = sample::manifest(&[], 2);
            manifest.scenario = json!({"history": {"replays": 10}});
            sample::folder(manifest, |_, row, _| fill(row, failed))
        };
        assert!(!summary(folder(5).path()).unwrap().contains("Most"));
        let dir = folder(6);
        let alarm = format!("Most {noun} failed: 12 of 20.");
        assert!(finish(dir.path()).unwrap().starts_with(&alarm), "{noun}");
        let page = fs::read_to_string(dir.path().join("report.html")).unwrap();
        assert!(page.find(&alarm).unwrap() < page.find("<div").unwrap());
    }
}

#[test]
fn good_cells_do_not_hide_one_that_mostly_failed() {
    let manifest = sample::manifest(&[("vars.loss", &["0%", "1%", "90%"])], 1);
    let dir = sample::folder(manifest, |values, row, _| {
        sample::views(row, "scm", 5.0, 4);
        row.set(&REQUESTS_FAILED, if values[0] == "90%" { 9 } else { 0 });
    });
    let text = summary(dir.path()).unwrap();
    assert!(
        text.starts_with("Most requests failed in 1 of 3 cells (loss 90%): 9 of 10."),
        "{text}"
    );
}

#[test]
fn opposite_trends_of_two_sources_are_two_lines() {
    let manifest = sample::manifest(&[("vars.share", &["10", "50", "90"])], 1);
    let dir = sample::folder(manifest, |values, row, files| {
        let share: f64 = values[0].parse().unwrap();
        for (process, value) in [("<up>", share), ("down", 100.0 - share)] {
            let (host, process, metric) = ("a".into(), process.into(), "mbit".into());
            let sample = MetricRow {
                trial: row.trial,
                host,
                process,
                metric,
                value,
                at_ms: 0.0,
                ..MetricRow::default()
            };
            files.write(&sample).unwrap();
        }
    });
    finish(dir.path()).unwrap();
    let svg = fs::read_to_string(dir.path().join("figures/metric-1.svg")).unwrap();
    let svg = roxmltree::Document::parse(&svg).unwrap();
    for name in ["<up> on a", "down on a"] {
        assert!(
            svg.descendants()
                .any(|node| node.text().map(str::trim) == Some(name))
        );
    }
    let slope = |points: &str| {
        let heights = points
            .split_whitespace()
            .map(|point| point.split_once(',')?.1.parse().ok());
        match heights.collect::<Option<Vec<f64>>>()?[..] {
            [first, _, last] if first != last => Some(first > last),
            _ => None,
        }
    };
    let lines = svg
        .descendants()
        .filter(|node| node.has_tag_name("polyline"));
    let rises: Vec<_> = lines
        .filter_map(|line| slope(line.attribute("points")?))
        .collect();
    assert_eq!(rises, [true, false]);
}
