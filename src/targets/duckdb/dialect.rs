use super::commit::{self, Method};
use super::{ddl, dependents, syntax, types};
use crate::model::{Column, ColumnType, Error, Result, TableName};
use crate::targets::{Commit, Ddl, Dependent, Dialect, Existing, Layout, RowRule, Stage, render};

pub struct DuckDialect {
    pub address: String,
    pub is_lake: bool,
}

impl Dialect for DuckDialect {
    fn address(&self) -> String {
        self.address.clone()
    }

    fn fold(&self, name: &str) -> String {
        name.to_owned()
    }

    fn same_name(&self, a: &str, b: &str) -> bool {
        a.eq_ignore_ascii_case(b)
    }

    fn table_name(&self, schema: &str, name: &str) -> Result<TableName> {
        if ["information_schema", "pg_catalog"].iter().any(|own| own.eq_ignore_ascii_case(schema)) {
            return Err(Error::usage(format!("the schema {schema} is DuckDB's own")).help("choose another"));
        }
        Ok(TableName::new(if schema.is_empty() { syntax::DEFAULT_SCHEMA } else { schema }, name))
    }

    /// In a lake, a table's name is that of a folder.
    fn max_name_bytes(&self) -> usize {
        255
    }

    fn map(&self, column: &Column, _key: Option<&[Column]>) -> ColumnType {
        types::map(column)
    }

    fn parse_type(&self, declared: &str) -> Result<ColumnType> {
        types::parse(declared)
    }

    fn admit(&self, table: &Layout) -> Result<Option<RowRule>> {
        Ok(types::rule(table))
    }

    fn joins_attempts(&self) -> bool {
        true
    }

    fn creates_in_bulk(&self) -> bool {
        self.is_lake
    }

    fn refuses(&self, change: &Ddl, table: &Existing, dependents: &[Dependent]) -> Option<String> {
        dependents::refuses(change, table, dependents)
    }

    fn ddl_script(&self, changes: &[Ddl]) -> Result<String> {
        Ok(render::script(changes.iter().flat_map(ddl::statements)))
    }

    fn script(&self, ddl: &[Ddl], _stages: &[Stage], commit: &Commit) -> Result<String> {
        let mut statements: Vec<String> = ddl.iter().flat_map(ddl::statements).collect();
        statements.extend(["BEGIN".into(), syntax::move_head(&commit.head, &commit.stamp, &commit.state)]);
        for step in &commit.steps {
            statements.extend(commit::statements(
                &syntax::Sql(step.stage().map_or(0, |stage| stage.number as i64)),
                step,
                if self.is_lake { &Method::InLake { deletions: true } } else { &Method::Merge },
            )?);
        }
        statements.push("COMMIT".into());
        Ok(format!(
            "-- With {:?} attached as target. The function sm_stage gives staged rows.\n\n{}",
            self.address,
            render::script(statements)
        ))
    }
}
