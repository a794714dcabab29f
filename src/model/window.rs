//! Maintenance windows, such as `Mon-Fri 22:00-06:00 Europe/Berlin; Sat,Sun 00:00-24:00`.
//!
//! The policy has no clock, so it only checks the text. The command tells whether a window is open.

use std::str::FromStr;

/// The record repeats the text, so it is bounded.
const MAX_BYTES: usize = 512;

/// How much of a wrong word an error repeats.
const QUOTED_CHARACTERS: usize = 40;

const DAY_MINUTES: u16 = 24 * 60;
const DAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];
const EVERY_DAY: u8 = 0b111_1111;

/// A hash of each IANA zone name, from `build.rs`.
const ZONES: &[u32] = &include!(concat!(env!("OUT_DIR"), "/zones.rs"));

/// The times at which a workload may roll: any of its periods.
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct Window {
    /// There is at least one.
    pub periods: Vec<Period>,
}

/// One part of a window, as the clocks of its zone show it.
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct Period {
    /// A bit for each day on which it opens, from Monday up.
    days: u8,
    /// In minutes after midnight.
    pub opens: u16,
    /// In minutes after the same midnight: more than 1440 if that is on the next day.
    pub closes: u16,
    /// The IANA name, in the letter case that was written.
    pub zone: String,
}

/// Why a text is no window.
#[derive(Debug, Eq, PartialEq, thiserror::Error)]
pub enum InvalidWindow {
    /// A period has no two times.
    #[error("expected times such as 22:00-06:00")]
    NoTimes,
    /// A word before the times is no day.
    #[error("{0:?} is not a day; expected days such as Mon-Fri or Sat,Sun")]
    Day(String),
    /// A time is not on the clock.
    #[error("{0:?} is not a time of day; expected one such as 06:00 or 22:30")]
    Time(String),
    /// It could mean never or always.
    #[error("it opens and closes at the same time; a whole day is 00:00-24:00")]
    NoLength,
    /// What follows the times is no IANA zone.
    #[error("{0:?} is not a time zone; expected one such as Europe/Berlin, or a ; before another window")]
    Zone(String),
    /// The text is too long.
    #[error("it is longer than {MAX_BYTES} bytes")]
    TooLong,
}

impl Period {
    /// Whether it opens on this day of the week, where Monday is 0.
    pub fn opens_on(&self, weekday: u8) -> bool {
        weekday < 7 && self.days & (1 << weekday) != 0
    }
}

impl FromStr for Window {
    type Err = InvalidWindow;

    fn from_str(text: &str) -> Result<Self, InvalidWindow> {
        if text.len() > MAX_BYTES {
            return Err(InvalidWindow::TooLong);
        }
        let parts = text.split([';', '\n']).map(plain).filter(|part| !part.is_empty());
        let periods: Vec<Period> = parts.map(|part| period(&part)).collect::<Result<_, _>>()?;
        if periods.is_empty() { Err(InvalidWindow::NoTimes) } else { Ok(Self { periods }) }
    }
}

/// The text with ASCII dashes, single spaces, and no space beside a dash.
fn plain(text: &str) -> String {
    let mut plain = String::new();
    for word in text.split(|c: char| c.is_whitespace() || c == '\u{feff}').filter(|word| !word.is_empty()) {
        if !plain.is_empty() && !plain.ends_with('-') && !word.starts_with(is_dash) {
            plain.push(' ');
        }
        plain.extend(word.chars().map(|c| if is_dash(c) { '-' } else { c }));
    }
    plain
}

fn is_dash(character: char) -> bool {
    matches!(character, '-' | '\u{2010}'..='\u{2015}' | '\u{2212}')
}

fn period(text: &str) -> Result<Period, InvalidWindow> {
    let first_digit = text.bytes().position(|byte| byte.is_ascii_digit());
    let (before, rest) = first_digit.and_then(|at| text.split_at_checked(at)).ok_or(InvalidWindow::NoTimes)?;
    let (times, after) = rest.split_once(' ').unwrap_or((rest, "UTC"));
    let (from, to) = times.trim_end_matches(',').split_once('-').ok_or(InvalidWindow::NoTimes)?;
    let (days, opens, closes) = (days(before)?, minutes(from, DAY_MINUTES - 1)?, minutes(to, DAY_MINUTES)?);
    if opens == closes {
        return Err(InvalidWindow::NoLength);
    }
    Ok(Period { days, opens, closes: if closes < opens { closes + DAY_MINUTES } else { closes }, zone: zone(after)? })
}

fn days(text: &str) -> Result<u8, InvalidWindow> {
    let mut days = 0;
    for range in text.split([',', ' ', ':']).filter(|range| !range.is_empty()) {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let (first, last) = day(first).zip(day(last)).ok_or_else(|| InvalidWindow::Day(quoted(range)))?;
        // Fri-Mon runs over the end of the week.
        for day in first..=if last < first { last + 7 } else { last } {
            days |= 1 << (day % 7);
        }
    }
    Ok(if days == 0 { EVERY_DAY } else { days })
}

/// Two letters tell the days apart.
fn day(word: &str) -> Option<usize> {
    let starts = |name: &&str| name.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word));
    DAYS.iter().position(starts).filter(|_| word.len() >= 2)
}

