//! Finds the type of a column from all of its values.

use arrow::datatypes::{DataType, TimeUnit};

use super::column::{self, Style};
use super::moment::{self, Moment, ORDERS};
use super::number::{self, Form, MARKS, Number};
use crate::error::quoted;
use crate::options::{DateOrder, DecimalMark, ReadOptions};
use crate::storable::timestamp;

/// A line and its problem.
pub(crate) type Problem = (u64, String);

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Boolean,
    Number,
    Date,
    Instant,
    Time,
    Text,
}

/// A value and its line.
struct Example(u64, String);

/// A column's numbers under one decimal mark.
#[derive(Default)]
struct Numbers {
    form: Form,
    whole_digits: usize,
    scale: usize,
    significant_digits: usize,
    beyond_long: bool,
    beyond_mantissa: bool,
    changes_as_double: bool,
    identifier: bool,
}

impl Numbers {
    fn see(&mut self, number: &Number) {
        self.form = self.form.max(number.form);
        self.whole_digits = self.whole_digits.max(number.whole_digits);
        self.scale = self.scale.max(number.scale);
        self.significant_digits = self.significant_digits.max(number.significant_digits);
        self.beyond_long |= number.whole_digits > 18 && number.plain.parse::<i64>().is_err();
        self.beyond_mantissa |= number.overflows_mantissa();
        self.changes_as_double = self.changes_as_double || number.changes_as_double();
        self.identifier |= number.identifier;
    }

    fn absorb(&mut self, other: &Self) {
        self.form = self.form.max(other.form);
        self.whole_digits = self.whole_digits.max(other.whole_digits);
        self.scale = self.scale.max(other.scale);
        self.significant_digits = self.significant_digits.max(other.significant_digits);
        self.beyond_long |= other.beyond_long;
        self.beyond_mantissa |= other.beyond_mantissa;
        self.changes_as_double |= other.changes_as_double;
        self.identifier |= other.identifier;
    }

    /// The first of long, double, decimal and string that holds every value.
    fn data_type(&self) -> DataType {
        let fits_decimal = self.form != Form::Scientific && self.whole_digits + self.scale <= 38;
        // A double is printed with up to 17 digits.
        let too_precise = self.beyond_mantissa || self.changes_as_double || self.significant_digits > 17;
        match self.form {
            Form::Integer if !self.beyond_long => DataType::Int64,
            _ if too_precise && fits_decimal => DataType::Decimal128(38, self.scale as i8),
            _ if self.beyond_mantissa => DataType::Utf8,
            _ => DataType::Float64,
        }
    }
}

/// What the values of one column have shown so far.
#[derive(Default)]
pub(crate) struct Survey {
    /// The kind of the first value that is more than text, and how many values share it.
    kind: Option<Kind>,
    first: Option<Example>,
    alike: u64,
    /// The first value of any other kind, and how many there are.
    odd: Option<Example>,
    odd_count: u64,
    null_word: Option<Example>,
    /// The first value that has two readings.
    ambiguous: Option<Example>,
    /// Whether a number with two readings has a comma, as 1,234 has and 1.234 has not.
    pub(crate) ambiguous_comma: bool,
    numbers: [Numbers; 2],
    /// For each decimal mark or each date order, the first value that it cannot read.
    misfits: [Option<Example>; 3],
    short_year: Option<Example>,
    has_time: bool,
    has_nanos: bool,
}

#[inline]
fn remember(slot: &mut Option<Example>, line: u64, text: &str) {
    slot.get_or_insert_with(|| Example(line, text.to_owned()));
}

/// Whether the text is a number, a date or another value that a header would not usually hold.
pub(crate) fn is_typed(text: &str) -> bool {
    let mut survey = Survey::default();
    survey.see_any(text, 0, false);
    survey.kind.is_some()
}

impl Survey {
    /// Whether the column is plainly text, so that more values can show nothing new.
    pub(crate) fn is_text(&self) -> bool {
        self.odd_count > 100 && self.odd_count > self.alike
    }

    /// Adds what a survey of later values found.
    pub(crate) fn absorb(&mut self, mut later: Self) {
        if self.is_text() {
            return;
        }
        if self.kind.is_some() && later.kind.is_some() && self.kind != later.kind {
            later.odd = [later.first.take(), later.odd].into_iter().flatten().min_by_key(|example| example.0);
            later.odd_count += std::mem::take(&mut later.alike);
        }
        self.kind = self.kind.or(later.kind);
        self.alike += later.alike;
        self.odd_count += later.odd_count;
        let own = [&mut self.first, &mut self.odd, &mut self.null_word, &mut self.ambiguous, &mut self.short_year];
        let others = [later.first, later.odd, later.null_word, later.ambiguous, later.short_year];
        for (own, other) in own.into_iter().chain(&mut self.misfits).zip(others.into_iter().chain(later.misfits)) {
            *own = own.take().or(other);
        }
        self.numbers.iter_mut().zip(&later.numbers).for_each(|(own, other)| own.absorb(other));
        self.ambiguous_comma |= later.ambiguous_comma;
        self.has_time |= later.has_time;
        self.has_nanos |= later.has_nanos;
    }

