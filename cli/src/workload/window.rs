//! Whether a window is open: whenever the clocks of its zone show a day and time within it.

use jiff::{Timestamp, tz::TimeZoneDatabase};
use restamp_policy::{
    record::{PendingRestart, Record},
    window::{Period, Window},
};

use crate::cluster::clock;

const DAY_MINUTES: u16 = 24 * 60;

/// Whether a record's window, if it has one, is open now. One that cannot be understood never opens.
fn is_open(window: Option<&str>) -> bool {
    window.is_none_or(|text| text.parse().is_ok_and(|window| is_open_at(&window, clock::now())))
}

/// Whether the record has changes that wait for a window.
pub(crate) fn keeps_waiting(record: &Record) -> bool {
    record.wait.as_ref().is_some_and(|wait| !is_open(wait.window.as_deref()))
}

/// Whether the record has a pending restart that may take no step for now.
pub(crate) fn restart_waits(record: &Record) -> bool {
    record.pending_restart.as_ref().and_then(reason_to_wait).is_some()
}

/// Why a pending restart may take no step for now.
pub(crate) fn reason_to_wait(pending: &PendingRestart) -> Option<String> {
    if pending.held {
        return Some("a hold is on, a required source is missing, or a newer change waits".to_owned());
    }
    let window = pending.window.as_deref().filter(|window| !is_open(Some(window)))?;
    Some(format!("its window, {window}, is not open"))
}

fn is_open_at(window: &Window, at: Timestamp) -> bool {
    window.periods.iter().any(|period| includes(period, at))
}

fn includes(period: &Period, at: Timestamp) -> bool {
    // The machine's own database may lack a zone that the policy has accepted.
    let Ok(zone) = TimeZoneDatabase::bundled().get(&period.zone) else { return false };
    let local = zone.to_datetime(at);
    let minute = u16::from(local.hour().unsigned_abs()) * 60 + u16::from(local.minute().unsigned_abs());
    // Yesterday's period may run past midnight.
    [(local.weekday(), minute), (local.weekday().previous(), minute + DAY_MINUTES)].into_iter().any(|(day, minute)| {
        period.opens_on(day.to_monday_zero_offset().unsigned_abs()) && (period.opens..period.closes).contains(&minute)
    })
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    const NIGHTS: &str = "Mon-Fri 22:00-06:00 Europe/Berlin";

    /// Berlin is an hour ahead of UTC, and two from 01:00 UTC on Sunday 29 March 2026 to that of 25 October.
    #[rstest]
    #[case::winter_monday(NIGHTS, "2026-01-05T21:00Z", "2026-01-06T05:00Z")]
    #[case::summer_monday(NIGHTS, "2026-07-06T20:00Z", "2026-07-07T04:00Z")]
    #[case::friday_night_runs_into_saturday(NIGHTS, "2026-01-09T21:00Z", "2026-01-10T05:00Z")]
    #[case::short_night("Sat 22:00-06:00 europe/berlin", "2026-03-28T21:00Z", "2026-03-29T04:00Z")]
    #[case::long_night("Sat 22:00-06:00 Europe/Berlin", "2026-10-24T20:00Z", "2026-10-25T05:00Z")]
    #[case::opens_in_the_skipped_hour("02:30-04:00 Europe/Berlin", "2026-03-29T01:00Z", "2026-03-29T02:00Z")]
    #[case::the_repeated_hour("02:00-03:00 Europe/Berlin", "2026-10-25T00:00Z", "2026-10-25T02:00Z")]
    #[case::weekend_in_utc("Sat,Sun 00:00-24:00", "2026-01-10T00:00Z", "2026-01-12T00:00Z")]
    #[case::the_zone_decides_the_day("Mon 08:00-09:00 Pacific/Auckland", "2026-01-04T19:00Z", "2026-01-04T20:00Z")]
    #[case::two_periods("Mon 23:00-24:00; Tue 00:00-01:00", "2026-01-05T23:00Z", "2026-01-06T01:00Z")]
    fn a_window_is_open_from_one_instant_to_another(
        #[case] window: &str,
        #[case] opens: Timestamp,
        #[case] closes: Timestamp,
    ) {
        let (window, opens, closes) = (window.parse().unwrap(), opens.as_second(), closes.as_second());
        for second in (opens - 7200..closes + 7200).step_by(60).flat_map(|second| [second - 1, second]) {
            let at = Timestamp::from_second(second).unwrap();
            assert_eq!(is_open_at(&window, at), (opens..closes).contains(&second), "at {at}");
        }
    }

    #[rstest]
    fn a_night_belongs_to_the_day_on_which_it_starts(
        #[values("2026-01-05T02:00Z", "2026-01-10T22:00Z")] at: Timestamp,
    ) {
        assert!(!is_open_at(&NIGHTS.parse().unwrap(), at));
    }

    #[test]
    fn the_policy_takes_every_zone_that_the_command_has() {
        assert!(TimeZoneDatabase::bundled().available().count() > 500);
        for zone in TimeZoneDatabase::bundled().available() {
            let window = format!("00:00-24:00 {zone}").parse();
            assert!(window.is_ok_and(|window| is_open_at(&window, Timestamp::UNIX_EPOCH)), "{zone}");
        }
    }
}
