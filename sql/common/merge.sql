{# The insert arm tests the flag too, or a row inserted and deleted between two loads would come to life. #}
MERGE INTO {{ table }}{% block hint %}{% endblock %} AS t
USING {% block staged %}{{ stage }}{% endblock %} AS s ON {{ same_key }}
{% if deletes %}
WHEN MATCHED AND s.sm_flag = 'D' THEN DELETE
{% endif %}
{% if settable %}
WHEN MATCHED AND s.sm_flag = ' ' THEN
  UPDATE SET {% for c in settable %}{% block alias %}{% endblock %}{{ c.name }} = {{ c.staged }}{{ ", " if not loop.last }}{% endfor +%}
{% endif %}
WHEN NOT MATCHED AND s.sm_flag = ' ' THEN
  INSERT ({{ columns | map(attribute="name") | join(", ") }}){% block overriding %}{% endblock +%}
  VALUES ({{ columns | map(attribute="staged") | join(", ") }}){% block end %}{% endblock %}
