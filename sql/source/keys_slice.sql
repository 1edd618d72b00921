{# The obvious join of the shadow to the table would move a row once for each change, and lose the deleted ones.
   So the keys are made distinct first, and each is looked up alone: the cost follows the changes, not the table.
   With `one_pass` they are so many that a merge with the table's index costs less. #}
{% macro keys(prefix="") %}{% for k in key %}{{ prefix }}key_{{ loop.index }}{{ ", " if not loop.last }}{% endfor %}{% endmacro %}
{% macro each(field) %}{{ key | map(attribute=field) | join(", ") }}{% endmacro %}
{% macro lookup() %}{% for k in key %}{{ " AND " if not loop.first }}{{ k.stored }} {{ k.equals }}{% endfor %}{% endmacro %}
COPY (
WITH sm_touched (seq, type, {{ keys() }}) AS (
{% for range in ranges %}
  {{ "UNION ALL " if not loop.first }}SELECT seq, type, {{ keys() }} FROM {{ shadow }} WHERE capture = {{ capture }} AND {{ range }}
{% endfor %}
{# Through the parent, since a partition has privileges of its own. #}
{% for bounds in partitions %}
  {{ "UNION ALL " if ranges or not loop.first }}SELECT timestamptz 'epoch', 'UPDATE'::text, {{ each("kept") }}
  FROM {{ table }} WHERE {{ bounds }}
{% endfor %}
{% if listed %}
  {{ "UNION ALL " if ranges or partitions }}SELECT timestamptz 'epoch', 'DELETE'::text, {{ each("from_text") }}
  FROM unnest({{ listed | join(", ") }}) AS {{ touched }} ({{ keys() }})
{% endif %}
)
SELECT
  CASE WHEN sm_row.found IS NULL THEN 'D'
{% if respelled %}
       WHEN {{ respelled }} THEN 'E'
{% endif %}
       WHEN sm_row.mark IS NULL AND {{ touched }}.inserted THEN 'N' ELSE sm_row.mark END,
  {{ outputs | join(", ") }}
{% if is_timed %}
  , CASE WHEN {{ touched }}.changed_at > timestamptz 'epoch' THEN {{ touched }}.changed_at ELSE pg_catalog.now() END
{% endif %}
FROM (
  {# `changed_at` is the time of the key's last change. It is in 1970 where that is not known. #}
  SELECT {{ keys() }}, max(seq) AS changed_at, {{ "bool_and(type = 'INSERT')" if finds_inserts else "false" }} AS inserted
{% if keep_truncated %}
    , max(seq) FILTER (WHERE type = 'DELETE') = max(seq) AS deleted
{% endif %}
{% if respelled %}
  {# A key that finds its row in another spelling brings that spelling along, so both land in one package. #}
  FROM (
    SELECT * FROM sm_touched
    UNION ALL
    SELECT {{ touched }}.seq, 'UPDATE', sm_row.*
    FROM (SELECT min(seq) AS seq, {{ keys() }} FROM sm_touched GROUP BY {{ keys() }}) AS {{ touched }},
      LATERAL (SELECT {{ each("kept") }} FROM {{ table }} WHERE {{ lookup() }} LIMIT 1) AS sm_row ({{ keys() }})
    WHERE ({{ keys("sm_row.") }}) <> ({{ keys(touched ~ ".") }})
  ) AS sm_touched
{% else %}
  FROM sm_touched
{% endif %}
  GROUP BY {{ keys() }} ORDER BY {{ "changed_at, " if not by_key }}{{ keys() }}
) AS {{ touched }}
LEFT JOIN {{ "LATERAL " if not one_pass }}(
  SELECT true AS found, {{ mark or "NULL::text" }} AS mark{% for value in values %}, {{ value }} AS c{{ loop.index }}{% endfor +%}
{% for k in key %}{% if k.spelled %}
    , {{ k.kept }} AS key_{{ loop.index }}
{% endif %}{% endfor %}
{% if one_pass %}
    {% for k in key %}, {{ k.stored }} AS key_{{ loop.index }}{% endfor +%}
  FROM {{ table }} WHERE {{ filter }}
) AS sm_row ON {% for k in key %}{{ " AND " if not loop.first }}sm_row.key_{{ loop.index }} {{ k.equals }}{% endfor +%}
{% else %}
  FROM {{ table }} WHERE {{ lookup() }} AND {{ filter }} LIMIT 1
) AS sm_row ON true
{% endif %}
{% if keep_truncated %}
{# A row that is gone although its last change was no deletion went by TRUNCATE. #}
WHERE sm_row.found OR {{ touched }}.deleted OR EXISTS (SELECT FROM {{ table }} WHERE {{ lookup() }})
{% endif %}
) TO STDOUT (FORMAT binary)