fn minutes(text: &str, latest: u16) -> Result<u16, InvalidWindow> {
    let digit = |byte: u8| byte.is_ascii_digit().then(|| u16::from(byte - b'0'));
    let number = |tens: u8, ones: u8| Some(digit(tens)? * 10 + digit(ones)?);
    let parts = match *text.as_bytes() {
        [hour, b':', tens, ones] => digit(hour).zip(number(tens, ones)),
        [first, second, b':', tens, ones] => number(first, second).zip(number(tens, ones)),
        _ => None,
    };
    let minutes = parts.filter(|(_, minute)| *minute < 60).map(|(hour, minute)| hour * 60 + minute);
    minutes.filter(|minutes| *minutes <= latest).ok_or_else(|| InvalidWindow::Time(quoted(text)))
}

fn zone(text: &str) -> Result<String, InvalidWindow> {
    let name: String = text.chars().map(|c| if c == ' ' { '_' } else { c }).collect();
    let mix = |hash: u32, byte: u8| (hash ^ u32::from(byte.to_ascii_lowercase())).wrapping_mul(0x0100_0193);
    if ZONES.contains(&name.bytes().fold(0x811c_9dc5, mix)) { Ok(name) } else { Err(InvalidWindow::Zone(quoted(text))) }
}

fn quoted(text: &str) -> String {
    text.chars().take(QUOTED_CHARACTERS).collect()
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    /// Each period as its days from Monday on, its minutes and its zone.
    fn read(text: &str) -> String {
        let describe = |period: &Period| {
            let days: String =
                (0..7).zip("MTWTFSS".chars()).map(|(n, c)| if period.opens_on(n) { c } else { '.' }).collect();
            format!("{days} {}-{} {}", period.opens, period.closes, period.zone.to_lowercase())
        };
        Vec::from_iter(text.parse::<Window>().unwrap().periods.iter().map(describe)).join("; ")
    }

    #[rstest]
    #[case::times_alone("09:30-17:00", "MTWTFSS 570-1020 utc")]
    #[case::whole_days("Sat,Sun 00:00-24:00", ".....SS 0-1440 utc")]
    #[case::until_midnight("Wed 22:00-00:00", "..W.... 1320-1440 utc")]
    #[case::over_the_end_of_the_week("Fri-Mon, Wed 1:00-2:00", "M.W.FSS 60-120 utc")]
    #[case::dashes_in_the_zone("1:00-2:00 America/Port-au-Prince", "MTWTFSS 60-120 america/port-au-prince")]
    #[case::digits_in_the_zone("1:00-2:00 Etc/GMT-14", "MTWTFSS 60-120 etc/gmt-14")]
    #[case::space_in_the_zone("1:00-2:00 America/New York", "MTWTFSS 60-120 america/new_york")]
    #[case::each_has_its_own_zone("Tues 1:00-2:00 Japan;Th 3:00-4:00", ".T..... 60-120 japan; ...T... 180-240 utc")]
    #[case::one_a_line("Mon 1:00-2:00\r\nSun 3:00-4:00\r\n", "M...... 60-120 utc; ......S 180-240 utc")]
    fn a_window_gives_its_periods(#[case] text: &str, #[case] expected: &str) {
        assert_eq!(read(text), expected);
    }

    #[rstest]
    fn spelling_does_not_matter(
        #[values(
            "Mon-Fri 22:00-06:00 Europe/Berlin",
            "MONDAY-friday 22:00-6:00 europe/berlin",
            "  Mon – Fri\u{a0}22:00 — 06:00\tEurope/Berlin ;\n",
            "mon, tue,wed thu,fri, 22:00–06:00, Europe/Berlin",
            "Mo-Fr: 22:00 -06:00 Europe/Berlin"
        )]
        text: &str,
    ) {
        assert_eq!(read(text), "MTWTF.. 1320-1800 europe/berlin");
    }

    #[rstest]
    #[case::empty(" ; ", InvalidWindow::NoTimes)]
    #[case::days_alone("Mon-Fri", InvalidWindow::NoTimes)]
    #[case::one_time("22:00", InvalidWindow::NoTimes)]
    #[case::cron("0 22 * * 1-5", InvalidWindow::NoTimes)]
    #[case::unknown_day("Mon-Fry 22:00-06:00", InvalidWindow::Day("Mon-Fry".into()))]
    #[case::one_letter("S 22:00-06:00", InvalidWindow::Day("S".into()))]
    #[case::open_range("Mon- 22:00-06:00", InvalidWindow::Day("Mon-".into()))]
    #[case::other_script("月曜日 22:00-06:00", InvalidWindow::Day("月曜日".into()))]
    #[case::late_hour("22:00-24:01", InvalidWindow::Time("24:01".into()))]
    #[case::opens_at_the_end_of_the_day("24:00-06:00", InvalidWindow::Time("24:00".into()))]
    #[case::late_minute("22:60-23:00", InvalidWindow::Time("22:60".into()))]
    #[case::twelve_hours("10pm-6am", InvalidWindow::Time("10pm".into()))]
    #[case::no_length("06:00-6:00", InvalidWindow::NoLength)]
    #[case::misspelt_zone("22:00-06:00 Europe/Berln", InvalidWindow::Zone("Europe/Berln".into()))]
    #[case::offset("22:00-06:00 UTC+2", InvalidWindow::Zone("UTC+2".into()))]
    #[case::comma_for_semicolon("1:00-2:00, 3:00-4:00", InvalidWindow::Zone("3:00-4:00".into()))]
    #[case::second_period("1:00-2:00; soon", InvalidWindow::NoTimes)]
    #[case::long_word(&format!("1:00-2:00 {}", "é".repeat(99)), InvalidWindow::Zone("é".repeat(40)))]
    #[case::long_text(&"1:00-2:00;".repeat(52), InvalidWindow::TooLong)]
    fn an_error_names_the_cause(#[case] text: &str, #[case] expected: InvalidWindow) {
        assert_eq!(text.parse::<Window>(), Err(expected));
    }
}
