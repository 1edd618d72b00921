{# Of the first changes that wait: how many there are, and how many keys they have. #}
SELECT coalesce(sum(changes), 0)::bigint, count(*)
FROM (
  SELECT count(*) AS changes
  FROM (
{% for range in ranges %}
    {{ "UNION ALL " if not loop.first }}(SELECT {{ keys }} FROM {{ shadow }} WHERE {{ range }} ORDER BY txid, seq LIMIT {{ limit }})
{% endfor %}
  ) AS first
  GROUP BY {{ keys }}
) AS keys
