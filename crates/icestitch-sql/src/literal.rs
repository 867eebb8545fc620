//! Values as SQL text that means just them.

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::Token;
use icestitch_scan::{Error, Result};

use crate::text::{Text, keyword};

/// SQL for each value, with its exact type.
pub(crate) fn literals(values: &ArrayRef) -> Result<Vec<String>> {
    let data_type = values.data_type();
    if let DataType::Duration(_) = data_type {
        return Ok(literals(&cast(values, &DataType::Int64)?)?.iter().map(|units| typed(units, data_type)).collect());
    }
    let formatter = ArrayFormatter::try_new(values, &FormatOptions::default())?;
    let nulls = values.logical_nulls();
    let literal = |row: usize| {
        if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
            return Ok(typed("NULL", data_type));
        }
        let value = formatter.value(row).try_to_string()?;
        Ok(match data_type {
            DataType::Int64 | DataType::Boolean => value,
            _ if data_type.is_string() => quoted(&value),
            _ if data_type.is_binary() => format!("X'{value}'"),
            _ => typed(&quoted(&value), data_type),
        })
    };
    (0..values.len()).map(literal).collect()
}

pub(crate) fn typed(literal: &str, data_type: &DataType) -> String {
    format!("arrow_cast({literal}, {})", quoted(&data_type.to_string()))
}

fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

/// `sql` with a value in the place of each parameter: `$name` or `$1` by its name, and each `?` by its number from 1.
///
/// `values` has one row. A list after `IN` gives its items.
pub fn with_parameters(sql: &str, values: &RecordBatch) -> Result<String> {
    let (text, mut unnamed, mut unused) = (Text::new_as_written(sql)?, 0, vec![true; values.num_columns()]);
    let (mut bound, mut copied) = (String::new(), 0);
    for (index, token) in text.tokens.iter().enumerate() {
        let Token::Placeholder(written) = &token.token else { continue };
        unnamed += usize::from(written == "?");
        let name = if written == "?" { unnamed.to_string() } else { written[1..].to_owned() };
        let missing = || Error::sql(format!("the SQL has the parameter {written}, and was given no value {name:?}"));
        let place = values.schema_ref().index_of(&name).ok().filter(|_| values.num_rows() == 1).ok_or_else(missing)?;
        let value = literal(values.column(place), index > 0 && keyword(&text.tokens[index - 1]) == Keyword::IN);
        let value = value.map_err(|error| Error::sql(format!("the parameter {name:?} {error}")))?;
        let bytes = text.bytes_of(index);
        // The spaces keep a value from joining the tokens beside it.
        bound.extend([&text.whole()[copied..bytes.start], " ", &value, " "]);
        (copied, unused[place]) = (bytes.end, false);
    }
    match unused.iter().position(|is_unused| *is_unused) {
        Some(place) => {
            Err(Error::sql(format!("the SQL has no parameter ${}", values.schema_ref().field(place).name())))
        }
        None => Ok(bound + &text.whole()[copied..]),
    }
}

fn literal(value: &ArrayRef, follows_in: bool) -> Result<String> {
    let items = value.as_list_opt::<i32>().filter(|list| list.is_valid(0)).map(|list| list.value(0));
    if items.as_ref().unwrap_or(value).data_type().is_nested() {
        return Err(Error::sql("must be a plain value or a list of those"));
    }
    Ok(match (items.as_ref().map(literals).transpose()?, follows_in) {
        (Some(items), true) if items.is_empty() => "(SELECT NULL WHERE false)".into(),
        (Some(items), true) => format!("({})", items.join(", ")),
        (Some(items), false) => format!("[{}]", items.join(", ")),
        (None, _) => match literals(value)?.concat() {
            negative if negative.starts_with('-') => format!("({negative})"),
            value => value,
        },
    })
}
