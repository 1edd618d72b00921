{% macro insert() %}INSERT INTO shadowmerge.shadow_{{ id }} (type{% for k in key %}, key_{{ loop.index }}{% endfor %}){% endmacro %}
{% macro each(side) %}{{ key | map(attribute=side) | join(", ") }}{% endmacro %}
{% macro same() %}{% for k in key %}{{ k.old }} = {{ k.new }}{{ " AND " if not loop.last }}{% endfor %}{% endmacro %}
BEGIN
  -- shadowmerge capture, format {{ format }}
  IF {{ "coalesce(pg_partition_root(TG_RELID)::oid, TG_RELID)" if partitioned else "TG_RELID" }} = '{{ root }}'::oid
{% for k in key %}
    AND shadowmerge.guard('{{ oid }}'::regclass, {{ k.name }}, '{{ k.type_oid }}'::oid)
{% endfor %}
    AND to_regclass('shadowmerge.shadow_{{ id }}') IS NOT NULL
  THEN
    IF TG_OP = 'UPDATE' THEN
{% if per_row %}
      IF ({{ same() }}) IS NOT TRUE THEN
        {{ insert() }} VALUES ('DELETE', {{ each("old") }});
      END IF;
      {{ insert() }} VALUES ('UPDATE', {{ each("new") }});
{% else %}
      -- Most updates are of one row that keeps its key.
      {{ insert() }}
      SELECT 'UPDATE', {{ each("new") }} FROM new_rows AS n
      WHERE CASE WHEN EXISTS (SELECT FROM old_rows OFFSET 1) THEN false
                 ELSE ({{ each("new") }}) = (SELECT {{ each("old") }} FROM old_rows AS o) END;
      IF NOT FOUND THEN
        -- An old key that no new row has was updated away. A full join is never a nested loop, so the plan that is
        -- cached for two rows also serves a million.
        {{ insert() }}
        SELECT CASE WHEN {{ key[0].new }} IS NULL THEN 'DELETE' ELSE 'UPDATE' END
          {%- for k in key %}, coalesce({{ k.new }}, {{ k.old }}){% endfor +%}
        FROM old_rows AS o FULL JOIN new_rows AS n ON {{ same() }};
      END IF;
{% endif %}
{% for operation, side, rows in [("INSERT", "new", "new_rows AS n"), ("DELETE", "old", "old_rows AS o")] %}
    ELSIF TG_OP = '{{ operation }}' THEN
      {{ insert() }} SELECT '{{ operation }}', {{ each(side) }}{{ "" if per_row else " FROM " ~ rows }};
{% endfor %}
    ELSE
      INSERT INTO shadowmerge.marker (capture, reason) VALUES ({{ id }}, 'TRUNCATE');
    END IF;
  ELSE
    INSERT INTO shadowmerge.marker (capture, reason) VALUES ({{ id }}, 'REPAIR');
  END IF;
  RETURN NULL;
END
