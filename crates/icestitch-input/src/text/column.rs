//! Parses a column of text as a known type.

use std::str::FromStr;
use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryArray, BooleanArray, PrimitiveBuilder, StringBuilder};
use arrow::datatypes::*;

use super::moment::{self, Moment, NANOS_PER_SECOND};
use super::number::{self, Form, Number};
use crate::conform;
use crate::error::{Error, quoted};
use crate::options::{DateOrder, DecimalMark, ReadOptions};
use crate::storable::is_uuid;
use crate::type_name::field_type_name;

pub(crate) const TWO_MARKS: &str = "could have a decimal mark or a thousands separator; set the option decimal to \
                                    point (as in 1,234.5) or comma (as in 1.234,5)";
pub(crate) const TWO_ORDERS: &str =
    "could be more than one date; set the option date-order to dmy (day first), mdy (month first) or ymd";

/// How a column's values are written. Where a part is unknown, a value that depends on it is an error.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Style {
    pub(crate) mark: Option<DecimalMark>,
    pub(crate) order: Option<DateOrder>,
    /// Whether the usual words for NULL apply. They never do to text, where "NA" may be Namibia.
    pub(crate) null_words: bool,
    /// Whether dates without a century make a column of dates.
    pub(crate) short_years: bool,
}

impl Style {
    /// What the options say.
    pub(crate) fn given(options: &ReadOptions) -> Self {
        let (mark, order) = (options.decimal, options.date_order);
        Self { mark, order, null_words: options.nulls.is_none(), short_years: order.is_some() }
    }
}

pub(crate) fn is_null_word(text: &str) -> bool {
    ["NA", "N/A", "#N/A", "<NA>", "NULL", "None", "NaT", "\\N"].iter().any(|word| text.eq_ignore_ascii_case(word))
}

pub(crate) fn blame(column: &str, value: &str, problem: &str) -> String {
    format!("{} in column {column:?} {problem}", quoted(value))
}

/// A row and its problem.
pub(crate) type BadRow = (usize, String);
pub(crate) type Parsed = Result<ArrayRef, BadRow>;

enum Refusal {
    NotOfType,
    Because(&'static str),
}

/// Parses a column of text, in which `None` is NULL. `name` names it in messages.
pub(crate) fn parse(
    name: &str,
    field: &Field,
    style: Style,
    cells: impl Iterator<Item = Option<impl AsRef<str>>> + Clone,
) -> Parsed {
    let column = TextColumn { name, field, style, cells };
    let micros = |nanos: i128| match nanos % 1000 {
        0 => Ok((nanos / 1000) as i64),
        _ => Err(Refusal::Because("has nanoseconds, which the column cannot hold; round it to microseconds")),
    };
    match field.data_type() {
        DataType::Utf8 => {
            let bytes = column.cells.clone().flatten().map(|text| text.as_ref().len()).sum();
            let mut texts = StringBuilder::with_capacity(column.cells.size_hint().0, bytes);
            column.cells.for_each(|text| texts.append_option(text));
            Ok(Arc::new(texts.finish()))
        }
        DataType::Boolean => Ok(Arc::new(column.values(boolean).collect::<Result<BooleanArray, _>>()?)),
        DataType::Int32 => column.primitive::<Int32Type>(|text| integer(text, style)),
        DataType::Int64 => column.primitive::<Int64Type>(|text| integer(text, style)),
        DataType::Float32 => column.primitive::<Float32Type>(|text| float(text, style)),
        DataType::Float64 => column.primitive::<Float64Type>(|text| float(text, style)),
        &DataType::Decimal128(precision, scale) => column
            .primitive::<Decimal128Type>(|text| number(text, style)?.exact(precision, scale).ok_or(Refusal::NotOfType)),
        DataType::Date32 => column.primitive::<Date32Type>(|text| match date(text, style)? {
            (days, Moment { nanos_of_day: None | Some(0), offset: None, .. }) => Ok(days),
            _ => Err(Refusal::Because("has a time of day, which a date column cannot hold")),
        }),
        DataType::Time64(_) => column.primitive::<Time64MicrosecondType>(|text| {
            micros(moment::parse_time(text).ok_or(Refusal::NotOfType)?.into())
        }),
        DataType::Timestamp(TimeUnit::Nanosecond, zone) => column.primitive::<TimestampNanosecondType>(|text| {
            let nanos = epoch_nanos(text, style, zone.is_some())?.try_into();
            nanos.map_err(|_| Refusal::Because("is outside the years 1677 to 2262, which nanosecond times span"))
        }),
        DataType::Timestamp(_, zone) => {
            column.primitive::<TimestampMicrosecondType>(|text| micros(epoch_nanos(text, style, zone.is_some())?))
        }
        _ if is_uuid(field) => column.bytes(|text| uuid::Uuid::try_parse(text).map_err(|_| Refusal::NotOfType)),
        _ => column.bytes(hexadecimal),
    }
}

struct TextColumn<'a, I> {
    name: &'a str,
    field: &'a Field,
    style: Style,
    cells: I,
}

