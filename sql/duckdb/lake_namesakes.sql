{# As namesakes.sql, without the statistics that duckdb_tables() would read for every table. #}
{% from "duckdb/names" import same %}
SELECT s.schema_name, t.table_name
FROM __ducklake_metadata_target.ducklake_table AS t
JOIN __ducklake_metadata_target.ducklake_schema AS s USING (schema_id)
WHERE t.end_snapshot IS NULL AND {{ same("t.table_name", name) }}
ORDER BY s.schema_name
