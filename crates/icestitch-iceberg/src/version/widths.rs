//! The columns whose vectors are narrower than their Iceberg type.

use std::sync::OnceLock;

use icestitch_metadata::{ELEMENT_PROPERTY, Narrow, Widths};
use icestitch_scan::{Columns, Result, dotted_name, once};

use super::{View, column_properties, field_named};

impl View {
    pub fn widths(&self) -> Result<Widths> {
        once(&self.cache.of::<OnceLock<Widths>>(), || {
            // Table properties are not versioned, so their names are those of today's columns.
            let mut named = column_properties(self, &*self.metadata().current_schema()?, ELEMENT_PROPERTY)?;
            for (key, value) in &self.publicity().stored.properties {
                let Some(field) = key.strip_prefix(ELEMENT_PROPERTY).and_then(|name| field_named(self.schema(), name))
                else {
                    continue;
                };
                // A table property can only make a private column wide.
                let wide = self.metadata().property(key).filter(|value| Narrow::named(value).is_none());
                named.insert(field.id, wide.unwrap_or(value));
            }
            let list = |(id, name)| Some((id, Narrow::named(name)?, dotted_name(self.schema(), id)?));
            Ok(named.into_iter().filter_map(list).collect())
        })
        .cloned()
    }
}