impl<S: AsRef<str>, I: Iterator<Item = Option<S>>> TextColumn<'_, I> {
    fn bytes<T: AsRef<[u8]>>(self, parse: impl Fn(&str) -> Result<T, Refusal>) -> Parsed {
        let (name, field) = (self.name, self.field);
        let bytes: ArrayRef = Arc::new(self.values(parse).collect::<Result<BinaryArray, _>>()?);
        conform(&bytes, field).map_err(|error| match error {
            Error::Value { row, problem, .. } => (row as usize, format!("column {name:?}: {problem}")),
            other => (0, other.to_string()),
        })
    }

    fn primitive<T: ArrowPrimitiveType>(self, parse: impl Fn(&str) -> Result<T::Native, Refusal>) -> Parsed {
        let builder = PrimitiveBuilder::<T>::with_capacity(self.cells.size_hint().0);
        let mut builder = builder.with_data_type(self.field.data_type().clone());
        self.values(parse).try_for_each(|value| value.map(|value| builder.append_option(value)))?;
        Ok(Arc::new(builder.finish()))
    }

    fn values<T>(self, parse: impl Fn(&str) -> Result<T, Refusal>) -> impl Iterator<Item = Result<Option<T>, BadRow>> {
        self.cells.enumerate().map(move |(row, cell)| {
            let Some(text) = cell.as_ref().map(|cell| trim(cell.as_ref())) else { return Ok(None) };
            let problem = match parse(text) {
                Ok(value) => return Ok(Some(value)),
                Err(_) if text.is_empty() || (self.style.null_words && is_null_word(text)) => return Ok(None),
                Err(Refusal::Because(problem)) => problem.to_owned(),
                Err(Refusal::NotOfType) => format!(
                    "does not fit the type {}; correct it, or list it in the option nulls if it means no value",
                    field_type_name(self.field)
                ),
            };
            Err((row, blame(self.name, text, &problem)))
        })
    }
}

/// `str::trim`, with a quick test for the usual value that needs none.
#[inline]
pub(crate) fn trim(text: &str) -> &str {
    let solid = |byte: Option<&u8>| byte.is_some_and(u8::is_ascii_graphic);
    if solid(text.as_bytes().first()) && solid(text.as_bytes().last()) { text } else { text.trim() }
}

fn boolean(text: &str) -> Result<bool, Refusal> {
    let among = |words: [&str; 5]| words.iter().any(|word| text.eq_ignore_ascii_case(word));
    match among(["true", "t", "yes", "y", "1"]) {
        false if !among(["false", "f", "no", "n", "0"]) => Err(Refusal::NotOfType),
        value => Ok(value),
    }
}

fn number(text: &str, style: Style) -> Result<Number<'_>, Refusal> {
    let read = |mark| number::parse(text, mark);
    match style.mark {
        Some(mark) => read(mark).ok_or(Refusal::NotOfType),
        None => match (read(DecimalMark::Point), read(DecimalMark::Comma)) {
            (Some(point), Some(comma)) if point.plain != comma.plain => Err(Refusal::Because(TWO_MARKS)),
            (point, comma) => point.or(comma).ok_or(Refusal::NotOfType),
        },
    }
}

fn integer<T: FromStr + TryFrom<i128>>(text: &str, style: Style) -> Result<T, Refusal> {
    let whole = || number(text, style)?.exact(38, 0).and_then(|whole| whole.try_into().ok()).ok_or(Refusal::NotOfType);
    text.parse().or_else(|_| whole())
}

fn float<T: FromStr + Into<f64> + Copy>(text: &str, style: Style) -> Result<T, Refusal> {
    // Below 2^24 every float holds every integer, so the checks further down cannot fail.
    if style.mark == Some(DecimalMark::Point)
        && let Ok(value) = text.parse::<T>()
        && value.into().abs() < f64::from(1 << 24)
    {
        return Ok(value);
    }
    let number = number(text, style)?;
    let value: T = number.plain.parse().map_err(|_| Refusal::NotOfType)?;
    let wide: f64 = value.into();
    if wide.is_infinite() && number.significant_digits > 0 {
        Err(Refusal::Because("is out of range for the column's type"))
    } else if number.form == Form::Integer && number.plain.parse() != Ok(wide as i128) {
        Err(Refusal::Because("would be rounded in a floating-point column; write it with a fraction to allow that"))
    } else {
        Ok(value)
    }
}

fn date(text: &str, style: Style) -> Result<(i32, Moment), Refusal> {
    let moment = moment::parse(text).ok_or(Refusal::NotOfType)?;
    let days = match style.order {
        Some(order) => moment.days[order as usize],
        None if moment.day_first_by_default => moment.days[DateOrder::Dmy as usize],
        None if moment.is_ambiguous() => return Err(Refusal::Because(TWO_ORDERS)),
        None => moment.days.into_iter().flatten().next(),
    };
    Ok((days.ok_or(Refusal::Because("does not fit the date order; correct it, or set the option date-order"))?, moment))
}

fn epoch_nanos(text: &str, style: Style, zoned: bool) -> Result<i128, Refusal> {
    let (days, moment) = date(text, style)?;
    match (moment.offset, zoned) {
        (None, true) => Err(Refusal::Because("has no time zone, but the column needs one; add Z or an offset")),
        (Some(_), false) => Err(Refusal::Because("has a time zone, but the column has none; write the local time")),
        (offset, _) => {
            let midnight = i64::from(days) * 86_400 - offset.unwrap_or(0);
            Ok(i128::from(midnight) * i128::from(NANOS_PER_SECOND) + i128::from(moment.nanos_of_day.unwrap_or(0)))
        }
    }
}

fn hexadecimal(text: &str) -> Result<Vec<u8>, Refusal> {
    let digits = text.strip_prefix("\\x").or_else(|| text.strip_prefix("0x")).unwrap_or(text);
    let digit = |byte: &u8| char::from(*byte).to_digit(16);
    let bytes = digits.as_bytes().chunks(2).map(|pair| Some((digit(&pair[0])? << 4 | digit(pair.get(1)?)?) as u8));
    bytes.collect::<Option<_>>().ok_or(Refusal::Because("is not hexadecimal, which a binary column needs"))
}
