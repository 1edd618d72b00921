//! Descriptions of a source, for tests that have none.

use serde_json::json;
use tokio_postgres::types::Type;

use super::catalog::{Listed, SourceTable};
use super::schema::{Schema, ServerFacts};

impl SourceTable {
    /// A plain table in `public`. Each column has its number, its name and its type; `key` is the number of one.
    pub fn example<'a>(
        oid: u32,
        name: &str,
        columns: impl Iterator<Item = (i16, (&'a str, &'a str))>,
        key: i16,
    ) -> Self {
        let column = |(number, (name, ty)): (i16, (&str, &str))| {
            let known = [
                ("integer", Type::INT4),
                ("bigint", Type::INT8),
                ("numeric", Type::NUMERIC),
                ("text", Type::TEXT),
                ("timestamptz", Type::TIMESTAMPTZ),
            ];
            let oid = known.iter().find(|(known, _)| *known == ty).expect("a type of the examples").1.oid();
            json!({
                "number": number, "name": name, "type_oid": oid, "base_oid": oid, "typmod": -1, "base": ty,
                "is_enum": false, "type_schema": "pg_catalog", "builtin": ty, "not_null": number == key,
                "readable": true, "exact": true, "version": "1", "prefilled": false, "names_objects": false,
                "spellings": [], "in_foreign_key": false,
            })
        };
        let name = json!({ "schema": "public", "name": name });
        let table = json!({
            "oid": oid, "name": name, "relkind": "r", "stamp": 0, "owned": true, "owner": 1,
            "visible": true, "lockable": true, "hides_rows": false, "ancestry": "", "heirs": [], "subscribed": false,
            "references": [],
            "relations": [{ "oid": oid, "link": "", "filenode": oid, "unlogged": false, "rows": 0, "triggers": [] }],
            "indexes": [{ "primary": true, "unique": true, "parts": [{ "number": key, "exact": true }] }],
            "columns": columns.map(column).collect::<Vec<_>>(),
        });
        serde_json::from_value(table).expect("the fields of a table")
    }
}

impl Listed {
    pub fn example(table: &SourceTable) -> Self {
        Self { oid: table.oid, name: table.name.clone(), ordinary: true, columns: Vec::new() }
    }
}

impl ServerFacts {
    pub fn example() -> Self {
        Self {
            identity: "here".into(),
            version: 150_000,
            obstacle: None,
            schema: Schema::Current,
            may_create: true,
            has_records: true,
            has_guard: true,
            has_old_guard: false,
        }
    }
}
