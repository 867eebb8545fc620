//! Dates and times as people write them.

use chrono::{Datelike, Month, NaiveDate};

use crate::options::DateOrder;

pub(crate) const ORDERS: [DateOrder; 3] = [DateOrder::Dmy, DateOrder::Mdy, DateOrder::Ymd];
pub(crate) const NANOS_PER_SECOND: i64 = 1_000_000_000;
const DAYS_BEFORE_1970: i32 = 719_163;

/// A date, perhaps with a time and a zone.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Moment {
    /// Days since 1970 under each of [`ORDERS`], where the date exists in that order.
    pub(crate) days: [Option<i32>; 3],
    /// Whether the year has two digits, which leaves the century open.
    pub(crate) short_year: bool,
    /// Whether it is like 26-Mar-04, which has the day first unless an order is given.
    pub(crate) day_first_by_default: bool,
    pub(crate) nanos_of_day: Option<i64>,
    /// Seconds east of UTC.
    pub(crate) offset: Option<i64>,
}

impl Moment {
    pub(crate) fn is_ambiguous(&self) -> bool {
        self.days != [self.days[0]; 3]
            && !self.day_first_by_default
            && self.days.iter().flatten().min() != self.days.iter().flatten().max()
    }
}

#[inline]
pub(crate) fn parse(text: &str) -> Option<Moment> {
    let mut rest = Rest(text);
    let (days, short_year) = rest.standard_date().map(|days| ([Some(days); 3], false)).or_else(|| rest.date())?;
    days.iter().flatten().next()?;
    let day_first_by_default = short_year && text[..text.len() - rest.0.len()].contains(char::is_alphabetic);
    let mut moment = Moment { days, short_year, day_first_by_default, nanos_of_day: None, offset: None };
    if !rest.0.is_empty() {
        (rest.skip("T") || rest.skip(", ") || rest.skip(" ")).then_some(())?;
        moment.nanos_of_day = Some(rest.time()?);
    }
    if !rest.0.is_empty() {
        moment.offset = Some(rest.zone()?);
    }
    rest.0.is_empty().then_some(moment)
}

/// Nanoseconds since midnight.
pub(crate) fn parse_time(text: &str) -> Option<i64> {
    let mut rest = Rest(text);
    rest.time().filter(|_| rest.0.is_empty())
}

/// The text that is still to be read.
struct Rest<'a>(&'a str);

impl<'a> Rest<'a> {
    fn skip(&mut self, prefix: &str) -> bool {
        let found = self.0.get(..prefix.len()).is_some_and(|start| start.eq_ignore_ascii_case(prefix));
        if found {
            self.0 = &self.0[prefix.len()..];
        }
        found
    }

