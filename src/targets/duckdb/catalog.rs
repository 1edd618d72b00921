//! What the file or the lake has.

use minijinja::context;

use super::error;
use super::native::Connection;
use super::syntax::{self, text};
use super::types::column_type;
use crate::model::{Error, Result, TableName};
use crate::targets::{Existing, ExistingColumn};
use crate::template;

/// A column as it was declared.
pub struct Declared {
    pub name: String,
    pub ty: String,
    pub not_null: bool,
    pub has_default: bool,
    pub computed: bool,
    pub has_collation: bool,
}

/// A constraint or an index of a table, or a foreign key that points to it.
pub struct Rule {
    /// `PRIMARY KEY`, `UNIQUE`, `CHECK`, `FOREIGN KEY`, `REFERENCED`, `UNIQUE INDEX` or `INDEX`.
    pub sort: String,
    /// The index, or the table at the other end of a foreign key.
    pub name: String,
    /// For an index, its expressions.
    pub columns: Vec<String>,
}

pub struct Table {
    pub columns: Vec<Declared>,
    pub rules: Vec<Rule>,
    /// An estimate.
    pub rows: u64,
}

/// Runs one of `sql/duckdb` for a table.
pub fn ask<const N: usize>(connection: &Connection, query: &str, table: &TableName) -> Result<Vec<[String; N]>> {
    let names =
        context! { schema => text(&table.schema.to_ascii_lowercase()), name => text(&table.name.to_ascii_lowercase()) };
    connection.texts(&template::render(&format!("duckdb/{query}"), names)?)
}

/// A table or a view. This is quick however many tables there are, and in a lake it is all that there is to know.
pub fn columns(connection: &Connection, table: &TableName) -> Result<Option<Vec<Declared>>> {
    let query =
        format!(r#"SELECT column_name, column_type, "null", "default" FROM (DESCRIBE {})"#, syntax::table(table));
    let declare = |[name, ty, nullable, default]: [String; 4]| Declared {
        name,
        ty,
        not_null: nullable == "NO",
        has_default: !matches!(&*default, "" | "NULL"),
        computed: false,
        has_collation: false,
    };
    match connection.texts(&query) {
        Err(error) if error::is_missing_table(&error) => Ok(None),
        rows => Ok(Some(rows?.into_iter().map(declare).collect())),
    }
}

pub fn table(connection: &Connection, name: &TableName, is_lake: bool) -> Result<Option<Table>> {
    let Some(mut columns) = columns(connection, name)? else { return Ok(None) };
    let Some([definition, rows]) = ask(connection, if is_lake { "lake_table" } else { "table" }, name)?.pop() else {
        let error = Error::rejected(format!("{name} exists in the target, and is not a table"));
        return Err(error.help("choose another name with `target_table`"));
    };
    for (column, clauses) in columns.iter_mut().zip(clauses(&definition)) {
        (column.computed, column.has_collation) =
            (clauses.contains(" GENERATED ALWAYS"), clauses.contains(" COLLATE "));
    }
    let mut rules = Vec::new();
    for [sort, name, columns] in if is_lake { Vec::new() } else { ask(connection, "rules", name)? } {
        let columns = serde_json::from_str(&columns).map_err(|error| Error::internal(error.to_string()))?;
        rules.push(Rule { sort, name, columns });
    }
    Ok(Some(Table { columns, rules, rows: rows.parse().unwrap_or(0) }))
}

/// The parts of a `CREATE TABLE` as DuckDB prints it, columns first, without what stands in quotes or brackets.
fn clauses(definition: &str) -> Vec<String> {
    let (mut parts, mut part, mut depth, mut quote) = (Vec::new(), String::new(), 0, None);
    for character in definition.chars() {
        match (character, quote, depth) {
            (_, Some(open), _) => quote = Some(open).filter(|&open| open != character),
            ('"' | '\'', ..) => quote = Some(character),
            (',', _, 1) => parts.push(std::mem::take(&mut part)),
            ('(' | '[' | '{', ..) => depth += 1,
            (')' | ']' | '}', ..) => depth -= 1,
            (_, _, 1) => part.push(character),
            _ => {}
        }
    }
    parts.push(part);
    parts
}

pub fn describe(connection: &Connection, name: &TableName, is_lake: bool) -> Result<Option<Existing>> {
    let Some(Table { columns, rules, .. }) = table(connection, name, is_lake)? else { return Ok(None) };
    let of_sort = |sort: &'static str| rules.iter().filter(move |rule| rule.sort == sort);
    let column_of = |expression: &String| {
        let is_it = |column: &&Declared| [&column.name, &syntax::quote(&column.name)].contains(&expression);
        columns.iter().find(is_it).map(|column| column.name.clone())
    };
    let unique = ["PRIMARY KEY", "UNIQUE", "UNIQUE INDEX"].into_iter().flat_map(of_sort);
    let existing = |column: &Declared| {
        let mut ty = column_type(&column.ty);
        ty.limits.not_null = column.not_null;
        ExistingColumn {
            name: column.name.clone(),
            ty,
            identity: false,
            computed: column.computed,
            optional: !column.not_null || column.has_default,
            merges_keys: column.has_collation,
        }
    };
    Ok(Some(Existing {
        columns: columns.iter().map(existing).collect(),
        unique_keys: unique.filter_map(|rule| rule.columns.iter().map(column_of).collect()).collect(),
        parents: of_sort("FOREIGN KEY").map(|rule| TableName::new(&name.schema, &rule.name)).collect(),
        ..Existing::default()
    }))
}

pub fn namesakes(connection: &Connection, table: &TableName, is_lake: bool) -> Result<Vec<TableName>> {
    let spell = |[schema, name]: [String; 2]| match schema.eq_ignore_ascii_case(&table.schema) {
        true => table.clone(),
        false => TableName::new(schema, name),
    };
    Ok(ask(connection, if is_lake { "lake_namesakes" } else { "namesakes" }, table)?.into_iter().map(spell).collect())
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_definition_is_split_at_its_own_commas_alone() {
        let sql = r#"CREATE TABLE "a("(n DECIMAL(5,2), "x COLLATE y," VARCHAR DEFAULT('it''s, )') COLLATE nocase);"#;
        assert_eq!(super::clauses(sql), ["n DECIMAL", "  VARCHAR DEFAULT COLLATE nocase"]);
    }
}
