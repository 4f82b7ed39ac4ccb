//! The clauses of CREATE TABLE and ALTER TABLE.

use super::{Transaction, temporal};
use crate::catalog::{Column, Index, Materialized, Partitioning, Rule, Table};
use crate::compile::runtime::Operation;
use crate::compile::{default_value, row_value};
use crate::error::{Result, error, fail};
use crate::settings::Platform;
use crate::sql::ast::{Alteration, ColumnDefinition, Name, TypeName};
use crate::types::cast::Mode;
use crate::types::{Family, Shape, Type, Value};

const MAX_COLUMNS: usize = 1012;

impl Transaction<'_> {
    /// `stored` is false while CREATE TABLE still gathers the columns.
    pub(super) fn alter(
        &mut self,
        table: &mut Table,
        part: &Alteration,
        stored: bool,
    ) -> Result<()> {
        match part {
            Alteration::AddColumn(definition) => self.add_column(table, definition, stored)?,
            Alteration::AddKey {
                name,
                primary,
                columns,
            } => self.add_key(table, name.as_deref(), *primary, columns)?,
            Alteration::DropPrimaryKey if table.primary_key().is_none() => {
                return fail(-539, "42888", &[&table.name.to_string()]);
            }
            Alteration::DropPrimaryKey => {
                self.drop_indexes(table, |index| index.rule == Rule::Primary)?
            }
            Alteration::DropColumn(name) => self.drop_column(table, independent(table, name)?)?,
            Alteration::RenameColumn(old, new) => {
                let at = existing(table, old)?;
                unused(table, new)?;
                table.columns[at].name.clone_from(new);
            }
            Alteration::SetType(name, ty) => self.set_type(table, independent(table, name)?, ty)?,
            Alteration::SetNullable(name, nullable) => {
                let at = existing(table, name)?;
                if *nullable
                    && table
                        .indexes
                        .iter()
                        .any(|index| index.constraint.is_some() && index.positions().contains(&at))
                {
                    return fail(-542, "42831", &[name]);
                }
                let nulls = format!(
                    "SELECT 1 FROM t{} WHERE c{} IS NULL LIMIT 1",
                    table.id, table.columns[at].id
                );
                if !nullable && !self.read(&nulls, &[])?.is_empty() {
                    return fail(-407, "23502", &[name]);
                }
                table.columns[at].nullable = *nullable;
            }
            Alteration::SetDefault(name, default) => {
                let at = existing(table, name)?;
                self.set_default(&mut table.columns[at], default.as_deref())?;
            }
            Alteration::AddPeriod(columns) => temporal::add_period(table, columns)?,
            Alteration::Versioning(history) => self.set_versioning(table, history.as_ref())?,
            Alteration::DataCapture {
                changes,
                long_columns,
            } => {
                (table.data_capture, table.logs_long_columns) = (*changes, *long_columns);
            }
            Alteration::OrganizeByColumn => table.is_column_organized = true,
            Alteration::Materialize(query) => {
                table.materialized = Some(Materialized {
                    query: query.clone(),
                    is_refreshed: false,
                });
            }
            Alteration::PartitionBy(column) => {
                let column = table.columns[existing(table, column)?].id;
                table.partitioning = Some(Partitioning {
                    column,
                    partitions: Vec::new(),
                });
            }
            Alteration::AddPartition(range) => self.add_partition(table, range, None)?,
            Alteration::AttachPartition(range, source) => {
                self.attach_partition(table, range, source)?
            }
            Alteration::DetachPartition(name, target) => {
                self.detach_partition(table, name, target)?
            }
        }
        Ok(())
    }

    fn add_column(
        &mut self,
        table: &mut Table,
        definition: &ColumnDefinition,
        stored: bool,
    ) -> Result<()> {
        let ColumnDefinition {
            name,
            nullable,
            identity,
            stamp,
            hidden,
            ..
        } = definition.clone();
        unused(table, &name)?;
        if table.columns.len() == MAX_COLUMNS {
            return fail(-680, "54011", &[]);
        }
        let (ty, distinct_type) = self.catalog.resolve(&definition.ty)?;
        if ty == Type::Boolean && self.database.settings.platform == Platform::Zos {
            return fail(-204, "42704", &["BOOLEAN"]);
        }
        if matches!(ty, Type::ZonedTimestamp(_)) && self.database.settings.platform == Platform::Luw
        {
            return fail(-104, "42601", &["TIME", "TIMESTAMP WITH", "DEFAULT"]);
        }
        if identity.is_some() && !ty.is_integer() && !matches!(ty, Type::Decimal(_, 0)) {
            return fail(-846, "42815", &[&name, "1"]);
        }
        // Db2 takes it only after SET INTEGRITY ... OFF, which is not simulated.
        if stored && definition.generation.is_some() {
            return fail(-20054, "55019", &[&table.name.to_string(), "22"]);
        }
        if stored
            && (identity.is_some() || !nullable && definition.default.is_none() && stamp.is_none())
        {
            return fail(-193, "42601", &[&name]);
        }
        let mut column = Column {
            id: self.next_id(),
            name,
            ty,
            distinct_type,
            nullable,
            default: None,
            implicit_value: None,
            identity,
            stamp,
            generation: None,
            hidden,
            remarks: None,
        };
        column.generation = (definition.generation.as_ref())
            .map(|text| row_value(table, &column, text, &self.catalog, &self.database.settings))
            .transpose()?;
        let default = self.set_default(&mut column, definition.default.as_deref())?;
        let initial = stamp
            .map(|stamp| temporal::initial_stamp(table, &column, stamp))
            .transpose()?;
        let default = initial.map_or(default, |value| value.literal());
        if stored {
            self.connection().execute_batch(&format!(
                "ALTER TABLE t{} ADD COLUMN c{}",
                table.id, column.id
            ))?;
            if column.default.is_some() || stamp.is_some() {
                let value = self.evaluate(&format!("SELECT {default}"), &[])?.concat();
                column.implicit_value = match &value[..] {
                    [text @ Value::Text(_)] if ty.is_datetime() => Some(text.literal()),
                    _ => column.default.clone(),
                };
                self.write(
                    &format!("UPDATE t{} SET c{} = ?", table.id, column.id),
                    &value,
                )?;
            }
        }
        table.columns.push(column);
        Ok(())
    }

    /// Returns the SQLite expression of the new default.
    fn set_default(&self, column: &mut Column, text: Option<&str>) -> Result<String> {
        column.default = text.map(|text| {
            if text.is_empty() {
                implicit_default(column.ty)
            } else {
                text
            }
            .to_owned()
        });
        default_value(column, &self.catalog, &self.database.settings)
    }

    fn add_key(
        &mut self,
        table: &mut Table,
        name: Option<&str>,
        primary: bool,
        columns: &[String],
    ) -> Result<()> {
        if primary && table.primary_key().is_some() {
            return fail(-624, "42889", &[&table.name.to_string()]);
        }
        let mut keys = Vec::new();
        for column in columns {
            let at = existing(table, column)?;
            if table.columns[at].nullable {
                return fail(-542, "42831", &[column]);
            }
            keys.push((at, false));
        }
        let id = self.next_id();
        let generated = format!("SQL{id:015}");
        let index = Index {
            id,
            name: name.map_or_else(
                || Name::new("SYSIBM", &generated),
                |name| Name::new(&table.name.schema, name),
            ),
            rule: if primary { Rule::Primary } else { Rule::Unique },
            constraint: Some(name.map_or(generated, str::to_owned)),
            keys,
            include: Vec::new(),
            excludes_null_keys: false,
        };
        self.build_index(table, &index)?;
        table.indexes.push(index);
        Ok(())
    }

    fn drop_column(&mut self, table: &mut Table, at: usize) -> Result<()> {
        if table.columns.len() == 1 {
            return fail(-195, "42814", &[&table.name.to_string()]);
        }
        self.drop_indexes(table, |index| {
            index.positions().contains(&at) || index.include.contains(&at)
        })?;
        for index in &mut table.indexes {
            for position in index
                .keys
                .iter_mut()
                .map(|(position, _)| position)
                .chain(&mut index.include)
            {
                *position -= usize::from(*position > at);
            }
        }
        let column = table.columns.remove(at);
        Ok(self.connection().execute_batch(&format!(
            "ALTER TABLE t{} DROP COLUMN c{}",
            table.id, column.id
        ))?)
    }

    fn set_type(&mut self, table: &mut Table, at: usize, ty: &TypeName) -> Result<()> {
        let (new, distinct_type) = self.catalog.resolve(ty)?;
        let column = &mut table.columns[at];
        let incompatible = error(-190, "42837", &[&table.name.to_string(), &column.name]);
        if column.ty.common(new).is_none() || column.ty.is_lob() && !new.is_lob() {
            return Err(incompatible);
        }
        let stored = format!("c{}", column.id);
        let converted = Operation::Cast(column.ty, new, Mode::Assign).call([stored.as_str()]);
        self.write(
            &format!("UPDATE t{} SET {stored} = {converted}", table.id),
            &[],
        )
        .map_err(|_| incompatible)?;
        (column.ty, column.distinct_type) = (new, distinct_type);
        default_value(column, &self.catalog, &self.database.settings)?;
        for index in table
            .indexes
            .iter()
            .filter(|index| index.positions().contains(&at))
        {
            self.connection()
                .execute_batch(&format!("DROP INDEX i{}", index.id))?;
            self.build_index(table, index)?;
        }
        Ok(())
    }
}

