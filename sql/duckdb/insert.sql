{# The staged rows, none of whose keys the table has. #}
INSERT INTO {{ table }} ({{ columns | map(attribute="name") | join(", ") }})
SELECT {{ columns | map(attribute="staged") | join(", ") }}
FROM {{ stage }} AS s