    fn take(&mut self, wanted: impl Fn(&u8) -> bool) -> &'a str {
        let taken;
        (taken, self.0) = self.0.split_at(self.0.bytes().position(|byte| !wanted(&byte)).unwrap_or(self.0.len()));
        taken
    }

    fn digits(&mut self) -> &'a str {
        self.take(u8::is_ascii_digit)
    }

    fn two_digits_below(&mut self, limit: i64) -> Option<i64> {
        Some(self.digits()).filter(|digits| digits.len() == 2)?.parse().ok().filter(|value| *value < limit)
    }

    fn month_name(&mut self) -> Option<u32> {
        let name = self.take(u8::is_ascii_alphabetic);
        Some(if name == "Sept" { Month::September } else { name.parse().ok()? }.number_from_month())
    }

    /// A date such as 2024-01-31, which most are.
    fn standard_date(&mut self) -> Option<i32> {
        let (&[y0, y1, y2, y3, b'-', m0, m1, b'-', d0, d1], rest) = self.0.as_bytes().split_first_chunk()? else {
            return None;
        };
        ([y0, y1, y2, y3, m0, m1, d0, d1].iter().all(u8::is_ascii_digit)
            && !rest.first().is_some_and(u8::is_ascii_digit))
        .then_some(())?;
        let number = |digits: &[u8]| digits.iter().fold(0, |number, digit| number * 10 + u32::from(digit - b'0'));
        let date =
            NaiveDate::from_ymd_opt(number(&[y0, y1, y2, y3]).cast_signed(), number(&[m0, m1]), number(&[d0, d1]))?;
        self.0 = &self.0[10..];
        Some(date.num_days_from_ce() - DAYS_BEFORE_1970)
    }

    fn date(&mut self) -> Option<([Option<i32>; 3], bool)> {
        let first = self.digits();
        if first.is_empty() {
            let month = self.month_name()?;
            self.skip(" ").then_some(())?;
            let day = self.digits();
            (self.skip(", ") || self.skip(" ")).then_some(())?;
            let year = self.digits();
            return Some(([days(year, month, day); 3], year.len() == 2));
        }
        let separator = ["-", "/", ".", " "].into_iter().find(|separator| self.skip(separator))?;
        let second = self.digits();
        let named = if second.is_empty() { Some(self.month_name()?) } else { None };
        self.skip(separator).then_some(())?;
        let third = self.digits();
        let month = |digits: &str| digits.parse().ok().filter(|_| digits.len() <= 2);
        let numeric = |year, month_digits, day| days(year, month(month_digits)?, day);
        Some(match named {
            Some(month) if first.len() == 4 => ([days(first, month, third); 3], false),
            Some(month) if third.len() == 2 => {
                let day_first = days(third, month, first);
                ([day_first, day_first, days(first, month, third)], true)
            }
            Some(month) => ([days(third, month, first); 3], false),
            None if separator == " " => return None,
            // Versions such as 2024.1.2 and 1.2.10 are not dates.
            None if separator == "." && third.len() != 4 && (second.len() < 2 || third.len() < 2) => return None,
            None if first.len() == 4 => ([numeric(first, second, third); 3], false),
            None => {
                let days =
                    [numeric(third, second, first), numeric(third, first, second), numeric(first, second, third)];
                (days, third.len() != 4)
            }
        })
    }

    fn time(&mut self) -> Option<i64> {
        let mut hour: i64 = Some(self.digits()).filter(|digits| digits.len() <= 2)?.parse().ok()?;
        self.skip(":").then_some(())?;
        let minute = self.two_digits_below(60)?;
        let (mut second, mut nanos) = (0, 0);
        if self.skip(":") {
            second = self.two_digits_below(60)?;
            if self.skip(".") || self.skip(",") {
                let fraction = Some(self.digits()).filter(|digits| digits.len() <= 9)?;
                nanos = fraction.parse::<i64>().ok()? * 10i64.pow(9 - fraction.len() as u32);
            }
        }
        let halves = [(" AM", 0), (" PM", 12), ("AM", 0), ("PM", 12), ("\u{202f}AM", 0), ("\u{202f}PM", 12)];
        if let Some((_, start)) = halves.into_iter().find(|(name, _)| self.skip(name)) {
            hour = (1..=12).contains(&hour).then_some(hour % 12 + start)?;
        }
        (hour < 24).then_some(((hour * 60 + minute) * 60 + second) * NANOS_PER_SECOND + nanos)
    }

    fn zone(&mut self) -> Option<i64> {
        self.skip(" ");
        if self.skip("Z") || self.skip("UTC") || self.skip("GMT") {
            return Some(0);
        }
        let (_, sign) = [("+", 1), ("-", -1)].into_iter().find(|(sign, _)| self.skip(sign))?;
        let digits = self.digits();
        let value: i64 = digits.parse().ok()?;
        let (hours, minutes) = match digits.len() {
            2 if self.skip(":") => (value, self.two_digits_below(60)?),
            2 => (value, 0),
            4 => (value / 100, value % 100),
            _ => return None,
        };
        (hours < 24 && minutes < 60).then_some(sign * (hours * 60 + minutes) * 60)
    }
}

/// Days since 1970. Years of two digits are 1969 to 2068, as in POSIX.
fn days(year: &str, month: u32, day: &str) -> Option<i32> {
    let year = match (year.len(), year.parse().ok()?) {
        (4, year) => year,
        (2, year @ 69..) => 1900 + year,
        (2, year) => 2000 + year,
        _ => return None,
    };
    let day = day.parse().ok().filter(|_| day.len() <= 2)?;
    Some(NaiveDate::from_ymd_opt(year, month, day)?.num_days_from_ce() - DAYS_BEFORE_1970)
}