fn existing(table: &Table, column: &str) -> Result<usize> {
    table
        .position(column)
        .map_err(|_| error(-205, "42703", &[column, &table.name.to_string()]))
}

/// An existing column on which neither a generated column nor the partitions depend.
fn independent(table: &Table, column: &str) -> Result<usize> {
    let at = existing(table, column)?;
    let (id, reference) = (
        table.columns[at].id,
        format!("a0.c{}", table.columns[at].id),
    );
    let mut generations = table.columns.iter().filter_map(|it| it.generation.as_ref());
    let is_word_part = |character: char| character.is_ascii_alphanumeric() || character == '.';
    if generations.any(|sql| {
        sql.split(|c| !is_word_part(c))
            .any(|word| word == reference)
    }) || table
        .partitioning
        .as_ref()
        .is_some_and(|it| it.column == id)
    {
        return fail(-270, "42997", &["74"]);
    }
    Ok(at)
}

fn unused(table: &Table, column: &str) -> Result<()> {
    if table.position(column).is_ok() {
        fail(-612, "42711", &[column])
    } else {
        Ok(())
    }
}

/// What a DEFAULT clause without a value means.
fn implicit_default(ty: Type) -> &'static str {
    match ty {
        Type::Date => "CURRENT DATE",
        Type::Time => "CURRENT TIME",
        Type::Timestamp(_) => "CURRENT TIMESTAMP",
        Type::Boolean => "FALSE",
        Type::Xml => "NULL",
        Type::String(Family::Binary, Shape::Lob, _) => "\"SYSIBM\".\"BLOB\"('')",
        Type::String(Family::Binary, ..) => "BX''",
        Type::String(_, Shape::Fixed, _) => "' '",
        Type::String(..) => "''",
        _ => "0",
    }
}