    pub(crate) fn has_only_typed_values(&self) -> bool {
        self.kind.is_some() && self.odd.is_none()
    }

    /// Sees text that may be of any kind.
    pub(crate) fn see_any(&mut self, text: &str, line: u64, null_words: bool) {
        // No date is a number, so the order of the two tries only saves time.
        if matches!(self.kind, Some(Kind::Date | Kind::Instant))
            && let Some(moment) = moment::parse(text)
        {
            return self.see_moment(&moment, text, line);
        }
        if self.see_number(text, line) {
            return;
        }
        if text.eq_ignore_ascii_case("true") || text.eq_ignore_ascii_case("false") {
            self.count(Kind::Boolean, text, line);
        } else if null_words && column::is_null_word(text) {
            remember(&mut self.null_word, line, text);
        } else {
            self.see_string(text, line);
        }
    }

    /// Sees text that may be a date or a time, but no number.
    pub(crate) fn see_string(&mut self, text: &str, line: u64) {
        if let Some(moment) = moment::parse(text) {
            self.see_moment(&moment, text, line);
        } else {
            // Without seconds, "10:30" may as well be a score or a duration.
            let time = moment::parse_time(text).is_some_and(|nanos| text.len() > 5 && nanos % 1000 == 0);
            self.count(if time { Kind::Time } else { Kind::Text }, text, line);
        }
    }

    /// Returns false, having seen nothing, if the text is no number under either mark.
    fn see_number(&mut self, text: &str, line: u64) -> bool {
        let digits = text.strip_prefix('-').unwrap_or(text).as_bytes();
        let (whole, rest) =
            digits.split_at(digits.iter().position(|byte| !byte.is_ascii_digit()).unwrap_or(digits.len()));
        // The usual short numbers show nothing but their lengths.
        if matches!(whole, [b'0'] | [b'1'..=b'9', ..]) && digits.len() < 16 {
            let [point, comma] = &mut self.numbers;
            match rest {
                [] => comma.whole_digits = comma.whole_digits.max(whole.len()),
                [b'.', fraction @ ..]
                    if self.misfits[DecimalMark::Comma as usize].is_some()
                        && !fraction.is_empty()
                        && fraction.iter().all(u8::is_ascii_digit) =>
                {
                    point.form = point.form.max(Form::Fraction);
                    point.scale =
                        point.scale.max(fraction.iter().rposition(|digit| *digit != b'0').map_or(0, |last| last + 1));
                }
                _ => return self.see_any_number(text, line),
            }
            point.whole_digits = point.whole_digits.max(if whole == b"0" { 0 } else { whole.len() });
            self.count(Kind::Number, text, line);
            return true;
        }
        self.see_any_number(text, line)
    }

    fn see_any_number(&mut self, text: &str, line: u64) -> bool {
        let read = |index: usize| number::parse(text, MARKS[index]);
        // A mark that is ruled out matters again only if the other one fails.
        let likely = usize::from(self.misfits[0].is_some());
        let first = read(likely);
        let second = if first.is_none() || self.misfits[1 - likely].is_none() { read(1 - likely) } else { None };
        match (&first, &second) {
            (None, None) => return false,
            (Some(one), Some(other)) if one.plain != other.plain => {
                remember(&mut self.ambiguous, line, text);
                self.ambiguous_comma |= text.contains(',');
            }
            _ => {}
        }
        for (index, number) in [(likely, first), (1 - likely, second)] {
            match number {
                Some(number) => self.numbers[index].see(&number),
                None => remember(&mut self.misfits[index], line, text),
            }
        }
        self.count(Kind::Number, text, line);
        true
    }

    fn see_moment(&mut self, moment: &Moment, text: &str, line: u64) {
        self.count(if moment.offset.is_some() { Kind::Instant } else { Kind::Date }, text, line);
        for (misfit, _) in self.misfits.iter_mut().zip(moment.days).filter(|(_, days)| days.is_none()) {
            remember(misfit, line, text);
        }
        if moment.is_ambiguous() {
            remember(&mut self.ambiguous, line, text);
        }
        if moment.short_year {
            remember(&mut self.short_year, line, text);
        }
        self.has_time |= moment.nanos_of_day.is_some();
        self.has_nanos |= moment.nanos_of_day.is_some_and(|nanos| nanos % 1000 != 0);
    }

    fn count(&mut self, kind: Kind, text: &str, line: u64) {
        if kind != Kind::Text && *self.kind.get_or_insert(kind) == kind {
            self.alike += 1;
            remember(&mut self.first, line, text);
        } else {
            self.odd_count += 1;
            remember(&mut self.odd, line, text);
        }
    }

    /// The one decimal mark or date order that reads all the values, unless there are several.
    fn only_fitting<T: Copy>(&self, readings: &[T]) -> Option<T> {
        let mut fitting = readings.iter().zip(&self.misfits).filter(|(_, misfit)| misfit.is_none());
        fitting.next().filter(|_| self.odd.is_none() && fitting.next().is_none()).map(|(reading, _)| *reading)
    }

