{% extends "common/merge" %}
{# A bare `t` or `s` would be read as a whole row. #}
{% block alias %}t.{% endblock %}
