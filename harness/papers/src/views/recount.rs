//! Finds lost rows of views in a folder without `written.csv`.

use std::collections::BTreeSet;

use anyhow::Result;
use skewlab_contract::Class;
use skewlab_experiment::results::Recount;
use skewlab_experiment::results::rows::{LinkRow, Row, TrialRow};

use super::rows::{CarrierRow, LeaseRow, RequestRow, ViewRow};
use crate::cluster::rows::MessageRow;
use crate::views::measures::{CONTROL_MESSAGES, REQUESTS, ROUTERS, VIEW_MESSAGES};

pub fn all(recount: &Recount) -> Result<()> {
    let listed = TrialRow::FILE;
    let (mut requests, mut views) = (
        recount.by_trial::<RequestRow>()?,
        recount.by_trial::<ViewRow>()?,
    );
    let mut messages = recount.by_trial::<MessageRow>()?;
    let (leases, carriers, links) = (
        recount.rows(LeaseRow::FILE)?,
        recount.rows(CarrierRow::FILE)?,
        recount.rows(LinkRow::FILE)?,
    );
    for row in recount.trials {
        let rows = |file| recount.of(row, file, "row");
        let shown = views.rows(row.trial)?;
        let (mut asked, mut served, mut had_pcn) = (0, BTreeSet::new(), false);
        requests.each(row.trial, |request| {
            asked += 1;
            served.extend(request.view);
            had_pcn |= request.view.is_some() && request.pcn.is_some();
        })?;
        rows(RequestRow::FILE).exactly(asked, row.get(&REQUESTS), listed)?;
        if row.get(&ROUTERS) > Some(0) {
            let stored = BTreeSet::from_iter(shown.iter().map(|part| part.view));

            let kept = served.intersection(&stored).count() as u64;
            recount.of(row, ViewRow::FILE, "view").exactly(
                kept,
                served.len() as u64,
                RequestRow::FILE,
            )?;
        }
        let violated = |property| row.violations.iter().any(|list| list.contains(property));
        rows(LeaseRow::FILE).at_least(leases(row), 2 * u64::from(violated("C5")), listed)?;

        rows(LeaseRow::FILE).at_least(leases(row), had_pcn.into(), RequestRow::FILE)?;
        let had_down = !violated("C6") && shown.iter().any(|part| !part.down.is_empty());
        rows(CarrierRow::FILE).at_least(carriers(row), had_down.into(), ViewRow::FILE)?;

        let (mut view, mut control) = (0, 0);
        messages.each(row.trial, |message| match message.class {
            Class::View => view += 1,
            Class::Election | Class::Report => control += 1,
            Class::Jobs | Class::History => {}
        })?;
        let sent = |kind| recount.of(row, MessageRow::FILE, kind);
        sent("view message").exactly(view, row.get(&VIEW_MESSAGES), listed)?;
        sent("control message").exactly(control, row.get(&CONTROL_MESSAGES), listed)?;
        rows(LinkRow::FILE).at_least(links(row), (view + control).min(2), MessageRow::FILE)?;
    }
    Ok(())
}