    pub(crate) fn proven_mark(&self) -> Option<DecimalMark> {
        let mark = self.only_fitting(&MARKS)?;
        (self.kind == Some(Kind::Number) && !self.numbers[mark as usize].identifier).then_some(mark)
    }

    fn proven_order(&self) -> Option<DateOrder> {
        self.only_fitting(&ORDERS).filter(|_| self.kind != Some(Kind::Number) && self.short_year.is_none())
    }

    /// How to read this column: as the options say, else as it proves itself, else as the rest of the file does.
    pub(crate) fn style(&self, file: Style, options: &ReadOptions) -> Style {
        Style {
            mark: options.decimal.or(self.proven_mark()).or(file.mark),
            order: options.date_order.or(self.proven_order()).or(file.order),
            ..file
        }
    }

    /// The column's type, which is the null type if it has no values. A value with two readings is a problem.
    pub(crate) fn data_type(&self, name: &str, style: Style, notes: &mut Vec<String>) -> Result<DataType, Problem> {
        let mut note = |data_type, what: &str| {
            notes.push(format!("column {name:?} is {what}"));
            Ok(data_type)
        };
        let mut text = |Example(line, value): &Example, why: &str| {
            note(DataType::Utf8, &format!("text, because line {line} has {}{why}", quoted(value)))
        };
        let ambiguous = |Example(line, value): &Example, problem| Err((*line, column::blame(name, value, problem)));
        let data_type = match (self.kind, &self.odd) {
            (None, None) => return Ok(DataType::Null),
            (_, Some(odd)) if number::has_unit(&odd.1) => text(odd, "; for numbers, remove the units from the file"),
            (Some(_), Some(odd)) if self.alike >= self.odd_count => {
                text(odd, "; if that means no value, list it in the option nulls")
            }
            (Some(Kind::Text), _) | (_, Some(_)) => Ok(DataType::Utf8),
            (Some(Kind::Boolean), _) => Ok(DataType::Boolean),
            (Some(Kind::Time), _) => Ok(DataType::Time64(TimeUnit::Microsecond)),
            (Some(Kind::Number), _) => {
                let mark = style.mark.unwrap_or(DecimalMark::Point) as usize;
                match (&self.misfits[mark], &self.ambiguous, self.numbers[mark].data_type()) {
                    _ if self.numbers[mark].identifier => Ok(DataType::Utf8),
                    (Some(misfit), ..) => text(misfit, ", which does not fit the decimal mark"),
                    (_, Some(example), _) if style.mark.is_none() => ambiguous(example, column::TWO_MARKS),
                    (.., DataType::Utf8) => note(DataType::Utf8, "text, because no type holds all its numbers exactly"),
                    (.., DataType::Float64) if self.numbers[mark].changes_as_double => {
                        note(DataType::Float64, "double, which rounds the last digit of some of its numbers")
                    }
                    (.., data_type) => Ok(data_type),
                }
            }
            (Some(kind @ (Kind::Date | Kind::Instant)), _) => {
                let misfit = match style.order {
                    Some(order) => self.misfits[order as usize].as_ref(),
                    None if self.misfits.iter().any(Option::is_none) => None,
                    None => self.misfits.iter().flatten().max_by_key(|example| example.0),
                };
                match (&self.short_year, misfit, &self.ambiguous) {
                    (Some(example), ..) if !style.short_years => {
                        text(example, "; to read dates without a century, set the option date-order")
                    }
                    (_, Some(misfit), _) => text(misfit, ", which does not fit the date order"),
                    (.., Some(example)) if style.order.is_none() => ambiguous(example, column::TWO_ORDERS),
                    _ if self.has_time => Ok(timestamp(self.has_nanos, kind == Kind::Instant)),
                    _ => Ok(DataType::Date32),
                }
            }
        }?;
        let null_word = self.null_word.as_ref().filter(|_| data_type != DataType::Utf8);
        notes.extend(null_word.map(|Example(_, word)| format!("read {word:?} as NULL in column {name:?}")));
        Ok(data_type)
    }
}

/// The style of a whole file: what the options say, or else what its columns prove without contradiction.
pub(crate) fn file_style(surveys: &[&Survey], options: &ReadOptions, notes: &mut Vec<String>) -> Style {
    let marks: Vec<_> = surveys.iter().filter_map(|survey| survey.proven_mark()).collect();
    let orders: Vec<_> = surveys.iter().filter_map(|survey| survey.proven_order()).collect();
    if options.decimal.is_none() && marks.contains(&DecimalMark::Comma) {
        notes.push("read numbers with a decimal comma".into());
    }
    for (order, first) in [(DateOrder::Dmy, "day"), (DateOrder::Mdy, "month")] {
        if options.date_order.is_none() && orders.contains(&order) {
            notes.push(format!("read dates with the {first} first"));
        }
    }
    let given = Style::given(options);
    Style { mark: given.mark.or(unanimous(&marks)), order: given.order.or(unanimous(&orders)), ..given }
}

fn unanimous<T: Copy + PartialEq>(votes: &[T]) -> Option<T> {
    votes.first().copied().filter(|first| votes.iter().all(|vote| vote == first))
}
