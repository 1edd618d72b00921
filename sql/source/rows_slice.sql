{# A mark that no row needs would still cost the server a twentieth of its time. #}
COPY (
SELECT {{ mark ~ ", " if mark }}{{ values | join(", ") }}{{ ", pg_catalog.now()" if is_timed }}
FROM {{ table }}
WHERE {{ conditions | join(" AND ") }}
{% if order %}
ORDER BY {{ order | join(", ") }} LIMIT {{ "ALL" if limit is none else limit }}{{ " OFFSET " ~ skip if skip }}
{% endif %}
) TO STDOUT (FORMAT binary)
